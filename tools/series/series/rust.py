# SPDX-License-Identifier: GPL-2.0
"""Makes Rust source fit a tree in which `support` and `net` are parts of other crates."""

import re
import subprocess
from functools import cache
from itertools import chain

from . import imports
from .placement import DISSOLVED, by_longest_prefix, crate_of, crate_root, new_module
from .plan import COMMON, PlanError, original

DECLARATION = re.compile(
    r"^(?P<attributes>(?:#\[.*\]\n)*)(?P<visibility>pub(?:\(\w+\))? )?mod (?P<name>\w+);\n",
    re.MULTILINE,
)
PATH = re.compile(rf"(?<![\w:])(?:crate|kernel|{'|'.join(DISSOLVED)})(?:::\w+)+")
EXAMPLE = re.compile(r"//[/!] ```.*?```", re.DOTALL)
HOST_ONLY = re.compile(r"^// Kbuild sets `no_std` as well.*\n.*\n#!\[no_std\]\n", re.MULTILINE)


@cache
def formatted(text: str) -> str:
    result = subprocess.run(
        ["rustfmt", "--edition=2021"], input=text, capture_output=True, text=True
    )
    if result.returncode:
        raise PlanError(f"rustfmt rejects a rewritten file:\n{result.stderr}")
    return result.stdout


@cache
def _short_cuts() -> dict[str, str]:
    """What support's root re-exports. The kernel crate's root is no place for that."""
    return {
        f"support::{imports.leaf(path)}": f"support::{path}"
        for statement in imports.STATEMENT.finditer(original(crate_root("support")))
        if statement["prefix"] == "pub "
        for path in imports.paths(statement["tree"])
    }


def _moved(path: str, file: str) -> str:
    """The new name of `path`, as seen from `file`."""
    path, separator, alias = path.partition(" as ")
    if crate_of(file) in DISSOLVED:
        if path in ("rdma_bindings", "crate::bindings"):
            return "crate::bindings"
        path = re.sub(r"^crate\b", crate_of(file), path)
    path = by_longest_prefix(COMMON["modules"], by_longest_prefix(_short_cuts(), path, "::"), "::")
    return re.sub(rf"^{imports.head(new_module(file))}\b", "crate", path) + separator + alias


def _rewrite(text: str, file: str) -> str:
    """Imports that come to share their first segment are merged."""
    found = list(imports.STATEMENT.finditer(text))
    old = [list(imports.paths(statement["tree"])) for statement in found]
    new = [[_moved(path, file) for path in paths] for paths in old]
    renamed = {
        imports.leaf(before): imports.leaf(after)
        for before, after in zip(chain(*old), chain(*new), strict=True)
    }

    def code(piece: str) -> str:
        piece = re.sub(r"(?<![\w:])\w+(?=::)", lambda name: renamed.get(name[0], name[0]), piece)
        piece = PATH.sub(lambda path: _moved(path[0], file), piece)
        # An example is compiled outside of the kernel crate.
        return EXAMPLE.sub(lambda example: example[0].replace("crate::", "kernel::"), piece)

    parts: list[str] = []
    merged: dict[str, list[str]] = {}
    places: dict[str, int] = {}
    end = 0
    for statement, before, after in zip(found, old, new, strict=True):
        parts.append(code(text[end : statement.start()]))
        end = statement.end()
        attribute, prefix = statement["attribute"] or "", statement["prefix"]
        if attribute + prefix or imports.head(after[0]) not in ("crate", "kernel", "rdma"):
            rewritten = attribute + imports.statements(after, prefix)
            parts.append(statement[0] if after == before else rewritten)
            continue
        for path in after:
            head = imports.head(path)
            merged.setdefault(head, []).append(path)
            if head not in places or imports.head(before[0]) == head:
                places[head] = len(parts)
        parts.append("")
    for head, place in places.items():
        parts[place] += imports.statements(merged[head])
    return "".join(parts) + code(text[end:])


@cache
def relocated(file: str, text: str) -> str:
    new = HOST_ONLY.sub("", text)
    if crate_of(file) in DISSOLVED or re.search(rf"(?<![\w:])({'|'.join(DISSOLVED)})::", new):
        new = _rewrite(new, file)
    return new if new == text else formatted(new)
