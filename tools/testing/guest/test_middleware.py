# SPDX-License-Identifier: GPL-2.0
"""Debian's own RDS, libfabric, UCX, Open MPI and rsockets run on the stack."""

import re
from pathlib import Path

import pytest
from harness import RUST, C, runs_on

pytestmark = [pytest.mark.soak, runs_on(C, RUST)]

HERE = Path(__file__).parent
PRELOAD = "LD_PRELOAD=/usr/lib/x86_64-linux-gnu/rsocket/librspreload.so"


def received(*ends):
    """The fewest bytes that an end got by RDMA. All of these could fall back on TCP."""
    return min(end.counters()["rcvd_bytes"] for end in ends)


def settings(guest, end):
    """The environment in which UCX and libfabric use the device of one end: a or b."""
    common = f"UCX_NET_DEVICES=rxe_{end}:1 UCX_TLS=rc_verbs,ud_verbs FI_VERBS_IFACE=veth_{end}"
    needed_on_c = "" if guest.is_rust("rdma_rxe") else "FI_UNIVERSE_SIZE=4"
    return f"{common} UCX_IB_GID_INDEX=1 UCX_UD_ETH_DGID_CHECK=n {needed_on_c}"


def test_rds(guest):
    guest.discard()
    a, b = guest.twin()
    guest.run("modprobe rds_rdma")
    total = int(guest.run(f"python3 {HERE}/rds_program.py {a.ipv4} {b.ipv4}").stdout)
    assert received(a, b) >= total > 1 << 20


@pytest.mark.parametrize("endpoint", ["msg", "rdm"])
def test_libfabric(guest, endpoint):
    a, b = guest.pair()
    command = f"fi_pingpong -p verbs -e {endpoint} -c -I 20 -S 65536"
    server = b.serve(f"{settings(guest, 'b')} {command} -d {b.rxe}", tcp=47592)
    for end in a.run(f"{settings(guest, 'a')} {command} -d {a.rxe} {b.ipv4}"), server.wait():
        assert re.search(r"^64k +20 +=20 ", end.stdout, re.MULTILINE), end
    assert received(a, b) >= 20 << 16


@pytest.mark.parametrize("test", ["tag_bw", "ucp_get"])
def test_ucx_perftest(guest, test):
    a, b = guest.pair()
    # Debian's is built for MPI, unless told that it runs alone.
    server = b.serve(f"{settings(guest, 'b')} ucx_perftest -P 0", tcp=13337)
    options = f"-P 0 {b.ipv4} -t {test} -s 65536 -n 50 -w 5"
    client = a.run(f"{settings(guest, 'a')} ucx_perftest {options}")
    server.wait()
    assert re.search(r"^Final: +50 ", client.stdout, re.MULTILINE), client
    assert received(b if test == "tag_bw" else a) >= 50 << 16


def test_ucx_with_rdmacm(guest):
    """ucx_perftest exchanges addresses by TCP; io_demo connects by rdma_cm, and compares data."""
    a, b = guest.pair()
    command = "UCX_SOCKADDR_TLS_PRIORITY=rdmacm io_demo -q -p 1337 -d 65536"
    b.serve(f"{settings(guest, 'b')} {command}", cm=1337)
    command = f"{settings(guest, 'a')} {command} -o read,write -i 100 {b.ipv4}"
    # On C rxe, UCX can abort as it exits, at an asynchronous event that comes twice.
    client = a.run(command, check=guest.is_rust("rdma_rxe"))
    assert "Client exit with status 'OK'" in client.output, client
    assert received(a, b) >= 20 << 16


@pytest.mark.parametrize(
    "options",
    [
        "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any",
        "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'verbs;ofi_rxm'",
    ],
    ids=["ucx", "libfabric"],
)
def test_mpi_allreduce(guest, options):
    ends = guest.twin()
    # This mpirun crashes if each rank has a command of its own.
    rank = f"end=$(echo $PMIX_RANK | tr 01 ab); {settings(guest, '$end')} python3 mpi_program.py"
    mpirun = f"mpirun --allow-run-as-root --oversubscribe --mca btl self {options}"
    job = guest.run(f"cd {HERE}; {mpirun} -n 2 sh -c '{rank}'")
    # Each rank gives (rank + 1) * i for each i below 2^17.
    total = 3 * sum(range(1 << 17))
    assert sorted(re.findall(r"rank (\d) has (\d+)", job.stdout)) == [
        ("0", str(total)),
        ("1", str(total)),
    ]
    assert received(*ends) >= 1 << 19


def test_rsockets_by_preload(guest):
    a, b = guest.pair()
    copy = f"{PRELOAD} {guest.build('socket-copy')}"
    guest.run("head -c 8M /dev/urandom >/tmp/sent")
    server = b.serve(f"{copy} receive {b.ipv4} 7000 >/tmp/received", cm=7000)
    a.run(f"{copy} send {b.ipv4} 7000 </tmp/sent")
    server.wait()
    guest.run("cmp /tmp/sent /tmp/received; rm /tmp/sent /tmp/received")
    assert received(b) >= 8 << 20
