# SPDX-License-Identifier: GPL-2.0
"""The settings and faults of a device. `testnet down` removes their folders."""

from .host import Host

ROOT = "/sys/kernel/config/rdma_rxe"


def write(host: Host, folder: str = "", **files: object) -> str:
    """Makes the folder of the host's device, or one in that, writes in order, and returns it."""
    path = f"{ROOT}/{host.rxe}/{folder}"
    lines = [f"echo '{value}' >{path}/{name}" for name, value in files.items()]
    host.first().run("\n".join([f"mkdir -p {path}", *lines]))
    return path


def make_strict(*hosts: Host) -> None:
    for host in hosts:
        write(host, mode="strict")


def add_fault(host: Host, name: str, **files: object) -> str:
    return write(host, name, **files, probability=100)


def remove_fault(host: Host, path: str) -> int:
    """Returns how often it has struck."""
    return int(host.first().run(f"cat {path}/injected; rmdir {path}").stdout)
