# SPDX-License-Identifier: GPL-2.0
"""Runs of packets leave as one buffer on any parent, in a form that the path delivers."""

import json

import pytest
from harness import DEBUG_VIRTIO, E1000E, IGB, RUST, VIRTIO, runs_on, soak, verbs
from harness.bulk import OFFLOADING, PACKETS_EACH, RELIABLE, UNRELIABLE, Bulk

each_version = pytest.mark.parametrize("version", [4, 6], ids="ipv{}".format)
ipv6_in_soak = pytest.mark.parametrize(
    "version", [4, pytest.param(6, marks=pytest.mark.soak)], ids="ipv{}".format
)
HAS_CHECKSUM = "udp checksum != 0"


def offloading_pair(guest):
    return guest.pair(parent=OFFLOADING if guest.machine.cards else "")


def check_runs_are_buffers(guest, a, b):
    a.count_buffers("postrouting")
    for version in 4, 6:
        with Bulk(guest, verbs.devices(a, b, version)) as bulk:
            total = a.counted_buffers()
            for kind in "rc-write", "rc-read", "uc-send", "ud-send":
                bulk.move(kind, 2)
                before, total = total, a.counted_buffers()
                assert 0 < total - before <= 2 * PACKETS_EACH[kind] / 4, (version, kind)


def start_offloading(bulk, a):
    """Returns with WRITEs under way, and more of them offloaded than trials account for."""
    for _ in range(20):
        before = a.counters()["offloaded_pkts"]
        bulk.move("rc-write", 16, go_on=True)
        if a.counters()["offloaded_pkts"] - before >= 1024:
            return
    pytest.fail("the plain form is not taken up")


def check_only_trials_were_offloaded(a):
    counters = a.counters()
    assert 0 < counters["offloaded_pkts"] < counters["sent_pkts"] / 100


def check_falls_back(guest, a, b, kind, version, break_path):
    with Bulk(guest, verbs.devices(a, b, version)) as bulk:
        start_offloading(bulk, a)
        bulk.move(kind, go_on=True)
        before = a.counters()["offload_fallbacks"]
        break_path()
        bulk.move(kind, 16)
        # The answers to READs need not have been offloaded, but these WRITEs would be.
        bulk.move("rc-write", 16)
    assert a.counters()["offload_fallbacks"] > before


@runs_on(VIRTIO, DEBUG_VIRTIO, soak(RUST), soak(IGB), soak(E1000E))
def test_a_run_is_one_buffer(guest):
    check_runs_are_buffers(guest, *guest.pair())


@runs_on(RUST, soak(VIRTIO), soak(IGB))
@pytest.mark.parametrize("parent", ["vlan", "bond", "bridge", "macvlan", "netkit", "vxlan"])
@pytest.mark.not_on_debug("that kernel lacks half of these devices")
def test_a_run_is_one_buffer_on_any_parent(guest, parent):
    check_runs_are_buffers(guest, *guest.pair(parent=parent))


def test_a_parent_can_ask_for_single_frames(guest):
    a, _ = guest.pair()
    a.run(f"ip link set {a.netdev} gso_max_segs 1")
    a.count_buffers("postrouting")
    with Bulk(guest) as bulk:
        for kind in RELIABLE + UNRELIABLE:
            bulk.move(kind)
    assert a.stop_counting() == a.counters()["sent_pkts"]


@runs_on(IGB)
@each_version
def test_a_card_that_splits_wrongly_fails_no_request(guest, version):
    a, b = guest.pair()
    assert "tx-udp-segmentation: on" in a.run(f"ethtool -k {a.netdev}").stdout
    with Bulk(guest, verbs.devices(a, b, version)) as bulk:
        for kind in RELIABLE + UNRELIABLE:
            bulk.move(kind, 32)
    check_only_trials_were_offloaded(a)


@runs_on(RUST, soak(VIRTIO))
@ipv6_in_soak
def test_a_peer_that_takes_only_zero_checksums_is_served(guest, version):
    a, b = offloading_pair(guest)
    for host in a, b:
        host.drop_arrivals(HAS_CHECKSUM)
    with Bulk(guest, verbs.devices(a, b, version)) as bulk:
        for kind in RELIABLE + UNRELIABLE:
            bulk.move(kind, 32)
    check_only_trials_were_offloaded(a)


@runs_on(RUST, soak(VIRTIO))
def test_uc_and_ud_are_not_offloaded_where_rc_is(guest):
    a, b = offloading_pair(guest)
    with Bulk(guest) as bulk:
        start_offloading(bulk, a)
        bulk.move("rc-write", 1)
        b.drop_arrivals(HAS_CHECKSUM)
        for kind in UNRELIABLE:
            bulk.move(kind, 32)
        assert b.stop_dropping() == 0


@runs_on(RUST, soak(VIRTIO))
@pytest.mark.parametrize("kind", RELIABLE)
@ipv6_in_soak
def test_a_filter_starts_to_drop_offloaded_frames(guest, kind, version):
    a, b = offloading_pair(guest)
    check_falls_back(guest, a, b, kind, version, lambda: b.drop_arrivals(HAS_CHECKSUM))
    assert b.stop_dropping() > 0


@runs_on(IGB)
@pytest.mark.parametrize(
    "kind", [RELIABLE[0], *(pytest.param(kind, marks=pytest.mark.soak) for kind in RELIABLE[1:])]
)
@ipv6_in_soak
def test_a_card_starts_to_split_wrongly(guest, kind, version):
    a, b = offloading_pair(guest)
    switch = f"ethtool -K {a.netdev} tx-udp-segmentation"
    a.run(f"{switch} off")
    check_falls_back(guest, a, b, kind, version, lambda: a.run(f"{switch} on"))


@runs_on(RUST, soak(IGB))
def test_qps_spread_over_transmit_queues(guest):
    a, b = guest.pair()
    if not guest.machine.cards:
        for host in a, b:
            host.run(f"ethtool -L {host.netdev} rx 2 tx 2")
    a.run(f"tc qdisc replace dev {a.netdev} root handle 1: mq")
    guest.run(f"{guest.build('many_qps')} write 48 16384 1 18 0.3")
    qdiscs = json.loads(a.run(f"tc -json -stats qdisc show dev {a.netdev}").stdout)
    sent = [qdisc["bytes"] for qdisc in qdiscs if "parent" in qdisc]
    # By chance, fewer than three of 48 QPs would share a queue once in 10^11 runs.
    assert len(sent) == 2 and min(sent) > sum(sent) / 50, sent
