# SPDX-License-Identifier: GPL-2.0
"""Devices, namespaces, programs and modules go in the midst of traffic and connection set-up."""

import random
import time

import pytest
from harness import DEBUG, faults, runs_on, scaled, storm, traffic, verbs
from harness.cm import Consumer
from test_parents import REMOVALS, awaited

ENDINGS = {
    **REMOVALS,
    "driver": "rmmod rdma_rxe",
    # A program's file keeps them loaded, so they go just after it, with its DREQs under way.
    "managers": "until rmmod rdma_ucm; do sleep 0.01; done; rmmod rdma_cm ib_cm",
}


def end_at_a_seeded_moment(guest, ending, seeded):
    a, b = guest.pair()
    data = verbs.start(guest, "until_removal", verbs.devices(a, b, seeded.choice([4, 6])))
    setups = storm.start(guest, seeded.getrandbits(31))
    a.run(f"tc qdisc add dev veth_a root netem delay {seeded.choice([1, 20, 200])}ms loss 5%")
    time.sleep(seeded.random() / 2)
    if ending == "managers":
        setups.kill()
    with awaited(guest, ending):
        guest.run(ENDINGS[ending])
        if ending == "managers":
            guest.run("rdma link del rxe_a")
        elif ending == "namespace":
            # Its ids keep the namespace.
            setups.kill()
    verbs.finish(data)
    if ending not in ("managers", "namespace"):
        storm.finish(setups)
    guest.reset()
    guest.run("modprobe -a rdma_rxe rdma_ucm")
    guest.check_log()


@pytest.mark.soak
@runs_on(faults.POISONED, DEBUG)
@pytest.mark.parametrize("ending", ENDINGS)
def test_endings(guest, ending):
    seeded = random.Random(ending)
    for _ in range(scaled(1000)):
        end_at_a_seeded_moment(guest, ending, seeded)
    guest.check_stack()
    traffic.rping(*guest.pair())


@pytest.mark.soak
@runs_on(DEBUG)
def test_programs_die_during_set_up(guest):
    a, b = guest.pair(netem="delay 2ms loss 5%")
    seeded = random.Random(1)
    for _ in range(scaled(1000)):
        setups = storm.start(guest, seeded.getrandbits(31))
        time.sleep(seeded.random() / 10)
        if seeded.getrandbits(1):
            storm.finish(setups)
        else:
            setups.kill().wait(check=False)
    assert a.run("rdma resource show cm_id").stdout == ""
    traffic.rping(a, b)


@pytest.mark.soak
@runs_on(DEBUG)
def test_a_qp_outlives_the_namespace_of_its_route(guest):
    """An IPv6 route points into its namespace. A slow consumer holds the device's removal up."""
    a, b = guest.pair()
    data = verbs.start(guest, "until_removal", verbs.devices(a, b, version=6))
    Consumer(guest).start(
        "set 0 auto=1", "set 1 block_ms=40000", "req 1", "wait 1 for=REP_RECEIVED"
    )
    guest.run(f"{REMOVALS['move']}; ip netns del a; sleep 3; [ -e /sys/class/infiniband/rxe_a ]")
    guest.until("[ ! -e /sys/class/infiniband/rxe_a ]")
    verbs.finish(data)


@pytest.mark.soak
def test_endings_leak_nothing(boot):
    guest = boot(faults.LEAK_CHECKED)
    for ending in ENDINGS:
        end_at_a_seeded_moment(guest, ending, random.Random(ending))
    faults.check_leaks(guest)
