# SPDX-License-Identifier: GPL-2.0
"""How long ib_cm waits, in counted time. Documentation/timeouts.rst states the rules."""

import re

import pytest
from harness import COUNTED, Machine, runs_on, soak
from harness.cm import CONNECT, Consumer, crowd, drop

NOMINAL = Machine(clock="count", append="ib_cm.early_resend=0")

RESPONSE_TIMEOUT = 20
MRA_SECONDS = 65.536 + 0.512


def complaints(guest):
    """The state and the interval in each message about a destroy that is still waiting."""
    return re.findall(r"in state (\w+) is still in use after (\d+) ms", guest.dmesg())


@runs_on(COUNTED)
@pytest.mark.parametrize(
    ("slot", "held", "expected"),
    [
        (1, 15, []),
        (1, 100, [("RepReceived", "86400")]),
        (10, 100, [("ReqReceived", "76800")]),
        (0, 25, [("Listening", "10000")] * 2),
    ],
    ids=["briefly", "active", "passive", "listener"],
)
def test_destroy_waits_for_a_handler(cm, slot, held, expected):
    if slot == 1:
        blocked, steps = 1, ["set 0 auto=1", f"set 1 block_ms={held}000", "req 1"]
    else:
        blocked, steps = 10, [f"set 0 block_ms={held}000", "req 1"]
    event = "REP_RECEIVED" if slot == 1 else "REQ_RECEIVED"
    log = cm.start(*steps, f"wait {blocked} for={event}", f"destroy {slot}")
    assert log.between((blocked, event), (slot, "destroy")) >= held
    assert 0 <= log.between((blocked, "UNBLOCKED"), (slot, "destroy")) < 0.1
    assert complaints(cm.guest) == expected


@runs_on(COUNTED)
def test_destroy_does_not_wait_for_the_peer(cm):
    log = cm.start(drop("b"), "req 1", "destroy 1")
    assert log.between((1, "req"), (1, "destroy")) < 0.1


@runs_on(COUNTED)
def test_a_blocked_handler_holds_up_no_other_connection(cm):
    log = cm.start(
        "set 0 auto=1",
        "set 1 block_ms=5000",
        "req 1",
        "wait 1 for=REP_RECEIVED",
        "create 2 dev=rxe_a auto=1",
        "req 2",
        "wait 11 for=RTU_RECEIVED",
    )
    assert log.between((2, "req"), (11, "RTU_RECEIVED")) < 0.1


@runs_on(COUNTED)
@pytest.mark.parametrize("arguments", ["1", "1 22", "500"], ids=["default", "ack22", "500"])
def test_a_silent_peer_is_unreachable_after_70_seconds(cm, arguments):
    cm.play(drop("b"))
    least, most = crowd(cm.guest, f"unreachable {arguments}")["connect"]
    assert 69.9 < least <= most < 70.5


@runs_on(COUNTED, NOMINAL)
@pytest.mark.parametrize(
    ("options", "seconds", "resends"),
    [("", 70, 15), ("retries=6", 7 * 4.608, 6), ("retries=0", 4.608, 0)],
    ids=["default", "six", "none"],
)
def test_a_req_keeps_its_deadline_and_its_retries(cm, options, seconds, resends):
    log = cm.start(drop("b"), f"req 1 {options}", "wait 1 for=REQ_ERROR")
    assert log.between((1, "req"), (1, "REQ_ERROR")) == pytest.approx(seconds, abs=0.02)
    log.one(1, "REQ_ERROR").has(status=RESPONSE_TIMEOUT)
    assert cm.counters("a", "tx_retries").get("req", 0) == resends
    assert cm.counters("a", "tx_msgs") == {"req": resends + 1, "rej": 1}


@runs_on(COUNTED)
def test_the_other_messages_have_deadlines(cm):
    log = cm.start(
        CONNECT.format("lifetime=21"),
        "create 2 dev=rxe_a",
        "create 3 dev=rxe_a",
        "create 4 dev=rxe_a",
        "req 2",
        "wait 11 for=REQ_RECEIVED",
        "req 3 local_timeout=24",
        "wait 12 for=REQ_RECEIVED",
        drop("a"),
        drop("b"),
        "dreq 1",
        "rep 11",
        "rep 12",
        "sidr_req 4 timeout_ms=30000",
        "sleep 75",
    )
    for slot, message, seconds in (
        (1, "dreq", 70),
        (11, "rep", 65.536),
        (12, "rep", 70),
        (4, "sidr_req", 70),
    ):
        took = log.between((slot, message), (slot, f"{message.upper()}_ERROR"))
        assert took == pytest.approx(seconds, abs=0.05)


@runs_on(COUNTED, NOMINAL)
def test_mras_extend_the_deadline_up_to_a_total(cm):
    log = cm.start(
        "req 1 retries=3",
        "wait 10 for=REQ_RECEIVED",
        "mra 10",
        "wait 1 for=REQ_ERROR",
        "wait 10 for=REJ_RECEIVED",
    )
    assert log.events(1) == ["MRA", "REQ_ERROR"]
    took = log.between((1, "MRA_RECEIVED"), (1, "REQ_ERROR"))
    assert took == pytest.approx(4.608 + 3 * MRA_SECONDS, abs=0.02)


@runs_on(COUNTED)
def test_a_peer_that_falls_silent_after_an_mra_is_given_up(cm):
    log = cm.start(
        "req 1",
        "wait 10 for=REQ_RECEIVED",
        "mra 10",
        "wait 1 for=MRA_RECEIVED",
        drop("b"),
        "wait 1 for=REQ_ERROR",
    )
    took = log.between((1, "MRA_RECEIVED"), (1, "REQ_ERROR"))
    assert took == pytest.approx(MRA_SECONDS + 70, abs=0.02)


@runs_on(COUNTED, soak(Machine(stack="c", clock="count")))
def test_both_consumers_may_take_minutes(cm):
    log = cm.start("""
        req 1
        wait 10 for=REQ_RECEIVED
        mra 10
        sleep 200
        rep 10
        wait 1 for=REP_RECEIVED
        mra 1
        sleep 200
        rtu 1
        wait 10 for=RTU_RECEIVED
    """)
    assert (log.events(1), log.events(10)) == (["MRA", "REP"], ["REQ", "MRA", "RTU"])


@runs_on(COUNTED)
def test_a_burst_waits_for_a_slow_server_with_a_short_backlog(guest):
    guest.pair()
    # The lower bound shows that some waited beyond the deadline.
    assert crowd(guest, "slow 400")["connect"][1] > 100


@runs_on(COUNTED)
@pytest.mark.parametrize(
    "lost", ["b req", "a rep", "b rtu", "b dreq", "a drep", "b req,a rep,b rtu,b dreq"]
)
def test_a_lost_message_costs_less_than_a_second(cm, lost):
    for loss in lost.split(","):
        cm.play(drop(*loss.split(), first=1))
    took = crowd(cm.guest, "disconnect 1")
    assert 0.1 < took["connect"][1] + took["disconnect"][1] < 1


@runs_on(NOMINAL)
def test_without_early_resends_a_loss_costs_an_interval(cm):
    cm.play(drop("b", "req", first=1))
    cm.play(drop("a", "drep", first=1))
    took = crowd(cm.guest, "disconnect 1")
    # By then b has left timewait, and must answer all the same.
    for step in "connect", "disconnect":
        assert took[step][1] == pytest.approx(4.608, abs=0.1)


@runs_on(COUNTED)
@pytest.mark.parametrize("scenario", ["disconnect", "cross", "destroy"])
def test_a_thousand_disconnects_with_loss_arrive_within_ten_seconds(cm, scenario):
    cm.play(drop("b", "dreq", first=200))
    # Where DREQs cross there are few DREPs, and one connection could lose 200 in a row.
    cm.play(drop("a", "drep", first=200) + " once=1")
    assert crowd(cm.guest, f"{scenario} 1000")["disconnect"][1] < 10


@runs_on(COUNTED)
def test_whole_batches_of_disconnects_are_lost(guest):
    guest.pair()
    Consumer(guest).play(drop("b", "dreq", first=3), drop("a", "drep", first=3))
    # The lower bound shows that there was a resend.
    assert 0.1 < crowd(guest, "disconnect 1000")["disconnect"][1] < 10
