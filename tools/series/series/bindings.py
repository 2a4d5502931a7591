# SPDX-License-Identifier: GPL-2.0
"""Shares out bindgen's input: headers, and the wrappers that `support` and `net` need."""

import re
from functools import cache
from pathlib import Path

from .placement import DISSOLVED, HELPERS, crate_of
from .plan import COMMON, TOP, PlanError
from .tree import Tree

HEADER = "include/bindings.h"
KERNEL_HEADER = "rust/bindings/bindings_helper.h"
SECTION = re.compile(r"^/\* (?P<crate>\w+) \*/\n(?P<lines>(?:#.*\n)+)\n", re.MULTILINE)
CONSTANT = re.compile(r"^static (const [\w ]+) RDMA_CONST_(\w+)( =[^;]*;\n)", re.MULTILINE)
KERNEL_CONSTANT = re.compile(r"^const (?:gfp_t|size_t) RUST_CONST_HELPER_[^;]*;\n", re.MULTILINE)
WRAPPER = re.compile(
    r"^(?P<comment>/\*[^/]*\*/\n)?(?P<type>\w.*)rdma_helper_(?P<name>\w+)"
    r"\((?P<parameters>[^{]*)\)\n(?P<body>\{\n(?s:.*?)^\}\n)",
    re.MULTILINE,
)


def rdma_header(files: dict[str, str], kernels: set[str]) -> str:
    """The sections for the crates in `files`, without the headers that the kernel is to bind."""
    crates = set(map(crate_of, files)) - {"support"} | {"rdma"}
    text = SECTION.sub(lambda section: section[0] * (section["crate"] in crates), files[HEADER])
    return re.sub(r"#include <(.*)>\n", lambda line: line[0] * (line[1] not in kernels), text)


def add_header(tree: Tree, header: str) -> None:
    prefix = f"#include <{header.partition('/')[0]}/"
    tree.insert_sorted(KERNEL_HEADER, f"#include <{header}>\n", prefix)


@cache
def _bindings_in(text: str) -> set[str]:
    return set(re.findall(r"\bbindings::(\w+)", text))


@cache
def _kernel_wrappers(source: Path) -> set[str]:
    texts = (path.read_text() for path in source.glob("rust/helpers/**/*.c"))
    return {name for text in texts for name in re.findall(r"\brust_helper_(\w+)\(", text)}


def _kernel_wrapper(wrapper: re.Match[str]) -> str:
    lines = [f"{wrapper['type']}rust_helper_{wrapper['name']}("]
    column = len(lines[0])
    parameters = [f"{parameter.strip()}," for parameter in wrapper["parameters"].split(",")]
    lines[0] += parameters[0]
    for parameter in parameters[1:]:
        if len(f"{lines[-1]} {parameter}".expandtabs()) <= 80:
            lines[-1] += f" {parameter}"
        else:
            lines.append("\t" * (column // 8) + " " * (column % 8) + parameter)
    signature = "\n".join(lines).removesuffix(",") + ")"
    separator = " " if len(f"__rust_helper {signature}") <= 80 else "\n"
    body = wrapper["body"].replace("rdma_helper_", "rust_helper_")
    return f"\n{wrapper['comment'] or ''}__rust_helper{separator}{signature}\n{body}"


def _add_wrapper(tree: Tree, wrapper: re.Match[str], origin: Path) -> None:
    name = f"{origin.stem}:{wrapper['name']}"
    if not (home := next((it for it in COMMON["helpers"] if re.search(it["names"], name)), None)):
        raise PlanError(f"no entry of `helpers` matches {name}")
    file = f"rust/helpers/{home['file']}"
    headers = home.get("headers") or re.findall(r"#include <(.*)>", origin.read_text())
    if not tree[file]:
        tree[file] = f"// SPDX-License-Identifier: GPL-2.0\n\n#include <{headers[0]}>\n"
        line = f'#include "{home["file"]}"\n'
        tree.insert_sorted("rust/helpers/helpers.c", line, '#include "')
    for header in headers:
        tree.insert_sorted(file, f"#include <{header}>\n", "#include <")
    if config := home.get("config"):
        begin, end = f"\n#ifdef CONFIG_{config}\n", "\n#endif\n"
        text = tree[file].removesuffix(end) if begin in tree[file] else tree[file] + begin
        tree[file] = text + _kernel_wrapper(wrapper) + end
    else:
        tree[file] += _kernel_wrapper(wrapper)


def add_wrappers(tree: Tree, files: dict[str, str]) -> None:
    """A wrapper or a constant comes with the first code that names it."""
    used = set().union(*map(_bindings_in, files.values()))
    for origin in sorted((TOP / HELPERS).glob("*.c")):
        if crate_of(f"{HELPERS}/{origin.name}") not in DISSOLVED:
            continue
        for wrapper in WRAPPER.finditer(origin.read_text()):
            if wrapper["name"] in used and wrapper["name"] not in _kernel_wrappers(tree.source):
                _add_wrapper(tree, wrapper, origin)
        for kind, name, value in CONSTANT.findall(origin.read_text()):
            if name in used and f"RUST_CONST_HELPER_{name} " not in tree[KERNEL_HEADER]:
                line = f"{kind} RUST_CONST_HELPER_{name}{value}"
                last = KERNEL_CONSTANT.findall(tree[KERNEL_HEADER])[-1]
                tree[KERNEL_HEADER] = tree[KERNEL_HEADER].replace(last, last + line)
