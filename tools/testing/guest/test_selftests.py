# SPDX-License-Identifier: GPL-2.0
"""The kernel's own RDMA selftests, unmodified, from its source."""

import subprocess

import pytest
from harness import COUNTED, runs_on, traffic
from harness.machine import cache_path

SCRIPTS = (
    "rxe_ipv6",
    "rxe_netns_names",
    "rxe_rping_between_netns",
    "rxe_sent_rcvd_bytes",
    "rxe_socket_with_netns",
    "rxe_test_NETDEV_UNREGISTER",
)


def run_selftest(guest, script):
    # One script needs all other namespaces gone, and they go in the background.
    guest.until("rdma system set netns exclusive && rdma system set netns shared")
    job = guest.run(f"cd /tmp/rdma; bash {script}.sh", check=False)
    guest.run("modprobe rdma_rxe")
    return job


# The scripts give their servers one second to start, which only counted time guarantees.
@runs_on(COUNTED)
@pytest.mark.parametrize("script", SCRIPTS)
def test_kernel_selftest(guest, script):
    folder = cache_path("SOURCE") / "tools/testing/selftests"
    assert {path.stem for path in folder.glob("rdma/*.sh")} == set(SCRIPTS)
    archive = subprocess.check_output(["tar", "-C", folder, "-c", "rdma", "kselftest"])
    guest.run("modprobe tun; tar -C /tmp -x", input=archive)
    if "rping" in (folder / f"rdma/{script}.sh").read_text():
        # That second must not go on waiting for the disk.
        traffic.rping(guest.local(), guest)
        guest.run("testnet down")

    job = run_selftest(guest, script)
    if traffic.lost_exit_race(job):
        job = run_selftest(guest, script)
    job.wait()

    # Debian's iproute2 cannot move and rename a device at once, on either stack.
    skips = [line for line in job.stdout.splitlines() if "# SKIP" in line]
    assert all("move with requested destination name" in line for line in skips), job
    assert "not ok" not in job.stdout, job
