# SPDX-License-Identifier: GPL-2.0
"""The kernel's tree as it is after some of the patches."""

import re
from collections import Counter
from functools import cache
from pathlib import Path

from . import bindings, dissolve, kbuild, rust
from .placement import DISSOLVED, crate_of, crate_root, parent_file, target
from .plan import COMMON, Patch, PlanError, substituted
from .tree import Tree

ALLOWANCE = "// Until the crate is complete.\n#![allow(dead_code, unused_imports)]\n"


@cache
def _adapted(file: str, text: str) -> str:
    if file.endswith(".rs"):
        text = rust.relocated(file, text)
    return substituted(file, text)


def _text(file: str, files: dict[str, str], unfinished: set[str]) -> str:
    def link(page: re.Match[str]) -> str:
        here = f"Documentation/{page['name']}.rst" in files
        return page[0] if here else page["title"] or f"``{page['name']}.rst``"

    text = _adapted(file, files[file])
    if file.endswith(".rst"):
        return re.sub(r":doc:`(?:(?P<title>[^`<]*) <)?(?P<name>\w+)>?`", link, text)
    if file in map(crate_root, unfinished - set(DISSOLVED)):
        return re.sub(r"(?m)(?:^//!.*\n)+", lambda doc: f"{doc[0]}\n{ALLOWANCE}", text, count=1)
    return text


@cache
def _driver_words(text: str) -> Counter[str]:
    return Counter(re.findall(COMMON["driver_words"], text))


def _check_general(tree: Tree) -> None:
    for file in (file for file in tree if file.startswith("rust/")):
        if words := _driver_words(tree[file]) - _driver_words(tree.original(file)):
            raise PlanError(f"{file} is for every driver, but would mention {', '.join(words)}")


def after(source: Path, files: dict[str, str], done: list[Patch], to_come: list[Patch]) -> Tree:
    """`files` are the checkout's at this point, and `to_come` are the remaining patches."""
    tree = Tree(source)
    linked = {patch.enables for patch in done}
    unlinked = [crates for module, crates in kbuild.lists("crates").items() if module not in linked]
    last = next((index for index, patch in enumerate(to_come, 1) if patch.enables), 0)
    growing = {crate_of(file) for patch in to_come[:last] for file in patch.files}
    unfinished = growing & set().union(*unlinked)

    if bindings.HEADER in files:
        kernels = {header for patch in done + to_come for header in patch.headers}
        files = files | {bindings.HEADER: bindings.rdma_header(files, kernels)}
    for file in files:
        if crate_of(file) not in DISSOLVED:
            tree[target(file)] = _text(file, files, unfinished)
    for patch in done:
        for file in patch.files:
            if crate_of(file) in DISSOLVED:
                text = _text(file, files, unfinished)
                dissolve.add(tree, file, text, patch.config, files[parent_file(file)])
        for header in patch.headers:
            bindings.add_header(tree, header)
    bindings.add_wrappers(tree, files)
    if "Kconfig" in files:
        kbuild.add(tree, files, linked)
    for patch in done:
        for edit in patch.edits:
            tree[edit.file] = edit.apply(tree[edit.file])
    _check_general(tree)
    return tree
