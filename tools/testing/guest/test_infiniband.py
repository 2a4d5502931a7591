# SPDX-License-Identifier: GPL-2.0
"""The connection managers on an InfiniBand link layer, which the ib_fabric module presents."""

import pytest
from harness import RUST, C, Machine, runs_on, soak

pytestmark = runs_on(
    RUST,
    soak(C),
    *(soak(Machine(stack=name)) for name in ("ib_cm", "rdma_cm", "rdma_ucm")),
)

LINK_ADDRESS = "00:00:00:00:fe:80:00:00:00:00:00:00:02:00:00:00:00:00:00:0{}"


@pytest.fixture
def fabric(guest):
    guest.build("ucma")
    guest.load_module("ib_fabric")
    for namespace, end, other in ("a", 1, 2), ("b", 2, 1):
        guest.run(f"""
            ip netns add {namespace}
            ip link set ib{end} netns {namespace}
            ip -netns {namespace} -batch - <<END
            link set lo up
            link set ib{end} up
            address add 10.0.0.{end}/24 dev ib{end}
            address add fd00::{end}/64 dev ib{end} nodad
            neighbour add 10.0.0.{other} lladdr {LINK_ADDRESS.format(other)} dev ib{end}
            neighbour add fd00::{other} lladdr {LINK_ADDRESS.format(other)} dev ib{end}\nEND
        """)
    guest.until("grep -qx 2 /sys/module/ib_fabric/parameters/members", timeout=30)
    return guest


def test_paths_and_connections(fabric):
    fabric.run("ucma ib_connect_by_ip 10.0.0.2 10.0.0.2")
    fabric.run("ucma ib_connect_by_ip :: fd00::2")
    fabric.run("ucma ib_connect_by_gid")
    fabric.run("ucma ib_datagram")
    fabric.run("ucma ib_path_errors")


def test_services_and_multicast(fabric):
    fabric.run("ucma ib_services")
    if fabric.is_rust("rdma_ucm"):
        fabric.run("ucma ib_service_reply_is_always_written")
    fabric.run("ucma ib_multicast")


def test_removal(fabric):
    fabric.run("ucma ib_removal")
