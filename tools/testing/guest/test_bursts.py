# SPDX-License-Identifier: GPL-2.0
"""A burst of frames climbs the IP stack as one buffer, and each frame still counts by itself."""

import random
from dataclasses import replace

import pytest
from harness import DEBUG_VIRTIO, E1000E, IGB, VIRTIO, frames, runs_on, soak, verbs
from harness.bulk import Bulk
from harness.capture import LAST_FRAME, recording
from harness.frames import ETHERNET_HEADER, GRH, MTU, SERVICES, Sink

BURST = 48
# The packets of a message.
PARTS = {"rc": 8, "uc": 8, "ud": 1}
CONGESTED = 3
IP_IDS = {
    "counting": lambda number: (0xFFF0 + number) & 0xFFFF,
    "fixed": lambda number: 0,
    "random": lambda number: random.Random(number).getrandbits(16),
}

on_cards = runs_on(VIRTIO, soak(IGB), soak(E1000E))
each_version = pytest.mark.parametrize("version", [4, 6], ids="ipv{}".format)


def burst(service, qpn, version, ids="counting", first=0, sizes=None, **fields):
    data = random.Random(f"{service} {first}").randbytes
    sizes = sizes or [PARTS[service] * MTU] * (BURST // PARTS[service])
    return [
        replace(frame, version=version, ip_id=IP_IDS[ids](frame.psn), **fields)
        for frame in frames.split(service, qpn, first, [*map(data, sizes)])
    ]


def pair_with_sink(guest, version):
    a, b = guest.pair()
    b.gather_arrivals()
    return a, b, Sink(guest, verbs.devices(a, b, version))


def check_received(sink, expected):
    for service, messages in sink.finish().items():
        sent = [frame for frame in expected if frame.service == service]
        start = GRH if service == "ud" else 0
        assert [message[start:] for message in messages] == frames.join(sent)
        if service == "ud":
            for message, frame in zip(messages, sent, strict=True):
                size = {4: 20, 6: 40}[frame.version]
                assert message[GRH - size : GRH] == frame.packet()[:size], frame.psn


@on_cards
@each_version
def test_a_burst_is_one_buffer_whatever_its_ids_and_checksums(guest, version):
    a, b, sink = pair_with_sink(guest, version)
    sent, buffers = [], {}
    styles = [(ids, on) for ids in (IP_IDS if version == 4 else ["fixed"]) for on in (False, True)]
    for number, (ids, checksum) in enumerate(styles):
        bursts = [
            burst(service, qpn, version, ids, number * BURST, udp_checksum=checksum)
            for service, qpn in sink.qpn.items()
        ]
        new = [frame for run in bursts for frame in run]
        b.count_buffers("prerouting")
        frames.send(guest, a, [*map(bytes, new)])
        sink.wait_for(new[-1])
        buffers[ids, checksum] = b.stop_counting()
        sent += new
    check_received(sink, sent)
    assert max(buffers.values()) <= len(SERVICES) * BURST / 4, buffers


@on_cards
@each_version
def test_a_damaged_frame_is_dropped_between_its_neighbours(guest, version):
    def flipped(frame, offset):
        data = bytearray(bytes(frame))
        data[offset] ^= 1
        return bytes(data)

    def renumbered(frame):
        """It gets the ID that would follow from its neighbours', but keeps its ICRC."""
        return bytes(frame)[:-4] + bytes(replace(frame, ip_id=frame.ip_id ^ 0x100))[-4:]

    a, b, sink = pair_with_sink(guest, version)
    intact, dropped = [], 0
    for service in "uc", "ud":
        run = burst(service, sink.qpn[service], version)
        # The first, two side by side, and the last.
        damaged = {
            i: flipped(run[i], at) for i, at in {0: 200, 9: -1, 10: -5, BURST - 1: 99}.items()
        }
        if version == 4:
            damaged[30] = renumbered(run[30])
        frames.send(guest, a, [damaged.get(frame.psn, bytes(frame)) for frame in run])
        lost = {psn // PARTS[service] for psn in damaged}
        intact += [frame for frame in run if frame.psn // PARTS[service] not in lost]
        dropped += len(damaged)
        sink.wait_for(intact[-1])
    path = "/sys/class/infiniband/rxe_b/ports/1/hw_counters/drop_icrc"
    guest.until(f"[ $(<{path}) -ge {dropped} ]")
    check_received(sink, intact)
    assert b.counters()["drop_icrc"] == dropped


@runs_on(VIRTIO, DEBUG_VIRTIO, soak(IGB), soak(E1000E))
@each_version
def test_frames_of_a_mixed_burst_keep_their_order_and_headers(guest, version):
    a, _, sink = pair_with_sink(guest, version)
    choice = random.Random(version).choice
    # Ethernet pads the frame of an empty message.
    sizes = [MTU, MTU, 0, MTU - 3, 500, 16, 16, 0, MTU]
    longer = [3 * MTU, 0, 5 * MTU + 1, 2 * MTU + 500, *sizes, 8 * MTU]
    runs = [
        [
            replace(
                frame,
                tos=choice([2, 2, 2, 2, 34]),
                ttl=choice([64, 64, 64, 64, 9]),
                udp_checksum=choice([False, False, True]),
            )
            for frame in burst(
                service, qpn, version, "random", sizes=2 * (sizes if service == "ud" else longer)
            )
        ]
        for service, qpn in sink.qpn.items()
    ]
    starts = range(0, max(map(len, runs)), 7)
    mixed = [frame for at in starts for run in runs for frame in run[at : at + 7]]
    frames.send(guest, a, [*map(bytes, mixed)])
    for run in runs:
        sink.wait_for(run[-1])
    check_received(sink, mixed)


@runs_on(VIRTIO)
@each_version
def test_a_congestion_mark_within_a_burst_is_answered(guest, version):
    a, b, sink = pair_with_sink(guest, version)
    run = burst("rc", sink.qpn["rc"], version)
    run[20] = replace(run[20], tos=CONGESTED)
    frames.send(guest, a, [*map(bytes, run)])
    sink.wait_for(run[-1])
    check_received(sink, run)
    assert b.counters()["cnp_sent"] == 1


@runs_on(VIRTIO, IGB, soak(E1000E))
def test_our_own_runs_arrive_as_bursts(guest):
    _, b = guest.pair()
    b.gather_arrivals()
    b.count_buffers("prerouting")
    with Bulk(guest) as bulk:
        for kind in "rc-write", "rc-read", "uc-send", "ud-send":
            bulk.move(kind)
    assert 0 < 4 * b.stop_counting() <= b.counters()["rcvd_pkts"]


# What b does to pass frames on to `inner` in namespace c, and what those frames look like.
OTHER_MAC = "02:00:00:00:00:03"
VETH = f"""
    ip link add outer up type veth peer name inner address {OTHER_MAC} netns c
    ethtool -K outer tx-udp-segmentation off tx-gso-list off
"""
ROUTER = f"""
    sysctl net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
    ip route add 10.0.1.3 dev outer
    ip route add fd01::3 dev outer
    ip neighbour add 10.0.1.3 lladdr {OTHER_MAC} dev outer
    ip neighbour add fd01::3 lladdr {OTHER_MAC} dev outer
"""
MACVLAN = f"ip link add inner link eth1 address {OTHER_MAC} netns c type macvlan"
WAYS = {
    "routed": (VETH + ROUTER, {}),
    "bridged": (VETH + "ip link set outer master upper", {"mac": OTHER_MAC}),
    "macvlan": (MACVLAN, {"mac": OTHER_MAC}),
    "vlan": ("ip link add inner link eth1 netns c type vlan id 7", {"vlan": 7}),
}


@runs_on(VIRTIO, soak(IGB))
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.not_on_debug("that kernel has no macvlan")
def test_frames_for_others_pass_unchanged(guest, way, tmp_path):
    from scapy.utils import RawPcapReader

    commands, fields = WAYS[way]
    a, b = guest.pair(parent="bridge" if way == "bridged" else "")
    guest.run("ip netns add c")
    b.run(commands)
    c = guest.host("c")
    c.run("ip link set inner up")
    b.until("! ip -brief link show | grep '^outer' | grep -v ' UP '")
    if way == "bridged":
        b.until("bridge link show dev outer | grep 'state forwarding'")
    b.gather_arrivals()

    # Another network behind the same card can use b's own addresses too.
    targets = [(4, "10.0.1.3"), (6, "fd01::3"), *([] if way == "routed" else [(4, ""), (6, "")])]
    sent = []
    with recording(c, "inner", tmp_path / "passed.pcap"):
        for version, to in targets:
            run = [
                frame
                for ids, checksum in (("fixed", False), ("random", False), ("fixed", True))
                for frame in burst("rc", 17, version, ids, to=to, udp_checksum=checksum, **fields)
            ]
            if (version, to) == targets[-1]:
                run.append(replace(run[-1], payload=LAST_FRAME.encode()))
            frames.send(guest, a, [*map(bytes, run)])
            sent += run

    passed = [data[ETHERNET_HEADER:] for data, _ in RawPcapReader(str(tmp_path / "passed.pcap"))]
    hops = 1 if way == "routed" else 0
    assert len(passed) == len(sent)
    assert passed == [replace(frame, ttl=frame.ttl - hops).packet() for frame in sent]


@runs_on(VIRTIO, soak(IGB))
@pytest.mark.not_on_debug("that kernel has no macvlan")
def test_a_device_on_a_child_in_another_namespace_is_served(guest):
    _, b = guest.pair()
    guest.run("ip netns add c")
    b.run(MACVLAN)
    guest.host("c").run("""
        ip link set inner up
        ip address add 10.0.0.3/24 dev inner
        rdma link add rxe_c type rxe netdev inner
    """)
    b.gather_arrivals()
    with Bulk(guest, f"rxe_a:1 {verbs.source(guest, 'rxe_c', '10.0.0.3')}") as bulk:
        for kind in "rc-write", "rc-read", "uc-send", "ud-send":
            bulk.move(kind)
    assert b.counters()["rcvd_pkts"] == 0
