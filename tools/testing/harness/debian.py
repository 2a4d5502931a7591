# SPDX-License-Identifier: GPL-2.0
"""A user's Debian machine: a writable copy of the root, with the kernel's packages installed."""

import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from .guest import Guest
from .machine import cache_path

ENVIRONMENT = "env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root LC_ALL=C.UTF-8"
BUILD_TIMEOUT = 7200

# Each module costs depmod time, so dpkg unpacks only those that the guests need.
MODULES = (
    "drivers/infiniband/core drivers/infiniband/sw drivers/net/veth drivers/net/dummy "
    "drivers/virtio drivers/char/virtio net/9p net/ipv4/udp_tunnel net/ipv6/ip6_udp_tunnel "
    "fs/9p fs/configfs fs/fuse fs/netfs fs/overlayfs"
)


def _in_folder(root: Path | str, script: str) -> str:
    script = f"cd /root\n{script}"
    return f"chroot {root} {ENVIRONMENT} bash -e -o pipefail -c {shlex.quote(script)} 2>&1"


class Debian:
    """Commands run natively, in a user namespace, where no module can be loaded."""

    def __init__(self) -> None:
        self.release = str(cache_path("RELEASE"))
        # Guests see this folder.
        shared = cache_path("OUT") / "test"
        shared.mkdir(parents=True, exist_ok=True)
        self.root = Path(tempfile.mkdtemp(prefix="debian-", dir=shared))

    def set_up(self) -> None:
        self._copy_root()
        self._configure()
        self.run(f"""
            # The headers ask for the compiler by a name that only Debian's main archive has.
            mkdir -p /tmp/alias/DEBIAN
            printf '%s\\n' 'Package: gcc-14-for-host' 'Version: 14' 'Architecture: all' \
                'Depends: gcc-14' 'Maintainer: test' 'Description: alias' >/tmp/alias/DEBIAN/control
            cd /srv; dpkg-deb --build /tmp/alias .; dpkg-scanpackages . >Packages; apt-get update
            apt-get install linux-binary-unsigned-{self.release} linux-modules-{self.release}
            apt-get install linux-headers-{self.release} '?name(^linux-source-)'
            # The rest of linux-image would only add an initramfs.
            cp /lib/modules/{self.release}/vmlinuz.unsigned /boot/vmlinuz-{self.release}
            cp /lib/modules/{self.release}/config /boot/config-{self.release}
        """)

    def remove(self) -> None:
        shutil.rmtree(self.root)

    def run(self, script: str) -> str:
        __tracebackhide__ = True
        # Without /dev/kvm, which can exist where it does not work.
        mounts = f"""
            cd {self.root}; mount --rbind /proc proc; mount -t tmpfs dev dev
            ln -s /proc/self/fd dev
            for node in dev/{{null,zero,urandom}}; do touch $node; mount --bind /$node $node; done
        """
        command = ["unshare", "--map-root-user", "--mount", "bash", "-ec"]
        command.append(mounts + _in_folder(self.root, script))
        result = subprocess.run(
            command, input="", capture_output=True, text=True, timeout=BUILD_TIMEOUT
        )
        print(script, result.stdout, result.stderr, sep="\n")
        assert result.returncode == 0
        return result.stdout

    def write(self, path: str, text: str, mode: int = 0o644) -> None:
        file = self.root / path.lstrip("/")
        file.unlink(missing_ok=True)
        file.write_text(text)
        file.chmod(mode)

    def _copy_root(self) -> None:
        root = cache_path("ROOT")
        self.root.chmod(0o755)
        # dpkg never rewrites a file in place, so /usr can be hard links.
        subprocess.run(["cp", "-al", root / "usr", self.root], check=True)
        rest = [root / name for name in ("etc", "var", "bin", "sbin", "lib", "lib64")]
        subprocess.run(["cp", "-a", *rest, self.root], check=True)
        for name in "boot", "dev", "home", "opt", "proc", "root", "run", "srv", "sys", "tmp":
            (self.root / name).mkdir()
        for package in (cache_path("CACHE") / "debs").glob("*.deb"):
            (self.root / "srv" / package.name).hardlink_to(package)

    def _configure(self) -> None:
        self.write("/etc/apt/sources.list", "deb [trusted=yes] file:/srv ./\n")
        self.write("/etc/apt/apt.conf", 'APT::Get::Assume-Yes "1"; APT::Sandbox::User "root";\n')
        kernel = "/usr/lib/modules/*/kernel/"
        wanted = "".join(f"path-include={kernel}{name}*\n" for name in MODULES.split())
        self.write("/etc/dpkg/dpkg.cfg.d/modules", f"path-exclude={kernel}*.xz\n{wanted}")
        uname = f'#!/bin/sh\n[ "$1" = -r ] || exec busybox uname "$@"\necho {self.release}\n'
        self.write("/usr/bin/uname", uname, 0o755)


class BootedDebian:
    """The same machine in a guest, whose kernel now takes its modules from there."""

    ROOT = "/mnt/debian"

    def __init__(self, debian: Debian, guest: Guest) -> None:
        self.guest = guest
        layers = f"lowerdir={debian.root},upperdir=/tmp/upper,workdir=/tmp/work"
        guest.run(f"""
            mkdir {self.ROOT} /tmp/upper /tmp/work
            mount -t overlay -o {layers} debian {self.ROOT}
            for path in dev proc sys; do mount --rbind /$path {self.ROOT}/$path; done
            mount --bind {self.ROOT}/usr/lib/modules /usr/lib/modules
        """)

    def run(self, script: str) -> str:
        __tracebackhide__ = True
        output = self.guest.run(_in_folder(self.ROOT, script), BUILD_TIMEOUT).stdout
        print(script, output, sep="\n")
        return output
