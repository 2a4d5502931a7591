# SPDX-License-Identifier: GPL-2.0
"""Usage: run.py DEVICE GID_INDEX [TEST...]

Runs rdma-core's test suite inside a guest, and prints a line of JSON for each test. Each test has
a process of its own, since some crash Python as they clean up.
"""

import gzip
import json
import os
import signal
import sys
import unittest
from pathlib import Path

INSTALLED = Path("/usr/share/doc/rdma-core/tests")
UNPACKED = Path("/tmp/pyverbs/tests")
VENDOR_TESTS = ("test_mlx5", "test_efa", "test_cuda")
TIMEOUT = 120


def unpack():
    UNPACKED.mkdir(parents=True)
    for path in INSTALLED.iterdir():
        if not path.name.startswith(VENDOR_TESTS):
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            (UNPACKED / path.name.removesuffix(".gz")).write_bytes(data)


def flatten(suite):
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


def load(device, gid_index):
    sys.path[:0] = [str(UNPACKED), str(UNPACKED.parent)]
    sys.argv[1:] = ["--dev", device, "--gid", gid_index]
    from args_parser import parser

    parser.parse_args()
    import tests

    return {test.id(): test for test in flatten(unittest.TestLoader().loadTestsFromModule(tests))}


def outcome(test):
    result = unittest.TestResult()
    unittest.TestSuite([test]).run(result)
    if problems := result.errors + result.failures:
        return "failed", problems[0][1]
    return ("skipped", result.skipped[0][1]) if result.skipped else ("passed", "")


def run_forked(test):
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        os.setpgid(0, 0)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        signal.alarm(TIMEOUT)
        os.write(writer, json.dumps(outcome(test)).encode())
        os._exit(0)
    os.close(writer)
    # Not reaped yet, so that its group can still be signalled.
    status = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT).si_status
    os.killpg(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    with open(reader) as pipe:
        return json.loads(pipe.read() or json.dumps(["failed", f"died with {status}"]))


def main():
    device, gid_index, *names = sys.argv[1:]
    if not UNPACKED.exists():
        unpack()
    tests = load(device, gid_index)
    for name in names or tests:
        print(json.dumps([name, *run_forked(tests[name])]), flush=True)


if __name__ == "__main__":
    main()
