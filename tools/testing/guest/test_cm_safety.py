# SPDX-License-Identifier: GPL-2.0
"""The connection managers without memory, and with commands that make no sense."""

import time

import pytest
from harness import DEBUG, Machine, faults, runs_on, scaled, soak, storm, traffic


def fail_each_allocation(guest, listener):
    faults.allow(guest)
    guest.run(f"{guest.build('ucma')} allocation_failures {listener}", timeout=600)
    assert guest.run("rdma resource show cm_id").stdout == ""


def send_garbage(guest, rounds):
    guest.run(f"{guest.build('ucma')} garbage 1 {rounds}", timeout=120 + rounds)
    assert guest.run("rdma resource show cm_id").stdout == ""


@runs_on(DEBUG)
def test_allocation_failures_and_garbage(guest):
    guest.local()
    fail_each_allocation(guest, "0.0.0.0")
    send_garbage(guest, 20)


@runs_on(DEBUG)
def test_a_listener_goes_under_a_lock_that_handlers_take(guest):
    guest.local()
    guest.load_module("cma_consumer")
    guest.run("echo lock_classes >/sys/module/cma_consumer/parameters/run")
    guest.check_log()


@runs_on(soak(Machine(stack="ib_cm", kernel="debug")))
def test_a_resend_keeps_to_the_locks_of_c_rxe(guest):
    a, b = guest.pair()
    b.drop_first_arrival("@th,64,8 0x64")
    traffic.rping(a, b)
    assert b.stop_dropping() == 1


@pytest.mark.soak
def test_connections_leak_nothing(boot):
    guest = boot(faults.LEAK_CHECKED)
    guest.local()
    for listener in "0.0.0.0", "10.0.0.1":
        fail_each_allocation(guest, listener)
    send_garbage(guest, scaled(10_000))
    guest.reset()

    # The passive side and all events are the work of kernel threads.
    a, b = guest.pair()
    setups = storm.start(guest, 1)
    with faults.in_workers(guest, percent=5):
        time.sleep(5 + scaled(300))
    assert storm.finish(setups) > 1
    traffic.rping(a, b)
    faults.check_leaks(guest)
