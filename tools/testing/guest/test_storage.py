# SPDX-License-Identifier: GPL-2.0
"""Debian's own NVMe and NFS modules, host and target, run on the stack."""

import pytest
from harness import RUST, C, between, nvme, runs_on, soak

NFS_PORT = 20049
TREE = "/usr/include/rdma /usr/include/infiniband /usr/bin/bash"


def verify(host, during=None):
    """Writes, reads back and compares; with `during`, again and again until that has run."""
    loop = "until [ -e /tmp/stop ]; do {} >/dev/null; done; rm /tmp/stop; " if during else ""
    fio = nvme.verify_command()
    job = host.spawn(loop.format(fio) + fio)
    if during:
        host.until("awk '{ exit !$5 }' /sys/block/nvme0*n1/stat")
        during()
        host.run("touch /tmp/stop")
    nvme.check_verified(job.wait().stdout)


def connected_disk(host, target, disturb=None, srq=False, keep_alive=30):
    nvme.export(target, target.ipv4, srq)
    nvme.connect(host, target.ipv4, keep_alive)
    assert bool(target.run("rdma resource show srq").stdout) == srq
    verify(host, disturb)
    nvme.disconnect(host)
    nvme.withdraw(target)
    assert min(end.counters()["rcvd_bytes"] for end in (host, target)) >= 8 << 20


@runs_on(RUST, soak(C))
@pytest.mark.parametrize("srq", [False, True], ids=["plain", "srq"])
def test_nvme(guest, srq):
    connected_disk(*guest.twin(), srq=srq)


@runs_on(RUST, soak(C))
def test_nvme_controller_reset(guest):
    connected_disk(*guest.twin(), lambda: guest.run("nvme reset /dev/nvme0"))
    assert guest.dmesg().count("I/O queues") >= 2


@runs_on(RUST, soak(C))
def test_nvme_with_loss(guest):
    ends = guest.twin()
    guest.drop_share_of_arrivals(1)
    connected_disk(*ends)
    assert guest.stop_dropping() > 0
    # Its completer can warn at a resend.
    guest.forgive_c_rxe()


@between((RUST, C))
@pytest.mark.parametrize("rust_end", ["host", "target"])
def test_nvme_across_stacks_with_a_link_flap(guests, rust_end):
    host, target = guests if rust_end == "host" else reversed(guests)

    # Ours: C rxe's QP 1 fails for good if it sends while its own link is down.
    def flap():
        guests[0].run("ip link set eth0 down")
        host.until(f"grep -qvx live {nvme.CONTROLLER}/state")
        guests[0].run("ip link set eth0 up")

    host.link().until(f"ping -c1 -W1 {target.link().ipv4}")
    connected_disk(host, target, flap, keep_alive=5)
    assert "Successfully reconnected" in host.dmesg()


def start_nfs_server(server):
    server.run(f"""
        mount -t nfsd nfsd /proc/fs/nfsd
        exportfs -o rw,insecure,no_root_squash,no_subtree_check,fsid=0 '*:/tmp/export'
        rpc.nfsd --no-nfs-version 3 --rdma={NFS_PORT} --grace-time 10 --lease-time 10
        pgrep -x rpc.mountd || rpc.mountd --no-nfs-version 3
    """)


@pytest.mark.not_on_debug("that kernel has no NFS")
@runs_on(RUST, soak(C))
def test_nfs(guest):
    guest.discard()
    a, b = guest.pair()
    # `ip netns exec` would hide the mounts from later commands.
    client = f"nsenter --net=/run/netns/{a.namespace}"
    mount = f"{client} mount -t nfs4 -o proto=rdma,port={NFS_PORT} {b.ipv4}:/ /mnt"
    compare = f"for path in {TREE}; do diff -r $path {{}}/${{{{path##*/}}}}; done"
    guest.run("modprobe -a nfsd nfsv4 rpcrdma; mkdir -p /tmp/export /var/lib/nfs/v4recovery")
    start_nfs_server(b)

    guest.run(f"{mount}; cp -r {TREE} /mnt; umount /mnt")
    guest.run(compare.format("/tmp/export"))
    guest.run(f"{mount}; {compare.format('/mnt')}")

    b.run("mount -t nfsd nfsd /proc/fs/nfsd; rpc.nfsd 0")
    start_nfs_server(b)
    guest.run(f"echo 3 >/proc/sys/vm/drop_caches; {compare.format('/mnt')}; umount /mnt")
    assert min(end.counters()["rcvd_bytes"] for end in (a, b)) > 1 << 20
