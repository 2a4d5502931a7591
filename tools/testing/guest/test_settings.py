# SPDX-License-Identifier: GPL-2.0
"""A device's settings in configfs, and its strict mode."""

import re

import pytest
from harness import COUNTED, DEBUG, RUST, configfs, manual, runs_on, traffic, verbs
from harness.capture import LAST_FRAME, recording

FILES = "mode max_sge max_inline_data max_qp_wr max_qp_rd_atom post_delay_us congestion_control ecn"
DEFAULT = ["default", "32", "512", "1048576", "128", "0", "1", "1"]
STRICT = ["strict", "6", "96", "8192", "16", "1000", "0", "0"]
CLASSIC_BUGS = {
    "reuses_a_buffer": 'the peer has received "second"',
    "never_signals": "the send queue is full after 7 requests",
    "assumes_a_limit": "a QP with 16 buffers is refused: Invalid argument",
}


def settings(guest, device):
    return guest.run(f"cd {configfs.ROOT}/{device}; cat {FILES}").stdout.split()


def refusal(guest, command):
    """Returns the error of a command, and what the kernel has said."""
    guest.check_log()
    job = guest.run(command, check=False)
    assert job.status != 0, job
    return job.stderr + guest.dmesg()


def test_settings_belong_to_one_device(guest):
    a, b = guest.pair()
    configfs.write(a, mode=" STRICT\r")
    configfs.write(b)
    assert (settings(guest, a.rxe), settings(guest, b.rxe)) == (STRICT, DEFAULT)
    configfs.write(a, max_sge=3, max_inline_data=16, max_qp_wr=100, max_qp_rd_atom=5)
    assert "limits 3 16 100 5\n" in verbs.check(guest, verbs.PAIR, "strict.limits").stdout
    assert re.search(r"max_sge:\s+32\n", guest.run(f"ibv_devinfo -v -d {b.rxe}").stdout)
    traffic.rping(a, b)
    configfs.write(a, mode="default")
    assert settings(guest, a.rxe) == DEFAULT


def test_a_refusal_names_its_cause(guest):
    a, _ = guest.pair()
    folder = configfs.write(a)
    fault = configfs.write(a, "fail_request.mine")
    for command, *words in [
        (f"mkdir {configfs.ROOT}/veth_a", "No such device", 'no rxe device is called "veth_a"'),
        (f"echo strcit >{folder}/mode", '"strcit" is none of: default strict'),
        (f"echo 33 >{folder}/max_sge", 'max_sge: "33" is not a number from 1 to 32'),
        (f"echo 5 >{folder}/post_delay_us", "the mode is not strict"),
        (f"printf '\\xff' >{folder}/ecn", "Invalid argument"),
        (f"echo qp_fatal 99 >{folder}/event", "finds no such QP"),
        (f"echo port_err 99 >{folder}/event", "takes no QP"),
        (f"mkdir {folder}/lose", '"lose" is none of: fail_request'),
        (f"mkdir {folder}/drop_packet.{{1..16}}", "No space", "at most 16 faults"),
        (f"mkdir {fault}/drop_packet", "not permitted"),
        (f"echo ack >{fault}/match", '"ack" is none of: any receive local send'),
        (f"echo rem_op_err >{fault}/status", "is none of: loc_len_err"),
        (f"echo 0 >{fault}/injected", "can only be read"),
    ]:
        said = refusal(guest, command)
        assert [word for word in words if word not in said] == [], said
    assert settings(guest, a.rxe) == DEFAULT

    user = verbs.start(guest, "idle")
    assert "the device has QPs" in refusal(guest, f"echo strict >{folder}/mode")
    verbs.finish(user)


@runs_on(RUST, DEBUG)
def test_folders_do_not_keep_a_device_or_its_parent(guest):
    a, b = guest.pair()
    configfs.make_strict(a)
    fault = configfs.add_fault(a, "drop_packet", times=-1)
    a.run(f"rdma link del {a.rxe}")
    assert "no rxe device" in refusal(guest, f"cat {configfs.ROOT}/{a.rxe}/mode")
    a.run(f"rdma link add {a.rxe} type rxe netdev {a.netdev}")
    assert settings(guest, a.rxe) == DEFAULT
    assert "earlier device" in refusal(guest, f"echo 1 >{fault}/times")
    traffic.rping(a, b)
    a.run(f"ip link del {a.netdev}")
    guest.until(f"[ ! -e /sys/class/infiniband/{a.rxe} ]")


@runs_on(COUNTED)
@pytest.mark.parametrize("far", ["rxe_a", "rxe_b"])
def test_strict_mode(guest, far):
    a, b = guest.pair()
    configfs.make_strict(a, b)
    assert "limits 6 96 8192 16\n" in verbs.check(guest, f"rxe_a:1 {far}:1", "strict").stdout


@runs_on(COUNTED)
def test_classic_bugs_pass_by_default_and_fail_each_time_in_strict_mode(guest):
    a, b = guest.pair()
    command = f"{guest.build('verbs')} {verbs.PAIR}" + " classic" * 20
    assert guest.run(command).stdout.count("ok classic.") == 60
    configfs.make_strict(a, b)
    output = guest.run(command, check=False).stdout
    assert "ok" not in output.split()
    assert [output.count(text) for text in CLASSIC_BUGS.values()] == [20, 20, 20], output


@pytest.mark.parametrize("version", [4, 6], ids="ipv{}".format)
def test_a_strict_device_sends_single_packets_through_the_stack(guest, tmp_path, version):
    from scapy.utils import rdpcap

    guest.local()
    configfs.make_strict(guest)
    with recording(guest, "lo", tmp_path / "frames"):
        traffic.rping(guest, guest, size=30000, count=2, version=version)
        guest.run(f"echo {LAST_FRAME} >/dev/udp/{guest.ipv4}/4791")
    lengths = [len(frame) for frame in rdpcap(str(tmp_path / "frames"))[:-1]]
    assert max(lengths) < 1200 and len(lengths) == guest.counters()["sent_pkts"] > 120


def test_the_loopback_device_reaches_only_a_strict_device(guest):
    guest.local()
    for mode, arrivals in ("default", 0), ("strict", 1):
        configfs.write(guest, mode=mode)
        guest.run(f"echo x >/dev/udp/{guest.ipv4}/4791; sleep 0.1")
        assert guest.counters()["drop_malformed"] == arrivals


def test_the_commands_of_the_manual(guest):
    guest.local()
    make_strict, adjust, remove, capture, one_by_one = manual.commands("settings")
    guest.run(make_strict + adjust)
    assert settings(guest, "rxe0") == ["strict", "30", *STRICT[2:]]
    tcpdump = guest.spawn(f"cd /tmp; {capture}")
    tcpdump.expect("listening on")
    traffic.rping(guest, guest)
    guest.until("tcpdump -r /tmp/roce.pcap | grep -c 4791")
    tcpdump.kill().wait(check=False)
    guest.run(remove + one_by_one.replace("eth0", guest.netdev))
    assert guest.run(f"ls {configfs.ROOT}").stdout == ""
