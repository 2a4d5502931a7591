# SPDX-License-Identifier: GPL-2.0
"""Failing allocations, and finding leaks and stale pointers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from .guest import Guest
from .machine import FEW_GIDS, Machine

KMEMLEAK = "kmemleak=on"
LEAK_CHECKED = Machine(kernel="debug", append=KMEMLEAK)
# Catches less than KASAN does, but is several times as fast.
POISONED = Machine(append=f"slab_debug=FP {FEW_GIDS}")
DEBUGFS = "/sys/kernel/debug"
# A radix tree keeps empty nodes after a failed insertion, and ib_uverbs never frees those.
UVERBS_LEAK = re.compile(r"radix_tree_node_alloc.*uverbs_alloc_api", re.DOTALL)


def allow(guest: Guest) -> None:
    """Lets allocations that may sleep fail too, and none be logged."""
    settings = "{failslab,fail_page_alloc}/{ignore-gfp-wait,verbose} fail_page_alloc/min-order"
    guest.run(f"cd {DEBUGFS}; echo 0 | tee {settings}")


@contextmanager
def in_workers(guest: Guest, percent: int) -> Iterator[None]:
    """Fails some of the slab allocations of kernel workers, those to come included."""
    mark = "for pid in 2 $(pgrep kworker); do echo {} >/proc/$pid/make-it-fail || true; done"
    allow(guest)
    guest.run(f"""
        cd {DEBUGFS}/failslab
        {mark.format(1)}
        echo 1 >task-filter; echo -1 >times; echo {percent} >probability
    """)
    yield
    guest.run(f"echo 0 | tee {DEBUGFS}/failslab/{{probability,task-filter}}; {mark.format(0)}")


def check_leaks(guest: Guest) -> None:
    """Removes the test's devices and all our modules. The guest must have `KMEMLEAK`."""
    __tracebackhide__ = True
    guest.reset()
    guest.run("""
        shopt -s nullglob
        for path in /sys/module/{rdma_cm/holders/*,rdma_cm,ib_cm/holders/*,ib_cm,rdma_rxe}; do
            [ ! -e "/sys/module/${path##*/}" ] || rmmod "${path##*/}"
        done
        rmmod rdma_rust
    """)
    # An object is reported once it is five seconds old and two scans have missed it.
    guest.run("sleep 6")
    guest.check_log()
    guest.run(f"for _ in 1 2 3; do echo scan >{DEBUGFS}/kmemleak; done; dmesg --clear", 600)
    leaks = guest.read(f"{DEBUGFS}/kmemleak").split("unreferenced object")[1:]
    ours = [leak for leak in leaks if not UVERBS_LEAK.search(leak)]
    assert not ours, "".join(ours)
