# SPDX-License-Identifier: GPL-2.0
"""The wait after an RNR NAK, with an ACK timeout that is far shorter."""

import signal
from itertools import pairwise
from pathlib import Path

import pytest
from bench import busy
from harness import COUNTED, runs_on

pytestmark = runs_on(COUNTED)
each_path = pytest.mark.parametrize("path", ["network", "same-device"])

PROGRAM = Path(__file__).with_name("rnr_program.py")
WAIT = 0.65536
SUCCESS, RNR_RETRY_EXCEEDED = 0, 13
SEND_ONLY = 4


def ends(guest, path):
    return guest.pair(netem="") if path == "network" else (guest.local(),) * 2


def outcome(scenario, sender, receiver):
    job = sender.run(f"python3 {PROGRAM} {scenario} {sender.rxe} {receiver.rxe}")
    status, seconds = job.stdout.split()
    return int(status), float(seconds)


def test_rnr_retries_are_spaced_and_counted(guest):
    a, b = guest.pair(netem="")
    tcpdump = guest.host("wire").spawn(
        f"exec tcpdump -i to_a -ttnl --immediate-mode 'udp dst port 4791 and udp[8] = {SEND_ONLY}'"
    )
    tcpdump.expect("listening on")
    status, _ = outcome("never", a, b)
    tcpdump.expect(r"(?:^\d+\.\d+ IP .*\n){4}")
    lines = tcpdump.kill(signal.SIGINT).wait().stdout.strip().splitlines()
    times = [float(line.split()[0]) for line in lines]

    assert status == RNR_RETRY_EXCEEDED
    assert len(times) == 4
    assert all(later - earlier >= WAIT for earlier, later in pairwise(times)), times


def test_rnr_retries_run_out_within_one_device(guest):
    status, seconds = outcome("never", *ends(guest, "same-device"))
    assert status == RNR_RETRY_EXCEEDED and 3 * WAIT <= seconds < 4 * WAIT


@each_path
def test_rnr_wait_ends_well_with_a_late_receive(guest, path):
    status, seconds = outcome("late", *ends(guest, path))
    assert status == SUCCESS and seconds >= 2 * WAIT


@each_path
def test_endless_retries_do_not_sit_out_the_default_wait(guest, path):
    sender, receiver = ends(guest, path)
    status, seconds = outcome("slightly-late", sender, receiver)
    assert status == SUCCESS and seconds < WAIT and sender.counters()["rcvd_rnr_err"] > 0


@each_path
def test_rnr_wait_is_cleared_by_a_reset(guest, path):
    status, seconds = outcome("reset", *ends(guest, path))
    assert status == SUCCESS and seconds < WAIT


@each_path
def test_endless_rnr_retries_are_cheap_and_can_be_killed(guest, path):
    a, b = ends(guest, path)
    job = a.run(f"python3 {PROGRAM} endless {a.rxe} {b.rxe}; exit", check=False)
    assert (job.status, job.stdout) == (128 + signal.SIGKILL, "0\n")

    # The shortest timer code alone would allow 100,000 in that second.
    retries = a.counters()["rcvd_rnr_err"]
    assert 100 < retries < 2000
    assert a.counters()["rcvd_rnr_err"] == retries


def test_a_connection_of_rdma_cm_does_not_sit_out_the_default_wait(guest):
    assert busy.late_receive(guest) < 1000 * WAIT
    assert guest.host("a").counters()["rcvd_rnr_err"] > 0
