# SPDX-License-Identifier: GPL-2.0
"""A guest on the Rust stack and a guest on the C stack agree on what is on the wire."""

from itertools import permutations

import pytest
from harness import RUST, C, between, traffic

pytestmark = between((RUST, C))
each_version = pytest.mark.parametrize("version", [4, 6], ids="ipv{}".format)


def link(guests, mtu):
    for guest in guests:
        guest.link(mtu)
    guests[0].until(f"ping -c1 -W1 {guests[1].ipv4}")


@each_version
def test_rping_across_stacks(guests, version):
    link(guests, 1500)
    for client, server in permutations(guests):
        for size in 1023, 1025, 60000:
            traffic.rping(client, server, size=size, version=version)


@each_version
@pytest.mark.parametrize("mtu", [1500, 9000])
def test_every_opcode_across_stacks(guests, mtu, version):
    link(guests, mtu)
    guests[0].build("opcodes")
    for client, server in permutations(guests):
        traffic.opcodes(client, server, version)


@each_version
@pytest.mark.parametrize("mtu", [1500, 9000])
def test_every_opcode_across_stacks_with_loss(guests, mtu, version):
    link(guests, mtu)
    guests[0].build("opcodes")
    for guest in guests:
        guest.drop_arrivals("numgen random mod 100 < 2")
    for client, server in permutations(guests):
        traffic.opcodes(client, server, version, lossy=True)
    assert sum(guest.stop_dropping() for guest in guests) > 0
