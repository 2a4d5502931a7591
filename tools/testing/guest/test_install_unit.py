# SPDX-License-Identifier: GPL-2.0
"""The unit rdma-rxe@.service, under systemd and udev."""

import json
from contextlib import contextmanager

import pytest
from harness import RUST, Guest, manual, nvme, traffic
from harness.systemd import Systemd
from test_storage import NFS_PORT, start_nfs_server

pytestmark = pytest.mark.soak

COPY, ENABLE, SET, DISABLE = (
    block for block in manual.commands("installing") if "rdma-rxe@" in block
)


def limit_the_wait(guest, parent, limit):
    folder = f"/etc/systemd/system/rdma-rxe@{parent}.service.d"
    guest.run(f"mkdir -p {folder}")
    guest.write(f"{folder}/wait.conf", f"[Unit]\nJobRunningTimeoutSec={limit}\n")


def parents(guest):
    links = json.loads(guest.run("rdma -j link").stdout)
    return {link["ifname"]: link.get("netdev") for link in links}


@contextmanager
def first_boot():
    """Has the unit, and none of the modules that it needs loaded."""
    with Guest(RUST) as guest:
        guest.run(COPY + "modprobe -r rdma_rxe rdma_ucm; modprobe dummy numdummies=0")
        yield Systemd(guest)


class TestWithinOneBoot:
    @pytest.fixture(scope="class")
    def systemd(self):
        with first_boot() as systemd:
            yield systemd

    @pytest.mark.parametrize("parent", ["br-lan.7", "enx02a1b2c3d4e5"])
    def test_start_and_stop(self, systemd, parent):
        systemd.run(f"""
            ip link add {parent} up type dummy; ip address add 10.0.0.1/24 dev {parent}
            systemctl start rdma-rxe@{parent}
        """)
        assert parents(systemd.guest)[f"rxe_{parent}"] == parent
        traffic.rping(systemd.guest, systemd.guest)
        systemd.run(f"systemctl stop rdma-rxe@{parent}")
        assert f"rxe_{parent}" not in parents(systemd.guest)
        systemd.run(f"ip link del {parent}")

    def test_the_device_follows_its_parent(self, systemd):
        def await_device():
            systemd.guest.until("rdma link show rxe_late/1 | grep 'netdev late'")
            systemd.await_state("rdma-rxe@late", "active")

        assert (
            systemd.run("systemctl show -P JobRunningTimeoutUSec rdma-rxe@late").stdout
            == "1min 30s\n"
        )
        limit_the_wait(systemd.guest, "late", "2s")
        start = systemd.run("systemctl daemon-reload; systemctl start rdma-rxe@late", check=False)
        assert start.status != 0 and "timed out" in start.stderr
        systemd.run("ip link add late type dummy")
        await_device()

        systemd.run("ip link del late")
        systemd.await_state("rdma-rxe@late", "activating")
        systemd.run("ip link add late type dummy")
        await_device()

        # Back before systemd has seen it go.
        systemd.guest.run("ip -batch -", input="link del late\nlink add late type dummy\n")
        await_device()

        systemd.run("systemctl stop rdma-rxe@late")
        assert "rxe_late" not in parents(systemd.guest)

    def test_settings_return_with_the_device(self, systemd):
        mode = "/sys/kernel/config/rdma_rxe/rxe_eth0/mode"
        systemd.run(SET + "ip link add eth0 type dummy; systemctl start rdma-rxe@eth0")
        assert systemd.guest.read(mode) == "strict\n"

        systemd.run("ip link del eth0")
        systemd.await_state("rdma-rxe@eth0", "activating")
        systemd.run("ip link add eth0 type dummy")
        systemd.await_state("rdma-rxe@eth0", "active")
        assert systemd.guest.read(mode) == "strict\n"
        systemd.run("systemctl stop rdma-rxe@eth0")

    def test_a_device_made_by_hand_is_left_alone(self, systemd):
        systemd.run("ip link add own type dummy; rdma link add rxe_own type rxe netdev own")
        assert systemd.run("systemctl start rdma-rxe@own", check=False).status != 0
        systemd.run("systemctl stop rdma-rxe@own; journalctl --sync")
        assert "error: " in systemd.run("journalctl -u rdma-rxe@own").stdout
        assert parents(systemd.guest)["rxe_own"] == "own"


def test_the_next_boot(boot):
    with first_boot() as first:
        first.run("ip link add eth0 type dummy\n" + ENABLE)
        assert parents(first.guest) == {"rxe_eth0": "eth0"}
        units = first.run("tar -c /etc/systemd/system").stdout_bytes

    guest = boot(RUST)
    guest.run("tar -x -C /", input=bytes(units))
    # A busy host can stretch the boot beyond any limit.
    limit_the_wait(guest, "eth0", "infinity")
    _, server = guest.pair()
    guest.run("""
        rdma link del rxe_a; ip -n a link set veth_a netns 1
        ip link set veth_a up; ip address add 10.0.0.1/24 dev veth_a
        modprobe -a nfsd nfsv4 rpcrdma; mkdir -p /tmp/export /var/lib/nfs/v4recovery
        touch /tmp/export/served
    """)
    start_nfs_server(server)
    nvme.export(guest, "0.0.0.0")
    guest.write("/etc/fstab", f"{server.ipv4}:/ /mnt nfs4 proto=rdma,port={NFS_PORT},retry=0\n")
    guest.write("/etc/nvme/discovery.conf", f"-t rdma -a {guest.ipv4} -s {nvme.PORT}\n")

    # Both have one try, and only the missing parent holds them back.
    second = Systemd(guest)
    jobs = second.run("systemctl list-jobs --no-legend mnt.mount nvmf-autoconnect.service").stdout
    assert jobs.count("waiting") == 2
    second.run("ip link set veth_a name eth0; systemctl start multi-user.target")
    assert parents(guest)["rxe_eth0"] == "eth0"
    assert second.run("ls /mnt").stdout == "served\n"
    print(second.run("journalctl --sync; journalctl -u nvmf-autoconnect").stdout)
    # The discovery controller has taken the first number.
    guest.until("[ -b /dev/nvme?n1 ]", timeout=30)

    second.run("umount /mnt\n" + DISABLE)
    assert "rxe_eth0" not in parents(guest)
