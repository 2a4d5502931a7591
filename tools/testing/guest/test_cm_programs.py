# SPDX-License-Identifier: GPL-2.0
"""librdmacm's own programs, on every mix of the connection managers."""

import json
import re
from pathlib import Path

import pytest
from harness import RUST, C, Machine, runs_on, soak, traffic

CM_MODULES = ("ib_cm", "rdma_cm", "rdma_ucm")
ON_C_RXE = Machine(stack=",".join(CM_MODULES))
PYVERBS = Path(__file__).parent / "pyverbs"
PORT = 7600

pytestmark = runs_on(RUST, ON_C_RXE, soak(C), *(soak(Machine(stack=name)) for name in CM_MODULES))


def both_ends(client, server, command, ready="cm"):
    """Returns what the client and the server print."""
    command += f" -p {PORT}"
    listener = server.serve(f"{command} -b {server.ipv4}", **{ready: PORT})
    asker = client.spawn(f"{command} -s {server.ipv4}")
    return [traffic.finish(job).output for job in (asker, listener)]


def test_ucmatose_and_udaddy(guest):
    a, b = guest.pair()
    for output in both_ends(a, b, "ucmatose -m -c 4 -t 32"):
        assert "migrating to new event channel" in output and "return status 0" in output

    listener = b.serve("udaddy -c 3", cm=7174)
    for end in a.run(f"udaddy -c 3 -s {b.ipv4}"), listener.wait():
        assert "data transfers complete" in end.stdout and "return status 0" in end.stdout


def test_rsockets(guest):
    a, b = guest.pair()
    for program in "rstream", "riostream":
        # riostream polls the last byte, which C rxe may store first.
        verify = "-T v" if program == "rstream" or guest.is_rust("rdma_rxe") else ""
        for output in both_ends(a, b, f"{program} {verify} -T b -S 10000 -C 5 -I 4"):
            # The line of results is missing if the data was wrong.
            assert re.search(r"^custom +9.7k +5 +4 ", output, re.MULTILINE), output

    guest.run("head -c 1000000 /dev/urandom >/tmp/original; rm -f /tmp/copy")
    b.serve(f"rcopy -p {PORT + 1}", cm=PORT + 1)
    client = a.spawn(f"stdbuf -oL rcopy /tmp/original {b.ipv4}:/tmp/copy -p {PORT + 1}")
    client.expect("closing...done")
    # The server's QP may go before its last ACK, and C rxe then resends for ever.
    if guest.is_rust("rdma_rxe"):
        client.wait()
    guest.run("cmp /tmp/original /tmp/copy")


def test_cmtime(guest):
    for output in both_ends(*guest.pair(), "cmtime -c 20", ready="tcp"):
        assert re.findall(r"^(\w+)_conn +20$", output, re.MULTILINE) == ["qp", "cm"], output


def test_mckey(guest):
    a, b = guest.pair()
    # The sender ends without waiting for its sends, and C rxe then drops those that are left.
    messages = 10 if guest.is_rust("rdma_rxe") else 0
    command = f"stdbuf -oL mckey -m 239.1.2.3 -C {messages} -S 500"
    for _ in range(5 if messages else 1):
        receiver = b.spawn(f"{command} -b {b.ipv4}")
        receiver.expect("receiving data transfers" if messages else "joined")
        for end in a.run(f"{command} -b {a.ipv4} -s"), receiver.wait():
            assert "joined dgid: ::ffff:239.1.2.3" in end.stdout and "return status 0" in end.stdout
            assert ("data transfers complete" in end.stdout) == bool(messages)


@pytest.mark.soak
def test_pyverbs_rdmacm(guest):
    names = [name for name in (PYVERBS / "c-passes.txt").read_text().split() if "rdmacm" in name]
    guest.local()
    job = guest.run(f"python3 {PYVERBS}/run.py rxe0 1 {' '.join(names)}", timeout=600)
    results = [json.loads(line) for line in job.stdout.splitlines()]
    assert names and results == [[name, "passed", ""] for name in names]
