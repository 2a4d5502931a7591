# SPDX-License-Identifier: GPL-2.0
"""The kernel's tree as it is after some of the patches."""

import re
from pathlib import Path

from . import bindings, kbuild, kernel_crate, rust
from .placement import crate_of, is_generic, target
from .plan import COMMON, TOP, Patch
from .tree import Tree


def _is_test(file: str) -> bool:
    return file.endswith("/tests.rs")


def _text(file: str, present: set[str]) -> str:
    if file.endswith(".rs"):
        text = rust.with_children(file, present)
    elif file == bindings.HEADER:
        text = bindings.rdma_header(present)
    else:
        text = (TOP / file).read_text()

    def link(page: re.Match[str]) -> str:
        here = f"Documentation/{page['name']}.rst" in present
        return page[0] if here else page["title"] or f"``{page['name']}.rst``"

    text = re.sub(r":doc:`(?:(?P<title>[^`<]*) <)?(?P<name>\w+)>?`", link, text)
    for rule in COMMON["substitutions"]:
        if re.search(rule["files"], file):
            text = re.sub(rule["pattern"], rule["text"], text, flags=re.MULTILINE)
    return text


def after(source: Path, done: list[Patch], to_come: list[Patch]) -> Tree:
    tree = Tree(source)
    present = {file for patch in done for file in patch.files}
    for patch in done:
        for file in patch.files:
            if is_generic(file):
                kernel_crate.add(tree, file, patch.config, present)
            else:
                tree[target(file)] = _text(file, present)
    bindings.add_headers(tree, done, to_come)
    bindings.add_wrappers(tree, present)
    if modules := [patch.enables for patch in done if patch.enables]:
        missing = (file for patch in to_come for file in patch.files if not _is_test(file))
        complete = set(map(crate_of, present)) - set(map(crate_of, missing))
        kbuild.add(tree, modules, complete, kunit=any(map(_is_test, present)))
    for patch in done:
        for edit in patch.edits:
            tree[edit.file] = edit.apply(tree[edit.file])
    return tree
