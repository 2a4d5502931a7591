# SPDX-License-Identifier: GPL-2.0
"""Verified traffic of every kind and connection churn, for long, on a link that keeps changing."""

import random
import re
import time

import pytest
from harness import scaled, storm, traffic, verbs

LINKS = [
    "",
    "loss 1%",
    "loss 5%",
    "delay 5ms 2ms",
    "delay 1ms reorder 10%",
    "duplicate 3%",
    "corrupt 1%",
    "rate 20mbit limit 50",
]


def kernel_kib(guest):
    text = guest.read("/proc/meminfo")
    return sum(map(int, re.findall(r"(?:SUnreclaim|VmallocUsed): +(\d+)", text)))


@pytest.mark.soak
def test_mixed_load(guest):
    """Each program compares its data, and fails if it makes no progress."""
    a, b = guest.pair(netem="")
    guest.build("opcodes")
    steady = [verbs.start(guest, "verified", verbs.devices(a, b, version)) for version in (4, 6)]
    setups = storm.start(guest, 1)

    seeded, memory = random.Random(1), []
    end = time.monotonic() + scaled(30 * 60)
    while time.monotonic() < end or len(memory) < 4:
        guest.netem(seeded.choice(LINKS))
        client, server = seeded.sample([a, b], 2)
        traffic.rping(client, server, size=seeded.randrange(64, 65000))
        traffic.opcodes(client, server, version=seeded.choice([4, 6]), lossy=True)
        memory.append(kernel_kib(guest))

    for job in steady:
        verbs.finish(job)
    established = storm.finish(setups)
    print(f"{len(memory)} changes, {established} connections, kernel KiB: {memory}")
    assert established > len(memory)
    quarter = len(memory) // 4
    assert min(memory[-quarter:]) < min(memory[quarter : 2 * quarter]) + 2048
