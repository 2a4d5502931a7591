# SPDX-License-Identifier: GPL-2.0
"""Containers, VRFs, bridges, narrow routes and NAT, with verbs and with rdma_cm."""

import ipaddress
import re
from contextlib import contextmanager

import pytest
from harness import RUST, C, Machine, between, manual, runs_on, traffic, verbs
from harness.cm_shell import Shell
from harness.machine import FEW_GIDS

PORT = 7000
CASES = "messages.thirty_two_buffers streams.datagrams_whose_handle_goes"
CHILDREN = {
    "macvlan": "macvlan mode bridge",
    "ipvlan": "ipvlan mode l2",
    "vlan": "vlan id 7",
}

# Each namespace gets the sysfs files of each device's GID table.
SMALL = Machine(append=FEW_GIDS)
on_small_tables = runs_on(SMALL)
not_on_debug = pytest.mark.not_on_debug("that kernel has no macvlan, ipvlan, VRF or NAT")


def gid(guest, rxe, address):
    """Waits for the GID of an address, and names it as programs/verbs wants it."""
    address = ipaddress.IPv6Address(address if ":" in address else f"::ffff:{address}")
    text = address.packed.hex(":", 2)
    search = f"cd /sys/class/infiniband/{rxe}/ports/1/gids; grep -ls {text} ? ?? || true"
    return f"{rxe}:" + guest.until(f'index=$({search}); echo "${{index:?}}"').stdout.strip()


def gids(guest, *hosts, version=4):
    return " ".join(gid(guest, host.rxe, host.address(version)) for host in hosts)


def address(host):
    """The commands that give an interface the addresses of `testnet`."""
    return f"""
        ip link set {host.netdev} addrgenmode none up
        ip address add {host.ipv4}/24 dev {host.netdev}
        ip address add {host.ipv6}/64 dev {host.netdev} nodad
        ip address add {host.ipv6.replace("fd00", "fe80")}/64 dev {host.netdev} nodad
    """


def container(guest, host, end, kind, own=False):
    """Makes a namespace on a child of the host's interface."""
    inside = guest.host(f"c{end}", end)
    guest.run(f"ip netns add {inside.namespace}")
    child = f"{inside.netdev} link {host.netdev} netns {inside.namespace}"
    host.run(f"ip link add {child} type {CHILDREN[kind]}")
    add = f"rdma link add {inside.rxe} type rxe netdev {inside.netdev}"
    inside.run(f"ip link set lo up; {address(inside)} {add if own else ''}")
    inside.rxe = inside.rxe if own else host.rxe
    gids(guest, inside, version=6)
    return inside


def onto_vlan(host):
    """Moves the host's addresses to VLAN 7."""
    lower, host.netdev = host.netdev, "vlan7"
    host.run(f"""
        ip address flush dev {lower}
        ip link add vlan7 link {lower} type {CHILDREN["vlan"]}
        {address(host)}
    """)


def check_verbs(guest, *hosts, version=4):
    verbs.check(guest, gids(guest, *hosts, version=version), CASES)


def check_all(guest, near, far):
    """Each end listens once, on its own address, and each family is used."""
    check_verbs(guest, near, far)
    traffic.rping(near, far)
    traffic.rping(far, near, version=6)


def has_port(host):
    return ":4791" in host.run("ss -uln").stdout


@on_small_tables
@pytest.mark.parametrize("kind", CHILDREN)
@not_on_debug
def test_a_container_uses_the_device_of_its_parent(guest, kind):
    a, b = guest.pair()
    if kind == "vlan":
        onto_vlan(b)
    inside = container(guest, a, 3, kind)
    check_all(guest, inside, b)
    inside.run(f"ip link del {inside.netdev}")
    assert has_port(a) and not has_port(inside)


@on_small_tables
@pytest.mark.parametrize("kind", ["macvlan", "ipvlan"])
@not_on_debug
def test_a_container_and_its_parent_have_a_device_each(guest, kind):
    a, b = guest.pair()
    inside = container(guest, a, 3, kind, own=True)
    check_all(guest, inside, b)
    assert a.counters()["sent_pkts"] == a.counters()["rcvd_pkts"] == 0

    shadowed = f"{gid(guest, a.rxe, inside.ipv4)} {gids(guest, b)}"
    refusal = guest.run(f"verbs {shadowed} messages.solicited_events", check=False)
    assert "step(end, state) is 99," in refusal.stdout, "EADDRNOTAVAIL"

    guest.run(f"rdma link del {inside.rxe}")
    inside.rxe = a.rxe
    traffic.rping(b, inside)


@on_small_tables
@not_on_debug
def test_a_macvlan_on_a_vlan(guest):
    """ib_core takes its GIDs to be on the VLAN."""
    a, b = guest.pair()
    for host in a, b:
        onto_vlan(host)
    check_all(guest, container(guest, a, 3, "macvlan", own=True), b)


@on_small_tables
@not_on_debug
def test_containers_on_one_device_pass_their_firewalls(guest):
    """They have one MAC address too, like two addresses between which the shortcut is taken."""
    a, _ = guest.pair()
    first, second = (container(guest, a, end, "ipvlan") for end in (3, 4))
    second.count_buffers("input")
    traffic.rping(first, second)
    traffic.rping(second, second)
    assert second.stop_counting() > 10
    second.count_buffers("input")
    check_verbs(guest, second, second)
    assert second.stop_counting() == 0


@on_small_tables
@not_on_debug
def test_each_container_hears_a_group_once(guest):
    a, b = guest.pair()
    members = [container(guest, a, end, "macvlan") for end in (3, 4)]
    for member in members:
        member.run(f"ip address add 239.1.0.1/32 dev {member.netdev} autojoin")
    guest.build("verbs")
    members[0].run(f"verbs {gids(guest, b, members[0])} multicast.members_get_one_copy")


def connect_two_ipvlan_containers(guest, host, server_guest, server):
    guest.build("cm-shell")
    server_guest.build("cm-shell")
    listener = Shell(server)
    listener.listener(server.ipv4, PORT)
    clients = [Shell(container(guest, host, end, "ipvlan", own=True)) for end in (3, 4)]
    ends = [client.routed(server.ipv4, PORT) for client in clients]
    for end in ends:
        end.establish(listener)
    assert all(shell.is_quiet() for shell in (*clients, listener))
    # What made the first look stale.
    qps = [guest.run(f"rdma resource show qp link rxe_c{end}/1 type RC").stdout for end in (3, 4)]
    assert len({re.search(r"lqpn \d+", listing)[0] for listing in qps}) == 1


@on_small_tables
@not_on_debug
def test_two_ipvlan_containers_keep_their_connections(guest):
    a, b = guest.pair()
    connect_two_ipvlan_containers(guest, a, guest, b)


@between((RUST, C))
@not_on_debug
def test_two_ipvlan_containers_keep_their_connections_to_c(guests):
    ours, peer = guests[0].link(rxe=False), guests[1].link()
    ours.until(f"ping -c1 -W1 {peer.ipv4}")
    connect_two_ipvlan_containers(ours, ours, peer, peer)


@on_small_tables
@pytest.mark.parametrize("child", ["stays", "moves"])
def test_a_container_ends_while_qps_have_its_routes(guest, child):
    a, b = guest.pair()
    inside, peer = container(guest, a, 3, "vlan"), container(guest, b, 4, "vlan")
    bystander = verbs.start(guest, "verified")
    user = verbs.start(guest, "idle", gids(guest, inside, peer))
    if child == "moves":
        inside.run(f"ip link set {inside.netdev} netns a")
    guest.run(f"ip netns del {inside.namespace}")
    await_clean_up(guest)
    verbs.finish(user)
    verbs.finish(bystander)


def await_clean_up(guest):
    """Namespaces are cleaned up in turn, so the second of these goes after all earlier ones."""
    for _ in range(2):
        guest.run("""
            ip netns add probe
            ip link add witness type veth peer name witness netns probe
            ip netns del probe
        """)
        guest.until("[ ! -e /sys/class/net/witness ]")


@on_small_tables
@not_on_debug
def test_a_taken_port_is_reported(guest):
    a, _ = guest.pair()
    guest.run("ip netns add c3")
    inside = guest.host("c3", 3)
    inside.run("ip link add tunnel up type vxlan id 1 dstport 4791")
    a.run(f"ip link add {inside.netdev} link {a.netdev} netns c3 type macvlan")
    assert f"cannot open the UDP port for {inside.netdev}: EADDRINUSE" in guest.dmesg()
    add = inside.run(f"rdma link add rxe_c3 type rxe netdev {inside.netdev}", check=False)
    assert "Address already in use" in add.stderr


@on_small_tables
@not_on_debug
def test_parents_join_and_leave_a_vrf(guest):
    a, b = guest.pair()
    # The VRF's first member has a device too, which must not get the packets of the second.
    a.run(f"""
        sysctl -q net.ipv6.conf.all.keep_addr_on_down=1
        ip link add blue up type vrf table 10
        for name in inside outside; do
            ip link add $name up type veth peer name ${{name}}_peer
            rdma link add rxe_$name type rxe netdev $name
        done
        ip link set inside master blue
        ip address flush dev {a.netdev}
        ip link set {a.netdev} master blue
        {address(a)}
    """)
    for version in 4, 6:
        check_verbs(guest, a, b, version=version)
        traffic.rping(a, b, version=version, bind=True)
        traffic.rping(b, a, version=version)
    traffic.rping(a, a, bind=True)
    a.run(f"ip link del blue; ip address flush dev {a.netdev}; {address(a)}")
    check_verbs(guest, a, b)
    assert "%" not in a.run("ss -uln").stdout


@on_small_tables
def test_a_device_on_the_port_of_a_bridge(guest):
    """The older device also has the bridge's addresses, but is on the port that joins later."""
    a, b = guest.pair(rxe=False)
    port, a.netdev = a.netdev, "bridge0"
    b.run(f"rdma link add {b.rxe} type rxe netdev {b.netdev}")
    a.run(f"""
        ip link add spare up type veth peer name spare_peer
        rdma link add rxe_spare type rxe netdev spare
        rdma link add {a.rxe} type rxe netdev {port}
        ip address flush dev {port}
        ip link add bridge0 type bridge mcast_snooping 0
        ip link set {port} master bridge0
        ip link set spare master bridge0
        {address(a)}
    """)
    a.until(f"ping -c1 -W1 {b.ipv6} && ping -c1 -W1 {b.ipv4}")
    gid(guest, "rxe_spare", a.ipv6)
    check_all(guest, a, b)


def narrow(host, peer):
    host.run(f"""
        ip route add {peer.ipv4} dev {host.netdev} mtu 1500
        ip route add {peer.ipv6} dev {host.netdev} mtu 1500
    """)


@on_small_tables
def test_rdma_cm_fits_the_path_mtu_to_either_route(guest):
    a, b = guest.pair(mtu=9000)
    narrow(a, b)
    guest.build("cm-shell")
    shells = {host: Shell(host) for host in (a, b)}
    for client, server in (a, b), (b, a):
        shells[server].listener("::", PORT)
        for version in 4, 6:
            active = shells[client].routed(server.address(version), PORT)
            assert active.establish(shells[server])["qp_mtu"] == active["qp_mtu"] == "1024"
        traffic.rping(client, server, size=20000)


@on_small_tables
def test_too_large_a_path_mtu_fails_at_once(guest):
    a, b = guest.pair(mtu=9000)
    connection = verbs.start(guest, "until_the_route_narrows")
    narrow(a, b)
    verbs.finish(connection)
    for version in 4, 6:
        guest.run(f"verbs {verbs.devices(a, b, version)} routes")
        assert f"the route to {b.address(version)} has MTU 1500" in guest.dmesg()


@on_small_tables
@not_on_debug
def test_nat_shows_in_the_counters(guest):
    a, b = guest.pair()
    a.run(f"""
        ip address add 10.0.0.9/24 dev {a.netdev}
        nft add table nat
        nft add chain nat out '{{ type nat hook postrouting priority srcnat; }}'
        nft add rule nat out udp dport 4791 snat to 10.0.0.9
    """)
    guest.build("cm-shell")
    Shell(a).routed(b.ipv4, PORT).start()
    guest.spawn(f"exec {guest.build('verbs')} {verbs.PAIR} messages.solicited_events")
    for counter in "drop_icrc", "drop_address":
        guest.until(f"grep -v '^0$' /sys/class/infiniband/{b.rxe}/ports/1/hw_counters/{counter}")


@contextmanager
def exclusive_mode(guest, command="rdma system set netns exclusive"):
    """The mode changes only when the namespaces of earlier tests have gone."""
    guest.until(command)
    yield
    guest.reset()
    guest.until("rdma system set netns shared")


def devices(host):
    return re.findall(r"^link (\w+)/", host.run("rdma link").stdout, re.MULTILINE)


@on_small_tables
def test_exclusive_mode(guest):
    with exclusive_mode(guest):
        a, b = guest.pair()
        assert [devices(host) for host in (guest, a, b)] == [[], [a.rxe], [b.rxe]]
        traffic.rping(a, b)
        traffic.pingpong(a, b, "rc", 4000)
        # ib_core moves a device out of a namespace that ends, while the module removes it.
        guest.run("ip netns del a")
        await_clean_up(guest)
        b.until('[ -z "$(rdma link)" ]')
        guest.until('[ -z "$(rdma link)" ]')


@between((RUST, C))
@not_on_debug
def test_the_recipes(guests):
    share, ping, index, own, exclusive, vrf, bound, route = manual.commands("containers")
    ours, peer = guests[0].link(rxe=False), guests[1].link()
    ours.until(f"ping -c1 -W1 {peer.ipv4}")

    def pings(commands):
        server = peer.serve(f"rping -s -a {peer.ipv4} -S 4000", cm=traffic.RPING_PORT)
        assert traffic.finish(ours.spawn(commands)).stdout.count("ping data") == 3
        server.kill().wait(check=False)

    ours.run(share)
    assert "GID[" in ours.until(index).stdout
    pings(ping)
    pings(own)
    assert ours.counters(device="rxe_db")["rcvd_pkts"] > 0
    ours.run("ip -all netns del")

    with exclusive_mode(ours, exclusive):
        ours.until("[ ! -e /sys/class/infiniband/rxe_db ]")
        pings(own)
        assert (devices(ours), devices(ours.host("db"))) == (["rxe0"], ["rxe_db"])
        ours.run(route)
        pings(bound.replace("-C 3", "-C 3 -S 4000"))
        ours.run(vrf)
        gid(ours, "rxe0", ours.ipv4)
        pings(bound)
        ours.run("ip link del blue")
