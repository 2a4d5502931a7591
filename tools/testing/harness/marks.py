# SPDX-License-Identifier: GPL-2.0
"""How a test chooses its guests."""

from dataclasses import dataclass
from typing import Any

import pytest

from .machine import Machine

Choice = Machine | tuple[Machine, Machine]


@dataclass(frozen=True)
class soak:
    """Wraps a machine, or a pair, on which only `make soak` runs the test."""

    choice: Choice


def _parameter(choice: Choice | soak) -> Any:
    marks = [pytest.mark.soak] if isinstance(choice, soak) else []
    value = choice.choice if isinstance(choice, soak) else choice
    name = str(value) if isinstance(value, Machine) else "+".join(map(str, value))
    return pytest.param(value, id=name, marks=marks)


def runs_on(*machines: Machine | soak) -> pytest.MarkDecorator:
    """Runs the test once on each machine, as its `guest`."""
    return pytest.mark.parametrize("guest", [*map(_parameter, machines)], indirect=True)


def between(*pairs: tuple[Machine, Machine] | soak) -> pytest.MarkDecorator:
    """Runs the test once on each pair of linked machines, as its `guests`."""
    return pytest.mark.parametrize("guests", [*map(_parameter, pairs)], indirect=True)
