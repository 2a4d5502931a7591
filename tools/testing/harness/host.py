# SPDX-License-Identifier: GPL-2.0
"""One network namespace of a guest."""

import random
import re
import shlex
import time

from .channel import TIMEOUT, Channel, CommandError, Job


class Host:
    """Runs bash commands in a namespace, and knows what `testnet` put there."""

    def __init__(self, channel: Channel, namespace: str, rxe: str, netdev: str, end: int) -> None:
        self._channel = channel
        self.namespace = namespace
        self.rxe = rxe
        self.netdev = netdev
        self.ipv4 = f"10.0.0.{end}"
        self.ipv6 = f"fd00::{end}"

    def address(self, version: int) -> str:
        return {4: self.ipv4, 6: self.ipv6}[version]

    @staticmethod
    def gid_index(version: int) -> int:
        return {4: 1, 6: 2}[version]

    def spawn(self, command: str) -> Job:
        """Starts a command. It stops at the first failure, as under `bash -e -o pipefail`."""
        enter = ["ip", "netns", "exec", self.namespace] if self.namespace else []
        argv = [*enter, "bash", "-e", "-o", "pipefail", "-c", command]
        return self._channel.spawn(argv, f"{self.namespace}$ {command}")

    def run(
        self, command: str, timeout: float = TIMEOUT, check: bool = True, input: str | bytes = b""
    ) -> Job:
        __tracebackhide__ = True
        job = self.spawn(command)
        job.write(input)
        job.close_input()
        return job.wait(timeout, check)

    def serve(self, command: str, cm: int | None = None, tcp: int | None = None) -> Job:
        """Starts a server and waits until it listens on the given RDMA CM or TCP port."""
        __tracebackhide__ = True
        server = self.spawn(command)
        ready = self.spawn(f"await-listener cm {cm}" if cm else f"await-listener tcp {tcp}")
        self._channel.wait_until(
            lambda: server.status is not None or ready.status is not None, TIMEOUT
        )
        if ready.status != 0:
            raise CommandError(f"does not listen: {server}")
        return server

    def until(self, command: str, timeout: float = TIMEOUT) -> Job:
        """Repeats a command until it succeeds."""
        __tracebackhide__ = True
        deadline = time.monotonic() + timeout
        while (job := self.run(command, check=False)).status != 0:
            if time.monotonic() > deadline:
                raise CommandError(f"still fails after {timeout:g} s: {job}")
            time.sleep(0.1)
        return job

    def read(self, path: str) -> str:
        return self.run(f"cat {shlex.quote(path)}").stdout

    def write(self, path: str, data: str | bytes) -> None:
        self.run(f"cat >{shlex.quote(path)}", input=data)

    def first(self) -> "Host":
        """The guest's first namespace, which alone sees counters in sysfs, and configfs."""
        return Host(self._channel, "", self.rxe, self.netdev, 0)

    def counters(self, group: str = "hw_counters", device: str = "") -> dict[str, int]:
        """Reads a folder of counters, such as `cm_tx_msgs`, of this RDMA device or another."""
        lines = (
            self.first()
            .run(f"cd /sys/class/infiniband/{device or self.rxe}/ports/1/{group}; grep -H . *")
            .stdout
        )
        return {name: int(value) for name, value in (x.split(":") for x in lines.splitlines())}

    def drop_arrivals(self, match: str) -> None:
        """Drops the arriving RoCE frames that an nftables expression matches.

        On arrival, because a C requester gives up after a local transmit error.
        """
        # The rule would judge a card's whole burst by its first frame.
        if self.netdev.startswith("eth"):
            self.run(f"ethtool -K {self.netdev} gro off")
        self._add_rule("loss", "prerouting", f"{match} counter drop")

    def drop_share_of_arrivals(self, percent: int, match: str = "") -> None:
        """Drops frames at seeded places, because nftables' own random numbers take no seed."""
        places = random.Random(self.ipv4).sample(range(1000), 10 * percent)
        self.drop_arrivals(f"{match} numgen inc mod 1000 {{ {', '.join(map(str, places))} }}")

    def drop_first_arrival(self, match: str) -> None:
        self.drop_arrivals(f"{match} numgen inc mod 1000000 0")

    def stop_dropping(self) -> int:
        """Ends `drop_arrivals`, and says how many frames it dropped."""
        return self._remove_rule("loss")

    def count_buffers(self, hook: str, match: str = "") -> None:
        """Counts the RoCE buffers that pass a netfilter hook, however many frames each holds."""
        self._add_rule("buffers", hook, f"{match} counter")

    def counted_buffers(self) -> int:
        return _packets(self.run("nft list table inet buffers").stdout)

    def stop_counting(self) -> int:
        return self._remove_rule("buffers")

    def gather_arrivals(self) -> None:
        """Has the card polled every 10 ms, so that bursts do not depend on the host's speed."""
        self.run(f"""
            cd /sys/class/net/{self.netdev}
            echo 10000000 >gro_flush_timeout
            echo 1000 >napi_defer_hard_irqs
        """)

    def _add_rule(self, table: str, hook: str, rule: str) -> None:
        chain = f"chain roce {{ type filter hook {hook} priority 0; udp dport 4791 {rule}; }}"
        self.run("nft -f -", input=f"table inet {table} {{ {chain}; }}")

    def _remove_rule(self, table: str) -> int:
        rules = self.run(f"nft list table inet {table}; nft delete table inet {table}").stdout
        return _packets(rules)


def _packets(rules: str) -> int:
    return sum(map(int, re.findall(r"counter packets (\d+)", rules)))
