# SPDX-License-Identifier: GPL-2.0
"""The files in tools/series/plan, which say what goes where, and in which patch."""

import re
import tomllib
from collections import Counter
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

DATA = Path(__file__).resolve().parents[1]
TOP = DATA.parents[1]
COMMON = tomllib.loads((DATA / "plan/common.toml").read_text())


class PlanError(Exception):
    """The plan no longer fits the checkout or the kernel."""


@dataclass
class Edit:
    """Puts `text` before or after the one place in `file` that matches, or replaces that."""

    file: str
    text: str
    before: str = ""
    after: str = ""
    replace: str = ""

    def apply(self, old: str) -> str:
        anchor = self.before or self.after or self.replace
        if old.count(anchor) != 1:
            raise PlanError(f"{self.file} has {old.count(anchor)} places that match {anchor!r}")
        return old.replace(anchor, self.after + self.text + self.before)


@dataclass
class Patch:
    subject: str
    message: str
    # The files of the checkout that start here. CRATE/FILE is short for rust/LAYER/CRATE/FILE.
    files: list[str] = field(default_factory=list)
    # Earlier files of the abstractions, which gain what this series is the first to use.
    extends: list[str] = field(default_factory=list)
    # For earlier files, the pieces that they gain here. `pieces.remove` has the syntax.
    adds: dict[str, list[str]] = field(default_factory=dict)
    # For earlier files, pairs of code before and after this patch. See `pieces.replace`.
    changes: dict[str, list[list[str]]] = field(default_factory=dict)
    # The same for comments and the manual. See `pieces.reword`.
    rewords: dict[str, list[list[str]]] = field(default_factory=dict)
    # For earlier files, the file in tools/series/earlier with their whole text before this patch.
    rewrites: dict[str, str] = field(default_factory=dict)
    # Changes to the kernel's own files.
    edits: list[Edit] = field(default_factory=list)
    # The module that is linked from this patch on. Until then its crates are only compiled.
    enables: str = ""
    # The option under which this patch's modules of the kernel crate are compiled.
    config: str = ""
    # The headers that the kernel's bindings gain.
    headers: list[str] = field(default_factory=list)


@dataclass
class Series:
    name: str
    subject: str
    cover: str
    patches: list[Patch]


@cache
def _path(name: str) -> str:
    for path in (TOP / name, *TOP.glob(f"rust/*/{name}")):
        if path.is_file():
            return str(path.relative_to(TOP))
    raise PlanError(f"the checkout has no {name}")


@cache
def original(file: str) -> str:
    return (TOP / file).read_text()


def substituted(file: str, text: str) -> str:
    for rule in COMMON["substitutions"]:
        if re.search(rule["files"], file):
            text = re.sub(rule["pattern"], rule["text"], text, flags=re.MULTILINE)
    return text


def _patch(fields: dict[str, Any]) -> Patch:
    for key in fields.keys() & {"files", "extends"}:
        fields[key] = [_path(name) for name in fields[key]]
    for key in fields.keys() & {"adds", "changes", "rewords", "rewrites"}:
        fields[key] = {_path(name): value for name, value in fields[key].items()}
    edits = [Edit(**edit) for edit in fields.pop("edit", [])]
    return Patch(**fields, edits=edits)


def _series(path: Path) -> Series:
    fields = tomllib.loads(path.read_text())
    patches = [_patch(patch) for patch in fields.pop("patch")]
    if len(patches) > fields.pop("most_patches", len(patches)):
        raise PlanError(f"{path.name} has too many patches")
    return Series(path.stem, **fields, patches=patches)


def _check_files(patches: list[Patch]) -> None:
    named = Counter(file for patch in patches for file in patch.files)
    paths = (path for pattern in COMMON["wanted"] for path in TOP.glob(pattern))
    for file in sorted({str(path.relative_to(TOP)) for path in paths} | named.keys()):
        if named[file] > 1:
            raise PlanError(f"{named[file]} patches name {file}")
        if not named[file] and not any(fnmatch(file, other) for other in COMMON["unwanted"]):
            raise PlanError(f"no patch names {file}")


def load() -> list[Series]:
    all_series = [_series(path) for path in sorted(DATA.glob("plan/[0-9]-*.toml"))]
    _check_files([patch for series in all_series for patch in series.patches])
    return all_series
