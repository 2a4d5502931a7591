# SPDX-License-Identifier: GPL-2.0
"""The network device under an RDMA device: its kinds, its changes and its removal."""

from contextlib import contextmanager

import pytest
from harness import DEBUG, RUST, runs_on, verbs

BASICS = "messages.thirty_two_buffers messages.solicited_events"
PORT = "/sys/class/infiniband/rxe_a/ports/1"

REMOVALS = {
    "device": "rdma link del rxe_a",
    "netdev": "ip -n a link del veth_a",
    "move": "ip netns add c; ip -n a link set veth_a netns c",
    "namespace": "ip netns del a",
}


def between(guest, network):
    ends = {"rxe_a": f"{network}.1", "rxe_b": f"{network}.2"}
    return " ".join(verbs.source(guest, *end) for end in ends.items())


def await_progress(guest):
    path = "/sys/class/infiniband/rxe_b/ports/1/hw_counters/rdma_recvs"
    guest.until(f"[ $(<{path}) -gt {int(guest.read(path)) + 3} ]")


@contextmanager
def awaited(guest, removal):
    """Waits until the devices that its body removes have gone."""
    # ib_core can need half a minute here to remove a device's thousands of files from sysfs.
    guest.run("sysctl net.core.netdev_unregister_timeout_secs=90")
    yield
    # A veth takes its peer along.
    names = "rxe_[ab]" if removal in ("netdev", "namespace") else "rxe_a"
    guest.until(f"! compgen -G '/sys/class/infiniband/{names}'")
    guest.run("sysctl net.core.netdev_unregister_timeout_secs=10")


def active_mtu(guest):
    return guest.run("ibv_devinfo -d rxe_a | awk '/active_mtu/ { print $2 }'").stdout.strip()


def test_vlan(guest):
    a, b = guest.pair()
    for end, host in enumerate((a, b), 1):
        host.run(f"""
            ip link add link {host.netdev} name vlan7 up type vlan id 7
            ip address add 10.0.7.{end}/24 dev vlan7
        """)
    # Attaching a QP joins on the parent. On a VLAN, rdma_cm or the administrator does that.
    b.run("ip address add 239.1.0.1/32 dev vlan7 autojoin")
    verbs.check(guest, between(guest, "10.0.7"), f"{BASICS} multicast.members_get_one_copy")
    refusal = a.run("rdma link add rxe_vlan type rxe netdev vlan7", check=False)
    assert "Operation not permitted" in refusal.stderr
    refusal = a.run("rdma link add rxe_again type rxe netdev veth_a", check=False)
    assert "File exists" in refusal.stderr


def test_two_addresses_on_a_vlan_with_its_own_mac(guest):
    guest.local().run("""
        ip link add link dummy0 name vlan7 up address 02:00:00:00:00:77 type vlan id 7
        ip address add 10.0.7.1/24 dev vlan7
        ip address add 10.0.7.2/24 dev vlan7
    """)
    ends = " ".join(verbs.source(guest, "rxe0", f"10.0.7.{end}") for end in (1, 2))
    verbs.check(guest, ends, f"{BASICS} streams.datagrams_whose_handle_goes")


def test_bond_fails_over(guest):
    a, b = guest.pair(netem="", rxe=False)
    guest.run("""
        modprobe bonding max_bonds=0
        ip link add backup netns a type veth peer name to_backup netns wire
        ip -n wire link set to_backup master bridge0 up
    """)
    a.run("""
        ip link add bond0 type bond mode active-backup miimon 50
        ip address flush dev veth_a
        ip link set veth_a down
        ip link set veth_a master bond0
        ip link set backup master bond0
        ip link set bond0 up
        ip address add 10.0.0.1/24 dev bond0
        ip neighbour replace 10.0.0.2 lladdr 02:00:00:00:00:02 dev bond0
        rdma link add rxe_a type rxe netdev bond0
    """)
    b.run("rdma link add rxe_b type rxe netdev veth_b")
    a.until("ip -d link show bond0 | grep 'active_slave veth_a'")
    guest.until("ip -n wire -brief link show to_a | grep ' UP '")
    traffic = verbs.start(guest, "verified", between(guest, "10.0.0"))
    guest.run("ip -n wire link set to_a down")
    a.until("ip -d link show bond0 | grep 'active_slave backup'")
    await_progress(guest)
    verbs.finish(traffic)


def test_tun(guest):
    a, _ = guest.pair(rxe=False)
    a.run("""
        modprobe tun
        ip tuntap add mode tun tun0
        ip link set tun0 up
        ip address add 10.0.1.1/24 dev tun0
        rdma link add rxe_a type rxe netdev tun0
    """)
    assert guest.read("/sys/class/infiniband/rxe_a/parent") == "tun0\n"
    device = verbs.source(guest, "rxe_a", "10.0.1.1")
    verbs.check(guest, f"{device} {device}", BASICS)


def test_mtu_and_carrier(guest):
    a, _ = guest.pair(netem="")
    traffic = verbs.start(guest, "verified")
    for link, path in (9000, "4096"), (2128, "2048"), (2127, "1024"), (1500, "1024"):
        a.run(f"ip link set veth_a mtu {link}")
        assert active_mtu(guest) == path
    await_progress(guest)

    events = guest.spawn("exec stdbuf -oL ibv_asyncwatch -d rxe_a")
    events.expect("async event FD")
    guest.run("ip -n wire link set to_a down; ip -n a link show veth_a")
    events.expect("IBV_EVENT_PORT_ERR")
    state = guest.run(f"cat {PORT}/state; ip -n wire link set to_a up; ip -n a link show veth_a")
    assert "DOWN" in state.stdout.splitlines()[0]
    events.expect("IBV_EVENT_PORT_ACTIVE")
    assert "ACTIVE" in guest.read(f"{PORT}/state")
    assert a.counters()["link_downed"] == 1
    await_progress(guest)
    verbs.finish(traffic)


@pytest.mark.parametrize("removal", REMOVALS)
def test_removal_under_traffic(guest, removal):
    a, _ = guest.pair()
    traffic = verbs.start(guest, "until_removal")
    a.run("tc qdisc add dev veth_a root netem delay 100ms")
    with awaited(guest, removal):
        guest.run(REMOVALS[removal])
    verbs.finish(traffic)


@runs_on(RUST, DEBUG)
def test_unload_while_netem_holds_packets(guest):
    a, b = guest.pair()
    traffic = verbs.start(guest, "until_removal")
    for host in a, b:
        host.run(f"tc qdisc add dev {host.netdev} root netem delay 1000s")
    a.until("tc -s qdisc show dev veth_a | grep 'backlog [1-9]'")
    guest.run("rmmod rdma_rxe")
    verbs.finish(traffic)
    a.run("tc -s qdisc show dev veth_a | grep 'backlog [1-9]'; tc qdisc del dev veth_a root")
    b.run("tc qdisc del dev veth_b root")
    guest.run("modprobe rdma_rxe")
    for host in a, b:
        # netem has swallowed ARP frames too.
        host.run(f"ip neighbour flush dev {host.netdev}")
        host.run(f"rdma link add {host.rxe} type rxe netdev {host.netdev}")
    verbs.check(guest, verbs.PAIR, BASICS)
