# SPDX-License-Identifier: GPL-2.0
"""`make` refuses a kernel that does not suit, with the cause and the cure, and changes nothing."""

import shutil
import subprocess

import pytest
from harness import TOP
from harness.machine import cache_path

FILES = "include/config/auto.conf", "include/config/kernel.release", "include/generated/package.h"


@pytest.fixture(scope="module")
def headers():
    (folder,) = cache_path("LINUX").glob("debian/usr/src/linux-headers-*-amd64")
    return folder


@pytest.mark.parametrize(
    ("target", "old", "new", "cause"),
    [
        ("modules", "7.3.", "6.12.", "not 7.3"),
        ("modules", "7.3.", "7.30.", "not 7.3"),
        ("modules", "CONFIG_RUST=y", "", "configured without CONFIG_RUST"),
        ("modules", "CONFIG_INFINIBAND=m", "CONFIG_INFINIBAND=y", "built in"),
        ("modules", "CONFIG_RUST=y", "CONFIG_RUST=y\nCONFIG_PREEMPT_RT=y", "real-time"),
        ("modules", "TEXT=rustc 1", "TEXT=rustc 2", "was built by rustc 2"),
        ("modules", "Debian 7", "Debian 1:7", "needs linux-source-7.3 1:7"),
        ("install", "7.3.", "6.12.", "not 7.3"),
        ("install", "+deb", "+other", "not built for"),
    ],
)
def test_make_refuses(tmp_path, headers, target, old, new, cause):
    kdir = tmp_path / "headers"
    for name in FILES:
        (kdir / name).parent.mkdir(parents=True, exist_ok=True)
        (kdir / name).write_text((headers / name).read_text().replace(old, new))
    shutil.copy(headers / ".kernelvariables", kdir)

    command = "make", "-C", TOP, target, f"KDIR={kdir}", f"INSTALL_MOD_PATH={tmp_path}"
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode != 0 and cause in result.stderr and "to fix it" in result.stderr
    assert [*tmp_path.iterdir()] == [kdir]
