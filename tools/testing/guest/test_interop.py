# SPDX-License-Identifier: GPL-2.0
"""A guest on the Rust stack and a guest on the C stack agree on what is on the wire."""

from itertools import permutations

import pytest
from harness import E1000E, IGB, RUST, C, between, configfs, soak, traffic
from harness.bulk import OFFLOADING

# For nftables: fields after the UDP header.
OPCODE = "@th,64,8"
MSN = "@th,168,24"
ACKNOWLEDGE = "0x11"
REST_OF_UC_WRITE = "0x27-0x29"
BULK_WRITES = "ib_write_bw -N -s 65536 -t 2 -n 200 -u 18"

# The link's cards are virtio's unless a machine names others.
across_stacks = between((RUST, C), soak((IGB, C)), soak((E1000E, C)))
each_version = pytest.mark.parametrize("version", [4, 6], ids="ipv{}".format)


def link(guests, mtu, parent=""):
    for guest in guests:
        guest.link(mtu, parent=parent)
    guests[0].until(f"ping -c1 -W1 {guests[1].ipv4}")


@across_stacks
@each_version
def test_rping_across_stacks(guests, version):
    link(guests, 1500)
    for client, server in permutations(guests):
        for size in 1023, 1025, 60000:
            traffic.rping(client, server, size=size, version=version)


@across_stacks
@pytest.mark.parametrize("mode", ["default", "strict"])
def test_c_recovers_from_injected_faults(guests, mode):
    link(guests, 1500)
    ours = guests[0]
    configfs.write(ours, mode=mode)
    for client, server in permutations(guests):
        faults = [
            configfs.add_fault(ours, name, space=first, interval=100, times=2)
            for name, first in [("drop_packet", 10), ("delay_packet", 40), ("duplicate_packet", 70)]
        ]
        traffic.rping(client, server, size=60000, count=5)
        assert [configfs.remove_fault(ours, fault) for fault in faults] == [2, 2, 2]


@across_stacks
@each_version
@pytest.mark.not_on_debug("that kernel has no macvlan")
def test_batches_reach_c(guests, version):
    link(guests, 1500, OFFLOADING)
    ours, theirs = guests
    ours.count_buffers("postrouting")
    traffic.rping(ours, theirs, size=60000, count=20, version=version)
    traffic.perftest(ours, theirs, BULK_WRITES, version)
    counters = ours.counters()
    assert 0 < 4 * ours.stop_counting() <= counters["sent_pkts"]
    # C rxe answers a trial, unless the card has spoilt it.
    offloaded = counters["offloaded_pkts"] > counters["sent_pkts"] / 4
    assert offloaded == (ours.machine.cards != IGB.cards)


@across_stacks
@each_version
def test_frames_from_c_arrive_as_bursts(guests, version):
    link(guests, 1500)
    ours, theirs = guests
    ours.gather_arrivals()
    ours.count_buffers("prerouting")
    traffic.rping(theirs, ours, size=60000, count=20, version=version)
    assert 0 < 4 * ours.stop_counting() <= ours.counters()["rcvd_pkts"]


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


@between((RUST, C))
def test_c_is_reminded_of_an_ack_through_an_outage(guests):
    """An ACK that overtakes a resend stops C's timer, so only our repeats can end its request."""
    link(guests, 1500)
    ours, theirs = guests
    # The slow link keeps C resending when the gap closes.
    theirs.run(f"tc qdisc add dev {theirs.netdev} root tbf rate 10mbit burst 2k limit 1m")
    ours.drop_arrivals("numgen inc mod 1000000 2")
    # C misses the NAK and times out. It then gets one ACK for the message, and misses seven.
    theirs.drop_arrivals(f"{OPCODE} {ACKNOWLEDGE} {MSN} 0")
    theirs.drop_arrivals(f"{OPCODE} {ACKNOWLEDGE} {MSN} 1 numgen inc mod 1000000 1-7")
    command = "ib_write_bw -d rxe0 -x 1 -F -N -t 1 -s 122880 -n 5 -u 15"
    ours.serve(command, tcp=traffic.PERFTEST_PORT)
    result = theirs.run(f"{command} {ours.ipv4}", timeout=45)
    assert traffic.perftest_results(result)[:2] == [122880, 5]
    assert ours.stop_dropping() == 1 and theirs.stop_dropping() > 7
