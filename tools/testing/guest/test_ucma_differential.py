# SPDX-License-Identifier: GPL-2.0
"""The same seeded commands give the same results and events as on the C modules."""

import difflib
import re

import pytest
from harness import COUNTED, Machine, runs_on, soak

REFERENCE = Machine(stack="c", clock="count")

# The sequences must get this far: ADDR_RESOLVED, ADDR_ERROR, ROUTE_RESOLVED, CONNECT_REQUEST,
# CONNECT_RESPONSE, REJECTED, ESTABLISHED, DISCONNECTED, MULTICAST_JOIN and USER.
EVENTS = {0, 1, 2, 4, 5, 8, 9, 10, 12, 18}


def play(guest, episodes):
    guest.build("ucma")
    guest.local()
    transcript = guest.run(f"ucma play 1 {episodes}", timeout=60 + episodes).stdout
    return [episode.splitlines() for episode in transcript.split("episode ")[1:]]


def first_difference(expected, actual):
    lines = difflib.unified_diff(expected, actual, "C", "Rust", n=len(expected), lineterm="")
    lines = list(lines)[3:]
    end = next(index for index, line in enumerate(lines) if line[0] != " ")
    ours = next((line for line in lines[end + 1 :] if line[0] == "+"), "")
    return "episode" + "\n".join([*lines[: end + 1], ours])


@pytest.mark.not_on_debug("a step's work there outlasts the pause that orders the events")
@runs_on(
    COUNTED,
    *(soak(Machine(stack=name, clock="count")) for name in ("ib_cm", "rdma_cm", "rdma_ucm")),
)
@pytest.mark.parametrize("episodes", [80, pytest.param(1000, marks=pytest.mark.soak)])
def test_same_as_c(guest, boot, episodes):
    expected = play(boot(REFERENCE), episodes)
    actual = play(guest, episodes)

    seen = re.findall(r"event (\d+) of", "\n".join(map("\n".join, expected)))
    assert set(map(int, seen)) >= EVENTS
    differences = [
        first_difference(c, ours) for c, ours in zip(expected, actual, strict=True) if c != ours
    ]
    assert not differences, f"{len(differences)} differ; the shortest:\n{min(differences, key=len)}"
