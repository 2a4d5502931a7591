# SPDX-License-Identifier: GPL-2.0
"""The Makefile and the Kconfig of drivers/infiniband/rust, from the checkout's own."""

import re
from functools import cache

from .placement import DISSOLVED, DRIVERS, crate_root
from .plan import COMMON, original
from .tree import Tree

KUNIT_OPTION = "RDMA_RUST_KUNIT_TEST"
ENTRY = re.compile(r"^choice\n(?s:.*?)^endchoice\n|^config .*\n(?:\n?\t.*\n)+", re.MULTILINE)


@cache
def lists(prefix: str) -> dict[str, list[str]]:
    text = original("Kbuild").replace("\\\n", " ")
    lines = re.findall(rf"^{prefix}-(\w+)\s*:=(.*)$", text, re.MULTILINE)
    return {name: words.split() for name, words in lines}


def _present(crates: list[str], files: dict[str, str]) -> list[str]:
    return [crate for crate in crates if crate_root(crate) in files and crate not in DISSOLVED]


def _block(module: str, is_linked: bool, files: dict[str, str]) -> str:
    option, tristate = COMMON["options"][module]
    crates = _present(lists("crates")[module], files)
    lines = [f"ifdef CONFIG_{option}", f"modules += {module}"]
    lines += [f"obj-$(CONFIG_{tristate}) += {module}.o"] * is_linked
    lines.append(f"crates-{module} := {' '.join(crates)}")
    for crate in crates:
        if uses := _present(lists("uses").get(crate, []), files):
            lines.append(f"uses-{crate} := {' '.join(uses)}")
    return "\n".join([*lines, "endif\n"])


def _entry(option: str, files: dict[str, str]) -> str:
    """That of the option, or the whole choice that it is part of."""
    entries = (match[0] for match in ENTRY.finditer(files["Kconfig"]))
    return next(entry for entry in entries if f"config {option}\n" in entry)


def _choice(module: str, is_linked: bool, files: dict[str, str]) -> str:
    option = COMMON["options"][module][0]
    entry = _entry(option, files)
    if is_linked:
        return entry
    conditions = "\n".join(re.findall(r"^\t(?:depends on|select) .*", entry, re.MULTILINE))
    template = original("tools/series/kernel/Kconfig.in").partition("\n\n")[2]
    return template.format(option=option, module=module, conditions=conditions)


def add(tree: Tree, files: dict[str, str], linked: set[str]) -> None:
    """A module is compiled as soon as one of its crates is there."""
    modules = [module for module, crates in lists("crates").items() if _present(crates, files)]
    has_tests = any(file.endswith("/tests.rs") for file in files)
    flags = [
        part
        for part in original("Kbuild").split("\n\n")
        if "rustflags-y" in part and (has_tests or KUNIT_OPTION not in part)
    ]
    blocks = [_block(module, module in linked, files) for module in modules]
    makefile = tree[f"{DRIVERS}/Makefile"].replace("@FLAGS@", "\n\n".join(flags))
    for module in sorted(set(modules) - linked):
        makefile += (
            f"\n# Compiled but not linked, until it is complete.\nalways-y += $({module}-y)\n"
        )
    tree[f"{DRIVERS}/Makefile"] = makefile.replace("@MODULES@\n", "\n".join(blocks))

    entries = [_choice(module, module in linked, files) for module in modules]
    entries += [_entry(KUNIT_OPTION, files)] * has_tests
    licence = files["Kconfig"].splitlines(keepends=True)[0]
    tree[f"{DRIVERS}/Kconfig"] = "\n".join([licence, *entries])
