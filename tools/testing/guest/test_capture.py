# SPDX-License-Identifier: GPL-2.0
"""Two independent decoders accept our frames."""

import re
import subprocess
from contextlib import contextmanager

import pytest
from harness import E1000E, IGB, RUST, VIRTIO, runs_on, soak, traffic, verbs
from harness.bulk import OFFLOADING, RELIABLE, UNRELIABLE, Bulk
from harness.capture import LAST_FRAME, recording

FLUSH = 0x1C
RC = {*range(0x00, 0x15), 0x16, 0x17, FLUSH, 0x1D}
UC = set(range(0x20, 0x2C))
UD = {0x64, 0x65}
CM_MESSAGES = {"ConnectRequest", "ConnectReply", "ReadyToUse", "DisconnectRequest"}

each_version = pytest.mark.parametrize("version", [4, 6], ids="ipv{}".format)


@contextmanager
def capturing(guest, path, parent=""):
    """Captures on the lossy link's bridge, where batches have become single frames."""
    a, b = guest.pair(netem="", parent=parent)
    if guest.machine.cards == IGB.cards:
        # What that card makes of a trial is no RoCE.
        a.run(f"ethtool -K {a.netdev} tx-udp-segmentation off")
    elif not guest.machine.cards:
        # A veth device accepts the job of filling in checksums, and never does it.
        a.run("ethtool -K veth_a tx off")
    with recording(guest.host("wire"), "to_a", path):
        yield a, b
        a.run(f"echo {LAST_FRAME} >/dev/udp/{b.ipv4}/4791")


def check_with_tshark(path):
    fields = "frame.len", "infiniband.bth.opcode", "_ws.malformed", "_ws.col.info"
    # Random payloads must not be taken for some upper protocol.
    decoders = subprocess.check_output(["tshark", "-G", "heuristic-decodes"], text=True)
    guesses = re.findall(r"^infiniband\.payload\t(?:\S+\t){3}(\S+)", decoders, re.MULTILINE)
    command = ["tshark", "-r", path, "-Tfields", *(f"--disable-heuristic={x}" for x in guesses)]
    output = subprocess.check_output(command + [f"-e{field}" for field in fields], text=True)
    frames = [line.split("\t") for line in output.splitlines()[:-1]]

    assert max(int(length) for length, *_ in frames) <= 1514
    assert [frame for frame in frames if frame[2]] == []
    assert {int(opcode) for _, opcode, *_ in frames} == RC | UC | UD
    assert {name for name in CM_MESSAGES if f"CM: {name}" in output} == CM_MESSAGES


def without_padding(frame):
    """Some cards pad a short frame to 60 bytes, which scapy would take for the end of the ICRC."""
    return frame.original[: 14 + frame["IP"].len] if "IP" in frame else frame.original


def check_with_scapy(path):
    from scapy.contrib.roce import BTH
    from scapy.layers.l2 import Ether
    from scapy.utils import rdpcap

    frames = [Ether(without_padding(frame)) for frame in rdpcap(str(path))[:-1]]
    assert len(frames) > 500
    flushes = []
    for number, frame in enumerate(frames, 1):
        bth = frame[BTH]
        if bth.opcode == FLUSH:
            flushes.append(bth.psn)
            # Once a busy host has caused one to be resent, they get the ICRC of C rxe.
            if len(set(flushes)) < len(flushes):
                continue
        assert bth.compute_icrc(b"") == frame.original[-4:], f"frame {number}, {bth.opcode=}"
    return frames


@runs_on(RUST, soak(VIRTIO), soak(IGB), soak(E1000E))
@each_version
def test_capture_is_standard_roce(guest, version, tmp_path):
    path = tmp_path / "roce.pcap"
    guest.build("opcodes")
    with capturing(guest, path) as (a, b):
        traffic.rping(a, b, version=version)
        traffic.opcodes(a, b, version)
    check_with_tshark(path)
    check_with_scapy(path)


@runs_on(VIRTIO, soak(RUST), soak(IGB), soak(E1000E))
@each_version
@pytest.mark.not_on_debug("that kernel has no macvlan")
def test_both_forms_of_batch_become_standard_frames(guest, version, tmp_path):
    from scapy.layers.inet import UDP, in4_chksum
    from scapy.layers.inet6 import in6_chksum

    path = tmp_path / "batches.pcap"
    with (
        capturing(guest, path, OFFLOADING) as (a, b),
        Bulk(guest, verbs.devices(a, b, version)) as bulk,
    ):
        bulk.move("rc-write", 4)
        for kind in RELIABLE + UNRELIABLE:
            bulk.move(kind, 1)
    frames = check_with_scapy(path)
    assert max(len(frame.original) for frame in frames) <= 1514

    offloaded = [frame[UDP] for frame in frames if frame[UDP].chksum]
    assert offloaded and {udp.payload.opcode for udp in offloaded} <= RC
    checksum = {4: in4_chksum, 6: in6_chksum}[version]
    assert {checksum(17, udp.underlayer, bytes(udp)) for udp in offloaded} == {0}


def test_requests_in_a_burst_keep_their_own_addresses(guest, tmp_path):
    """Messages that wait together share an address handle, but only if they go the same way."""
    path = tmp_path / "requests.pcap"
    with capturing(guest, path) as (a, b):
        b.run("ip address add 10.0.0.3/24 dev veth_b")
        ways = {(7601, b.ipv4, 0), (7602, b.ipv4, 32), (7603, "10.0.0.3", 0)}
        commands = {f"ucmatose -c 40 -C 0 -p {port} -t {tos}": (port, to) for port, to, tos in ways}
        jobs = [b.serve(command, cm=port) for command, (port, _) in commands.items()]
        a.run(f"ping -c1 {b.ipv4} && ping -c1 10.0.0.3")
        # Until the link is back, all three programs' requests are repeated side by side.
        guest.run("testnet netem loss 100%")
        jobs += [a.spawn(f"{command} -s {to}") for command, (_, to) in commands.items()]
        a.until("[ $(rdma resource show cm_id | grep -c 'state CONNECT') = 120 ]")
        guest.run("testnet netem")
        for job in jobs:
            job.wait()

    fields = "infiniband.cm.req.serviceid.dport", "ip.dst", "ip.dsfield", "udp.srcport"
    command = ["tshark", "-r", path, "-Yinfiniband.cm.req", "-Tfields"]
    output = subprocess.check_output(command + [f"-e{field}" for field in fields], text=True)
    requests = [line.split("\t") for line in output.splitlines()]
    assert {(int(port, 0), to, int(tos, 0)) for port, to, tos, _ in requests} == ways
    assert len({source_port for *_, source_port in requests}) == 1
