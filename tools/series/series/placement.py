# SPDX-License-Identifier: GPL-2.0
"""Where a file of the checkout lies in the kernel's tree."""

from functools import cache
from pathlib import Path

from .plan import COMMON, TOP

DRIVERS = "drivers/infiniband/rust"
HELPERS = "rust/abstractions/rdma_bindings/helpers"
# The crates that dissolve, nearly all into the kernel crate.
DISSOLVED = ("support", "net")


def by_longest_prefix(table: dict[str, str], path: str, separator: str) -> str:
    """Replaces the leading segments of `path` that `table` names."""
    for prefix in sorted(table, key=len, reverse=True):
        if (path + separator).startswith(prefix + separator):
            return table[prefix] + path.removeprefix(prefix)
    return path


@cache
def crate_of(file: str) -> str:
    """The wrappers in helpers/net.c and helpers/net-udp.c count as part of `net`."""
    if file.startswith(HELPERS):
        return Path(file).stem.partition("-")[0]
    return file.split("/")[2] if file.startswith("rust/") else ""


@cache
def crate_root(crate: str) -> str:
    """Empty if the checkout has no such crate."""
    roots = TOP.glob(f"rust/*/{crate}/{crate}.rs") if crate.isidentifier() else []
    return next((str(root.relative_to(TOP)) for root in roots), "")


def module_of(file: str) -> str:
    """Within rust/abstractions, net/net.rs is `net`, and net/udp.rs is `net::udp`."""
    crate, *rest = file.removesuffix(".rs").split("/")[2:]
    return crate if rest == [crate] else "::".join([crate, *rest])


def parent_file(file: str) -> str:
    """The file that declares the module in `file`. A crate's root is its own parent."""
    folder, crate = file.rpartition("/")[0], crate_of(file)
    return f"{folder}/{crate}.rs" if folder.count("/") == 2 else f"{folder}.rs"


@cache
def child_file(file: str, name: str) -> str:
    """Empty if `file` has no such module in the checkout."""
    folder = file.rpartition("/")[0] if parent_file(file) == file else file.removesuffix(".rs")
    child = f"{folder}/{name}.rs"
    return child if child != file and (TOP / child).exists() else ""


@cache
def new_module(file: str) -> str:
    return by_longest_prefix(COMMON["modules"], module_of(file), "::")


def module_file(module: str) -> str:
    """The file of a module of the kernel crate, or of `rdma`."""
    unusual = {
        "kernel": "rust/kernel/lib.rs",
        "kernel::net": "rust/kernel/net/mod.rs",
        "rdma": f"{DRIVERS}/abstractions/rdma/rdma.rs",
    }
    folder = "rust" if module.startswith("kernel") else f"{DRIVERS}/abstractions"
    return unusual.get(module, f"{folder}/{module.replace('::', '/')}.rs")


@cache
def target(file: str) -> str:
    if crate_of(file) in DISSOLVED:
        return module_file(new_module(file))
    return by_longest_prefix(COMMON["files"], file, "/")
