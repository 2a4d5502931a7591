# SPDX-License-Identifier: GPL-2.0
"""Causes what troubleshooting.rst describes, and follows its recipes."""

import re
from types import SimpleNamespace

import pytest
from harness import RUST, TOP, C, between, manual, traffic

pytestmark = between((RUST, C))

PORT = 7000
RECIPES = """module_files port_owners trace_on read_trace debug_on cm_ids route add_device
    neighbours listeners requests drops over_mtu stall path_mtu"""


@pytest.fixture
def recipes(guests):
    commands = zip(RECIPES.split(), manual.commands("troubleshooting"), strict=True)
    yield SimpleNamespace(**dict(commands))
    guests[0].run("cd /sys/kernel/tracing; echo 0 >events/rdma_cma/enable; echo >trace")


def fails_with(host, command, message):
    """Checks that a command prints a message that the page quotes."""
    assert f'"{message}"' in (TOP / "Documentation/troubleshooting.rst").read_text()
    assert message in host.run(f"{command} 2>&1", check=False).stdout


def connect(address):
    return f"rping -c -a {address} -p {PORT} -C 1"


def test_the_files_of_the_modules(guests, recipes):
    ours, peer = guests
    assert ours.run(recipes.module_files).stdout.count("/updates/") == 4
    assert "/updates/" not in peer.run(recipes.module_files).stdout


def test_a_device_is_refused(guests, recipes):
    ours = guests[0].link(rxe=False)
    add = "rdma link add second type rxe netdev"
    hold = "s = socket(type=SOCK_DGRAM); s.bind(('', 4791)); print('bound', flush=True); input()"
    holder = ours.spawn(f'exec python3 -c "from socket import *; {hold}"')
    holder.expect("bound")
    fails_with(ours, f"{add} eth0", "Address already in use")
    assert "python3" in ours.run(recipes.port_owners).stdout
    holder.kill().wait(check=False)

    ours.run(f"{recipes.add_device}ip link add upper link eth0 type vlan id 7")
    fails_with(ours, f"{add} upper", "Operation not permitted")
    fails_with(ours, f"{add} eth0", "File exists")
    assert re.search("link rxe0/1 .* netdev eth0", ours.run(recipes.port_owners).stdout)


def test_an_address_is_not_resolved(guests, recipes):
    ours, peer = guests[0].link(rxe=False), guests[1].link()
    # Without any device, librdmacm would not get as far as an address.
    ours.run("ip link add dummy0 up type veth; rdma link add other type rxe netdev dummy0")
    ours.until(recipes.path_mtu)
    ours.run(recipes.trace_on)

    fails_with(ours, connect(peer.ipv4), "RDMA_CM_EVENT_ADDR_ERROR, error -19")
    reason = "error=-19: eth0, which has 10.0.0.1, has no RDMA device"
    assert reason in ours.run(recipes.read_trace).stdout
    assert "dev eth0" in ours.run(recipes.route).stdout
    ours.run(recipes.add_device)
    traffic.rping(ours, peer)

    fails_with(ours, connect("10.0.0.99"), "RDMA_CM_EVENT_ADDR_ERROR, error -110")
    assert re.search("10.0.0.99 .*(FAILED|INCOMPLETE)", ours.run(recipes.neighbours).stdout)

    ours.run("ip route del 10.0.0.0/24")
    fails_with(ours, connect(peer.ipv4), "rdma_resolve_addr: Network is unreachable")
    assert ours.run(recipes.route, check=False).status != 0


def test_a_port_is_taken_or_a_request_is_rejected(guests, recipes):
    ours, peer = (guest.link() for guest in guests)
    ours.until(recipes.path_mtu)
    fails_with(peer, connect(ours.ipv4), "RDMA_CM_EVENT_REJECTED, error 8")
    assert not ours.run(recipes.listeners).stdout

    listen = f"rping -s -p {PORT} -a"
    ours.serve(f"{listen} {ours.ipv6}", cm=PORT)
    assert f":{PORT}" in ours.run(recipes.listeners).stdout
    fails_with(ours, f"{listen} {ours.ipv6}", "rdma_bind_addr: Address already in use")
    fails_with(ours, f"{listen} ::", "Cannot assign requested address")
    assert re.search(f"comm rping .*:{PORT}", ours.run(recipes.cm_ids).stdout)

    ours.run(recipes.trace_on + recipes.debug_on)
    try:
        fails_with(peer, connect(ours.ipv4), "RDMA_CM_EVENT_REJECTED, error 28")
        fails_with(ours, f"{listen} fe80::ff:fe00:1", "Invalid argument")
    finally:
        ours.run(recipes.debug_on.replace("+p", "-p"))
    for text in ours.run(recipes.read_trace).stdout, ours.dmesg():
        assert "listeners are for other addresses" in text and "needs sin6_scope_id" in text


def requests(host, recipes, direction):
    return int(re.search(rf"cm_{direction}_msgs/req:(\d+)", host.run(recipes.requests).stdout)[1])


def test_a_connect_hangs_at_a_firewall(guests, recipes):
    ours, peer = (guest.link() for guest in guests)
    ours.until(recipes.path_mtu)
    peer.drop_arrivals("")
    ours.spawn(connect(peer.ipv4))
    peer.until("nft list table inet loss | grep 'packets [1-9]'")
    assert requests(ours, recipes, "tx") > 0 and requests(peer, recipes, "rx") == 0
    peer.stop_dropping()
    ours.until("! rdma resource show cm_id | grep .")
    assert requests(peer, recipes, "rx") > 0


def test_a_connect_hangs_at_nat(guests, recipes):
    ours, peer = (guest.link() for guest in guests)
    ours.until(recipes.path_mtu)
    assert not ours.run(recipes.drops, check=False).stdout
    # This is what NAT does to a packet.
    rule = "type filter hook prerouting priority 0; udp dport 4791 udp sport set 50000"
    ours.run("nft -f -", input=f"table inet nat {{ chain roce {{ {rule}; }}; }}")
    peer.spawn(connect(ours.ipv4))
    try:
        assert "drop_icrc" in ours.until(recipes.drops).stdout
        assert requests(ours, recipes, "rx") == 0
    finally:
        ours.run("nft delete table inet nat")


def test_large_messages_fail(guests, recipes):
    ours, peer = (guest.link() for guest in guests)
    ours.until(recipes.path_mtu)
    ours.run(f"ip route add {peer.ipv4} dev eth0 mtu 1000")
    assert ours.run(recipes.path_mtu, check=False).status != 0

    def write(mtu):
        command = f"ib_write_bw -d rxe0 -x 1 -u 18 -n 5 -s 4096 -m {mtu}"
        server = peer.serve(command, tcp=traffic.PERFTEST_PORT)
        output = ours.run(f"{command} {peer.ipv4} 2>&1", check=False).stdout
        server.kill().wait(check=False)
        return "Completion with error" not in output, ours.run(recipes.over_mtu).stdout

    succeeded, count = write(1024)
    assert not succeeded and count != "send_over_mtu 0\n" and "1000" in ours.dmesg()
    assert write(512) == (True, count)


def test_a_connection_stalls(guests, recipes):
    ours, peer = (guest.link() for guest in guests)
    ours.until(recipes.path_mtu)
    # An ACK timeout of 0 is none, so the stall lasts.
    write = "ib_write_bw -d rxe0 -x 1 -u 0 -n 10"
    peer.drop_arrivals("")
    peer.serve(write, tcp=traffic.PERFTEST_PORT)
    ours.spawn(f"{write} -s 64 {peer.ipv4}")
    ours.until("rdma resource show qp -dd | grep 'waits_for ack'")
    report = ours.run(recipes.stall).stdout
    for field in "waits_for ack", "unacked_psn", "window_pkts", "rtt", "resent_pkts", "drop_icrc":
        assert field in report
    assert peer.stop_dropping() > 0
