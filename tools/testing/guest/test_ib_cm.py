# SPDX-License-Identifier: GPL-2.0
"""What a kernel consumer sees of ib_cm. The C module passes these tests too, where not skipped."""

import random
import re
import struct
from errno import EBUSY, EINVAL, EISCONN, ENOMEM

import pytest
from harness import COUNTED, DEBUG, RUST, C, Machine, between, runs_on, soak
from harness.cm import CONNECT, MESSAGES, Consumer, crowd, drop, mad

machines = runs_on(COUNTED, soak(Machine(stack="c", clock="count")))

IDLE, ESTABLISHED, TIMEWAIT = 0, 10, 13
UC, XRC_INITIATOR, XRC_TARGET = 3, 9, 10
TIMEOUT, SERVICE_ID, STALE, CONSUMER = 4, 8, 10, 28
INIT, RTR, RTS = 1, 2, 3

REQ = dict(qpn=0xABCDEF, psn=0x123456, flow=1, retry=5, rnr=6, srq=1, vendor=0x15B3C4, ece=0x7E57)
PATH = {"mtu": 2, "label": 0x54321, "class": 0x60, "sl": 3, "rate": 7}
REP = dict(qpn=0xFEDCBA, psn=0x654321, failover=2, flow=1, rnr=4, srq=1, vendor=0xA1B2C3, ece=99)


def options(values):
    return " ".join(f"{name}={value}" for name, value in values.items())


SEND_REQ = f"req 1 {options(REQ | PATH)} len=92 resources=2 depth=3 local_timeout=21"
SEND_REP = f"rep 10 {options(REP)} len=196 resources=7 depth=8"


def check_fields(active, passive):
    req = passive.one(10, "REQ_RECEIVED")
    req.has(**REQ, **PATH, data=92, resources=3, depth=2, local_timeout=20, remote_timeout=21)
    req.has(pkey=0xFFFF, bth_pkey=0xFFFF, port=1, lifetime=16, alternate_sl=-1)
    active.one(1, "REP_RECEIVED").has(**REP, data=196, resources=8, depth=7)
    passive.one(10, "RTU_RECEIVED").has(data=224)
    passive.one(10, "DREQ_RECEIVED").has(data=220)
    active.one(1, "DREP_RECEIVED").has(data=224)


@pytest.fixture
def ours(cm):
    if not cm.guest.is_rust("ib_cm"):
        pytest.skip("the C module differs here")
    return cm


@machines
def test_a_connection_from_start_to_end(cm):
    log = cm.start(f"""
        attr 1 state={INIT} -> -{EINVAL}
        req 1 len=93 -> -{EINVAL}
        {SEND_REQ}
        wait 10 for=REQ_RECEIVED
        attr 1 state={RTR} -> -{EINVAL}
        req 1 -> -{EINVAL}
        rep 10 len=197 -> -{EINVAL}
        {SEND_REP}
        wait 1 for=REP_RECEIVED
        dreq 1 -> -{EINVAL}
        rtu 1 len=224
        wait 10 for=RTU_RECEIVED
        rej 10 -> -{EINVAL}
        attr 1 state={INIT}
        attr 1 state={RTR}
        attr 1 state={RTS}
        attr 10 state={RTR}
        attr 10 state={RTS}
        dreq 1 len=220
        wait 10 for=DREQ_RECEIVED
        drep 10 len=224
        wait 1 for=DREP_RECEIVED
        show 1
        wait 1 for=TIMEWAIT_EXIT
        wait 10 for=TIMEWAIT_EXIT
        show 1
    """)
    check_fields(log, log)
    init, rtr, rts = log.all(1, "ATTR")
    assert init.values["access"] & 0xF == 0xE
    rtr.has(mask=0x129181, mtu=2, qpn=REP["qpn"], rq_psn=REQ["psn"], resources=8, peer=2, sl=3)
    rts.has(mask=0x12E01, sq_psn=REP["psn"], depth=7, timeout=17, retry=5, rnr=4)
    rtr, rts = log.all(10, "ATTR")
    rtr.has(qpn=REQ["qpn"], rq_psn=REP["psn"], resources=7, peer=1)
    rts.has(sq_psn=REQ["psn"], depth=8, timeout=17, retry=5, rnr=6)

    assert [entry.values["state"] for entry in log.all(1, "ID")] == [TIMEWAIT, IDLE]
    assert 0.5 < log.between((1, "DREP_RECEIVED"), (1, "TIMEWAIT_EXIT")) < 0.6
    sent = {"a": dict(req=1, rtu=1, dreq=1), "b": dict(rep=1, drep=1)}
    for end, other in "ab", "ba":
        assert cm.counters(end, "tx_msgs") == cm.counters(other, "rx_msgs") == sent[end]
        assert cm.counters(end, "tx_retries") == cm.counters(end, "rx_duplicates") == {}


@between((RUST, C))
def test_every_field_reaches_the_c_module_and_back(guests):
    consumers = [Consumer(guest.link()) for guest in guests]
    for active, passive in consumers, reversed(consumers):
        passive.play("create 0 dev=rxe0 next=10", "listen 0")
        active.play("create 1 dev=rxe0", SEND_REQ)
        heard = passive.play("wait 10 for=REQ_RECEIVED", SEND_REP)
        answered = active.play("wait 1 for=REP_RECEIVED", "rtu 1 len=224")
        heard += passive.play("wait 10 for=RTU_RECEIVED")
        answered += active.play("dreq 1 len=220")
        heard += passive.play("wait 10 for=DREQ_RECEIVED", "drep 10 len=224", "destroy 10")
        answered += active.play("wait 1 for=DREP_RECEIVED", "destroy 1")
        check_fields(answered, heard)


@machines
@pytest.mark.parametrize(
    ("asked", "seen", "masks"),
    [
        (UC, UC, [0x101181, 0x10001] * 2),
        (XRC_INITIATOR, XRC_TARGET, [0x101181, 0x12E01, 0x129181, 0x10201]),
    ],
    ids=["uc", "xrc"],
)
def test_other_services(cm, asked, seen, masks):
    attributes = [f"attr {slot} state={state}" for slot in (1, 10) for state in (RTR, RTS)]
    log = cm.start(CONNECT.format(f"type={asked}"), *attributes)
    log.one(10, "REQ_RECEIVED").has(type=seen)
    log.one(1, "REP_RECEIVED").has(qpn=1010)
    assert [entry.values["mask"] for entry in log if entry.what == "ATTR"] == masks


@machines
def test_listeners(cm):
    assign = 2 << 56
    log = cm.start(f"""
        listen 0 service=2 -> -{EINVAL}
        create 2 dev=rxe_b
        listen 2 -> -{EBUSY}
        listen 2 service={assign + 5} -> -{EINVAL}
        listen 2 service={assign}
        show 2
        create 3 dev=rxe_b shared=1 -> -{EINVAL}
        create 3 dev=rxe_b shared=7 next=20
        create 4 dev=rxe_b shared=7 next=20
        destroy 3
        req 1 service=7
        wait 20 for=REQ_RECEIVED
        destroy 4
        create 5 dev=rxe_a
        req 5 service=7
        wait 5 for=REJ_RECEIVED
    """)
    assert log.one(2, "ID").values["service"] >> 56 == 2
    log.one(5, "REJ_RECEIVED").has(reason=SERVICE_ID)


@machines
def test_rejections(cm):
    log = cm.start(f"""
        req 1
        wait 10 for=REQ_RECEIVED
        rej 10 info=73 -> -{EINVAL}
        rej 10 reason=26 info=72 len=148
        wait 1 for=REJ_RECEIVED
        set 0 status=-{EINVAL}
        req 1
        wait 1 for=REJ_RECEIVED
        req 1
        wait 12 for=REQ_RECEIVED
        rep 12
        wait 1 for=REP_RECEIVED
        rej 1 len=3
        wait 12 for=REJ_RECEIVED
        create 2 dev=rxe_a
        req 2
        wait 13 for=REQ_RECEIVED
        destroy 2
        wait 13 for=REJ_RECEIVED
    """)
    by_call, by_handler = log.all(1, "REJ_RECEIVED")
    by_call.has(reason=26, info_len=72, info=72, data=148)
    by_handler.has(reason=CONSUMER)
    log.one(12, "REJ_RECEIVED").has(reason=CONSUMER, data=3)
    log.one(13, "REJ_RECEIVED").has(reason=TIMEOUT, info_len=8)


@machines
def test_a_handler_without_memory_gets_the_request_again(cm):
    log = cm.start(f"set 0 status=-{ENOMEM}", "req 1", "wait 11 for=REQ_RECEIVED")
    assert (log.events(1), log.events(10), log.events(11)) == ([], ["REQ"], ["REQ"])


@machines
def test_duplicates_are_answered_but_not_reported(cm):
    log = cm.start(f"""
        req 1
        wait 10 for=REQ_RECEIVED
        sleep 6
        mra 10
        wait 1 for=MRA_RECEIVED
        rep 10
        wait 1 for=REP_RECEIVED
        mra 1
        wait 10 for=MRA_RECEIVED
        {drop("b", "rtu", first=1)}
        rtu 1 len=9
        wait 10 for=RTU_RECEIVED
    """)
    assert (log.events(1), log.events(10)) == (["MRA", "REP"], ["REQ", "MRA", "RTU"])
    log.one(1, "MRA_RECEIVED").has(timeout=24)
    log.one(10, "RTU_RECEIVED").has(data=9)
    assert cm.counters("b", "rx_duplicates") == {"req": cm.counters("b", "rx_msgs")["req"] - 1}
    assert cm.counters("a", "rx_duplicates") == {"rep": 2}
    assert cm.counters("b", "tx_retries")["rep"] == 2


@machines
def test_data_stands_in_for_the_rtu(cm):
    log = cm.start(f"""
        req 1
        wait 10 for=REQ_RECEIVED
        establish 10 -> -{EINVAL}
        rep 10
        establish 10
        wait 10 for=USER_ESTABLISHED
        establish 10 -> -{EISCONN}
        wait 1 for=REP_RECEIVED
        rtu 1
        sleep 80
    """)
    assert log.events(10) == ["REQ", "USER_ESTABLISHED"]
    assert cm.counters("b", "rx_duplicates") == {"rtu": 1}


@machines
def test_a_stale_connection_is_ended(cm):
    log = cm.start(
        CONNECT.format(""),
        """
        create 2 dev=rxe_a
        req 2 qpn=1001
        wait 2 for=REJ_RECEIVED
        wait 1 for=DREQ_RECEIVED
        drep 1
        wait 10 for=DREP_RECEIVED
        wait 2 for=TIMEWAIT_EXIT
        req 2 qpn=1001
        wait 11 for=REQ_RECEIVED
        rep 11
        wait 2 for=REP_RECEIVED
        rtu 2
        create 3 dev=rxe_a
        req 3
        wait 12 for=REQ_RECEIVED
        rep 12 qpn=1011
        wait 12 for=REJ_RECEIVED
        wait 11 for=DREQ_RECEIVED
        """,
    )
    log.one(2, "REJ_RECEIVED").has(reason=STALE)
    log.one(12, "REJ_RECEIVED").has(reason=STALE)


@machines
def test_a_connect_outlasts_several_stale_connections(cm):
    """A server that has restarted hands out the QP numbers of its old connections again."""
    old = [
        f"create {slot} dev=rxe_a auto=1\nreq {slot}\nwait {slot + 8} for=RTU_RECEIVED"
        for slot in (2, 3, 4)
    ]
    stale = [
        f"wait {slot} for=REQ_RECEIVED\nrep {slot} qpn={997 + slot}\n"
        f"wait {slot} for=REJ_RECEIVED\ndestroy {slot}"
        for slot in (13, 14, 15)
    ]
    fresh = "wait 16 for=REQ_RECEIVED\nrep 16\nwait 1 for=REP_RECEIVED"
    log = cm.start("set 0 auto=1", *old, "set 0 auto=0", "req 1", *stale, fresh)
    log.one(1, "REP_RECEIVED").has(qpn=1016)


@machines
def test_crossing_dreqs(ours):
    # Each DREQ is lost once, and b's first resend finds a waiting for its DREP.
    log = ours.start(
        CONNECT.format(""),
        drop("b", "dreq"),
        drop("a", "dreq", first=1),
        "dreq 1",
        "dreq 10",
        "wait 1 for=DREQ_RECEIVED",
        "wait 10 for=DREP_RECEIVED",
        "drep 1",
        "wait 1 for=TIMEWAIT_EXIT",
    )
    assert log.between((10, "dreq"), (10, "DREP_RECEIVED")) < 1
    assert log.events(1) == ["REP", "DREQ", "TIMEWAIT_EXIT"]


@machines
def test_crossed_dreqs_end_without_the_consumer(ours):
    """ib_srpt sends no DREP once it has sent a DREQ, and frees a channel only after timewait."""
    log = ours.start(
        CONNECT.format(""), drop("b", "dreq"), "dreq 1", "dreq 10", "wait 1 for=TIMEWAIT_EXIT"
    )
    assert log.events(1) == ["REP", "DREQ", "TIMEWAIT_EXIT"]
    assert 10 < log.between((1, "DREQ_RECEIVED"), (1, "TIMEWAIT_EXIT")) < 12


@machines
def test_sidr(cm):
    log = cm.start(f"""
        sidr_req 1 len=217 -> -{EINVAL}
        sidr_req 1 len=216
        wait 10 for=SIDR_REQ_RECEIVED
        sleep 5
        sidr_rep 10 qpn=77 qkey=88 info=72 len=136
        wait 1 for=SIDR_REP_RECEIVED
        sidr_rep 10 -> -{EINVAL}
        create 2 dev=rxe_a
        sidr_req 2 service=9
        wait 2 for=SIDR_REP_RECEIVED
        create 3 dev=rxe_a
        sidr_req 3
        wait 11 for=SIDR_REQ_RECEIVED
        destroy 11
        wait 3 for=SIDR_REP_RECEIVED
    """)
    log.one(10, "SIDR_REQ_RECEIVED").has(service=1, pkey=0xFFFF, port=1, data=216)
    log.one(1, "SIDR_REP_RECEIVED").has(status=0, qpn=77, qkey=88, info=72, data=136)
    log.one(2, "SIDR_REP_RECEIVED").has(status=1)
    log.one(3, "SIDR_REP_RECEIVED").has(status=2)
    assert cm.counters("b", "rx_duplicates") == {"sidr_req": 1}


@machines
def test_a_lost_sidr_rep_is_repeated(ours):
    log = ours.start(
        drop("a", "sidr_rep", first=1),
        "sidr_req 1",
        "wait 10 for=SIDR_REQ_RECEIVED",
        "sidr_rep 10 qpn=77",
        "wait 1 for=SIDR_REP_RECEIVED",
    )
    log.one(1, "SIDR_REP_RECEIVED").has(qpn=77)
    assert log.events(11) == []


def lap(sl):
    gid = "fe8000000000000002000000000000{:02x}".format
    path = struct.pack(">HH", 1, 2) + bytes.fromhex(gid(1) + gid(2))
    return mad("lap", bytes(20) + path + bytes([0] * 6 + [sl << 4 | 8, 19 << 3]))


@machines
def test_alternate_paths_on_infiniband(guest):
    guest.load_module("ib_fabric")
    cm = Consumer(guest, "fabric1", "fabric2")
    log = cm.start(
        CONNECT.format("sl=1 alternate_sl=2"),
        f"""
        attr 10 state={RTR}
        inject 1 ids=1 hex={lap(sl=5)}
        wait 10 for=LAP_RECEIVED
        attr 10 state={RTS}
        mra 10
        inject 1 ids=1 hex={lap(sl=5)}
        inject 1 ids=1 hex={mad("apr")}
        sleep 0.1
        migrate 10 -> -{EINVAL}
        migrate 1
        attr 1 state={RTR}
        """,
    )
    log.one(10, "REQ_RECEIVED").has(sl=1, dlid=1, alternate_sl=2)
    log.one(10, "LAP_RECEIVED").has(sl=5, dlid=1)
    before, after = log.all(10, "ATTR")
    before.has(mask=0x12D181, dlid=1, sl=1, alternate_sl=2)
    after.has(mask=0x44000, alternate_sl=5, alternate_timeout=19)
    log.one(1, "ATTR").has(dlid=2, sl=2)
    assert log.events(10) == ["REQ", "RTU", "LAP"]
    assert cm.counters("b", "rx_msgs") == dict(req=1, rtu=1, lap=2, apr=1)
    assert cm.counters("b", "rx_duplicates") == {"lap": 1}
    assert cm.counters("a", "rx_msgs") == dict(rep=1, mra=1)


@machines
def test_roce_ignores_alternate_paths(cm):
    injections = [f"inject 1 ids=1 hex={message}" for message in (lap(sl=5), mad("apr"))]
    log = cm.start(CONNECT.format(""), *injections, "sleep 0.1")
    assert log.events(10) == ["REQ", "RTU"]
    assert cm.counters("b", "rx_msgs") == dict(req=1, rtu=1, lap=1, apr=1)


@machines
def test_malformed_messages_leave_a_connection_alone(ours):
    rng = random.Random(1)
    noise = []
    for message in MESSAGES * 8:
        body = bytearray(rng.randbytes(232))
        if message == "req":
            body[8:16] = struct.pack(">Q", 1)
        # With the right IDs, a REJ is not malformed.
        ids = message not in ("rej", "req", "sidr_req")
        noise.append(f"inject 1 ids={ids:d} hex={mad(message, body)}")
    log = ours.start(CONNECT.format(""), *noise, "sleep 2", "show 1", "show 10")
    assert (log.events(1), log.events(10)) == (["REP"], ["REQ", "RTU"])
    for slot in 1, 10:
        log.one(slot, "ID").has(state=ESTABLISHED)
    assert set(ours.counters("b", "rx_msgs")) == set(MESSAGES)


@machines
def test_a_trace_explains_a_failed_connect(ours):
    ours.start(
        "cd /sys/kernel/tracing; : >trace; echo 1 >events/ib_cma/enable",
        drop("b", "req", first=1),
        "req 1 service=9",
        "wait 1 for=REJ_RECEIVED",
        "echo 0 >events/ib_cma/enable",
    )
    trace = ours.guest.read("/sys/kernel/tracing/trace")
    active = re.search(r"local_id=(\d+)", trace)[1]
    lines = re.findall(rf"icm_(\w+): local_id={active} (.*)", trace)
    assert [f"{name} {re.sub(r'(tid|remote_id)=[^ ]+ ', '', rest)}" for name, rest in lines] == [
        "state old=IDLE state=REQ_SENT",
        "send message=req repeat=0 error=0",
        "send message=req repeat=1 error=0",
        "receive message=rej verdict=accepted",
        "reject sent=0 reason=8 (invalid service ID)",
        "state old=REQ_SENT state=IDLE",
        "event event=REJ_RECEIVED",
    ]


@runs_on(DEBUG)
def test_ids_end_safely_under_the_sanitizers(cm):
    log = cm.start("""
        set 0 auto=1
        set 1 block_ms=1000
        req 1
        wait 1 for=REP_RECEIVED
        destroy 1
        create 2 dev=rxe_a
        sidr_req 2 service=9
        wait 2 for=SIDR_REP_RECEIVED
        create 3 dev=rxe_b next=20 block_ms=1000
        listen 3 service=3
        req 2 service=3
        wait 20 for=REQ_RECEIVED
        destroy 3
        destroy 20
        wait 2 for=REJ_RECEIVED
    """)
    assert log.between((1, "UNBLOCKED"), (1, "destroy")) >= 0
    assert log.between((20, "UNBLOCKED"), (3, "destroy")) >= 0
    # More than a window holds, so that some wait in line.
    cm.play(drop("b", "dreq", first=140))
    assert "disconnect" in crowd(cm.guest, "destroy 140")


@runs_on(COUNTED, DEBUG)
def test_devices_and_the_module_go_while_messages_are_outstanding(ours):
    ours.start(
        CONNECT.format(""),
        drop("b"),
        "destroy 1",
        "create 2 dev=rxe_a",
        "req 2",
        "rdma link del rxe_a",
        "dreq 10",
    )
    # A timer that is left behind would now run in memory that is gone, and the kernel report it.
    ours.guest.run("rmmod cm_consumer rdma_ucm rdma_cm ib_cm; sleep 2; modprobe rdma_ucm")
    ours.guest.check_stack()
    ours.guest.check_log()


def test_a_device_is_not_freed_under_the_gid_of_an_id(ours):
    """With the C module, a consumer that keeps its id for too long corrupts memory."""
    ours.start(
        CONNECT.format(""),
        "set 1 keep=1",
        "rdma link del rxe_a &",
        "sleep 2",
        "grep -q disable_device /proc/$!/stack || exit 1",
        "destroy 1",
        "wait $!",
    )
