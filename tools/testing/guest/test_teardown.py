# SPDX-License-Identifier: GPL-2.0
"""Devices, namespaces, programs and modules go in the midst of traffic and connection set-up."""

import random
import time

import pytest
from harness import DEBUG, faults, runs_on, scaled, storm, traffic, verbs
from harness.cm import Consumer
from test_parents import REMOVALS

ENDINGS = ["device", "netdev", "move", "namespace", "driver", "managers"]


def end_at_seeded_moments(guest, ending, rounds):
    guest.build("ucma")
    command = f"{guest.build('verbs')} {verbs.PAIR} {rounds} endings.{ending}"
    guest.run(command, timeout=300 + 15 * rounds)


@pytest.mark.soak
@runs_on(faults.POISONED, DEBUG)
@pytest.mark.parametrize("ending", ENDINGS)
def test_endings(guest, ending):
    a, b = guest.pair()
    end_at_seeded_moments(guest, ending, scaled(1000))
    guest.check_stack()
    traffic.rping(a, b)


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
    guest.pair()
    for ending in ENDINGS:
        end_at_seeded_moments(guest, ending, 5)
    faults.check_leaks(guest)
