# SPDX-License-Identifier: GPL-2.0
"""Drives ib_cm through the cm_consumer module, and loses chosen messages on the way."""

import re
import struct
from dataclasses import dataclass

from .guest import Guest

MESSAGES = ("req", "mra", "rej", "rep", "rtu", "dreq", "drep", "sidr_req", "sidr_rep", "lap", "apr")
FIRST_ATTRIBUTE = 0x10

# Slot 0 listens on b, its requests get the slots from 10 on, and slot 1 is on a.
SETUP = """
    create 0 dev={b} next=10
    listen 0
    create 1 dev={a}
"""
CONNECT = """
    req 1 {}
    wait 10 for=REQ_RECEIVED
    rep 10
    wait 1 for=REP_RECEIVED
    rtu 1
    wait 10 for=RTU_RECEIVED
"""


@dataclass
class Entry:
    """A line of the module's log: the result of a command, or an event if in capitals."""

    seconds: float
    slot: int
    what: str
    values: dict[str, int]

    def has(self, **expected: int) -> None:
        __tracebackhide__ = True
        found = {name: self.values[name] for name in expected}
        assert found == expected, f"{self} lacks {expected}"


class Log(list[Entry]):
    def all(self, slot: int, what: str) -> list[Entry]:
        return [entry for entry in self if (entry.slot, entry.what) == (slot, what)]

    def one(self, slot: int, what: str) -> Entry:
        __tracebackhide__ = True
        found = self.all(slot, what)
        assert len(found) == 1, f"not one {what} for slot {slot} in {self}"
        return found[0]

    def events(self, slot: int) -> list[str]:
        names = (entry.what for entry in self if entry.slot == slot and entry.what.isupper())
        return [name.removesuffix("_RECEIVED") for name in names if name not in ("ATTR", "ID")]

    def between(self, first: tuple[int, str], second: tuple[int, str]) -> float:
        return self.one(*second).seconds - self.one(*first).seconds


def drop(end: str, message: str | None = None, first: int | None = None) -> str:
    """A line for `play` that loses CM messages to an end: all, or the first of one type."""
    line = f"lose 0 dev=rxe_{end}"
    if message:
        line += f" message={MESSAGES.index(message)}"
    return line if first is None else f"{line} first={first}"


def mad(message: str, body: bytes = b"") -> str:
    """The hex digits of a CM message, for the module's `inject`."""
    attribute = FIRST_ATTRIBUTE + MESSAGES.index(message)
    return (struct.pack(">4B4xQH6x", 1, 7, 2, 3, 1, attribute) + body).hex()


class Consumer:
    def __init__(self, guest: Guest, a: str = "rxe_a", b: str = "rxe_b") -> None:
        self.guest = guest
        self.devices = {"a": a, "b": b}
        self._read = 0
        guest.load_module("cm_consumer")
        # Counted time would race ahead while a script waited for the disk.
        guest.run("sleep 0")

    def play(self, *parts: str) -> Log:
        """Runs a script as one command, so that no counted time passes between its lines.

        A line "VERB SLOT ..." is for the module, and must succeed unless it ends in "-> RESULT".
        Any other line is for the shell.
        """
        __tracebackhide__ = True
        script, expected = [], []
        for line in "\n".join(parts).splitlines():
            command = re.fullmatch(r"\s*((?!sleep|echo)(\w+) \d+.*?)(?: -> (-\d+))?\s*", line)
            script.append(f"echo '{command[1]}' >/proc/cm_consumer" if command else line)
            if command:
                expected.append((command[2], int(command[3] or 0)))
        job = self.guest.run("\n".join([*script, "cat /proc/cm_consumer"]))
        lines = job.stdout.splitlines()
        log = Log(map(_parse, lines[self._read :]))
        self._read = len(lines)
        results = [(entry.what, entry.values["result"]) for entry in log if entry.what.islower()]
        assert results == expected, job.stdout
        return log

    def start(self, *parts: str) -> Log:
        """Like `play`, after making the listener and the first active id."""
        __tracebackhide__ = True
        return self.play(SETUP.format(**self.devices), *parts)

    def counters(self, end: str, group: str) -> dict[str, int]:
        """The counters that are not zero."""
        values = self.guest.counters(f"cm_{group}", self.devices[end])
        assert sorted(values) == sorted(MESSAGES)
        return {name: value for name, value in values.items() if value}


def _parse(line: str) -> Entry:
    time, slot, what, *pairs = line.split()
    values = {name: int(value) for name, value in (pair.split("=") for pair in pairs)}
    return Entry(int(time) / 1000, int(slot), what, values)


def crowd(guest: Guest, arguments: str) -> dict[str, tuple[float, float]]:
    """Runs cm-crowd, and returns the least and the most seconds that each of its steps took."""
    lines = guest.run(f"{guest.build('cm-crowd')} {arguments}", timeout=300).stdout.splitlines()
    steps = (line.split() for line in lines)
    return {name: (int(least) / 1000, int(most) / 1000) for name, least, most in steps}
