# SPDX-License-Identifier: GPL-2.0
"""`make` refuses a kernel that does not suit, with the cause and the cure, and changes nothing."""

import re
import shutil
import subprocess

import pytest
from harness import TOP
from harness.machine import cache_path

FILES = "include/config/auto.conf", "include/config/kernel.release", "include/generated/package.h"


@pytest.fixture(scope="module")
def headers():
    return cache_path("LINUX") / f"debian/usr/src/linux-headers-{cache_path('RELEASE')}"


@pytest.mark.parametrize(
    ("target", "old", "new", "cause"),
    [
        ("modules", r"\A\d+\.\d+", "6.19", "older than 7.0"),
        ("modules", r"\A\d+\.\d+", "10.30", "needs linux-source-10.30 "),
        ("modules", "CONFIG_RUST=y", "", "configured without CONFIG_RUST"),
        ("modules", "CONFIG_INFINIBAND=m", "CONFIG_INFINIBAND=y", "built in"),
        ("modules", "TEXT=rustc 1", "TEXT=rustc 2", "was built by rustc 2"),
        ("modules", '" Debian ', '" Debian 1:', " 1:"),
        ("install", r"\A\d+\.\d+", "6.19", "older than 7.0"),
        ("install", r"\+deb", "+other", "not built for"),
    ],
)
def test_make_refuses(tmp_path, headers, target, old, new, cause):
    kdir = tmp_path / "headers"
    for name in FILES:
        (kdir / name).parent.mkdir(parents=True, exist_ok=True)
        (kdir / name).write_text(re.sub(old, new, (headers / name).read_text()))
    shutil.copy(headers / ".kernelvariables", kdir)

    command = "make", "-C", TOP, target, f"KDIR={kdir}", f"INSTALL_MOD_PATH={tmp_path}"
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode != 0 and cause in result.stderr and "to fix it" in result.stderr
    assert [*tmp_path.iterdir()] == [kdir]
