# SPDX-License-Identifier: GPL-2.0
"""A consumer that is connected hears of a disconnection, and a rejected request stays rejected."""

import struct
from errno import EINVAL

import pytest
from harness import COUNTED, RUST, C, between, runs_on
from harness.cm import CONNECT, MESSAGES, Consumer, drop, mad

TIMEOUT, CONSUMER = 4, 28

# The ways in which the passive end backs out after its REP.
BACKING_OUT = {"expires": "wait {} for=REP_ERROR", "destroys": "destroy {}", "rejects": "rej {}"}
REPLY = """
    req 1
    wait 10 for=REQ_RECEIVED
    rep 10
    wait 1 for=REP_RECEIVED
"""


@runs_on(COUNTED)
@pytest.mark.parametrize("ending", BACKING_OUT)
def test_a_server_that_misses_the_rtu_disconnects_its_client(cm, ending):
    log = cm.start(
        REPLY,
        drop("b"),
        drop("a", "dreq", first=3),
        "rtu 1",
        BACKING_OUT[ending].format(10),
        "wait 1 for=DREQ_RECEIVED",
        "sleep 3",
        "drep 1",
        "wait 1 for=TIMEWAIT_EXIT",
    )
    assert log.events(1) == ["REP", "DREQ", "TIMEWAIT_EXIT"]
    # A REJ in their place would leave a C client waiting.
    assert cm.counters("b", "tx_retries")["dreq"] >= 3


@runs_on(COUNTED)
def test_a_client_that_is_not_connected_yet_gets_the_rej(cm):
    log = cm.start(
        REPLY, "rej 10 reason=26 len=148", "wait 1 for=REJ_RECEIVED", "wait 10 for=TIMEWAIT_EXIT"
    )
    log.one(1, "REJ_RECEIVED").has(reason=26, data=148)
    assert log.between((10, "rej"), (1, "REJ_RECEIVED")) < 2.1


@runs_on(COUNTED)
def test_a_client_that_missed_the_rep_gets_the_rej(cm):
    log = cm.start(
        drop("a", "rep"),
        "req 1",
        "wait 10 for=REQ_RECEIVED",
        "rep 10",
        "destroy 10",
        "wait 1 for=REJ_RECEIVED",
    )
    log.one(1, "REJ_RECEIVED").has(reason=CONSUMER)
    assert log.between((10, "destroy"), (1, "REJ_RECEIVED")) < 0.1


@runs_on(COUNTED)
def test_a_client_that_confirms_after_the_server_gave_up_is_disconnected(cm):
    log = cm.start(REPLY, "wait 10 for=REP_ERROR", "sleep 10", "rtu 1", "wait 1 for=DREQ_RECEIVED")
    assert log.events(1) == ["REP", "DREQ"]


@runs_on(COUNTED)
@pytest.mark.parametrize("reason", [TIMEOUT, CONSUMER])
@pytest.mark.parametrize("leaving", [False, True], ids=["connected", "disconnecting"])
def test_a_rej_after_the_connection_stands_is_not_reported(cm, reason, leaving):
    rej = mad("rej", struct.pack(">8xBxH", 2 << 6, reason))
    steps = [drop("b", "dreq", first=2), "dreq 1"] if leaving else []
    ending = "DREP" if leaving else "DREQ"
    log = cm.start(
        CONNECT.format(""),
        "set 10 auto=1",
        *steps,
        f"inject 10 ids=1 hex={rej}",
        f"wait 1 for={ending}_RECEIVED",
    )
    assert log.events(1) == ["REP", ending]
    assert cm.counters("a", "rx_msgs")["rej"] == 1


@between((RUST, C))
def test_a_client_is_disconnected_when_one_end_is_the_c_module(guests):
    ours, theirs = (Consumer(guest.link()) for guest in guests)
    for end in ours, theirs:
        end.play("create 0 dev=rxe0 next=10", "listen 0")
        end.play(f"lose 0 dev=rxe0 message={MESSAGES.index('rtu')}")
    # A C server that gives up says nothing.
    cases = [(theirs, ours, ending) for ending in BACKING_OUT] + [(ours, theirs, "destroys")]
    for slot, (active, passive, ending) in enumerate(cases, 1):
        request = 9 + slot if passive is ours else 10
        timeout = 16 if ending == "expires" else 20
        passive.play("set 0 auto=1")
        log = active.play(
            f"create {slot} dev=rxe0 auto=1",
            f"req {slot} local_timeout={timeout}",
            f"wait {slot} for=REP_RECEIVED",
        )
        passive.play(BACKING_OUT[ending].format(request))
        log += active.play(f"wait {slot} for=TIMEWAIT_EXIT seconds=20")
        assert log.events(slot) == ["REP", "DREQ", "TIMEWAIT_EXIT"], ending


def reject_over_a_long_path(guest, delay):
    a, b = guest.pair(netem=f"delay {delay}ms")
    a.run(f"ping -c 1 {b.ipv4}")
    cm = Consumer(guest)
    log = cm.start(f"set 0 status=-{EINVAL}", "req 1", "wait 1 for=REJ_RECEIVED", "sleep 5")
    assert (log.events(1), log.events(10), log.events(11)) == (["REJ"], ["REQ"], [])
    return cm


@runs_on(COUNTED)
def test_a_copy_that_crosses_the_rej_is_no_new_request(guest):
    cm = reject_over_a_long_path(guest, 500)
    assert cm.counters("b", "rx_duplicates")["req"] > 0


@runs_on(COUNTED)
def test_no_copy_crosses_the_rej_of_a_server_on_another_continent(guest):
    """A C server would take it for a new request."""
    assert reject_over_a_long_path(guest, 150).counters("a", "tx_msgs") == {"req": 1}


@runs_on(COUNTED)
def test_a_lost_rej_is_repeated(cm):
    log = cm.start(
        drop("a", "rej", first=1),
        "req 1",
        "wait 10 for=REQ_RECEIVED",
        "rej 10 len=7",
        "destroy 10",
        "wait 1 for=REJ_RECEIVED",
    )
    log.one(1, "REJ_RECEIVED").has(data=7)
    assert log.events(11) == []
