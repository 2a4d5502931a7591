# SPDX-License-Identifier: GPL-2.0
"""rdma_cm on RoCE. Tests that ask for `ours` show a difference; the others pass on C too."""

import json
import re

import pytest
from harness import DEBUG, RUST, C, Machine, between, runs_on, soak, traffic
from harness.cm_shell import Id, Option, Shell, Space

PORT = 7000
INVALID_SERVICE, CONSUMER = 8, 28
ETIMEDOUT = 110
TRACING = "/sys/kernel/tracing"


@pytest.fixture
def shells(guest):
    """Makes a shell on each of the given hosts."""
    guest.build("cm-shell")
    return lambda *hosts: [Shell(host) for host in hosts]


@pytest.fixture
def ours(guest):
    if not guest.is_rust("rdma_cm"):
        pytest.skip("the C module behaves otherwise")


def listed(host, state):
    ids = json.loads(host.run("rdma -j resource show cm_id").stdout or "[]")
    return [entry for entry in ids if entry["state"] == state]


def refused(active, reason):
    active.start()
    active.shell.expect("REJECTED", reason)


def test_parameters_reach_the_other_end(guest, shells):
    a, b = guest.pair()
    client, server = shells(a, b)
    server.listener("0.0.0.0", PORT)
    active = client.routed(b.ipv4, PORT)
    assert active.attempt("connect", "x" * 57) == "EINVAL"
    active.do("connect", "x" * 56, 3, 5)
    request = server.expect("CONNECT_REQUEST")
    proposal = {"data": "x" * 56, "qpn": "1001", "srq": "1", "retries": "3", "rnr_retries": "5"}
    assert proposal.items() <= request.items()

    passive = Id(server, int(request["id"]))
    ends = {"local": b.ipv4, "local_port": str(PORT), "peer": a.ipv4, "device": b.rxe}
    assert (ends | {"peer_port": active["local_port"]}).items() <= passive.do("show").items()
    passive.do("reject", "busy")
    assert client.expect("REJECTED", CONSUMER)["data"] == "busy"


@runs_on(RUST, Machine(stack="rdma_cm"))
def test_a_connection_that_the_server_takes_back_is_disconnected(guest, shells, ours):
    a, b = guest.pair()
    client, server = shells(a, b)
    server.listener(b.ipv4, PORT)
    client.routed(b.ipv4, PORT).start()
    passive = server.request()
    b.drop_arrivals("")
    passive.do("qp")
    passive.do("accept")
    client.expect("ESTABLISHED")
    passive.do("reject", "too late")
    client.expect("DISCONNECTED")


def test_datagram_services(guest, shells):
    a, b = guest.pair()
    client, server = shells(a, b)
    server.listener(b.ipv6, PORT, Space.UDP)
    client.routed(b.ipv6, PORT, Space.UDP).do("connect", "where")
    passive = server.request()
    passive.do("accept", "here")
    answer = {"data": "here", "qpn": str(1000 + passive.number), "qkey": "0x1234567", "gid": b.ipv6}
    assert answer.items() <= client.expect("ESTABLISHED").items()

    client.routed(b.ipv6, PORT, Space.UDP).do("connect")
    server.request().do("reject", "no")
    assert client.expect("UNREACHABLE", 2)["data"] == "no"


def test_ports(guest, shells):
    a, b = guest.pair()
    a.run(f"ip address add 10.0.0.9/24 dev {a.netdev}")
    a.until(f"ibv_devinfo -v -d {a.rxe} | grep 10.0.0.9")
    shell, elsewhere = shells(a, b)

    def bind(address, port=PORT, space=Space.TCP, **options):
        return shell.id(space, **options).attempt("bind", address, port)

    assert bind(a.ipv4) == "ok"
    assert bind(a.ipv4) == bind(a.ipv4, reuseaddr=1) == "EADDRINUSE"
    assert bind("0.0.0.0") == bind("::") == bind(b.ipv4, PORT + 1) == "EADDRNOTAVAIL"
    assert bind("10.0.0.9") == bind("::", afonly=1) == "ok"
    assert bind(a.ipv4, space=Space.UDP) == bind(a.ipv4, space=Space.IB) == "ok"
    assert bind(a.ipv4, space=Space.IPOIB) == "EINVAL"
    assert elsewhere.id().attempt("bind", "0.0.0.0", PORT) == "ok"

    first, second = shell.id(reuseaddr=1), shell.id(reuseaddr=1)
    assert first.attempt("bind", a.ipv4, 7100) == second.attempt("bind", a.ipv4, 7100) == "ok"
    assert first.attempt("listen") == "EADDRINUSE"
    second.do("destroy")
    first.do("listen")
    assert bind(a.ipv4, 7100, reuseaddr=1) == "EADDRINUSE"
    first.do("destroy")
    assert bind(a.ipv4, 7100) == "ok"

    assert bind(a.ipv4, 80) == "ok"
    unprivileged = Shell(a, "setpriv --bounding-set -net_bind_service")
    assert unprivileged.id().attempt("bind", a.ipv4, 81) == "EACCES"


def test_each_local_port_is_handed_out_once(guest, shells):
    a, b = guest.pair()
    a.run("sysctl net.ipv4.ip_local_port_range='40000 40011'")
    (shell,) = shells(a)
    ids = [shell.id() for _ in range(12)]
    for id in ids:
        id.do("resolve", b.ipv4, PORT)
        shell.expect("ADDR_RESOLVED")
    assert sorted(int(id["local_port"]) for id in ids) == [*range(40000, 40012)]
    assert shell.id().attempt("resolve", b.ipv4, PORT) == "EADDRNOTAVAIL"
    # Towards another peer, the same ports serve again.
    assert shell.id().attempt("resolve", b.ipv4, PORT + 1) == "ok"


def test_which_listener_hears(guest, shells):
    a, b = guest.pair()
    client, server, next_door = shells(a, b, guest)
    next_door.listener("0.0.0.0", PORT)
    refused(client.routed(b.ipv4, PORT), CONSUMER)
    refused(client.routed(b.ipv4, PORT + 1), INVALID_SERVICE)
    assert next_door.is_quiet()

    both = server.listener("::", PORT)
    assert client.routed(b.ipv4, PORT).establish(server)["peer"] == a.ipv4
    assert client.routed(b.ipv6, PORT).establish(server)["peer"] == a.ipv6
    both.do("destroy")
    server.listener("::", PORT, afonly=1)
    refused(client.routed(b.ipv4, PORT), CONSUMER)
    assert client.routed(b.ipv6, PORT).establish(server)["peer"] == a.ipv6


def test_link_local_scope(guest, shells):
    a, b = guest.pair()
    client, server = shells(a, b)
    assert server.id().attempt("bind", "fe80::ff:fe00:2", PORT) == "EINVAL"
    server.listener(f"fe80::ff:fe00:2%{b.netdev}", PORT)
    active = client.routed(f"fe80::ff:fe00:2%{a.netdev}", PORT)
    assert active.establish(server)["peer"] == "fe80::ff:fe00:1"


def test_an_address_that_nobody_has(guest, shells):
    a, b = guest.pair()
    (shell,) = shells(a)
    id = shell.id()
    assert id.attempt("resolve", "10.9.9.9", PORT) == "ENETUNREACH"
    id.do("resolve", "10.0.0.99", PORT)
    shell.expect("ADDR_ERROR", -ETIMEDOUT)
    id.do("resolve", b.ipv4, PORT)
    shell.expect("ADDR_RESOLVED")

    pending = shell.id()
    pending.do("resolve", "10.0.0.99", PORT)
    pending.do("destroy")
    assert shell.is_quiet()


def test_vlan_and_type_of_service(guest, shells):
    a, b = guest.pair()
    for end, host in enumerate((a, b), 1):
        # The type of service 0x10 has priority 6.
        host.run(f"""ip link add link {host.netdev} name vlan5 up type vlan id 5 egress-qos-map 6:3
            ip address add 10.0.5.{end}/24 dev vlan5""")
        host.until(f"ibv_devinfo -v -d {host.rxe} | grep 10.0.5.{end}")
    client, server = shells(a, b)
    server.listener("10.0.5.2", PORT)
    active = client.routed("10.0.5.2", PORT, tos=0x10)
    for end in active, active.establish(server):
        assert (end["tos"], end["sl"]) == ("16", "3")


def test_devices_come_and_go_under_a_wildcard_listener(guest, shells):
    a, b = guest.pair()
    client, server = shells(a, b)
    server.listener("0.0.0.0", PORT)
    for _ in range(2):
        b.run(f"rdma link del {b.rxe}; rdma link add {b.rxe} type rxe netdev {b.netdev}")
        assert [entry["ifname"] for entry in listed(b, "LISTEN")].count(b.rxe) == 1
        client.routed(b.ipv4, PORT).do("connect")
        passive = server.request()
        passive.do("reject")
        passive.do("destroy")
        client.expect("REJECTED", CONSUMER)


def test_removal_under_open_connections(guest, shells):
    a, b = guest.pair()
    client, server = shells(a, b)
    listener = server.listener(b.ipv4, PORT)
    # Without queue pairs: those of a program hold the removal back until it ends.
    client.routed(b.ipv4, PORT).do("connect")
    accepted = server.request()
    accepted.do("accept")
    client.expect("CONNECT_RESPONSE")
    client.routed(b.ipv4, PORT).do("connect")
    server.request()

    removal = b.spawn(f"rdma link del {b.rxe}")
    for id in listener, accepted:
        assert server.expect("DEVICE_REMOVAL")["id"] == str(id.number)
    # The request that was never accepted goes without an event.
    client.expect("REJECTED", CONSUMER)
    server.job.kill().wait(check=False)
    removal.wait()


def test_bond_failover(guest, shells):
    a, _ = guest.pair(rxe=False)
    a.run("""modprobe bonding max_bonds=0
        ip link add bond0 type bond mode active-backup miimon 100 fail_over_mac active
        ip link add one type veth peer name one_peer
        ip link add two type veth peer name two_peer
        for port in one two; do
            ip link set ${port}_peer up
            ip link set $port master bond0
        done
        ip link set bond0 up
        ip address add 10.0.7.1/24 dev bond0
        rdma link add rxe_bond type rxe netdev bond0""")
    a.until("ip link set bond0 type bond active_slave one")
    a.until("ibv_devinfo -v -d rxe_bond | grep 10.0.7.1")
    (shell,) = shells(a)
    bound = shell.id()
    bound.do("bind", "10.0.7.1", PORT)
    shell.listener("0.0.0.0", PORT + 1)
    a.until("ip link set bond0 type bond active_slave two")
    assert shell.expect("ADDR_CHANGE")["id"] == str(bound.number)
    assert shell.is_quiet()


def test_a_peer_with_a_new_mac_address_is_unreachable(guest, shells):
    a, b = guest.pair()
    (shell,) = shells(a)
    first, gone, second = (shell.routed(b.ipv4, PORT) for _ in range(3))
    gone.do("destroy")
    replace = f"ip neighbour replace {b.ipv4} dev {a.netdev} lladdr"
    a.run(f"{replace} 02:00:00:00:00:02")
    assert shell.is_quiet()
    a.run(f"{replace} 02:00:00:00:00:22")
    told = {shell.expect("UNREACHABLE", -ETIMEDOUT)["id"] for _ in range(2)}
    assert told == {str(first.number), str(second.number)}

    # Only those who know another address than the present one are told.
    later = shell.routed(b.ipv4, PORT)
    a.run(f"{replace} 02:00:00:00:00:02")
    assert shell.expect("UNREACHABLE", -ETIMEDOUT)["id"] == str(later.number)
    assert shell.is_quiet()


def test_multicast(guest, shells):
    a, _ = guest.pair()
    (shell,) = shells(a)

    def announced():
        return re.findall(r"inet +(239\S+)", a.run(f"ip maddress show {a.netdev}").stdout)

    reliable, id = shell.id(), shell.id(Space.UDP)
    for each in reliable, id:
        each.do("bind", a.ipv4, 0)
    assert reliable.attempt("join", "239.1.1.1", 0) == id.attempt("join", "0.0.0.0", 0) == "EINVAL"
    for group, send_only in ("239.1.1.1", 0), ("239.1.1.2", 1), ("239.1.1.3", 0):
        id.do("join", group, 0, send_only)
        target = {"gid": f"::ffff:{group}", "qpn": str(0xFFFFFF), "qkey": "0x1234567"}
        assert target.items() <= shell.expect("MULTICAST_JOIN").items()
    assert sorted(announced()) == ["239.1.1.1", "239.1.1.3"]
    id.do("leave", "239.1.1.1", 0)
    assert announced() == ["239.1.1.3"]
    id.do("destroy")
    assert announced() == []


def test_configfs(guest, shells):
    guest.local()
    top = "/sys/kernel/config/rdma_cm"
    port = f"{top}/rxe0/ports/1"

    def fails(command, message):
        return message in guest.run(command, check=False).stderr

    assert fails(f"mkdir {top}/rxe9", "No such device")
    guest.run(f"mkdir {top}/rxe0")
    assert guest.run(f"cat {port}/default_roce_{{mode,tos}}").stdout == "RoCE v2\n0\n"
    guest.run(f"echo 'RoCE v2' >{port}/default_roce_mode; echo 0x20 >{port}/default_roce_tos")
    assert fails(f"echo 'IB/RoCE v1' >{port}/default_roce_mode", "Invalid argument")
    assert fails(f"mkdir {top}/rxe0/ports/2", "not permitted")
    assert fails(f"rmdir {port}", "not permitted")
    assert fails(f"echo 256 >{port}/default_roce_tos", "out of range")

    (shell,) = shells(guest)
    assert shell.routed(guest.ipv4, PORT)["tos"] == "32"
    assert shell.routed(guest.ipv4, PORT, tos=8)["tos"] == "8"
    shell.job.kill().wait(check=False)
    guest.run("rdma link del rxe0")
    assert fails(f"cat {port}/default_roce_tos", "No such device")
    guest.run(f"rmdir {top}/rxe0")


def test_resource_list(guest, shells):
    a, b = guest.pair()
    client, server = shells(a, b)
    server.listener(b.ipv4, PORT)
    active = client.routed(b.ipv4, PORT)
    (entry,) = listed(a, "ROUTE_RESOLVED")
    shown = {"ifname": a.rxe, "ps": "TCP", "comm": "cm-shell", "dst-addr": f"{b.ipv4}:{PORT}"}
    assert shown.items() <= entry.items()

    active.establish(server)
    queue_pairs = json.loads(a.run("rdma -j resource show qp type RC").stdout)
    ends = {(entry["ifname"], entry["lqpn"], entry["comm"]) for entry in listed(a, "CONNECT")}
    assert len(ends) == 2 and ends == {(qp["ifname"], qp["lqpn"], "cm-shell") for qp in queue_pairs}
    active.do("destroy")
    server.expect("DISCONNECTED")
    assert [len(listed(a, state)) for state in ("LISTEN", "CONNECT", "DISCONNECT")] == [1, 0, 1]


def test_ack_timeout(guest, shells, ours):
    a, b = guest.pair()
    client, server = shells(a, b)
    id = client.id()
    assert id.set(Option.ACK_TIMEOUT, 32) == id.set(Option.ACK_TIMEOUT, 255) == "EINVAL"
    assert all(id.attempt("set", Option.ACK_TIMEOUT, 14, size) == "EINVAL" for size in (0, 2, 4))
    assert client.id(Space.UDP).set(Option.ACK_TIMEOUT, 14) == "EINVAL"

    server.listener(b.ipv4, PORT)
    default = client.routed(b.ipv4, PORT).establish(server)["qp_timeout"]
    for timeout, lifetime in (0, 16), (14, 13), (31, 30):
        active = client.routed(b.ipv4, PORT, ack_timeout=timeout)
        active.establish(server)
        assert (active["qp_timeout"], active["lifetime"]) == (str(timeout), str(lifetime))

    # Once the route is resolved, the value stays on its own side.
    active = client.routed(b.ipv4, PORT)
    assert active.set(Option.ACK_TIMEOUT, 9) == "ok"
    assert (active.establish(server)["qp_timeout"], active["qp_timeout"]) == (default, "9")

    server.listener(b.ipv4, PORT + 1, ack_timeout=11)
    active = client.routed(b.ipv4, PORT + 1)
    assert active.establish(server)["qp_timeout"] == "11" != active["qp_timeout"]
    client.routed(b.ipv4, PORT + 1).start()
    passive = server.request()
    assert passive.set(Option.ACK_TIMEOUT, 7) == "ok"
    passive.do("qp")
    passive.do("accept")
    assert passive["qp_timeout"] == "7"


def test_loopback(guest, shells, ours):
    a, _ = guest.pair()
    for address in "127.0.0.1", "::1":
        options = f"-a {address} -p {PORT} -C 3 -V"
        server = a.serve(f"rping -s {options}", cm=PORT)
        client = traffic.finish(a.spawn(f"rping -c {options} -v"))
        assert client.stdout.count("ping data") == 3
        traffic.finish(server)

    client, server, without_device = shells(a, a, guest)
    assert without_device.id().attempt("resolve", "127.0.0.1", PORT) == "ENODEV"
    server.listener("::", PORT)
    assert client.routed("::1", PORT).establish(server)["peer"] == a.ipv6
    a.run(f"ip address del {a.ipv6}/64 dev {a.netdev}")
    assert client.routed("::1", PORT).establish(server)["peer"] == "fe80::ff:fe00:1"


def test_different_link_mtus(guest, shells, ours):
    a, b = guest.pair(mtu=9000)
    b.run(f"ip link set {b.netdev} mtu 1500")
    traffic.rping(a, b, size=8000)
    traffic.rping(b, a, size=8000)

    client, server = shells(a, b)
    server.listener(b.ipv6, PORT)
    active = client.routed(b.ipv6, PORT)
    assert active["mtu"] == "4096"
    assert active.establish(server)["qp_mtu"] == active["qp_mtu"] == "1024"
    assert client.is_quiet() and server.is_quiet()


@pytest.mark.parametrize("options", [{}, {"ack_timeout": 26}], ids=["default", "patient"])
def test_different_link_mtus_over_a_long_path(guest, shells, ours, options):
    """Copies of the first request are still on their way when it is rejected."""
    a, b = guest.pair(mtu=9000, netem="delay 600ms")
    b.run(f"ip link set {b.netdev} mtu 1500")
    client, server = shells(a, b)
    server.listener(b.ipv4, PORT)
    active = client.routed(b.ipv4, PORT, **options)
    assert active.establish(server)["qp_mtu"] == active["qp_mtu"] == "1024"
    assert client.is_quiet() and server.is_quiet()


@between((RUST, C))
@pytest.mark.parametrize("jumbo", [0, 1], ids=["rust_jumbo", "c_jumbo"])
def test_different_link_mtus_across_stacks(guests, jumbo):
    """The C module neither objects nor tries again, so all that worked with it still does."""
    large, small = guests[jumbo].link(mtu=9000), guests[1 - jumbo].link(mtu=1500)
    traffic.rping(large, small, size=500)
    traffic.rping(small, large, size=8000)


def test_a_trace_explains_a_refusal(guest, shells, ours):
    a, b = guest.pair()
    guest.run(f"echo >{TRACING}/trace; echo 1 >{TRACING}/events/rdma_cma/enable")
    client, server = shells(a, b)
    server.listener("::", PORT, afonly=1)
    refused(client.routed(b.ipv4, PORT), CONSUMER)
    trace = guest.run(f"echo 0 >{TRACING}/events/rdma_cma/enable; cat {TRACING}/trace").stdout
    towards = rf"src={a.ipv4}:\d+ dst={b.ipv4}:{PORT}"
    steps = [
        rf"cm_id_attach: .*{towards} .*device={a.rxe}",
        rf"cm_state_change: .*{towards} .*state=ROUTE_RESOLVED",
        rf"cm_send_req: .*{towards} ",
        rf"cm_req_refused: device={b.rxe} service_id=0x106{PORT:04x} error=-22",
        rf"cm_event_handler: .*{towards} .*REJECTED \(8/{CONSUMER}\)",
    ]
    assert re.search("(?s:.*)".join(steps), trace), trace


def run_in_kernel(guest, check):
    job = guest.run(f"echo {check} >/sys/module/cma_consumer/parameters/run", 600, check=False)
    assert job.status == 0, guest.dmesg()


def test_kernel_consumers(guest):
    guest.local()
    guest.load_module("cma_consumer")
    for check in "connection", "datagrams", "rejection", "node_types", "giving_up", "races":
        run_in_kernel(guest, check)
    guest.until("! rdma resource show cm_id | grep .")
    run_in_kernel(guest, "before_removal")
    assert {entry["comm"] for entry in listed(guest, "CONNECT")} == {"cma_consumer"}
    guest.run("rdma link del rxe0")
    run_in_kernel(guest, "after_removal")


@runs_on(soak(RUST), soak(DEBUG))
def test_a_thousand_races(guest):
    guest.local()
    guest.load_module("cma_consumer", "rounds=1000")
    run_in_kernel(guest, "races")
