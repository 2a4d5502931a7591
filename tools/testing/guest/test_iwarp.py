# SPDX-License-Identifier: GPL-2.0
"""iWARP, through iw_cm and the kernel's own siw."""

import json
import time

import pytest
from harness import RUST, C, Machine, runs_on, soak, traffic
from harness.cm_shell import Shell

everywhere = runs_on(RUST, soak(C), soak(Machine(stack="rdma_cm")), soak(Machine(stack="rdma_ucm")))


@pytest.fixture
def hosts(guest):
    guest.load_module("siw")
    hosts = guest.pair(rxe=False)
    for host in hosts:
        host.run(f"rdma link add siw_{host.namespace} type siw netdev {host.netdev}")
    return hosts


@everywhere
def test_traffic(hosts):
    for version in 4, 6:
        traffic.rping(*hosts, size=5000, version=version)


@everywhere
def test_refused(hosts):
    a, b = hosts
    a.spawn(f"rping -c -a {b.ipv4} -C 1 2>&1").expect("rdma_connect: Connection refused")


@everywhere
def test_queries(guest, hosts):
    a, _ = hosts
    guest.build("ucma")
    (device,) = json.loads(a.run("rdma -j dev show siw_a").stdout)
    a.run(f"ucma device_index {a.ipv4} {device['ifindex']}")


@everywhere
def test_removal_under_traffic(guest, hosts):
    a, b = hosts
    # rping can end on a failed post before it has fetched its event, so an idle end looks for it.
    guest.build("cm-shell")
    near, far = Shell(a), Shell(b)
    far.listener(b.ipv4, 7000)
    near.routed(b.ipv4, 7000).establish(far)

    server = b.serve(f"rping -s -a {b.ipv4} 2>&1", cm=traffic.RPING_PORT)
    client = a.spawn(f"stdbuf -oL rping -c -a {b.ipv4} -v | sed -un 1p")
    client.expect("ping data")
    removal = b.spawn("rdma link del siw_b")
    server.expect("cma detected device removal")
    # siw cannot take its verbs objects away from a program.
    server.kill()
    far.job.kill()
    removal.wait()
    near.expect("DISCONNECTED")


@pytest.mark.not_on_debug("lockdep objects to siw's own use of the socket's locks")
def test_a_reject_that_is_not_due(guest, hosts):
    """The C rdma_cm passes it on, and iw_cm then runs into a BUG()."""
    if not guest.is_rust("rdma_cm"):
        pytest.skip("it crashes the C stack")
    a, b = hosts
    guest.build("cm-shell")
    silent = "import socket, signal; s = socket.create_server(('', 7000)); signal.pause()"
    server = b.serve(f'exec python3 -c "{silent}"', tcp=7000)
    shell = Shell(a)
    connecting = shell.routed(b.ipv4, 7000)
    connecting.start()
    assert connecting.attempt("reject") == "EINVAL"
    shell.job.kill()
    time.sleep(1)
    server.kill()
    shell.job.wait(check=False)
