# SPDX-License-Identifier: GPL-2.0
"""librdmacm in a guest, one call at a time, through programs/cm-shell."""

from dataclasses import dataclass
from enum import IntEnum

from .channel import TIMEOUT
from .host import Host

Results = dict[str, str]


class Space(IntEnum):
    IPOIB = 0x0002
    TCP = 0x0106
    UDP = 0x0111
    IB = 0x013F


class Option(IntEnum):
    TOS = 0
    REUSEADDR = 1
    AFONLY = 2
    ACK_TIMEOUT = 3


class Shell:
    """One process with one event channel. The program must have been built."""

    def __init__(self, host: Host, prefix: str = "") -> None:
        self.job = host.spawn(f"exec {prefix} cm-shell")
        self._lines = 0
        self._ids = 0

    def call(self, *words: object) -> tuple[str, Results]:
        self._lines += 1
        self.job.write(" ".join(map(str, words)) + "\n")
        outcome, *results = self.job.expect(rf"^{self._lines} (.*)\n")[1].split()
        return outcome, dict(result.split("=", 1) for result in results)

    def id(self, space: Space = Space.TCP, **options: int) -> "Id":
        self._ids += 1
        new = Id(self, self._ids)
        new.do("create", space)
        for name, value in options.items():
            assert new.set(Option[name.upper()], value) == "ok"
        return new

    def listener(self, address: str, port: int, space: Space = Space.TCP, **options: int) -> "Id":
        new = self.id(space, **options)
        new.do("bind", address, port)
        new.do("listen")
        return new

    def routed(self, address: str, port: int, space: Space = Space.TCP, **options: int) -> "Id":
        new = self.id(space, **options)
        new.do("resolve", address, port)
        self.expect("ADDR_RESOLVED")
        new.do("route")
        self.expect("ROUTE_RESOLVED")
        return new

    def expect(self, kind: str, status: int = 0) -> Results:
        """Takes the next event, which must be this one."""
        __tracebackhide__ = True
        outcome, event = self.call("event", int(TIMEOUT * 500))
        assert (outcome, event.get("event"), event.get("status")) == ("ok", kind, str(status)), (
            event
        )
        return event

    def request(self) -> "Id":
        return Id(self, int(self.expect("CONNECT_REQUEST")["id"]))

    def is_quiet(self) -> bool:
        return self.call("event", 200)[0] == "EAGAIN"


@dataclass
class Id:
    shell: Shell
    number: int

    def attempt(self, command: str, *arguments: object) -> str:
        """Returns "ok" or the name of an errno."""
        return self.shell.call(command, self.number, *arguments)[0]

    def do(self, command: str, *arguments: object) -> Results:
        __tracebackhide__ = True
        outcome, results = self.shell.call(command, self.number, *arguments)
        assert outcome == "ok", (command, arguments, outcome)
        return results

    def set(self, option: Option, value: int) -> str:
        length = 1 if option in (Option.TOS, Option.ACK_TIMEOUT) else 4
        return self.attempt("set", option, value, length)

    def __getitem__(self, key: str) -> str:
        return self.do("show")[key]

    def start(self) -> None:
        """Sends a request with a new QP."""
        self.do("qp")
        self.do("connect")

    def establish(self, server: Shell) -> "Id":
        """Connects to a listener of `server`, and returns the other end."""
        self.start()
        passive = server.request()
        passive.do("qp")
        passive.do("accept")
        self.shell.expect("ESTABLISHED")
        server.expect("ESTABLISHED")
        return passive
