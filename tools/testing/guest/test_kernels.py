# SPDX-License-Identifier: GPL-2.0
"""The guest runs the kernel that was chosen, and the modules fit it and tell their version."""

import os
import subprocess

from harness import MODULES, RUST, TOP, runs_on, traffic

MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}


@runs_on(RUST)
def test_the_chosen_kernel_runs(guest):
    linux, arch, flavour = (os.environ[f"RDMA_RUST_{x}"] for x in ("LINUX", "ARCH", "FLAVOUR"))
    release, machine, page_size = guest.run("uname -rm; getconf PAGESIZE").stdout.split()

    assert machine == MACHINES[arch]
    assert int(page_size) == (16384 if flavour == "16k" else 4096)
    assert ("-cloud-" in release) == (flavour == "cloud")
    assert ("PREEMPT_RT" in guest.run("uname -v").stdout) == (flavour == "rt")
    if linux == "sid":
        assert "+deb13" not in release
    elif linux:
        assert release.startswith(f"{linux}.")


@runs_on(RUST)
def test_version_in_sysfs(guest):
    version = subprocess.check_output(["dpkg-parsechangelog", "-SVersion"], cwd=TOP, text=True)
    ours = [name for name in MODULES if guest.is_rust(name)]
    for name in ours + ["rdma_rust"] * bool(ours):
        assert guest.read(f"/sys/module/{name}/version").strip() == version.strip()


@runs_on(RUST)
def test_the_sysctl_for_ipv6_wildcards_is_found(guest):
    """It lies behind a member of struct net that bindgen misreads on some kernels."""
    a, b = guest.pair()
    for only_ipv6 in 1, 0:
        b.run(f"sysctl net.ipv6.bindv6only={only_ipv6}")
        server = b.serve("rping -s -a :: -C 1", cm=traffic.RPING_PORT)
        client = a.run(f"rping -c -a {b.ipv4} -C 1", check=False)
        assert ("RDMA_CM_EVENT_REJECTED" in client.stderr) == bool(only_ipv6), client
        server.kill().wait(check=False)
