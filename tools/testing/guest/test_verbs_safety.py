# SPDX-License-Identifier: GPL-2.0
"""Programs that misbehave, die or find no memory harm neither the kernel nor other QPs."""

from dataclasses import replace

import pytest
from harness import DEBUG, faults, runs_on, scaled, verbs

PATHS = {"within": "rxe_a:1 rxe_a:1", "between": verbs.PAIR}
FEATURES = "states messages queues windows regions paging multicast errors"
SHORTEST_MAD_QUEUE = "ib_core.recv_queue_size=64"


def fail_allocations(guest, cases):
    faults.allow(guest)
    guest.run("ip link add spare type veth peer name spare_peer")
    guest.run(f"{guest.build('verbs')} {verbs.PAIR} {cases}", timeout=3 * 3600)
    guest.run("ip link del spare")


@runs_on(DEBUG)
def test_rewritten_queues_and_teardown_races(guest):
    guest.pair()
    verbs.check(guest, verbs.PAIR, "scribble.rc races.destroy races.deregister races.notify stale")


@runs_on(DEBUG)
def test_allocation_failures(guest):
    guest.pair()
    fail_allocations(guest, "allocation.objects allocation.changes allocation.groups")


@pytest.mark.soak
@runs_on(DEBUG)
@pytest.mark.parametrize("path", PATHS)
def test_a_thousand_rounds(guest, path):
    guest.pair()
    verbs.check(guest, PATHS[path], f"{scaled(125)} races {scaled(25)} scribble paging", 3 * 3600)


@pytest.mark.soak
@runs_on(DEBUG)
def test_many_malformed_packets(guest):
    devices = verbs.devices(*guest.pair(), version=6)
    verbs.check(guest, devices, f"{scaled(50)} {verbs.MALFORMED}", timeout=1800)


@pytest.mark.soak
def test_nothing_leaks(boot):
    # Else a new device makes 512 like allocations for ib_core's MAD buffers, each failed in turn.
    guest = boot(replace(faults.LEAK_CHECKED, append=f"{faults.KMEMLEAK} {SHORTEST_MAD_QUEUE}"))
    guest.pair()
    fail_allocations(guest, f"{scaled(100)} allocation")
    for between in PATHS.values():
        verbs.check(guest, between, f"{FEATURES} scribble races", timeout=1200)
    verbs.check(guest, "rxe_a:2 rxe_b:2", f"{verbs.MALFORMED} multicast")
    faults.check_leaks(guest)
