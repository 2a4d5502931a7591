# SPDX-License-Identifier: GPL-2.0
"""The modules are ours, load as documented, and can be unloaded."""

import re
import textwrap

import pytest
from harness import DEBUG, MODULES, RUST, TOP, runs_on, traffic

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


@pytest.mark.parametrize(("asked", "size"), [(None, 1024), (0, 4), (6, 6), (5000, 1024)])
def test_max_gids(guest, asked, size):
    option = "" if asked is None else f"max_gids={asked}"
    # modprobe would add the value on the kernel's command line, and a second one is refused.
    guest.run(f"rmmod rdma_rxe; insmod $(modinfo -n rdma_rxe) {option}")
    a, b = guest.pair()
    assert f"gid_tbl_len:\t\t{size}\n" in guest.run("ibv_devinfo -v -d rxe_a").stdout
    a.run("printf 'address add 10.0.1.%d/32 dev veth_a\\n' {1..5} | ip -batch -")
    guest.until(f"[ $(ibv_devinfo -v -d rxe_a | grep -c 'GID\\[') = {min(size, 8)} ]")
    traffic.rping(a, b)
    guest.run("rmmod rdma_rxe; modprobe rdma_rxe")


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
