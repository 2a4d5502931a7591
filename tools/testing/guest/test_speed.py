# SPDX-License-Identifier: GPL-2.0
"""The batched data path stays ahead. Counted time makes this repeat on any host."""

import pytest
from bench.speed import QPERF_TESTS, bandwidth
from bench.tools import warm_up
from harness import Machine


@pytest.mark.not_on_debug("it measures speed")
def test_write_is_twice_as_fast_as_c(boot):
    rates = {}
    for stack in "c", "rust":
        guest = boot(Machine(stack=stack, clock="count"))
        warm_up(guest)
        rates[stack] = bandwidth(guest, QPERF_TESTS["write"])
    print(f"MB/s: {rates}")
    assert rates["rust"] >= 2 * rates["c"] > 0
