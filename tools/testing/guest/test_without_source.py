# SPDX-License-Identifier: GPL-2.0
"""`make` with a kernel's headers and Rust metadata, but not its source, as on Ubuntu."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import TOP, C, traffic
from harness.machine import cache_path

METADATA = "**/*.rmeta", "*.so", "bindings/bindings_generated.rs", "kernel/generated_*.rs"


@pytest.fixture(scope="module")
def kdir(tmp_path_factory):
    """Debian's header packages, with the metadata added."""
    root, build = tmp_path_factory.mktemp("headers"), cache_path("KERNEL") / "build"
    for pattern in "linux-headers-*.deb", "linux-kbuild-*.deb":
        for package in cache_path("DEBS").glob(pattern):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    (common,) = root.glob("usr/src/linux-headers-*-common")
    kdir = root / f"usr/src/linux-headers-{cache_path('RELEASE')}"

    # Without this file it no longer counts as Debian's, whose source would be asked for.
    variables = kdir / ".kernelvariables"
    makefile = (kdir / "Makefile").read_text().replace("/usr/src", f"{root}/usr/src")
    (kdir / "Makefile").write_text(variables.read_text() + makefile)
    variables.unlink()
    (kdir / "source").symlink_to(common)

    for file in (file for pattern in METADATA for file in build.glob(f"rust/{pattern}")):
        copy = kdir / file.relative_to(build)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    shutil.copy(cache_path("SOURCE") / "rust/bindgen_parameters", kdir / "rust")
    shutil.copy(build / "scripts/target.json", kdir / "scripts")
    return kdir


@pytest.mark.soak
def test_the_device_builds_and_runs_among_the_c_modules(kdir, boot):
    # Guests see this folder.
    with tempfile.TemporaryDirectory(dir=cache_path("OUT") / "test") as name:
        tree = Path(name)
        ignored = shutil.ignore_patterns(".git", "target", "*.o", "*.ko")
        shutil.copytree(TOP, tree, ignore=ignored, dirs_exist_ok=True)
        # Debian's configuration asks for a base for BTF.
        options = f"KDIR={kdir}", "CONFIG_DEBUG_INFO_BTF_MODULES="
        made = subprocess.run(["make", "-sj2", *options], cwd=tree, capture_output=True, text=True)

        assert made.returncode == 0, made.stderr
        assert "ib_cm, rdma_cm and rdma_ucm stay C" in made.stderr
        assert "private headers" in made.stderr
        assert {path.stem for path in tree.glob("*.ko")} == {"rdma_rust", "rdma_rxe"}

        guest = boot(C)
        guest.run(f"rmmod rdma_rxe; cd {tree}; insmod rdma_rust.ko; insmod rdma_rxe.ko")
        assert "O" in guest.read("/sys/module/rdma_rxe/taint")
        traffic.rping(*guest.pair())
