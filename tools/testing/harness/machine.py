# SPDX-License-Identifier: GPL-2.0
"""What kind of guest to boot."""

import subprocess
from dataclasses import dataclass, fields
from pathlib import Path

TOP = Path(__file__).resolve().parents[3]
MODULES = ("ib_cm", "rdma_cm", "rdma_ucm", "rdma_rxe")
FEW_GIDS = "rdma_rxe.max_gids=16"


@dataclass(frozen=True, order=True)
class Machine:
    """The options of scripts/vm. Tests that name equal machines share one guest."""

    stack: str = "rust"
    kernel: str = "stock"
    clock: str = "real"
    cpus: int = 2
    memory: str = "3G"
    append: str = ""
    cards: str = ""

    @property
    def rust_modules(self) -> set[str]:
        if self.stack == "rust":
            return set(MODULES)
        return set() if self.stack == "c" else set(self.stack.split(","))

    def options(self) -> list[str]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        options = [f"--{name}={value}" for name, value in values.items() if value]
        # The checkers need many seconds for the sysfs files of a full GID table.
        if (
            self.kernel == "debug"
            and "rdma_rxe" in self.rust_modules
            and FEW_GIDS not in self.append
        ):
            options.insert(0, f"--append={FEW_GIDS}")
        return options

    def __str__(self) -> str:
        unusual = [
            f"{self.cpus}cpus" if field.name == "cpus" else getattr(self, field.name)
            for field in fields(self)[1:]
            if getattr(self, field.name) != field.default
        ]
        return "-".join([self.stack, *unusual])


RUST = Machine()
C = Machine(stack="c")
DEBUG = Machine(kernel="debug")
COUNTED = Machine(clock="count")
VIRTIO = Machine(cards="virtio-net-pci")
DEBUG_VIRTIO = Machine(kernel="debug", cards=VIRTIO.cards)
# It offers to split UDP batches, and gets that wrong.
IGB = Machine(cards="igb")
E1000E = Machine(cards="e1000e")
# Each Rust module among the three C ones.
MIXED = tuple(Machine(stack=module) for module in MODULES)


def cache_path(variable: str, kernel: str = "stock") -> Path:
    """One of the folders that scripts/lib names, such as SOURCE or KERNEL."""
    script = f'. scripts/lib/all.sh && setup_root && use_kernel {kernel} && echo "${variable}"'
    return Path(subprocess.check_output(["bash", "-c", script], cwd=TOP, text=True).strip())
