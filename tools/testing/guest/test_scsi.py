# SPDX-License-Identifier: GPL-2.0
"""Debian's own SRP and iSER modules, initiator and target, run on the stack."""

import pytest
from harness import RUST, C, configfs, nvme, runs_on

pytestmark = pytest.mark.soak

TARGET = "/sys/kernel/config/target"
BACKSTORE = f"{TARGET}/core/rd_mcp_0/disk"
DISK = "/dev/sda"
LOGINS = 20
SRP_PORT = 5555
IQN = "iqn.2026-01.test:disk"


def export(guest, portal_group):
    """Gives a portal group 16 MiB of memory as its LUN 0."""
    guest.run(f"""
        mkdir -p {BACKSTORE} {portal_group}/lun/lun_0
        echo rd_pages=4096 >{BACKSTORE}/control
        echo 1 >{BACKSTORE}/enable
        ln -s {BACKSTORE} {portal_group}/lun/lun_0/disk
    """)


def use_disk(guest, login, logout):
    """Verifies in the first session, and reads in each later one what the last has written."""
    login += f"; until [ -b {DISK} ] && dd if={DISK} count=0 2>/dev/null; do sleep 0.05; done"
    logout += f"; while [ -e {DISK} ] || rdma resource show qp | grep 'type RC'; do sleep 0.1; done"
    write = f"head -c 64K /dev/urandom >/tmp/block; dd if=/tmp/block of={DISK} bs=64K oflag=direct"
    compare = f"dd if={DISK} bs=64K count=1 iflag=direct | cmp - /tmp/block"

    guest.run(login)
    nvme.check_verified(guest.run(nvme.verify_command(DISK)).stdout)
    guest.run(f"{write}; {logout}")
    for _ in range(LOGINS - 1):
        guest.run(f"{login}; {compare}; {write}; {logout}")


@runs_on(C, RUST)
def test_srp(guest):
    guest.discard()
    initiator, target = guest.twin()
    guest.run("modprobe -a sd_mod ib_srp ib_srpt")
    port = guest.read(f"/sys/class/infiniband/{target.rxe}/ports/1/gids/0").strip()[20:]
    group = f"{TARGET}/srpt/{port}/tpgt_1"
    # ib_srpt names a session after its own end of the connection.
    access = f"{group}/acls/{target.ipv4}/lun_0"
    export(guest, group)
    guest.run(f"""
        echo {SRP_PORT} >{TARGET}/srpt/discovery_auth/rdma_cm_port
        mkdir -p {access}
        ln -s {group}/lun/lun_0 {access}/disk
        echo 1 >{group}/enable
    """)

    guid = guest.read("/sys/module/ib_srpt/parameters/srpt_service_guid").strip()
    options = f"id_ext={guid},ioc_guid={guid},src={initiator.ipv4},dest={target.ipv4}:{SRP_PORT}"
    use_disk(
        guest,
        f"echo {options} >/sys/class/infiniband_srp/srp-{initiator.rxe}-1/add_target",
        "echo 1 | tee /sys/class/srp_remote_ports/*/delete",
    )
    assert min(end.counters()["rcvd_bytes"] for end in (initiator, target)) >= 8 << 20


# iSER cannot choose its source address, so both ends are on one device.
@pytest.mark.parametrize(
    ("guest", "strict"), [(C, False), (RUST, False), (RUST, True)], indirect=["guest"], ids=str
)
def test_iser(guest, strict):
    guest.discard()
    guest.local()
    if strict:
        configfs.make_strict(guest)
    guest.run("modprobe -a sd_mod ib_iser ib_isert")
    group = f"{TARGET}/iscsi/{IQN}/tpgt_1"
    portal = f"{guest.ipv4}:3260"
    node = f"iscsiadm -m node -T {IQN} -p {portal} -I iser"
    export(guest, group)
    guest.run(f"""
        cd {group}
        mkdir np/{portal}
        echo 1 >np/{portal}/iser
        echo 0 | tee attrib/authentication attrib/demo_mode_write_protect
        echo 1 | tee attrib/generate_node_acls attrib/cache_dynamic_acls enable
        echo InitiatorName={IQN}-user >/etc/iscsi/initiatorname.iscsi
        mkdir -p /run/lock/iscsi
        {node} -o new
    """)
    guest.spawn("iscsid --foreground")
    guest.until("ss -Hxl | grep ISCSIADM")

    use_disk(guest, f"{node} --login", f"{node} --logout")
    assert guest.counters()["rcvd_bytes"] >= 16 << 20
    # ib_isert warns if the answer to a logout is flushed, as it is when C rxe's ACK is late.
    guest.forgive_c_rxe()
