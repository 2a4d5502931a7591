# SPDX-License-Identifier: GPL-2.0
"""The checkout's files as they are after each patch.

After the last they are as in the checkout. Each earlier state follows from undoing one patch.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, reduce

from . import imports, items, pieces, rust
from .placement import child_file, crate_of, crate_root, parent_file
from .plan import COMMON, DATA, TOP, Patch, PlanError, Series, original

Files = dict[str, str]
EXAMPLE = re.compile(r"^ *///\n */// # Examples\n(?: *///.*\n)+", re.MULTILINE)
LINK = re.compile(r"\[(?P<text>`(?P<path>[\w:]+)[!()]*`)\](?:\((?P<target>[\w:@]+)\))?(?![(:])")


def _undo_in(file: str, text: str, patch: Patch) -> str:
    if file in patch.rewrites:
        return (DATA / "earlier" / patch.rewrites[file]).read_text()
    for selector in patch.adds.get(file, []):
        if selector.startswith("use "):
            text = imports.without(text, {selector.removeprefix("use ")})
        else:
            text = pieces.remove(text, selector)
    for before, after in patch.changes.get(file, []):
        text = pieces.replace(text, after, before)
    for before, after in patch.rewords.get(file, []):
        text = pieces.reword(text, after, before)
    return rust.formatted(text) if file.endswith(".rs") and file in patch.changes else text


def _undo(files: Files, patch: Patch) -> Files:
    earlier = {file: text for file, text in files.items() if file not in patch.files}
    for file in patch.adds | patch.changes | patch.rewords | patch.rewrites:
        try:
            if file not in earlier:
                raise PlanError("no earlier patch has this file")
            earlier[file] = _undo_in(file, earlier[file], patch)
        except PlanError as error:
            raise PlanError(f"'{patch.subject}', {file}: {error}") from None
    return earlier


@cache
def _imported(text: str) -> dict[str, str]:
    statements = imports.STATEMENT.finditer(text)
    return {imports.leaf(path): path for use in statements for path in imports.paths(use["tree"])}


def _exists(path: str, file: str, files: Files) -> bool:
    """Whether `path`, as seen from `file`, leads to nothing that is still to come."""
    head, _, rest = path.partition(" as ")[0].partition("::")
    module = {"crate": crate_root(crate_of(file)), "self": file, "super": parent_file(file)}
    if head in _imported(files[file]) and imports.head(_imported(files[file])[head]) != head:
        return _exists(f"{_imported(files[file])[head].partition(' as ')[0]}::{rest}", file, files)
    if found := module.get(head) or child_file(file, head):
        return found in files and (not rest or _exists(rest, found, files))
    return head in items.names(files[file]) or head not in items.names(original(file))


def _tidy(file: str, files: Files, absent: set[str]) -> str:
    """Drops the modules, imports, links and examples that lead nowhere yet, and idle imports."""

    def example(match: re.Match[str]) -> str:
        return "" if items.mentions(match[0].replace("///", "")) & absent else match[0]

    text = EXAMPLE.sub(example, files[file])
    idle = items.free_names(original(file)) - items.free_names(text)
    dropped = {name for name, path in _imported(text).items() if not _exists(path, file, files)}
    text = imports.without(imports.without(text, dropped), idle - {"*"}, only_private=True)
    text = rust.DECLARATION.sub(
        lambda line: line[0] if child_file(file, line["name"]) in files else "", text
    )
    text = items.EMPTY_IMPL.sub("", text)
    members = items.names(original(file)) - items.names(text)

    def link(match: re.Match[str]) -> str:
        path = (match["target"] or match["path"]).rpartition("@")[2]
        is_gone = imports.head(path) in idle & _imported(files[file]).keys()
        is_gone |= f".{imports.leaf(path)}" in members or not _exists(path, file, files)
        return match["text"] if is_gone else match[0]

    text = LINK.sub(link, text)
    return text if text == original(file) else rust.formatted(text)


@cache
def _tidied_crate(texts: frozenset[tuple[str, str]]) -> Files:
    files = dict(texts)
    folder = (TOP / crate_root(crate_of(min(files)))).parent
    whole = (items.names(original(str(path.relative_to(TOP)))) for path in folder.rglob("*.rs"))
    names = set().union(*whole) - set().union(*map(items.names, files.values()))
    # A plain word in an example is more often one of its variables than a function.
    absent = {name for name in names if not name[:1].islower()} - {""}
    return {file: _tidy(file, files, absent) for file in files}


def _tidied(files: Files) -> Files:
    crates = defaultdict(list)
    for file, text in files.items():
        if file.endswith(".rs"):
            crates[crate_of(file)].append((file, text))
    tidied = dict(files)
    for texts in crates.values():
        tidied |= _tidied_crate(frozenset(texts))
    return tidied


def _unused(files: Files) -> dict[str, set[tuple[str, frozenset[str]]]]:
    code = {file: text for file, text in _tidied(files).items() if file.endswith(".rs")}
    library = {
        file
        for file in code
        if crate_of(file) in COMMON["on_demand"] and not file.endswith("/tests.rs")
    }
    unused = items.unused(code, library)
    return {file: {(item.name, item.owners) for item in unused[file]} for file in unused}


def _unshaken(patches: list[Patch]) -> list[Files]:
    states = [{file: original(file) for patch in patches for file in patch.files}]
    for file, selectors in COMMON["omitted"].items():
        states[0][file] = reduce(pieces.remove, selectors, states[0][file])
    for patch in patches[:0:-1]:
        states.append(_undo(states[-1], patch))
    return states[::-1]


def states(all_series: list[Series]) -> Iterator[Files]:
    """An abstraction has only those items that something uses by the end of the series."""
    whole = _unshaken([patch for series in all_series for patch in series.patches])
    held_back: dict[str, set[tuple[str, frozenset[str]]]] = {}
    for series in all_series:
        own, whole = whole[: len(series.patches)], whole[len(series.patches) :]
        unused = _unused(own[-1])
        for patch, files in zip(series.patches, own, strict=True):
            for file in patch.extends:
                if not held_back.get(file, set()) - unused.get(file, set()):
                    raise PlanError(f"'{patch.subject}' has nothing to extend {file} with")
            held_back |= {file: unused[file] for file in unused.keys() & patch.files}
            held_back |= {file: unused[file] for file in patch.extends}
            shaken = dict(files)
            for file, keys in held_back.items():
                found = items.items(files[file])
                if spans := [item.span for item in found if (item.name, item.owners) in keys]:
                    shaken[file] = pieces.without(files[file], spans)
            yield _tidied(shaken)
        due = {file: keys - unused[file] for file, keys in held_back.items()}
        if late := {file: sorted(name for name, _ in due[file]) for file in due if due[file]}:
            raise PlanError(f"{series.name} uses these, but no patch `extends` their file: {late}")
