# SPDX-License-Identifier: GPL-2.0
"""Joins the files of `support` and `net` to their new crates."""

import re

from . import imports, rust
from .placement import crate_of, module_file, module_of, new_module, parent_file, target
from .plan import COMMON, Edit, PlanError
from .tree import Tree

METHOD = re.compile(
    r"^    ///.*\n(?:    (?:///|#\[).*\n)*    pub fn (?P<name>\w+)(?s:.*?)^    \}\n", re.MULTILINE
)


def _merge(tree: Tree, file: str, ours: str) -> None:
    """Gives a type that the kernel has too the methods that it lacks."""
    text = tree[target(file)]
    for method in METHOD.finditer(ours):
        if re.search(rf"^    pub .*fn {method['name']}\b", text, re.MULTILINE):
            continue
        if not (block := re.search(r"^impl \w+ \{\n(?s:.*?)^(?=\}\n)", text, re.MULTILINE)):
            raise PlanError(f"{target(file)} has no impl block for {method['name']} of {file}")
        text = Edit(target(file), "\n" + method[0], after=block[0]).apply(text)
    tree[target(file)] = text


def _declare(tree: Tree, file: str, config: str, old_parent: str) -> None:
    """Repeats in the new parent what the file's own parent says of it."""
    parent, _, name = new_module(file).rpartition("::")
    old_name = imports.leaf(module_of(file))
    text = tree[module_file(parent)]

    old = next(line for line in rust.DECLARATION.finditer(old_parent) if line["name"] == old_name)
    condition = f"#[cfg(CONFIG_{config})]\n" if config else old["attributes"]
    line = f"{condition}{old['visibility'] or ''}mod {name};\n"
    if others := list(rust.DECLARATION.finditer(text)):
        text = text[: others[-1].end()] + line + text[others[-1].end() :]
    else:
        end = [match.end() for match in imports.STATEMENT.finditer(text) if not match["prefix"]][-1]
        text = f"{text[:end]}\n{line}{text[end:]}"

    exported = [
        name + path.removeprefix(old_name)
        for statement in imports.STATEMENT.finditer(old_parent)
        for path in imports.paths(statement["tree"])
        if statement["prefix"] == "pub " and imports.head(path) == old_name
    ]
    if exported and parent != "kernel":
        lines = condition + imports.statements(exported, "pub ")
        end = list(rust.DECLARATION.finditer(text))[-1].end()
        text = f"{text[:end]}\n{lines}{text[end + 1 :]}"
    tree[module_file(parent)] = rust.formatted(text)


def add(tree: Tree, file: str, text: str, config: str, old_parent: str) -> None:
    if tree.original(target(file)):
        _merge(tree, file, text)
        return
    tree[target(file)] = text
    if tree.original(target(parent_file(file))):
        _declare(tree, file, config or COMMON["configs"].get(crate_of(file), ""), old_parent)
