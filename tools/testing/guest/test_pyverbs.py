# SPDX-License-Identifier: GPL-2.0
"""rdma-core's own test suite, with the same-device shortcut and in strict mode."""

import json
from pathlib import Path

import pytest
from harness import RUST, configfs

HERE = Path(__file__).parent / "pyverbs"

# It races with its own completions, and fails on the C modules too.
RACY = {"tests.test_cq.CQTest.test_resize_cq"}
RUST_ONLY = {"tests.test_odp.OdpTestCase.test_odp_implicit_rc_traffic"}
EXTERNAL_QP = "tests.test_rdmacm.CMTestCase.test_rdmacm_async_traffic_external_qp"


def setups(*soaked):
    return pytest.mark.parametrize(
        ("guest", "way", "version"),
        [
            pytest.param(
                RUST,
                way,
                version,
                id=f"{way}-ipv{version}",
                marks=[pytest.mark.soak] if (way, version) in soaked else [],
            )
            for way in ("shortcut", "packets")
            for version in (4, 6)
        ],
        indirect=["guest"],
    )


def make_device(guest, way):
    guest.local()
    if way == "packets" and guest.is_rust("rdma_rxe"):
        # The suite assumes larger limits than strict mode has.
        configfs.write(guest, mode="strict", max_sge=32, max_inline_data=512, max_qp_rd_atom=128)


def run_suite(guest, version, names=()):
    command = f"python3 {HERE}/run.py {guest.rxe} {guest.gid_index(version)} {' '.join(names)}"
    job = guest.run(command, timeout=3600)
    return [json.loads(line) for line in job.stdout.splitlines()]


def remove_ipv4(guest):
    """The connection manager's tests ignore the GID and take the netdev's first address."""
    guest.run(f"ip address del {guest.ipv4}/24 dev {guest.netdev}")


@setups(("shortcut", 6), ("packets", 4))
def test_pyverbs(guest, way, version):
    make_device(guest, way)
    results = run_suite(guest, version)
    if version == 6:
        remove_ipv4(guest)
        # The multicast tests can make a group only from an IPv4 address.
        names = [name for name, *_ in results if "rdmacm" in name and "multicast" not in name]
        results += run_suite(guest, version, names)

    required = set((HERE / "c-passes.txt").read_text().split())
    required |= RUST_ONLY if guest.is_rust("rdma_rxe") else set()
    assert required <= {name for name, _, _ in results}
    wrong = [
        f"{name} {outcome}: {detail}"
        for name, outcome, detail in results
        if outcome != "passed" and (name in required or (outcome == "failed" and name not in RACY))
    ]
    assert not wrong, "\n".join(wrong)
    print(*(f"{name} {outcome} {detail}" for name, outcome, detail in results), sep="\n")


@pytest.mark.soak
@setups()
def test_external_qp_200_times(guest, way, version):
    make_device(guest, way)
    if version == 6:
        remove_ipv4(guest)
    results = run_suite(guest, version, [EXTERNAL_QP] * 200)
    assert results == [[EXTERNAL_QP, "passed", ""]] * 200
