# SPDX-License-Identifier: GPL-2.0
"""The commands of the manual do what its pages say."""

import pytest
from harness import MODULES, RUST, C, between, manual, traffic


@between((RUST, C))
def test_first_use(guests):
    add, rping_server, rping, write_server, write, delete = manual.commands("first-use")
    client, server = (guest.link(rxe=False) for guest in guests)
    client.until(f"ping -c1 -W1 {server.ipv4}")
    for end in guests:
        assert "state ACTIVE" in end.run(add).stdout

    listener = server.serve(rping_server, cm=traffic.RPING_PORT)
    assert traffic.finish(client.spawn(rping)).stdout.count("ping data") == 3
    traffic.finish(listener)

    # The default ACK timeout gives up after a second, which a stalled guest can outlast.
    write, write_server = (f"{command.rstrip()} -u 18" for command in (write, write_server))
    assert traffic.run_perftest(client, write, server, write_server)[:2] == [65536, 100]

    for end in guests:
        end.run(delete)
        assert not end.run("rdma link").stdout


@pytest.mark.parametrize("machine", [RUST, pytest.param(C, marks=pytest.mark.soak)], ids=str)
def test_changing_stacks_under_the_modules_that_rdma_core_loads(boot, machine):
    (change,) = (block for block in manual.commands("installing") if "modprobe -r" in block)
    guest = boot(machine)
    # ib_ipoib holds only ib_cm, and ib_srp holds both.
    guest.run(r"""modprobe -a $(grep -h '^\w' /etc/rdma/modules/rdma.conf) ib_ipoib ib_srp
        touch /run/before; sleep 1""")
    guest.run(change)
    for module in *MODULES, "ib_iser", "rpcrdma", "ib_ipoib", "ib_srp":
        guest.run(f"[ /sys/module/{module} -nt /run/before ]")
    traffic.rping(*guest.pair())
