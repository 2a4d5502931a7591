# SPDX-License-Identifier: GPL-2.0
"""The modules are ours, load as documented, and can be unloaded."""

import re
import textwrap

from harness import DEBUG, MODULES, RUST, TOP, runs_on, soak, traffic

UNLOAD = "rmmod rdma_rxe rdma_ucm rdma_cm ib_cm; [ ! -e /sys/module/rdma_rust ] || rmmod rdma_rust"


def test_modules_are_rust(guest):
    symbols = guest.run(r"grep ' [tT] _R.*\[' /proc/kallsyms | cut -f2 | sort -u").stdout.split()
    assert {name for name in MODULES if f"[{name}]" in symbols} == guest.machine.rust_modules


def test_documented_insmod_sequence(boot):
    page = (TOP / "Documentation/building.rst").read_text()
    commands = re.search(r"^    modprobe -a .*\n(    insmod .*\n)+", page, re.MULTILINE)[0]
    guest = boot(RUST)
    guest.run(f"{UNLOAD}; modprobe -r iw_cm ib_uverbs ib_core udp_tunnel ip6_udp_tunnel")
    guest.run("cd /lib/modules/*/updates\n" + textwrap.dedent(commands))
    guest.check_stack()
    traffic.rping(*guest.pair())


def test_modules_load_on_demand(guest):
    guest.run(UNLOAD)
    # `rdma link add` asks for rdma_rxe by its alias, and librdmacm for rdma_ucm.
    traffic.rping(*guest.pair())
    guest.check_stack()


@runs_on(RUST, soak(DEBUG))
def test_reload_20_times(guest):
    reload(guest, 20)


@runs_on(DEBUG)
def test_reload_twice(guest):
    reload(guest, 2)


def reload(guest, times):
    a, b = guest.pair(rxe=False)
    for _ in range(times):
        guest.run(f"{UNLOAD}; modprobe -a {' '.join(MODULES)}")
        for host in a, b:
            host.run(f"rdma link add {host.rxe} type rxe netdev {host.netdev}")
        traffic.rping(a, b, size=5000, count=3)
        guest.run(f"rdma link del {a.rxe}; rdma link del {b.rxe}")
    guest.check_stack()
