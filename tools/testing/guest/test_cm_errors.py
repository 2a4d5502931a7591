# SPDX-License-Identifier: GPL-2.0
"""rdma_cm and rdma_ucm say why a call or a connection has failed."""

import re
from contextlib import contextmanager

import pytest
from harness import COUNTED, DEBUG, runs_on, soak
from harness.cm_shell import Option, Shell, Space

pytestmark = runs_on(COUNTED, soak(DEBUG))

TRACING = "/sys/kernel/tracing"
EVENTS = "cm_id_error", "cm_req_refused", "cm_command_refused"
PORT = 7000
INVALID_SERVICE, CONSUMER = 8, 28
SIDR_UNSUPPORTED, SIDR_REJECTED = 1, 2
ETIMEDOUT, ENODEV = -110, -19


@pytest.fixture
def says(guest):
    """`with says(...)` demands that the block gives these reasons, and no others."""
    guest.build("cm-shell")

    def switch(state):
        files = " ".join(f"{TRACING}/events/rdma_cma/{event}/enable" for event in EVENTS)
        guest.run(f"echo {state} | tee {files}; echo >{TRACING}/trace")

    @contextmanager
    def says(*expected):
        yield
        trace = guest.run(f"cat {TRACING}/trace; echo >{TRACING}/trace").stdout
        reasons = re.findall(r" error=-\d+: (.*)", trace)
        assert len(reasons) == len(expected) and all(map(re.match, expected, reasons)), trace

    switch(1)
    yield says
    switch(0)


def test_success_says_nothing(guest, says):
    a, b = guest.pair()
    client, server = Shell(a), Shell(b)
    with says():
        for port, address in enumerate([b.ipv4, "::"], PORT):
            server.listener(address, port)
            active = client.routed(b.ipv4, port)
            passive = active.establish(server)
            active.do("disconnect")
            server.expect("DISCONNECTED")
            passive.do("disconnect")
            client.expect("DISCONNECTED")
            for end in active, passive:
                end.do("destroy")


def test_bind_and_listen(guest, says):
    a, b = guest.pair()
    shell = Shell(a)
    shell.listener(a.ipv4, PORT)
    for address, errno, reason in (
        (a.ipv4, "EADDRINUSE", "port 7000 of 10.0.0.1 is in use$"),
        ("0.0.0.0", "EADDRNOTAVAIL", "port 7000 of 0.0.0.0 is in use, and .* is a wildcard"),
        (b.ipv6, "EADDRNOTAVAIL", "no interface has the address fd00::2"),
        ("fe80::ff:fe00:1", "EINVAL", "a link-local address needs sin6_scope_id"),
    ):
        with says(reason):
            assert shell.id().attempt("bind", address, PORT) == errno
    with says("RDMA_PS_IPOIB needs an address on InfiniBand"):
        assert shell.id(Space.IPOIB).attempt("bind", a.ipv4, PORT) == "EINVAL"
    with says("port 81 of 10.0.0.1 needs CAP_NET_BIND_SERVICE"):
        unprivileged = Shell(a, "setpriv --bounding-set -net_bind_service")
        assert unprivileged.id().attempt("bind", a.ipv4, 81) == "EACCES"
    with says("port 7001 of 10.0.0.1 is in use"):
        for id in (twins := [shell.id(reuseaddr=1) for _ in range(2)]):
            id.do("bind", a.ipv4, PORT + 1)
        assert twins[0].attempt("listen") == "EADDRINUSE"


def test_resolution(guest, says):
    a, b = guest.pair()
    a.run("ip link add plain up type veth; ip address add 10.0.1.1/24 dev plain")
    shell = Shell(a)
    with says("there is no route to the peer"):
        assert shell.id().attempt("resolve", "10.9.9.9", PORT) == "ENETUNREACH"
    with says("the next hop to the peer has not answered ARP"):
        shell.id().do("resolve", "10.0.0.99", PORT)
        shell.expect("ADDR_ERROR", ETIMEDOUT)
    with says("plain, which has 10.0.1.1, has no RDMA device"):
        shell.id().do("resolve", "10.0.1.1", PORT)
        shell.expect("ADDR_ERROR", ENODEV)
    with says("the RDMA device of veth_a has no GID for fe80::99"):
        assert shell.id().attempt("bind", f"fe80::99%{a.netdev}", PORT) == "ENODEV"
    with says("10.0.0.1 and fd00::2 are of different families"):
        assert shell.id().attempt("resolve", b.ipv6, PORT, a.ipv4, 0) == "EINVAL"
    with says("the MTU of veth_a is 300, which is too small for RoCE"):
        narrow = shell.id()
        narrow.do("resolve", b.ipv4, PORT)
        shell.expect("ADDR_RESOLVED")
        a.run(f"ip link set {a.netdev} mtu 300")
        assert narrow.attempt("route") == "EINVAL"


def test_calls_in_the_wrong_state(guest, says):
    a, b = guest.pair()
    shell = Shell(a)
    listener, routed = shell.listener(a.ipv4, PORT), shell.routed(b.ipv4, PORT)
    for id, call, reason in (
        (shell.id(), "reject", "the id has no device; bind it or resolve an address"),
        (listener, f"bind {a.ipv4} 0", "bind needs an id that is new, but this one listens"),
        (listener, f"resolve {b.ipv4} 1", "resolve_addr needs an id that is new or bound, but"),
        (listener, "connect", "connect needs an id that has resolved its route, but .* listens"),
        (listener, "accept", "accept needs an id that came with a request, but this one listens"),
        (listener, f"set {Option.REUSEADDR} 1 4", "REUSEADDR must come before listen"),
        (routed, "listen", "listen needs an id that is new or bound, but .* resolved its route"),
        (routed, "route", "resolve_route needs an id that has resolved its address, but"),
        (routed, "reject", "reject needs an id that came with a request, but"),
        (routed, "disconnect", "disconnect needs an id that has a connection, but"),
        (routed, f"set {Option.AFONLY} 1 4", "AFONLY needs an id that is new or bound, but"),
    ):
        with says(reason):
            assert id.attempt(*call.split()) == "EINVAL"


def test_wrong_arguments(guest, says):
    a, b = guest.pair()
    client, server = Shell(a), Shell(b)
    server.listener(b.ipv4, PORT)
    with says("ps is 7, which is unknown"):
        assert client.call("create", 99, 7)[0] == "EINVAL"
    with says("optname is 9, which is unknown"):
        assert client.id().attempt("set", 9, 1, 4) == "ENOSYS"
    with says("optlen is 4, but must be 1"):
        assert client.id().attempt("set", Option.TOS, 1, 4) == "EINVAL"
    with says("the ACK timeout is 32, but the limit is 31"):
        assert client.id().set(Option.ACK_TIMEOUT, 32) == "EINVAL"
    with says("the ACK timeout is only for reliable connections"):
        assert client.id(Space.UDP).set(Option.ACK_TIMEOUT, 14) == "EINVAL"

    active = client.routed(b.ipv4, PORT)
    with says("private_data_len is 57, but the limit is 56"):
        assert active.attempt("connect", "x" * 57) == "EINVAL"
    active.do("connect")
    passive = server.request()
    with says("private_data_len is 149, but the limit is 148"):
        assert passive.attempt("reject", "x" * 149) == "EINVAL"
    with says("private_data_len is 197, but the limit is 196", "the peer's program has rejected"):
        assert passive.attempt("accept", "x" * 197) == "EINVAL"
        client.expect("REJECTED", CONSUMER)
    with says("nothing waits for this answer"):
        assert passive.attempt("reject") == "EINVAL"


@pytest.mark.parametrize(
    ("space", "event", "no_listener", "rejected"),
    [
        (Space.TCP, "REJECTED", INVALID_SERVICE, CONSUMER),
        (Space.UDP, "UNREACHABLE", SIDR_UNSUPPORTED, SIDR_REJECTED),
    ],
    ids=["connection", "datagrams"],
)
def test_a_peer_that_refuses(guest, says, space, event, no_listener, rejected):
    a, b = guest.pair()
    client, server = Shell(a), Shell(b)
    with says("nothing listens on that port of the peer"):
        client.routed(b.ipv4, PORT, space).do("connect")
        client.expect(event, no_listener)
    with says("the peer's program has rejected the request"):
        server.listener(b.ipv4, PORT, space)
        client.routed(b.ipv4, PORT, space).do("connect")
        server.request().do("reject")
        client.expect(event, rejected)

    refused = rf"a request from {a.ipv4}:\d+ to {b.ipv4}:\d+ is refused: "
    for port, address, reason in (
        (PORT + 1, b.ipv6, "the port's listeners are for other addresses"),
        (PORT + 2, "127.0.0.1", "the listener is on a loopback address"),
    ):
        with says(refused + reason, ".* or its listener on that port is for another address"):
            server.listener(address, port, space)
            client.routed(b.ipv4, port, space).do("connect")
            client.expect(event, rejected)


def test_a_peer_that_is_silent(guest, says):
    a, b = guest.pair()
    client = Shell(a)
    active = client.routed(b.ipv4, PORT)
    b.drop_arrivals("")
    with says("the peer has not answered the request in time"):
        active.do("connect")
        assert client.call("event", 300_000)[1]["event"] == "UNREACHABLE"


def test_the_log_has_the_reasons_only_on_request(guest):
    a, b = guest.pair()
    guest.build("cm-shell")
    control = "/proc/dynamic_debug/control"
    if guest.run(f"test -e {control}", check=False).status:
        pytest.skip("the kernel has no dynamic debug")
    client, server = Shell(a), Shell(b)
    server.listener(b.ipv6, PORT)

    def fail():
        guest.check_log()
        assert client.id().attempt("reject") == "EINVAL"
        client.routed(b.ipv4, PORT).do("connect")
        client.expect("REJECTED", CONSUMER)
        return re.findall(r"rdma_u?cm: .*", guest.dmesg())

    assert fail() == []
    guest.run(f"echo 'module rdma_*cm +p' >{control}")
    try:
        command, request, rejection = fail()
    finally:
        guest.run(f"echo 'module rdma_*cm -p' >{control}")
    assert command.startswith("rdma_ucm: cm-shell: the id has no device")
    assert request.startswith(f"rdma_cm: {b.rxe}: a request from {a.ipv4}:")
    assert f" to {b.ipv4}:{PORT}: the peer's program has rejected" in rejection
