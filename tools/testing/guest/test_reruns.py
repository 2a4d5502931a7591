# SPDX-License-Identifier: GPL-2.0
"""The harness repeats only what it knows to fail by itself, and counts each time."""

import os
import re
import subprocess

import pytest
from harness import TOP, C, CommandTimeout, Machine, reruns, runs_on, traffic

FAILS_ONCE = """
import re
from unittest.mock import Mock

import pytest
from harness import RUST, C, CommandError, CommandTimeout, GuestError, reruns, runs_on, traffic

tried = set()

@pytest.fixture
def guest(request):
    return request.param

@runs_on(RUST, C)
@pytest.mark.parametrize("error", [CommandError, CommandTimeout, GuestError])
@pytest.mark.parametrize("state", ["resending", "idle"])
def test(guest, error, state):
    reruns.c_rxe_resends_in_vain = lambda guests: state == "resending"
    if (guest, error, state) not in tried:
        tried.add((guest, error, state))
        raise error("the cause")

@runs_on(C)
def test_that_always_hangs(guest):
    reruns.c_rxe_resends_in_vain = lambda guests: True
    raise CommandTimeout("for good")

def test_with_two_races():
    outputs = "Correlation coefficient", "RDMA_CM_EVENT_REJECTED; error: 8", " 64 5 1.5"
    jobs = [Mock(stdout=text, prints=lambda it, text=text: re.search(it, text)) for text in outputs]
    client = Mock(spawn=Mock(side_effect=jobs))
    assert traffic.run_perftest(client, "perftest", Mock(), "server") == [64, 5, 1.5]
"""


def test_only_the_known_hang_gets_a_second_try_and_each_is_counted(tmp_path):
    """Through the script of `make test`, with its two workers."""
    (tmp_path / "test_once.py").write_text(FAILS_ONCE)
    options = {"PYTEST_ADDOPTS": f"-c pyproject.toml {tmp_path}", "JOBS": "2"}
    output = subprocess.run(
        ["scripts/test", "test_once or test_once"],
        cwd=TOP,
        env=os.environ | options | {"STACK": "", "KERNEL": ""},
        capture_output=True,
        text=True,
        timeout=900,
    ).stdout
    assert re.findall(r"PASSED \S*::test\[(\S+)\]", output) == ["resending-CommandTimeout-c"], (
        output
    )
    assert re.search(r"^E .*CRxeHang: the cause", output, re.MULTILINE), output
    summary = re.findall(r"^RERUN \S*::(.*)", output, re.MULTILINE)
    assert sorted(summary) == [
        "test[resending-CommandTimeout-c]",
        "test_that_always_hangs[c]",
        "test_with_two_races: perftest: Correlation coefficient",
        "test_with_two_races: perftest: RDMA_CM_EVENT_REJECTED; error: 8",
    ], output
    assert output.endswith("2 passed, 12 failed, 0 skipped, 4 rerun\n"), output


@runs_on(C)
def test_the_known_hang_is_told_from_others(guest):
    a, b = guest.pair()
    command = "ib_write_bw -F -x 1 -s 64 -t 1 -u 14 -D 1000"
    server = b.serve(f"{command} -d {b.rxe}", tcp=traffic.PERFTEST_PORT)
    a.spawn(f"{command} -d {a.rxe} {b.ipv4}")
    retries = "/sys/class/infiniband/rxe_a/ports/1/hw_counters/completer_retry_err"
    guest.until("[ $(</sys/class/infiniband/rxe_b/ports/1/hw_counters/rcvd_pkts) -gt 10 ]")
    b.drop_arrivals("")
    guest.until(f"[ $(<{retries}) -gt 2 ]")
    assert not reruns.c_rxe_resends_in_vain([guest])
    server.kill().wait(check=False)
    guest.until("! rdma resource show qp link rxe_b/1 | grep 'type RC'")
    assert reruns.c_rxe_resends_in_vain([guest])


@runs_on(Machine(stack="rdma_cm"))
def test_a_hang_of_a_connection_manager_is_not_the_known_one(guest):
    """The server's QP is ready and has no peer, as in the known hang, but it resends nothing."""
    a, b = guest.pair()
    b.serve(f"rping -s -a {b.ipv4}", cm=traffic.RPING_PORT)
    a.drop_arrivals("")
    client = a.spawn(f"rping -c -a {b.ipv4} -C 1")
    guest.until(f"rdma resource show qp link {b.rxe}/1 | grep 'type RC state RTS'")
    with pytest.raises(CommandTimeout):
        client.wait(timeout=1)
    assert not reruns.c_rxe_resends_in_vain([guest])
