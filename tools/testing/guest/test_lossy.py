# SPDX-License-Identifier: GPL-2.0
"""The transport on bad links. Counted time makes the figures repeat on any host."""

import pytest
from bench import busy, loss
from bench.tools import many_qps, warm_up
from harness import (
    COUNTED,
    DEBUG_VIRTIO,
    E1000E,
    IGB,
    RUST,
    VIRTIO,
    configfs,
    runs_on,
    soak,
    traffic,
    verbs,
)

LOSSY = "rate 200mbit delay 500us loss 1% seed 1"
# Bytes of payload a second at 200 Mbit/s.
CAPACITY = 25e6 * loss.PAYLOAD_SHARE

each_verb = pytest.mark.parametrize("verb", ["write", "read"])


def stream(guest, netem, arguments, **settings):
    """Returns the bytes a second, and the counters of both ends added up."""
    warm_up(guest)
    a, b = guest.pair(netem=netem)
    for host in (a, b) if settings else ():
        configfs.write(host, **settings)
    rate, _ = many_qps(guest, arguments)
    loss.check_single_frames(guest)
    near, far = a.counters(), b.counters()
    return rate, {name: near[name] + far[name] for name in near}


@pytest.mark.not_on_debug("it measures speed")
@runs_on(COUNTED)
@each_verb
def test_random_loss_costs_little(guest, verb):
    rate, counters = stream(guest, LOSSY, f"{verb} 1 65536 16 14 0.5")
    assert rate >= 0.8 * CAPACITY
    assert counters["selective_repairs"] > 50 and counters["out_of_order_pkts"] > 0
    assert 0 < counters["resent_pkts"] < 0.1 * counters["sent_pkts"]


@runs_on(soak(COUNTED))
def test_random_loss_costs_sends_little(guest):
    warm_up(guest)
    assert loss.kept_rate("send", guest) >= 80


@pytest.mark.not_on_debug("a round trip there can outlast the ACK timeout")
@runs_on(COUNTED)
@each_verb
def test_strict_mode_survives_loss_by_going_back(guest, verb):
    rate, counters = stream(guest, LOSSY, f"{verb} 1 65536 4 12 0.3", mode="strict")
    assert rate > 0 and counters["completer_retry_err"] > 0
    assert counters["selective_repairs"] == counters["early_probes"] == counters["window_cuts"] == 0


@runs_on(COUNTED)
@pytest.mark.parametrize(
    ("netem", "size", "at_senders"),
    [("delay 2ms 2ms duplicate 2%", 30000, False), ("rate 20mbit limit 10", 60000, True)],
    ids=["reordering", "short-queue"],
)
def test_rping_keeps_going(guest, netem, size, at_senders):
    warm_up(guest)
    assert loss.ten_rounds(netem, size, at_senders, guest) <= 5


@runs_on(RUST, *map(soak, (VIRTIO, DEBUG_VIRTIO, IGB, E1000E)))
def test_every_opcode_survives_loss_reordering_and_duplication(guest):
    a, b = guest.pair(netem="delay 1ms 1ms loss 2% duplicate 2%")
    guest.build("opcodes")
    traffic.opcodes(a, b, 4, lossy=True)


@runs_on(RUST, soak(VIRTIO), soak(IGB), soak(E1000E))
def test_last_byte_lands_last_out_of_order(guest):
    between = verbs.devices(*guest.pair(netem="delay 1ms 1ms loss 2%"))
    verbs.check(guest, between, "messages.last_byte_of_a_write_lands_last")


@runs_on(COUNTED)
@each_verb
def test_ecn_marks_shrink_the_window(guest, verb):
    # With `ecn`, netem marks the frames that it would drop, if they are ECN-capable.
    _, counters = stream(guest, "rate 200mbit loss 1% ecn", f"{verb} 1 65536 4 14 0.1")
    assert counters["window_cuts"] > 0 and counters["out_of_order_pkts"] == 0
    assert (counters["cnp_rcvd"] > 0) or verb == "read"


@runs_on(COUNTED)
def test_ecn_and_congestion_control_can_be_turned_off(guest):
    netem, work = "rate 200mbit loss 1% ecn", "write 1 65536 4 14 0.1"
    _, counters = stream(guest, netem, work, ecn=0, congestion_control=0)
    assert counters["cnp_sent"] == counters["window_cuts"] == 0 < counters["selective_repairs"]


@pytest.mark.not_on_debug("a round trip there can outlast the ACK timeout")
@runs_on(COUNTED)
@pytest.mark.parametrize(("timeout", "delay"), [(5, "5ms"), (8, "40ms"), (14, "300ms")])
def test_an_ack_timeout_that_is_too_short_for_the_link_does_no_harm(guest, timeout, delay):
    _, counters = stream(guest, f"rate 2mbit delay {delay}", f"write 1 8192 2 {timeout} 3")
    assert counters["completer_retry_err"] == 0
    assert counters["resent_pkts"] < 30 < counters["sent_pkts"]


@pytest.mark.not_on_debug("a round trip there can outlast the ACK timeout")
@runs_on(COUNTED, soak(RUST), soak(VIRTIO))
@each_verb
def test_more_qps_than_the_queue_has_room_for_stay_alive(guest, verb):
    _, counters = stream(guest, "rate 20mbit limit 20", f"{verb} 48 16384 2 14 2")
    assert counters["retry_exceeded_err"] == 0 < counters["window_cuts"]


@runs_on(COUNTED)
def test_a_dead_peer_is_found_about_as_soon_as_asked(guest):
    print(verbs.check(guest, verbs.devices(*guest.pair(netem="")), "silence").stdout)


@runs_on(COUNTED, soak(RUST), soak(VIRTIO))
def test_a_slow_receiver_is_not_flooded(guest):
    warm_up(guest)
    a, _ = guest.pair(netem="rate 100mbit")
    busy.first_figure(guest, "starved 400 4 500 12")
    assert a.counters()["rcvd_rnr_err"] > 0 and a.counters()["sent_pkts"] < 3 * 400


@runs_on(soak(COUNTED))
@each_verb
def test_a_long_link_is_filled_without_a_resend(guest, verb):
    rate, counters = stream(
        guest, "rate 200mbit delay 20ms limit 100000", f"{verb} 1 1048576 8 18 10"
    )
    assert rate >= 0.9 * CAPACITY and counters["resent_pkts"] == 0


@runs_on(soak(COUNTED))
def test_a_short_queue_is_shared(guest):
    warm_up(guest)
    total, slowest = loss.sixteen_qps(guest)
    assert total >= 85 and slowest >= 50
    assert min(loss.beside_tcp(guest)) >= 25


@runs_on(soak(COUNTED))
def test_loss_adds_milliseconds_to_a_round_trip(guest):
    warm_up(guest)
    assert loss.slow_round_trip(guest) <= 20
