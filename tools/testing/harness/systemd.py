# SPDX-License-Identifier: GPL-2.0
"""Debian's boot under systemd, with udev, in a guest that has already started."""

import shlex

from .channel import Job
from .guest import Guest

# A boot starts many programs at once, which is slow on an emulated processor.
TIMEOUT = 600

# These only cost time, or would compete with a test's own servers.
MASKED = """
    dev-hugepages.mount dev-mqueue.mount getty.target kmod-static-nodes.service ldconfig.service
    modprobe@drm.service modprobe@efi_pstore.service modprobe@fuse.service nfs-client.target
    nfs-server.service open-iscsi.service rpcbind.service systemd-binfmt.service
    systemd-firstboot.service systemd-journal-catalog-update.service systemd-sysusers.service
    systemd-tmpfiles-setup.service systemd-tmpfiles-setup-dev.service
    systemd-tmpfiles-setup-dev-early.service timers.target
"""


class Systemd:
    """It is process 1 of a PID namespace, and shares the guest's files and network."""

    def __init__(self, guest: Guest) -> None:
        self.guest = guest
        start = """
            mount -t tmpfs run /run
            umount /sys/fs/cgroup; mount -t cgroup2 cgroup /sys/fs/cgroup
            exec env -i container=test /usr/lib/systemd/systemd
        """
        guest.run("cd /etc/systemd/system; xargs -n1 ln -sf /dev/null", input=MASKED)
        guest.spawn(f"""
            mkdir /sys/fs/cgroup/systemd; echo $$ >/sys/fs/cgroup/systemd/cgroup.procs
            exec unshare --pid --fork --mount-proc --cgroup sh -ec {shlex.quote(start)}
        """)
        self._pid = guest.until("pgrep --oldest --exact systemd").stdout.strip()
        self.run("until [ -e /run/systemd/private ]; do sleep 1; done")
        self.run("systemctl start basic.target")

    def run(self, script: str, check: bool = True) -> Job:
        __tracebackhide__ = True
        enter = f"nsenter --target {self._pid} --pid --mount"
        return self.guest.run(
            f"{enter} bash -e -o pipefail -c {shlex.quote(script)}", TIMEOUT, check
        )

    def await_state(self, unit: str, state: str) -> None:
        __tracebackhide__ = True
        self.run(f'until [ "$(systemctl is-active {unit})" = {state} ]; do sleep 1; done')
