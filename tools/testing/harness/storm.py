# SPDX-License-Identifier: GPL-2.0
"""Connection set-up from namespace a to b that goes on while a test does something else."""

from .channel import Job
from .guest import Guest


def start(guest: Guest, seed: int) -> Job:
    job = guest.spawn(f"exec {guest.build('ucma')} storm {seed}")
    job.expect("^running")
    return job


def finish(job: Job) -> int:
    """Returns how many connections were established."""
    __tracebackhide__ = True
    job.close_input()
    return int(job.wait().expect(r"^(\d+) established")[1])
