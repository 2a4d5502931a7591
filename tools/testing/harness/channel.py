# SPDX-License-Identifier: GPL-2.0
"""Commands in a guest: the other end of programs/agent.c."""

import enum
import itertools
import re
import signal
import struct
import subprocess
import tempfile
import threading
from collections.abc import Callable

HEADER = struct.Struct("=III")

# In the host's seconds. It only has to tell a hang from a busy machine.
TIMEOUT = 120.0


class Kind(enum.IntEnum):
    SPAWN = 0
    INPUT = 1
    SIGNAL = 2
    STDOUT = 3
    STDERR = 4
    EXITED = 5


class GuestError(AssertionError):
    """The guest stopped, hung or reported a fault."""


class CommandError(AssertionError):
    """A command failed or took too long."""


class CommandTimeout(CommandError):
    """A command has not ended in time, in a guest that may well be healthy."""


class Job:
    """A command that runs, or ran, in a guest."""

    def __init__(self, channel: "Channel", number: int, title: str) -> None:
        self._channel = channel
        self._number = number
        self.title = title
        self.stdout_bytes = bytearray()
        self.stderr_bytes = bytearray()
        self.status: int | None = None

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    def wait(self, timeout: float = TIMEOUT, check: bool = True) -> "Job":
        """Waits for the end; with `check`, a status other than 0 is an error."""
        __tracebackhide__ = True
        if not self._channel.wait_until(lambda: self.status is not None, timeout):
            raise CommandTimeout(f"not done after {timeout:g} s: {self}")
        if check and self.status != 0:
            raise CommandError(str(self))
        return self

    def prints(self, pattern: str, timeout: float = TIMEOUT) -> re.Match[str] | None:
        """Waits until the output so far matches a regular expression, or the command ends."""
        __tracebackhide__ = True
        regex = re.compile(pattern, re.MULTILINE)
        self._channel.wait_until(
            lambda: self.status is not None or bool(regex.search(self.output)), timeout
        )
        return regex.search(self.output)

    def expect(self, pattern: str, timeout: float = TIMEOUT) -> re.Match[str]:
        __tracebackhide__ = True
        if match := self.prints(pattern, timeout):
            return match
        error = CommandTimeout if self.status is None else CommandError
        raise error(f"no {pattern!r} from: {self}")

    def write(self, data: str | bytes) -> None:
        if data:
            payload = data.encode() if isinstance(data, str) else data
            self._channel.send(Kind.INPUT, self._number, payload)

    def close_input(self) -> None:
        self._channel.send(Kind.INPUT, self._number, b"")

    def kill(self, number: int = signal.SIGKILL) -> "Job":
        """Signals the command's process group."""
        self._channel.send(Kind.SIGNAL, self._number, bytes([number]))
        return self

    def __str__(self) -> str:
        state = "running" if self.status is None else f"status {self.status}"
        text = "" if b"\0" in self.stdout_bytes else self.stdout
        return f"{self.title} ({state})\n{text[-3000:]}{self.stderr[-3000:]}"


class Channel:
    """A run of scripts/vm whose command is the agent."""

    def __init__(self, command: list[str]) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors
        )
        self._numbers = itertools.count()
        self._changed = threading.Condition()
        self._sending = threading.Lock()
        self._ended = False
        self.jobs: dict[int, Job] = {}
        threading.Thread(target=self._receive, daemon=True).start()

    def spawn(self, argv: list[str], title: str) -> Job:
        number = next(self._numbers)
        job = self.jobs[number] = Job(self, number, title)
        self.send(Kind.SPAWN, number, b"".join(word.encode() + b"\0" for word in argv))
        return job

    def send(self, kind: Kind, number: int, payload: bytes) -> None:
        assert self._process.stdin
        try:
            with self._sending:
                self._process.stdin.write(HEADER.pack(kind, number, len(payload)) + payload)
                self._process.stdin.flush()
        except (BrokenPipeError, ValueError):
            raise self._stopped() from None

    def wait_until(self, condition: Callable[[], bool], timeout: float) -> bool:
        __tracebackhide__ = True
        with self._changed:
            self._changed.wait_for(lambda: self._ended or condition(), timeout)
            if self._ended and not condition():
                raise self._stopped()
            return condition()

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()

    def _stopped(self) -> GuestError:
        status = self._process.wait()
        self._errors.seek(0)
        errors = self._errors.read().decode(errors="replace")
        return GuestError(f"scripts/vm ended with status {status}:\n{errors}")

    def _receive(self) -> None:
        stream = self._process.stdout
        assert stream
        while len(header := stream.read(HEADER.size)) == HEADER.size:
            kind, number, length = HEADER.unpack(header)
            payload = stream.read(length)
            with self._changed:
                if (job := self.jobs.get(number)) and payload:
                    if kind == Kind.STDOUT:
                        job.stdout_bytes += payload
                    elif kind == Kind.STDERR:
                        job.stderr_bytes += payload
                    else:
                        job.status = payload[0]
                self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()
