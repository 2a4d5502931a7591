# SPDX-License-Identifier: GPL-2.0
"""Boots guests with scripts/vm and runs commands in them, for tests and benchmarks."""

from .channel import CommandError, CommandTimeout, GuestError, Job
from .guest import Guest, linked_guests
from .host import Host
from .machine import (
    COUNTED,
    DEBUG,
    DEBUG_VIRTIO,
    E1000E,
    IGB,
    MIXED,
    MODULES,
    RUST,
    TOP,
    VIRTIO,
    C,
    Machine,
)
from .marks import between, runs_on, soak
from .size import scaled

__all__ = [
    "COUNTED",
    "DEBUG",
    "DEBUG_VIRTIO",
    "E1000E",
    "IGB",
    "MIXED",
    "MODULES",
    "RUST",
    "TOP",
    "VIRTIO",
    "C",
    "CommandError",
    "CommandTimeout",
    "Guest",
    "GuestError",
    "Host",
    "Job",
    "Machine",
    "between",
    "linked_guests",
    "runs_on",
    "scaled",
    "soak",
]
