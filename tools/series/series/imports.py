# SPDX-License-Identifier: GPL-2.0
"""Reads and writes Rust `use` statements, in the kernel's vertical style."""

import re
from collections.abc import Iterable, Iterator, Set
from itertools import groupby

STATEMENT = re.compile(
    r"^(?P<attribute> *#\[.*\]\n)?(?P<prefix> *(?:pub(?:\(\w+\))? )?)use (?P<tree>[^;]+);\n",
    re.MULTILINE,
)


def paths(tree: str) -> Iterator[str]:
    """`a::{self, b as c}` gives `a` and `a::b as c`."""
    prefixes = [""]
    for name, mark in re.findall(r"([^{},]*)([{},]|$)", re.sub(r"//.*", "", tree)):
        path = prefixes[-1] + name.strip()
        if mark == "{":
            prefixes.append(path)
        elif name.strip():
            yield re.sub(r"::self\b", "", path)
        if mark == "}":
            prefixes.pop()


def head(path: str) -> str:
    return re.split(r"::| as ", path)[0]


def _rank(path: str) -> tuple[int, str]:
    """The order of rustfmt."""
    name = head(path)
    kinds = name == "self", name[0].islower() or name[0] == "_", name != name.upper(), name != "*"
    return (*kinds, True).index(True), name


def trees(flat: Iterable[str], indent: str = "") -> Iterator[str]:
    """The inverse of `paths`, with one tree for each first segment."""
    for name, group in groupby(sorted(set(flat), key=_rank), head):
        members = list(group)
        if len(members) == 1:
            yield members[0]
            continue
        tails = [path.removeprefix(name) for path in members]
        tails = [tail[2:] if tail.startswith("::") else f"self{tail}" for tail in tails]
        if len({head(tail) for tail in tails}) == 1:
            yield f"{name}::{next(trees(tails, indent))}"
        else:
            inner = indent + "    "
            items = ",\n".join(inner + tree for tree in trees(tails, inner))
            yield f"{name}::{{\n{items}, //\n{indent}}}"


def statements(flat: Iterable[str], prefix: str = "") -> str:
    indent = prefix.removesuffix(prefix.lstrip())
    return "".join(f"{prefix}use {tree};\n" for tree in trees(flat, indent))


def leaf(path: str) -> str:
    """The name that `path` brings into scope."""
    return re.split(r"::| as ", path)[-1]


def without(text: str, names: Set[str], only_private: bool = False) -> str:
    """`text`, without its imports of `names`."""

    def rest(statement: re.Match[str]) -> str:
        old = list(paths(statement["tree"]))
        new = [path for path in old if leaf(path) not in names]
        if new == old or (only_private and statement["prefix"].strip()):
            return statement[0]
        return (statement["attribute"] or "") * bool(new) + statements(new, statement["prefix"])

    return STATEMENT.sub(rest, text) if names else text
