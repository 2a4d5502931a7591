# SPDX-License-Identifier: GPL-2.0
"""The commands of the page on installing, on a Debian machine away from the checkout."""

import shutil
from contextlib import contextmanager

import pytest
from harness import MODULES, TOP, C, manual, traffic
from harness.debian import BootedDebian, Debian
from test_without_source import kdir  # noqa: F401

pytestmark = pytest.mark.soak

# The first two need a mirror, and the unit has tests of its own.
_, _, TOOLS, PACKAGE, REMOVE, MAKE, UNINSTALL, CHANGE, WHICH, SIGNER, VNG = (
    block for block in manual.commands("installing") if "rdma-rxe@" not in block
)
VERSION = (TOP / "debian/changelog").read_text().split()[1].strip("()")
IN_CLONE = "cd rdma-rust\n"


@contextmanager
def machine_with_a_clone():
    """Has the tools, and a clone of the checkout as it is now."""
    debian = Debian()
    try:
        debian.set_up()
        debian.run(TOOLS)
        unwanted = shutil.ignore_patterns(".git", "target")
        shutil.copytree(TOP, debian.root / "srv/rdma-rust", ignore=unwanted)
        debian.run("""
            (cd /srv/rdma-rust; git init -q; git add .
                git -c user.name=test -c user.email=test@example.org commit -qm Snapshot)
            git clone -q file:///srv/rdma-rust
        """)
        yield debian
    finally:
        debian.remove()


@pytest.fixture
def debian():
    with machine_with_a_clone() as debian:
        yield debian


@pytest.fixture(scope="module")
def packaged():
    """Has the package installed, and of the clone only the package's file."""
    with machine_with_a_clone() as debian:
        if "keeps its C modules" in debian.run(IN_CLONE + PACKAGE):
            pytest.fail(debian.run("tail -n 50 /var/lib/dkms/rdma-rust/*/build/make.log"))
        debian.run("mv rdma-rust/*.deb .; rm -r rdma-rust /srv/rdma-rust")
        yield debian


def rust_modules_in_use(machine):
    """Changes stacks, moves data, and tells which of the modules that did it are ours."""
    machine.run(CHANGE)
    traffic.rping(*machine.guest.pair())
    machine.guest.run("testnet down")
    return set(machine.run(WHICH.strip() + " 2>/dev/null || true").split())


def use_and_remove(machine, removal):
    assert rust_modules_in_use(machine) == set(MODULES)
    versions = machine.run(f"cat /sys/module/{{{','.join(MODULES)}}}/version").split()
    assert versions == [VERSION] * len(MODULES)
    machine.run(removal)
    assert rust_modules_in_use(machine) == set()
    machine.guest.check_stack()


def test_package_is_lintian_clean(packaged):
    assert packaged.run("lintian --allow-root --fail-on warning *.deb") == ""


def test_package_has_the_unit(packaged):
    assert packaged.run("systemctl is-enabled rdma-rxe@eth0 || true") == "disabled\n"


def test_package_in_use(packaged, boot):
    machine = BootedDebian(packaged, boot(C))
    assert "DKMS" in machine.run(SIGNER)
    use_and_remove(machine, REMOVE)


def test_virtme_ng(packaged):
    output = packaged.run(VNG)
    assert set(MODULES) <= set(output.split()) and output.count("ping data") == 3


@pytest.mark.parametrize(
    ("release", "change", "cause"),
    [
        ("6.12.1", "true", "older than 7.0"),
        ("7.99.1", "true", "needs linux-source-7.99"),
        ("7.3.101", "sed -i /CONFIG_RUST=/d include/config/auto.conf", "without CONFIG_RUST"),
        ("7.3.102", "sed -i 's/=rustc 1/=rustc 2/' include/config/auto.conf", "built by rustc 2"),
        ("7.3.103", "sed -i s/bpo/old/ include/generated/package.h", "needs linux-source"),
        ("7.3.104", "rm Module.symvers", "make.log"),
    ],
    ids=["old", "new-series", "no-rust", "rustc", "source", "build-fails"],
)
def test_upgrade_to_an_unfit_kernel_succeeds(packaged, release, change, cause):
    output = packaged.run(f"""
        mkdir /lib/modules/{release}
        cp -r /usr/src/linux-headers-{packaged.release} /usr/src/linux-headers-{release}
        ln -s /usr/src/linux-headers-{release} /lib/modules/{release}/build
        cd /lib/modules/{release}/build
        echo {release} >include/config/kernel.release
        {change}
        for hooks in postinst.d header_postinst.d; do
            run-parts --exit-on-error --arg={release} /etc/kernel/$hooks
        done
        [ "$(ls /lib/modules/{release})" = build ]
    """)
    assert output.count(f"Linux {release} keeps its C modules") == 2 and cause in output


def test_a_kernel_with_metadata_but_no_source_gets_the_device(packaged, kdir):  # noqa: F811
    release, headers = "7.3.105", kdir.parents[2]
    shutil.copytree(headers, packaged.root / headers.relative_to("/"), symlinks=True)
    output = packaged.run(f"""
        mkdir /lib/modules/{release}; ln -s {kdir} /lib/modules/{release}/build
        sed -i /CONFIG_DEBUG_INFO_BTF_MODULES/d {kdir}/include/config/auto.conf
        run-parts --exit-on-error --arg={release} /etc/kernel/header_postinst.d
    """)
    assert "ib_cm, rdma_cm and rdma_ucm stay C" in output
    files = (packaged.root / f"usr/lib/modules/{release}/updates/dkms").iterdir()
    assert {file.name.split(".")[0] for file in files} == {"rdma_rust", "rdma_rxe"}


def test_clone(debian, boot):
    make, install = MAKE.strip().rsplit("\n", 1)
    assert "warning" not in debian.run(IN_CLONE + make).lower()
    assert debian.run(IN_CLONE + "git status --porcelain") == ""

    machine = BootedDebian(debian, boot(C))
    machine.run(IN_CLONE + manual.SUDO + install)
    use_and_remove(machine, IN_CLONE + UNINSTALL)
