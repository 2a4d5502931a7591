# SPDX-License-Identifier: GPL-2.0
"""The items of a Rust file, and which of them have a user.

Use is judged by names alone. So an item can seem used because of a namesake, but never unused
while something needs it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from . import imports, pieces
from .placement import crate_of

NAMED = re.compile(
    r"(?:const |unsafe |extern \"C\" )*(?:fn|struct|enum|trait|type|const|static|macro_rules !) "
    r"(\w+)"
)
IMPL = re.compile(r"(?:unsafe )?impl (?:.*?(?P<trait>\w+) for )?.*?(?P<type>[A-Z]\w*)|impl ")
EMPTY_IMPL = re.compile(r"^(?://.*\n)*impl\b(?:(?! for )[^{])*\{\s*\}\n", re.MULTILINE)


@dataclass(frozen=True)
class Item:
    span: pieces.Span
    # Empty for an implementation of a trait, or the call of a macro. A member's starts with a dot.
    name: str
    # The type and the trait that it belongs to.
    owners: frozenset[str]
    mentions: frozenset[str]
    is_public: bool = False


@cache
def mentions(text: str) -> frozenset[str]:
    """The names in the code. One that follows a dot or a path also counts with a dot in front."""
    words = ["", "", *pieces.tokens(text).words]
    found = set()
    for before, mark, word in zip(words, words[1:], words[2:], strict=False):
        if (before, mark) != ("bindings", "::"):
            found |= {word, f".{word}"} if mark in (".", "::") else {word}
    return frozenset(found)


def _head(code: str) -> str:
    """The start of an item, without its attributes."""
    return " ".join(pieces.tokens(re.sub(r"(?m)^ *#\[.*\]$", "", code)).words[:80])


def _is_public(code: str) -> bool:
    return bool(re.match(r"(\s*(//|#\[).*\n)*\s*(pub |#\[macro_export)", code))


def _items(text: str) -> Iterator[Item]:
    for start, end in pieces.at_indent(text, 0):
        code = text[start:end]
        head = _head(code)
        if named := NAMED.match(head):
            yield Item((start, end), named[1], frozenset(), mentions(code), _is_public(code))
            continue
        head = head.partition("{")[0].replace("- >", "")
        while (shorter := re.sub(r"<[^<>]*> ?", "", head)) != head:
            head = shorter
        if not (impl := IMPL.match(head)):
            if not head.startswith(("use ", "mod ")) or " as " in code:
                yield Item((start, end), "", frozenset(), mentions(code))
            continue
        owners = frozenset(filter(None, impl.groups()))
        if impl["trait"]:
            yield Item((start, end), "", owners, mentions(code))
            continue
        bounds = mentions(code[: code.index("{\n")] if "{\n" in code else code)
        for first, last in pieces.at_indent(code, 4):
            member, span = code[first:last], (start + first, start + last)
            name = f".{named[1]}" if (named := NAMED.match(_head(member))) else ""
            yield Item(span, name, owners, mentions(member) | bounds, _is_public(member))


@cache
def items(text: str) -> list[Item]:
    return list(_items(text))


@cache
def names(text: str) -> frozenset[str]:
    return frozenset(item.name for item in items(text))


def unused(code: dict[str, str], library: set[str]) -> dict[str, list[Item]]:
    """For each file of `library`, the items that nothing in the rest of `code` leads to."""
    used = {crate_of(file): {""} for file in code}
    exported = {""}

    def note(file: str, found: frozenset[str]) -> None:
        used[crate_of(file)] |= found
        own = {name for name in names(code[file]) if not name.startswith(".")}
        exported.update(found - own)

    def is_used(file: str, item: Item) -> bool:
        def has_user(name: str, is_public: bool) -> bool:
            return name in used[crate_of(file)] or (is_public and name in exported)

        owners = (owner for owner in items(code[file]) if owner.name in item.owners)
        return has_user(item.name, item.is_public) and all(
            has_user(owner.name, owner.is_public) for owner in owners
        )

    for file in code.keys() - library:
        note(file, mentions(code[file]))
    left = {file: list(items(code[file])) for file in library}
    while found := [(file, item) for file in left for item in left[file] if is_used(file, item)]:
        for file, item in found:
            left[file].remove(item)
            note(file, item.mentions)
    return left


@cache
def free_names(text: str) -> frozenset[str]:
    """The names that an import could be there for."""
    words = ["", "", *pieces.tokens(imports.STATEMENT.sub("", text)).words, ""]
    return frozenset(
        word
        for before, mark, word, after in zip(words, words[1:], words[2:], words[3:], strict=False)
        if mark != "::" and (mark != "." or before == ".") and (after != ":" or word[0].isupper())
    )
