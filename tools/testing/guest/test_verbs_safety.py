# SPDX-License-Identifier: GPL-2.0
"""Programs that misbehave, die or find no memory harm neither the kernel nor other QPs."""

import pytest
from harness import DEBUG, Machine, runs_on, verbs

LEAK_CHECKED = Machine(kernel="debug", append="kmemleak=on")
PATHS = {"within": "rxe_a:1 rxe_a:1", "between": verbs.PAIR}
FEATURES = "states messages queues windows regions paging multicast errors"

# Allocations that may sleep can fail too, and none is logged.
ALLOW_FAULTS = """
    mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug
    cd /sys/kernel/debug
    echo 0 | tee {failslab,fail_page_alloc}/{ignore-gfp-wait,verbose} fail_page_alloc/min-order
    ip link add spare type veth peer name spare_peer
"""


def fail_allocations(guest, cases):
    guest.run(ALLOW_FAULTS)
    guest.run(f"{guest.build('verbs')} {verbs.PAIR} {cases}", timeout=600)
    guest.run("ip link del spare")


@runs_on(DEBUG)
def test_rewritten_queues_and_teardown_races(guest):
    guest.pair()
    verbs.check(guest, verbs.PAIR, "scribble.rc races.destroy races.deregister")


@runs_on(DEBUG)
def test_allocation_failures(guest):
    guest.pair()
    fail_allocations(guest, "allocation.objects allocation.changes allocation.groups")


@pytest.mark.soak
@runs_on(DEBUG)
@pytest.mark.parametrize("path", PATHS)
def test_a_thousand_rounds(guest, path):
    guest.pair()
    verbs.check(guest, PATHS[path], "125 races 25 scribble paging", timeout=3600)


@pytest.mark.soak
@runs_on(DEBUG)
def test_many_malformed_packets(guest):
    verbs.check(guest, verbs.devices(*guest.pair(), version=6), "50 malformed", timeout=1800)


@pytest.mark.soak
def test_nothing_leaks(boot):
    guest = boot(LEAK_CHECKED)
    guest.pair()
    fail_allocations(guest, "allocation")
    for between in PATHS.values():
        verbs.check(guest, between, f"{FEATURES} scribble races", timeout=1200)
    verbs.check(guest, "rxe_a:2 rxe_b:2", "malformed multicast")
    guest.reset()
    # An object is reported once it is five seconds old and two scans have missed it.
    scan = "echo scan >/sys/kernel/debug/kmemleak"
    guest.run(f"rmmod rdma_rxe; sleep 6; {scan}; {scan}; {scan}", timeout=600)
    assert guest.read("/sys/kernel/debug/kmemleak") == ""
