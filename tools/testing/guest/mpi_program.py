# SPDX-License-Identifier: GPL-2.0
"""In a guest: one rank of an allreduce over 1 MiB."""

from array import array

from mpi4py import MPI

COUNT = 1 << 17

world = MPI.COMM_WORLD
own = array("q", ((world.rank + 1) * i for i in range(COUNT)))
sums = array("q", bytes(8 * COUNT))
world.Allreduce(own, sums)
factor = sum(range(world.size + 1))
assert sums == array("q", range(0, factor * COUNT, factor))
print(f"rank {world.rank} has {sum(sums)}")
