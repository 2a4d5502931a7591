# SPDX-License-Identifier: GPL-2.0
"""Rows for links that are full, crowded or changing, and for receivers that fall behind."""

import statistics
from functools import partial

from harness import Guest

from .loss import PAYLOAD_SHARE, check_single_frames
from .row import Row, Stalled, Target
from .tools import QPERF_PORT, TIMEOUT, qperf_command, qperf_figure, shared

DEEP_QUEUE = "rate 20mbit limit 1000"
SECONDS = 20


def first_figure(guest: Guest, arguments: str) -> float:
    job = guest.run(f"many_qps {arguments}", TIMEOUT, check=False)
    if job.status:
        raise Stalled(job.stderr.strip())
    check_single_frames(guest)
    return float(job.stdout.split()[0])


def rate_in(verb: str, output: str) -> float:
    return qperf_figure(output, "bw") if verb == "tcp" else float(output.split()[0])


def goodput(netem: str, arguments: str, guest: Guest) -> float:
    guest.pair(netem=netem)
    return first_figure(guest, arguments) / 1e6


def link_share(mbit: int, limit: int, arguments: str, guest: Guest) -> float:
    rate = goodput(f"rate {mbit}mbit limit {limit}", arguments, guest)
    return 100 * rate / (mbit / 8 * PAYLOAD_SHARE)


def join_tcp(guest: Guest, verb: str, head_start: int) -> tuple[float, float]:
    """The MB/s of a flow that starts after a TCP flow, and that one's meanwhile."""
    a, b = guest.pair(netem=DEEP_QUEUE)
    b.serve("qperf", tcp=QPERF_PORT)
    b.serve(f"qperf -lp {QPERF_PORT + 1}", tcp=QPERF_PORT + 1)
    if verb == "tcp":
        work = f"{qperf_command(b, f'-lp {QPERF_PORT + 1} tcp_bw', 65536, SECONDS)} >/tmp/second"
    else:
        work = f"many_qps {verb} 1 65536 16 14 {SECONDS} >/tmp/second || echo 0 >/tmp/second"
    acked = "ss -Hti | grep -o 'bytes_acked:[0-9]*' | cut -d: -f2 | sort -n | tail -1"
    script = f"""
        {qperf_command(b, "tcp_bw", 65536, head_start + SECONDS + 10)} >/dev/null &
        sleep {head_start}; {acked}; ({work}) & sleep {SECONDS}; {acked}; wait $!
    """
    before, after = map(float, a.run(script, TIMEOUT).stdout.split())
    output = a.run("cat /tmp/second").stdout
    check_single_frames(guest)
    guest.reset()
    return rate_in(verb, output) / 1e6, (after - before) / SECONDS / 1e6


@shared
def joining_tcp(guest: Guest, verb: str) -> list[float]:
    """TCP's queue rises and falls, and much depends on where a newcomer finds it."""
    runs = [join_tcp(guest, verb, head_start) for head_start in (2, 5, 10)]
    return [statistics.mean(rates) for rates in zip(*runs, strict=True)]


def joining_part(verb: str, index: int, guest: Guest) -> float:
    return joining_tcp(guest, verb)[index]


def longer_route(verb: str, guest: Guest) -> float:
    """The round trip grows after the first second."""
    a, b = guest.pair(netem="rate 20mbit delay 100us loss 0.1%")
    if verb == "tcp":
        b.serve("qperf", tcp=QPERF_PORT)
        work = qperf_command(b, "tcp_bw", 65536, SECONDS)
    else:
        work = f"many_qps {verb} 1 65536 16 17 {SECONDS}"
    change = "testnet netem rate 20mbit delay 25ms loss 0.1%"
    output = guest.run(f"(sleep 1; {change}) & ip netns exec {a.namespace} {work}", TIMEOUT).stdout
    check_single_frames(guest)
    return rate_in(verb, output) / 1e6


@shared
def slow_receiver(guest: Guest) -> tuple[float, float]:
    """The seconds and the packets that it takes to deliver 4,000."""
    a, _ = guest.pair(netem="rate 100mbit")
    return first_figure(guest, "starved 4000 4 500 12"), a.counters()["sent_pkts"]


def late_receive(guest: Guest) -> float:
    guest.pair(netem="")
    return 1000 * float(guest.run(guest.build("late-receive")).stdout)


ROWS = [
    *(
        Row(
            f"busy-joins-tcp-{name}",
            "MB/s",
            partial(joining_part, "write", index),
            Target(">=", 0.45),
            partial(joining_part, "tcp", index),
        )
        for index, name in enumerate(["newcomer", "first-flow"])
    ),
    *(
        Row(name, "% of link", partial(link_share, mbit, limit, work), Target(">=", least))
        for name, mbit, limit, work, least in [
            ("busy-deep-queue-16-qps", 20, 1000, f"write 16 65536 4 14 {SECONDS}", 90),
            ("busy-crowd-256-write", 50, 100, "write 256 16384 4 14 10", 85),
            ("busy-crowd-64-read", 50, 20, "read 64 16384 4 14 10", 85),
        ]
    ),
    Row(
        "busy-longer-route",
        "MB/s",
        partial(longer_route, "write"),
        Target(">=", 1.5),
        partial(longer_route, "tcp"),
    ),
    Row(
        "busy-long-lossy-link",
        "MB/s",
        partial(goodput, "rate 50mbit delay 15ms loss 1%", f"write 1 65536 16 17 {SECONDS}"),
        Target(">=", 4),
    ),
    Row(
        "busy-slow-receiver-time", "s", lambda guest: slow_receiver(guest)[0], Target("<=", 1, "c")
    ),
    Row(
        "busy-slow-receiver-sent",
        "packets",
        lambda guest: slow_receiver(guest)[1],
        Target("<=", 12000),
    ),
    *(
        Row(
            f"busy-ack-timeout-{timeout}",
            "MB/s",
            partial(goodput, f"rate 20mbit delay {delay}ms", f"write 1 65536 4 {timeout} 5"),
            Target(">=", 1),
        )
        for timeout, delay in [(5, 5), (8, 40)]
    ),
    Row("busy-late-receive", "ms", late_receive, Target("<=", 10)),
]
