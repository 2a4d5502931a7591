# SPDX-License-Identifier: GPL-2.0
"""The files in tools/series that say what goes where, and in which patch."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

DATA = Path(__file__).resolve().parents[1]
TOP = DATA.parents[1]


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
    # Patterns. `contents.assign` turns them into the names of files in the checkout.
    files: list[str] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    # The module that is built from this patch on.
    enables: str = ""
    # The option under which this patch's modules of the kernel crate are compiled.
    config: str = ""
    # Headers for the kernel's bindings that would otherwise come with their crate's first patch.
    headers: list[str] = field(default_factory=list)


@dataclass
class Series:
    name: str
    subject: str
    cover: str
    patches: list[Patch]


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA / f"{name}.toml").read_text())


def _patch(fields: dict[str, Any]) -> Patch:
    edits = [Edit(**edit) for edit in fields.pop("edit", [])]
    return Patch(**fields, edits=edits)


def load(name: str) -> Series:
    fields = _read(name)
    patches = [_patch(patch) for patch in fields.pop("patch")]
    return Series(name, **fields, patches=patches)


COMMON = _read("common")
