# SPDX-License-Identifier: GPL-2.0
"""Finds, removes and replaces pieces of formatted source.

A piece is a line, with what is indented under it and the comments and attributes above it: an item,
a field, a statement or a match arm. Code is compared by tokens, so layout, comments, visibility and
trailing commas do not count.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from .plan import PlanError

TOKEN = re.compile(
    r"//.*|/\*(?s:.*?)\*/|\bpub\b(?:\((?:crate|super|in [\w:]+)\))?|,(?=\s*(?://.*\s*)?[])}])"
    r"""|(?P<token>"(?s:\\.|[^\\"])*"|'(?:\\.|[^\\'])'|\w+|\.\.\.|::|\S)"""
)
GAP = "..."
DEPTH = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
LEAD = re.compile(r"//(?!!)|#\[|/\*.*\*/$")
CONTINUATION = re.compile(r"[])}{>]|where\b|\| ")

Span = tuple[int, int]


class Tokens(NamedTuple):
    words: list[str]
    starts: list[int]


@cache
def tokens(text: str) -> Tokens:
    found = [match for match in TOKEN.finditer(text) if match["token"]]
    return Tokens([match[0] for match in found], [match.start() for match in found])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _piece_at(text: str, position: int) -> Span:
    start = text.rfind("\n", 0, position) + 1
    first, *later = text[start:].splitlines(keepends=True)
    end = reached = start + len(first)
    for line in later:
        reached += len(line)
        if not line.strip():
            continue
        depth = _indent(line) - _indent(first)
        if depth < 0 or (depth == 0 and not CONTINUATION.match(line.lstrip())):
            break
        end = reached
    for line in reversed(text[:start].splitlines(keepends=True)):
        if _indent(line) != _indent(first) or not LEAD.match(line.strip()):
            break
        start -= len(line)
    return start, end


def _opens_line(text: str, position: int) -> bool:
    return not tokens(text[text.rfind("\n", 0, position) + 1 : position]).words


def at_indent(text: str, indent: int) -> Iterator[Span]:
    end = 0
    for line in re.finditer(rf"^ {{{indent}}}\w", text, re.MULTILINE):
        if line.start() >= end:
            start, end = _piece_at(text, line.start())
            yield start, end


def _find(text: str, selector: str, within: Span) -> Iterator[Span]:
    wanted, (words, starts) = tokens(selector).words, tokens(text)
    for index in range(bisect_left(starts, within[0]), bisect_left(starts, within[1])):
        if words[index : index + len(wanted)] == wanted and _opens_line(text, starts[index]):
            yield _piece_at(text, starts[index])


def without(text: str, spans: list[Span]) -> str:
    kept, position = [], 0
    for start, end in sorted(spans):
        kept.append(text[position:start])
        position = max(position, end)
    return re.sub(r"\n{3,}", "\n\n", "".join(kept) + text[position:]).rstrip("\n") + "\n"


def remove(text: str, selector: str) -> str:
    """Removes each piece that begins with `selector`.

    `A >> B` looks for B only within A. `*` is every item except modules and imports, and
    `* but A, B` spares those too.
    """
    spans = [(0, len(text))]
    if selector.startswith("*"):
        spared = ["mod", "use", *filter(None, selector.partition(" but ")[2].split(", "))]
        kept = {span for other in spared for span in _find(text, other, spans[0])}
        spans = [span for span in at_indent(text, 0) if span not in kept]
    else:
        for part in selector.split(" >> "):
            spans = [span for within in spans for span in _find(text, part, within)]
    if not spans:
        raise PlanError(f"nothing begins with {selector!r}")
    return without(text, spans)


def _match(words: list[str], index: int, wanted: list[str]) -> list[int] | None:
    """Where each of `wanted` begins in `words`, and where the last ends."""
    bounds = []
    for done, word in enumerate(wanted, 1):
        bounds.append(index)
        if word == GAP:
            depth = 0
            for end in range(index + 1, len(words)):
                if (depth := depth + DEPTH.get(words[end - 1], 0)) < 0:
                    break
                if depth == 0 and (rest := _match(words, end, wanted[done:])):
                    return bounds + rest
            return None
        if words[index : index + 1] != [word]:
            return None
        index += 1
    return [*bounds, index]


def replace(text: str, old: str, new: str) -> str:
    """Replaces each `old`. In it `...` is any balanced code, which `new` can repeat."""
    wanted, (words, starts) = tokens(old).words, tokens(text)
    result, position = "", 0

    def end_before(index: int) -> int:
        return starts[index - 1] + len(words[index - 1])

    for index, word in enumerate(words):
        if word != wanted[0] or starts[index] < position:
            continue
        if bounds := _match(words, index, wanted):
            filled = new
            for place in (place for place, part in enumerate(wanted) if part == GAP):
                gap = text[starts[bounds[place]] : end_before(bounds[place + 1])]
                filled = filled.replace(GAP, gap, 1)
            result += text[position : starts[index]] + filled
            position = end_before(bounds[-1])
    if not position:
        raise PlanError(f"nothing matches {old!r}")
    return result + text[position:]


def reword(text: str, old: str, new: str) -> str:
    """Replaces `old` in prose, wherever its lines break. In it `...` is any text."""
    space = r"(?:\s|//[/!]?)+"
    words = ("(?s:.*?)" if word == GAP else re.escape(word) for word in old.split())
    text, count = re.subn(space.join(words), lambda _: new, text)
    if count != 1:
        raise PlanError(f"{count} places match {old!r}")
    return re.sub(r"^ +\n| +$", "", text, flags=re.MULTILINE)
