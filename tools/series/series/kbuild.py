# SPDX-License-Identifier: GPL-2.0
"""The Makefile and the Kconfig of drivers/infiniband/rust, from the checkout's own."""

import re
from functools import cache

from .placement import DRIVERS, GENERIC
from .plan import COMMON, DATA, TOP
from .tree import Tree

KUNIT_OPTION = "RDMA_RUST_KUNIT_TEST"


@cache
def lists(prefix: str) -> dict[str, list[str]]:
    text = (TOP / "Kbuild").read_text().replace("\\\n", " ")
    lines = re.findall(rf"^{prefix}-(\w+)\s*:=(.*)$", text, re.MULTILINE)
    return {name: words.split() for name, words in lines}


def _block(module: str, complete: set[str]) -> str:
    option, tristate = COMMON["options"][module]
    crates = [crate for crate in lists("crates")[module] if crate in complete]
    lines = [f"ifdef CONFIG_{option}", f"obj-$(CONFIG_{tristate}) += {module}.o"]
    lines.append(f"crates-{module} := {' '.join(crates)}")
    for crate in crates:
        if uses := [used for used in lists("uses").get(crate, []) if used not in GENERIC]:
            lines.append(f"uses-{crate} := {' '.join(uses)}")
    return "\n".join([*lines, "endif\n"])


def add(tree: Tree, modules: list[str], complete: set[str], kunit: bool) -> None:
    """Has `modules` built from those of their crates that are `complete`."""
    blocks = [_block(module, complete - set(GENERIC)) for module in modules]
    flags = [part for part in (TOP / "Kbuild").read_text().split("\n\n") if "rustflags-y" in part]
    makefile = (DATA / "kernel/Makefile.in").read_text().replace("@FLAGS@", "\n\n".join(flags))
    tree[f"{DRIVERS}/Makefile"] = makefile.replace("@MODULES@\n", "\n".join(blocks))

    header, *entries = re.split(r"\n(?=config )", (TOP / "Kconfig").read_text())
    options = [COMMON["options"][module][0] for module in modules] + [KUNIT_OPTION] * kunit
    wanted = [entry for entry in entries if entry.split()[1] in options]
    tree[f"{DRIVERS}/Kconfig"] = "\n".join([header.splitlines(keepends=True)[0], *wanted])
