# SPDX-License-Identifier: GPL-2.0
"""The machine that a device is on loses none of its packets, and is not held up by it."""

import json

import pytest
from harness import COUNTED, DEBUG, RUST, VIRTIO, runs_on, verbs

STREAMS = "streams.long_uc streams.short_uc streams.datagrams streams.datagrams_whose_handle_goes"
QUEUES = {
    "bytes": "root tbf rate 100mbit burst 64k limit 500k",
    # As many as fq gives each flow.
    "packets": "root handle 1: tbf rate 100mbit burst 64k limit 1m; tc qdisc add dev veth_a"
    " parent 1: pfifo limit 100",
}


@runs_on(COUNTED)
@pytest.mark.not_on_debug("that kernel has no tbf")
@pytest.mark.parametrize(("queue", "batched"), [("bytes", True), ("packets", False)])
def test_a_slow_queue_drops_nothing(guest, queue, batched):
    a, _ = guest.pair()
    if not batched:
        a.run("ip link set veth_a gso_max_segs 1")
    a.run(f"tc qdisc add dev veth_a {QUEUES[queue]}")
    verbs.check(guest, verbs.PAIR, f"{STREAMS} streams.reliable")
    counts = json.loads(a.run("tc -json -stats qdisc show dev veth_a root").stdout)[0]
    assert counts["overlimits"] > 0 and counts["drops"] == 0


@runs_on(RUST, VIRTIO)
def test_two_cpus_keep_the_order(guest):
    guest.pair()
    verbs.check(guest, verbs.PAIR, "streams.long_uc streams.long_uc streams.short_uc")


@runs_on(COUNTED)
def test_datagrams_of_mixed_sizes(guest):
    a, _ = guest.pair(mtu=9000)
    a.run("tc qdisc add dev veth_a root netem delay 50ms")
    verbs.check(guest, verbs.PAIR, "streams.datagrams_in_scraps_of_memory")


@runs_on(COUNTED)
def test_a_dead_host_holds_up_no_other(guest):
    a, _ = guest.pair()
    a.run("ip neighbour add 10.0.0.9 lladdr 02:00:00:00:00:09 dev veth_a")
    verbs.check(guest, verbs.PAIR, "streams.datagrams_beside_a_dead_host")


@runs_on(RUST, DEBUG)
def test_unload_while_a_queue_is_full(guest):
    a, _ = guest.pair()
    traffic = verbs.start(guest, "until_removal")
    # Unlike a delay, this leaves the packets charged to their QP.
    a.run("tc qdisc add dev veth_a root netem slot 1000s")
    a.until("tc -s qdisc show dev veth_a | grep 'backlog [1-9]'")
    guest.run("rmmod rdma_rxe")
    verbs.finish(traffic)
    a.run("tc -s qdisc show dev veth_a | grep 'backlog [1-9]'; tc qdisc del dev veth_a root")
    guest.run("modprobe rdma_rxe")


def test_killing_the_socket_loses_nothing(guest):
    _, b = guest.pair()
    assert "4791" in b.run("ss --kill --udp --all --numeric 'sport = :4791'").stdout
    verbs.check(guest, verbs.PAIR, "streams.datagrams_whose_handle_goes")


def test_frames_from_the_memory_reserves(guest):
    guest.twin()
    guest.load_module("reserve_frames")
    verbs.check(guest, verbs.PAIR, "messages.thirty_two_buffers")
    assert int(guest.read("/sys/module/reserve_frames/parameters/marked")) > 0


@runs_on(COUNTED)
@pytest.mark.not_on_debug("the checkers multiply the time under each lock")
@pytest.mark.parametrize("far", ["rxe_a", "rxe_b"])
@pytest.mark.parametrize("connections", [300, pytest.param(10_000, marks=pytest.mark.soak)])
def test_a_real_time_thread_is_not_held_up(guest, far, connections):
    guest.pair()
    guest.load_module("persistent_ram")
    print(verbs.check(guest, f"rxe_a:1 {far}:1", f"{connections} hogs", timeout=1800).stdout)
