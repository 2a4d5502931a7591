# SPDX-License-Identifier: GPL-2.0
"""Faults on demand. Most cases are in programs/verbs/faults.c."""

import re

import pytest
from harness import COUNTED, DEBUG, RUST, configfs, manual, nvme, runs_on, soak, traffic

# The name of a fault, its files, and whether it ends the connection.
STORAGE_FAULTS = [
    ("fail_request", {"space": 20}, True),
    ("fail_request", {"match": "receive", "status": "loc_prot_err", "space": 10}, True),
    ("refuse_request", {"status": "rem_access_err", "space": 10}, True),
    ("refuse_request", {"status": "rnr", "match": "send", "interval": 5, "times": 3}, False),
    ("drop_packet", {"interval": 50, "times": 10}, False),
    ("delay_packet", {"interval": 50, "times": 10}, False),
    ("duplicate_packet", {"interval": 50, "times": 10}, False),
]


@runs_on(COUNTED, soak(DEBUG))
@pytest.mark.parametrize("far", ["rxe_a", "rxe_b"])
def test_faults_have_their_real_effects(guest, far):
    guest.pair()
    guest.check_log()
    guest.run(f"{guest.build('verbs')} rxe_a:1 {far}:1 faults")
    # ib_core logs these itself.
    assert re.findall(r"rxe\w*: (.*)", guest.dmesg()) == [
        f"Port: 1 Link {state}" for state in ["DOWN", "ACTIVE"] * 2
    ]


@runs_on(COUNTED)
@pytest.mark.parametrize(
    ("message", "to_server"),
    [("req", True), ("rep", False), ("rtu", True), ("dreq", True), ("drep", False)],
)
def test_a_connection_survives_a_lost_message(guest, message, to_server):
    a, b = guest.pair()
    receiver = b if to_server else a
    fault = configfs.add_fault(receiver, "drop_packet", match=f"cm_{message}")
    bystander = configfs.add_fault(receiver, "drop_packet.other", match="cm_rej")
    traffic.rping(a, b)
    assert (configfs.remove_fault(receiver, fault), receiver.counters()["drop_injected"]) == (1, 1)
    assert configfs.remove_fault(receiver, bystander) == 0
    if message in ("req", "rep"):
        assert sum(host.counters("cm_tx_retries")[message] for host in (a, b)) >= 1


class Disk:
    """An NVMe disk that is being written, read back and compared without a pause."""

    def __init__(self, guest):
        self.guest = guest
        self.host, self.target = guest.twin()
        nvme.export(self.target, self.target.ipv4)
        nvme.connect(self.host, self.target.ipv4, keep_alive=5)
        fio = nvme.verify_command()
        self.job = guest.spawn(f"until [ -e /tmp/stop ]; do {fio} >/dev/null; done; {fio}")
        self.await_progress()

    def await_progress(self):
        stat = "awk '{ print $1 + $5 }' /sys/block/nvme0*n1/stat | sort -n | tail -1"
        self.guest.until(f"grep -qx live {nvme.CONTROLLER}/state")
        self.guest.until(f"[ $({stat}) -gt {int(self.guest.run(stat).stdout) + 20} ]")

    def reconnects(self):
        return self.guest.dmesg().count("Successfully reconnected")

    def await_reconnect(self, before):
        self.guest.until(f"[ $(dmesg | grep -c 'Successfully reconnected') -gt {before} ]")
        self.await_progress()

    def check(self):
        self.guest.run("touch /tmp/stop")
        nvme.check_verified(self.job.wait().stdout)
        self.guest.run("rm /tmp/stop")
        nvme.disconnect(self.host)
        nvme.withdraw(self.target)


@runs_on(RUST)
@pytest.mark.parametrize("end", ["host", pytest.param("target", marks=pytest.mark.soak)])
def test_nvme_loses_no_data(guest, end):
    disk = Disk(guest)
    device = getattr(disk, end)
    for name, files, is_fatal in STORAGE_FAULTS:
        before = disk.reconnects()
        fault = configfs.add_fault(device, name, **files)
        guest.until(f"grep -qx 0 {fault}/times")
        disk.await_reconnect(before) if is_fatal else disk.await_progress()
        assert (disk.reconnects() > before) == is_fatal, name
        assert configfs.remove_fault(device, fault) == files.get("times", 1)

    message = "cm_rep" if end == "host" else "cm_req"
    for event, name, kind in [
        ("qp_fatal", "fail_create", "qp"),
        ("qp_access_err", "drop_packet", message),
    ]:
        before = disk.reconnects()
        fault = configfs.add_fault(device, name, match=kind)
        configfs.write(device, event=event)
        disk.await_reconnect(before)
        assert configfs.remove_fault(device, fault) == 1

    for event in "port_err", "device_fatal":
        before = disk.reconnects()
        configfs.write(device, event=event)
        guest.until(f"grep -qvx live {nvme.CONTROLLER}/state")
        configfs.write(device, event="port_active")
        disk.await_reconnect(before)
    disk.check()


def test_the_commands_of_the_manual(guest):
    guest.local()
    third_write, look, lose_reply, flap = manual.commands("faults")
    guest.run(third_write)
    server = guest.serve(f"rping -s -a {guest.ipv4} -C 5", cm=traffic.RPING_PORT)
    client = guest.spawn(f"rping -c -a {guest.ipv4} -C 5")
    server.expect("cq completion failed status 12")
    for job in client, server:
        job.kill().wait(check=False)
    assert guest.run(look).stdout == "1\n"

    guest.run(lose_reply)
    traffic.rping(guest, guest)
    assert guest.counters("cm_tx_retries")["req"] + guest.counters("cm_tx_retries")["rep"] >= 1
    guest.run(flap)
    assert guest.counters()["link_downed"] == 1
