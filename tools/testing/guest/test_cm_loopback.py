# SPDX-License-Identifier: GPL-2.0
"""rdma_cm on parents that are not Ethernet, and on the loopback addresses."""

import struct
from ipaddress import IPv6Address

import pytest
from harness import RUST, Guest, Machine, runs_on, soak, traffic
from harness.cm import Consumer, mad
from harness.cm_shell import Shell, Space

PORT = 7000
CONSUMER = 28
SIDR_REJECTED = 2
LOOPBACKS = "127.0.0.1", "::1"

machines = runs_on(RUST, soak(Machine(stack="rdma_cm")), soak(Machine(stack="rdma_cm,rdma_rxe")))


@pytest.fixture(autouse=True)
def shell_is_built(guest):
    guest.build("cm-shell")


def rping(client, server, address, listen_on=None):
    options = f"-p {PORT + 1} -C 3 -S 5000 -V"
    listener = server.serve(f"rping -s -a {listen_on or address} {options}", cm=PORT + 1)
    job = traffic.finish(client.spawn(f"rping -c -a {address} {options} -v | cut -c1-40"))
    assert job.stdout.count("ping data") == 3
    traffic.finish(listener)


def await_gid(host, device, address):
    host.until(f"ibv_devinfo -v -d {device} | grep -F '{address},'")


@machines
def test_a_device_on_lo(guest):
    a, _ = guest.pair()
    a.run("""ip address add 10.0.9.1/32 dev lo
        ip address add fd09::1/128 dev lo
        rdma link add rxe_lo type rxe netdev lo""")
    for address in *LOOPBACKS, "10.0.9.1", "fd09::1":
        await_gid(a, "rxe_lo", address)
        rping(a, a, address)
    rping(a, a, "127.0.0.1", listen_on="::")

    client, server = Shell(a), Shell(a)
    for address in LOOPBACKS:
        # Many servers make their protection domain as soon as they are bound.
        listener = server.listener(address, PORT)
        assert listener["device"] == "rxe_lo"
        active = client.routed(address, PORT)
        for end in active, active.establish(server):
            assert (end["device"], end["local"], end["peer"]) == ("rxe_lo", address, address)
        datagrams = server.listener(address, PORT, Space.UDP)
        client.routed(address, PORT, Space.UDP).do("connect")
        server.request().do("accept")
        client.expect("ESTABLISHED")
        for id in listener, datagrams:
            id.do("destroy")


def test_devices_on_the_lo_of_two_namespaces(guest):
    """Both count their QPs from the same number, so only their GUIDs tell the connections apart."""
    ends = []
    for host in guest.pair(rxe=False):
        host.run(f"rdma link add {host.rxe} type rxe netdev lo")
        client, server = Shell(host), Shell(host)
        server.listener("127.0.0.1", PORT)
        client.routed("127.0.0.1", PORT).establish(server)
        ends += client, server
    assert all(end.is_quiet() for end in ends)


@machines
@pytest.mark.not_on_debug("that kernel has no tunnels")
@pytest.mark.parametrize(("kind", "version"), [("gre", 4), ("ipip", 4), ("sit", 4), ("ip6gre", 6)])
def test_a_device_on_a_tunnel(guest, kind, version):
    if kind != "gre" and not guest.is_rust("rdma_rxe"):
        pytest.skip("C rxe does not work on this tunnel")
    # Or the tunnels' modules would leave devices of their own in every namespace.
    guest.run("sysctl net.core.fb_tunnels_only_for_init_net=2")
    a, b = guest.pair(rxe=False)
    inner = "fd09::{}" if kind in ("sit", "ip6gre") else "10.0.9.{}"
    for end, (host, peer) in enumerate([(a, b), (b, a)], 1):
        ends = f"local {host.address(version)} remote {peer.address(version)}"
        host.run(f"""ip link add tunnel up type {kind} {ends}
            ip address add {inner.format(end)}/24 dev tunnel
            rdma link add {host.rxe} type rxe netdev tunnel""")
        await_gid(host, host.rxe, inner.format(end))
    rping(a, b, inner.format(2))


@machines
@pytest.mark.parametrize("loopback", LOOPBACKS)
def test_only_its_own_namespace_reaches_a_loopback_listener(guest, loopback):
    a, b = guest.pair()
    stranger, client, server = Shell(a), Shell(b), Shell(b)
    server.listener(loopback, PORT)
    server.listener(loopback, PORT, Space.UDP)
    own = b.ipv6 if ":" in loopback else b.ipv4
    for address in b.ipv4, b.ipv6:
        stranger.routed(address, PORT).start()
        stranger.expect("REJECTED", CONSUMER)
        stranger.routed(address, PORT, Space.UDP).do("connect")
        stranger.expect("UNREACHABLE", SIDR_REJECTED)
    assert server.is_quiet()

    for address in loopback, own:
        assert client.routed(address, PORT).establish(server)["peer"] == own
        client.routed(address, PORT, Space.UDP).do("connect")
        server.request().do("accept")
        client.expect("ESTABLISHED")


def test_a_loopback_listener_hears_another_device_of_its_namespace(guest):
    a, b = guest.twin()
    client, server = Shell(guest), Shell(guest)
    server.listener("127.0.0.1", PORT)
    active = client.id()
    active.do("resolve", b.ipv4, PORT, a.ipv4, 0)
    client.expect("ADDR_RESOLVED")
    active.do("route")
    client.expect("ROUTE_RESOLVED")
    assert (active["device"], active.establish(server)["device"]) == (a.rxe, b.rxe)


def gid(ipv4):
    return IPv6Address(f"::ffff:{ipv4}").packed


def ip_header(source, source_port, destination):
    addresses = (bytes(12) + gid(each)[12:] for each in (source, destination))
    return struct.pack(">BBH16s16s", 0, 4 << 4, source_port, *addresses)


def req(number, port, source, destination, header, psn=0):
    service, mtu_1024, hop_limit = Space.TCP << 16 | port, 3 << 4, 64
    ends = number, service, number, number << 8, psn << 8
    body = struct.pack(">I4xQQ8xI8xIHBx", *ends, 0xFFFF, mtu_1024)
    path = struct.pack(">HH16s16s5xB2x", 0xFFFF, 0xFFFF, gid(source), gid(destination), hop_limit)
    return mad("req", body + path + bytes(len(path)) + header)


def sidr_req(number, port, header):
    return mad("sidr_req", struct.pack(">IH2xQ", number, 0xFFFF, Space.UDP << 16 | port) + header)


def ipvlan_siblings(guest):
    """Two containers on one card, which have the same Ethernet address."""
    if guest.machine.kernel == "debug":
        pytest.skip("that kernel has no ipvlan")
    a, b = guest.pair(rxe=False)
    for host in a, b:
        host.run(f"ip address flush dev {host.netdev}")
        a.run(f"ip link add net0 link {a.netdev} netns {host.namespace} type ipvlan mode l2")
        host.run(f"""ip link set net0 addrgenmode none up
            ip address add {host.ipv4}/24 dev net0
            rdma link add {host.rxe} type rxe netdev net0""")
    return a, b


def impostor(guest):
    """Another host that has taken the listener's Ethernet address."""
    if not guest.is_rust("rdma_rxe"):
        pytest.skip("C rxe sends nothing to a host that has its own Ethernet address")
    a, b = guest.pair()
    a.run(f"ip link set {a.netdev} address 02:00:00:00:00:02")
    return a, b


@machines
@pytest.mark.parametrize("network", [Guest.pair, ipvlan_siblings, impostor])
def test_a_request_that_only_claims_to_be_local(guest, network):
    """A wildcard listener takes the same requests, which shows that they are well formed."""
    a, b = network(guest)
    consumer = Consumer(guest)
    client, private, public = Shell(b), Shell(b), Shell(b)
    for space in Space.TCP, Space.UDP:
        private.listener("127.0.0.1", PORT, space)
        public.listener("0.0.0.0", PORT + 1, space)
    answered = client.routed(b.ipv4, PORT, Space.UDP)
    answered.do("connect")
    private.request().do("accept")
    client.expect("ESTABLISHED")

    header = ip_header(b.ipv4, int(answered["local_port"]), b.ipv4)
    messages = []
    for port in PORT, PORT + 1:
        messages.append(req(port, port, a.ipv4, b.ipv4, header))
        messages.append(req(port + 2, port, b.ipv4, b.ipv4, header))
        messages.append(sidr_req(port, port, header))
    consumer.start(*(f"inject 1 hex={message}" for message in messages))
    for _ in range(3):
        assert public.request()["peer"] == b.ipv4
    assert private.is_quiet()


@machines
@pytest.mark.parametrize("space", [Space.TCP, Space.UDP], ids=["req", "sidr_req"])
def test_a_request_that_another_host_sends_back(guest, space):
    """That host knows the port and the PSN of a request which still waits for its answer."""
    a, b = guest.pair()
    consumer = Consumer(guest)
    consumer.start(f"create 2 dev={a.rxe} next=20", f"listen 2 service={space << 16 | PORT}")
    client, private, public = Shell(b), Shell(b), Shell(b)
    waiting = client.routed(a.ipv4, PORT, space)
    waiting.do("connect")
    event = "REQ_RECEIVED" if space == Space.TCP else "SIDR_REQ_RECEIVED"
    psn = consumer.play(f"wait 20 for={event}", "destroy 2").one(20, event).values.get("psn")
    private.listener("127.0.0.1", PORT, space)
    public.listener("0.0.0.0", PORT + 1, space)

    for number, (port, local) in enumerate([(PORT, a.ipv4), (PORT, b.ipv4), (PORT + 1, b.ipv4)], 1):
        header = ip_header(b.ipv4, int(waiting["local_port"]), local)
        if space == Space.TCP:
            message = req(number, port, b.ipv4, local, header, psn)
        else:
            message = sidr_req(number, port, header)
        consumer.play(f"inject 1 hex={message}")
    assert public.request()["peer"] == b.ipv4
    assert private.is_quiet()
