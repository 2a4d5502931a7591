# SPDX-License-Identifier: GPL-2.0
"""NVMe over RDMA, with the kernel's own target and host."""

import json
from typing import Any

from .host import Host

PORT = 4420
DISK = "/dev/nvme0n1"
CONTROLLER = "/sys/class/nvme/nvme0"


def export(target: Host, address: str, srq: bool = False) -> None:
    """Exports 64 MiB of memory."""
    target.run(f"""
        modprobe nvmet-rdma use_srq={int(srq)}
        head -c 64M /dev/zero >/tmp/nvme.img
        cd /sys/kernel/config/nvmet
        mkdir subsystems/test subsystems/test/namespaces/1 ports/1
        echo 1 >subsystems/test/attr_allow_any_host
        echo -n /tmp/nvme.img >subsystems/test/namespaces/1/device_path
        echo 1 >subsystems/test/namespaces/1/buffered_io
        echo 1 >subsystems/test/namespaces/1/enable
        echo rdma >ports/1/addr_trtype
        echo ipv4 >ports/1/addr_adrfam
        echo {address} >ports/1/addr_traddr
        echo {PORT} >ports/1/addr_trsvcid
        ln -s "$PWD/subsystems/test" ports/1/subsystems/
    """)


def withdraw(target: Host) -> None:
    target.run("""
        cd /sys/kernel/config/nvmet
        rm ports/1/subsystems/test
        rmdir ports/1 subsystems/test/namespaces/1 subsystems/test
        rm /tmp/nvme.img
        rmmod nvmet-rdma
    """)


def connect(host: Host, address: str, keep_alive: int = 30) -> None:
    host.run(f"""
        modprobe nvme-rdma
        nvme connect -t rdma -n test -a {address} -s {PORT} -w {host.ipv4} \
            --reconnect-delay 1 --keep-alive-tmo {keep_alive}
    """)
    host.until(f"[ -b {DISK} ]")


def disconnect(host: Host) -> None:
    host.run("nvme disconnect -n test")
    host.until("rmmod nvme-rdma")


def fio_command(options: str, disk: str = DISK) -> str:
    common = f"--name=nvme --filename={disk} --direct=1 --ioengine=libaio --output-format=json"
    return f"fio {common} {options}"


def fio_results(output: str) -> Any:
    job = json.loads(output[output.index("{") :])["jobs"][0]
    assert job["error"] == 0, job
    return job


def verify_command(disk: str = DISK) -> str:
    """Writes 8 MiB in blocks of many sizes, reads them back and compares."""
    blocks = "--rw=randwrite --bsrange=4k-256k --size=8M --iodepth=8"
    return fio_command(f"{blocks} --verify=crc32c --verify_fatal=1 --verify_state_save=0", disk)


def check_verified(output: str) -> None:
    results = fio_results(output)
    assert results["read"]["io_bytes"] == results["write"]["io_bytes"] >= 8 << 20
