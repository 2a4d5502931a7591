# SPDX-License-Identifier: GPL-2.0
"""The recipes of errors.rst, on a program that makes mistakes."""

import json
import re
from contextlib import contextmanager

import pytest
from harness import COUNTED, DEBUG, configfs, runs_on, soak, traffic, verbs

pytestmark = runs_on(COUNTED, soak(DEBUG))

TRACING = "/sys/kernel/tracing"
SIZE = 16 * 4096
REFUSALS = [
    "a QP cannot go from RESET to RTS",
    "attr_mask for RESET to INIT lacks IBV_QP_ACCESS_FLAGS IBV_QP_PKEY_INDEX",
    "attr_mask for RESET to INIT must not have IBV_QP_SQ_PSN",
    "timeout is 32, but the limit is 31",
    "cqe is 1073741824, but the limit is ",
]


def make_mistakes(guest):
    """Returns the running program, the start of its region, and the sentence for its WRITE."""
    job = guest.spawn(f"{guest.build('verbs')} {verbs.PAIR} explained.mistakes")
    job.expect(r"^running \w+ \w+\n")
    start, key = re.search(r"running (\w+) (\w+)", job.stdout).groups()
    address = int(start, 16) + SIZE - 4096 + 16
    sentence = f"the peer's WRITE of 4096 bytes at {address:#x} ends 16 bytes past region {key}"
    return job, start, sentence


def test_both_ends_keep_their_first_error(guest):
    a, b = guest.pair()
    job, start, sentence = make_mistakes(guest)
    near = a.run(f"rdma resource show qp link {a.rxe}/1 -dd").stdout
    far = b.run(f"rdma resource show qp link {b.rxe}/1 -dd").stdout
    regions = b.run(f"rdma resource show mr dev {b.rxe} -dd").stdout
    nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups rdma resource show"
    public = b.run(f"{nobody} qp -dd; {nobody} mr -dd").stdout
    verbs.finish(job)

    assert "peer_access" in near and "WRITE of 4096 bytes was refused access" in near
    assert "out_of_range" in far and sentence in far
    assert start in regions and "remote_write,remote_read,remote_atomic" in regions
    assert "the peer's WRITE of 4096 bytes reaches outside" in public and "0x" not in public
    assert a.counters()["qp_errors"] == b.counters()["qp_errors"] == 1


@pytest.mark.parametrize(
    ("switch", "on", "off", "read"),
    [
        (f"{TRACING}/events/rdma_rxe/enable", "1", "0", f"cat {TRACING}/trace"),
        ("/proc/dynamic_debug/control", "module rdma_rxe +p", "module rdma_rxe -p", "dmesg"),
    ],
    ids=["tracepoints", "dynamic-debug"],
)
def test_a_program_that_has_exited_leaves_its_reasons(guest, switch, on, off, read):
    guest.pair()
    guest.run(f"mountpoint -q {TRACING} || mount -t tracefs none {TRACING}")
    if guest.run(f"test -e {switch}", check=False).status and "dynamic_debug" in switch:
        pytest.skip("the kernel has no dynamic debug")
    guest.run(f"echo '{on}' > {switch}")
    try:
        job, _, sentence = make_mistakes(guest)
        verbs.finish(job)
        lines = guest.run(read).stdout
    finally:
        guest.run(f"echo '{off}' > {switch}")
    assert [text for text in (*REFUSALS, sentence) if text not in lines] == []


@contextmanager
def tracing(guest):
    """Gives a list that holds the events of the body afterwards, each with its fields."""
    events = []
    guest.run(f"mountpoint -q {TRACING} || mount -t tracefs none {TRACING}")
    guest.run(f"cd {TRACING}; echo >trace; echo 1 >events/rdma_rxe/enable")
    try:
        yield events
    finally:
        text = guest.run(f"cd {TRACING}; echo 0 >events/rdma_rxe/enable; cat trace").stdout
    events += re.findall(r" rxe_(\w+: .*)", text)


def test_tracepoints_follow_a_message(guest):
    _, b = guest.pair()
    configfs.add_fault(b, "drop_packet", match="send", space=2, verbose=0)
    with tracing(guest) as events:
        verbs.check(guest, verbs.PAIR, "explained.one_message")
    near, far = (f"device={name} qpn=17" for name in ("rxe_a", "rxe_b"))
    rest = iter(events)
    for wanted in [
        f"qp_state: {near} from=RTR to=RTS",
        f"post: {near} wr_id=0x4e opcode=send len=3000",
        f"packet_out: {near} kind=send psn=2 count=1 len=952",
        f"post: {far} wr_id=0x4d opcode=receive len={SIZE}",
        f"drop: {far} reason=drop_injected count=1",
        f"packet_in: {near} kind=nak psn=1 count=1 len=0",
        f"resend: {near} psn=1 count=1",
        f"completion: {far} wr_id=0x4d opcode=receive len=3000 status=0 (success) vendor_err=0",
        f"completion: {near} wr_id=0x4e opcode=send len=3000 status=0 (success) vendor_err=0",
    ]:
        assert wanted in rest, "\n".join([wanted, "is missing from", *events])


def test_tracepoints_show_no_address_of_the_kernel(guest):
    a, b = guest.pair()
    with tracing(guest) as events:
        traffic.rping(a, b, count=1)
    of_management = [event for event in events if " qpn=1 " in event and "wr_id" in event]
    assert of_management and all(re.search(" wr_id=(0x)?0 ", event) for event in of_management)


def test_a_refused_device_has_a_reason(guest):
    a, _ = guest.pair()
    a.run("ip link add spare type veth")
    guest.run("ip netns add c; ip -n c link add spare type veth")
    port = guest.host("c").spawn(
        "exec python3 -uc 'import socket; s = socket.socket(type=socket.SOCK_DGRAM);"
        ' s.bind(("", 4791)); print("bound"); input()\''
    )
    port.expect("bound")
    with tracing(guest) as events:
        for host, name, parent in (
            (a, "other", a.netdev),
            (a, a.rxe, "spare"),
            (guest.host("c"), "other", "spare"),
        ):
            assert host.run(f"rdma link add {name} type rxe netdev {parent}", check=False).status
    # The debug kernel has no names for error numbers.
    in_use = "Error(98)" if guest.machine.kernel == "debug" else "EADDRINUSE"
    assert [event.split(": ", 2)[2] for event in events if event.startswith("refused")] == [
        "the parent has an RDMA device already",
        'the name "rxe_a" is taken',
        f"UDP port 4791 cannot be opened: {in_use}",
    ]


def test_counters_of_single_qps(guest):
    a, _ = guest.pair()
    job = verbs.start(guest, "idle")
    guest.run(f"rdma statistic qp bind link {a.rxe}/1 lqpn 16")
    (counters,) = json.loads(guest.run("rdma -j statistic qp show").stdout)
    assert counters["lqpn"] == [16] and counters["sent_pkts"] == 0
    guest.run(f"rdma statistic qp unbind link {a.rxe}/1 cntn {counters['cntn']}")
    guest.run(f"rdma statistic qp set link {a.rxe}/1 auto type on")
    verbs.finish(job)

    before, port = a.counters()["sent_pkts"], a.counters("counters")["port_xmit_packets"]
    job, _, _ = make_mistakes(guest)
    (counters,) = json.loads(guest.run("rdma -j statistic qp show").stdout)
    # The program has three QPs on this device.
    assert (counters["sent_pkts"], counters["qp_errors"], len(counters["lqpn"])) == (4, 1, 3)
    assert a.counters()["sent_pkts"] == before + 4
    assert a.counters("counters")["port_xmit_packets"] == port + 4
    verbs.finish(job)
    assert json.loads(guest.run("rdma -j statistic qp show").stdout) == []
    assert a.counters()["sent_pkts"] > before + 4
