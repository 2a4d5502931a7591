# SPDX-License-Identifier: GPL-2.0
"""A guest on the Rust stack and a guest on the C stack agree on what is on the wire."""

import re
from itertools import permutations

import pytest
from harness import RUST, C, Machine, between, soak, traffic

BATCHING = Machine(append="rdma_rxe.batching=2")
# For nftables: the first byte after the UDP header.
OPCODE = "@th,64,8"
REST_OF_UC_WRITE = "0x27-0x29"

across_stacks = between((RUST, C))
each_version = pytest.mark.parametrize("version", [4, 6], ids="ipv{}".format)


def link(guests, mtu):
    for guest in guests:
        guest.link(mtu)
    guests[0].until(f"ping -c1 -W1 {guests[1].ipv4}")


@across_stacks
@each_version
def test_rping_across_stacks(guests, version):
    link(guests, 1500)
    for client, server in permutations(guests):
        for size in 1023, 1025, 60000:
            traffic.rping(client, server, size=size, version=version)


@between((BATCHING, C))
@each_version
def test_batches_reach_c(guests, version):
    link(guests, 1500)
    guests[0].build("opcodes")
    guests[0].run("ethtool -K eth0 tx-udp-segmentation off")
    rule = "udp dport 4791 meta length > 1500 counter"
    chain = f"chain out {{ type filter hook postrouting priority 0; {rule}; }}"
    guests[0].run("nft -f -", input=f"table inet batches {{ {chain}; }}")
    for client, server in permutations(guests):
        traffic.opcodes(client, server, version)
    rules = guests[0].run("nft list table inet batches; nft delete table inet batches").stdout
    assert re.search(r"counter packets [1-9]", rules)


@across_stacks
@each_version
@pytest.mark.parametrize("mtu", [1500, 9000])
def test_every_opcode_across_stacks(guests, mtu, version):
    link(guests, mtu)
    guests[0].build("opcodes")
    for client, server in permutations(guests):
        traffic.opcodes(client, server, version)


@across_stacks
@each_version
@pytest.mark.parametrize("mtu", [1500, 9000])
def test_every_opcode_across_stacks_with_loss(guests, mtu, version):
    link(guests, mtu)
    guests[0].build("opcodes")
    for guest in guests:
        # C rxe takes nothing more on a UC QP once it has missed the end of a WRITE.
        spared = "" if guest.is_rust("rdma_rxe") else f"{OPCODE} != {REST_OF_UC_WRITE}"
        guest.drop_share_of_arrivals(2, spared)
    for client, server in permutations(guests):
        # C rxe never answers a FLUSH twice, and resends both of these with the address 0.
        omit = ["flush"] if client.is_rust("rdma_rxe") else ["flush", "atomic_write"]
        traffic.opcodes(client, server, version, lossy=True, omit=omit)
    assert sum(guest.stop_dropping() for guest in guests) > 0


@between(soak((RUST, C)))
def test_c_with_a_full_queue_survives_heavy_loss(guests):
    """C rxe hangs on ACKs that run ahead of its resends, as those of its own kind do."""
    link(guests, 1500)
    ours, theirs = guests
    ours.drop_share_of_arrivals(5)
    theirs.drop_share_of_arrivals(25)
    command = "ib_write_bw -d rxe0 -x 1 -F -N -t 1 -s 49152 -n 300 -u 15"
    ours.serve(command, tcp=traffic.PERFTEST_PORT)
    assert traffic.perftest_results(theirs.run(f"{command} {ours.ipv4}"))[:2] == [49152, 300]
    assert ours.stop_dropping() > 0 and theirs.stop_dropping() > 0
