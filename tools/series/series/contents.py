# SPDX-License-Identifier: GPL-2.0
"""Gives each file of the checkout to a patch, also one that the plan does not name."""

import re
import sys
from fnmatch import fnmatch

from .placement import HELPERS, crate_of, is_generic, module_of, parent_file
from .plan import COMMON, TOP, Patch, PlanError


def note(text: str) -> None:
    print(f"[series] note: {text}", file=sys.stderr)


def _matching(patterns: list[str]) -> list[str]:
    paths = (path for pattern in patterns for path in sorted(TOP.glob(pattern)) if path.is_file())
    files = (str(path.relative_to(TOP)) for path in paths)
    return [
        file
        for file in files
        if not any(fnmatch(file, pattern) for pattern in COMMON["never"])
        # Those are taken apart, a wrapper at a time.
        and not (file.startswith(HELPERS) and is_generic(file))
    ]


def _first_user(file: str, patches: list[Patch]) -> Patch | None:
    """The first patch that spells out the name of the module in `file`."""
    name = re.compile(rf"\b{module_of(file).rpartition('::')[2]}::")
    for patch in patches:
        users = (user for user in patch.files if user != parent_file(file))
        if any(name.search((TOP / user).read_text()) for user in users):
            return patch
    return None


def _home(file: str, patches: list[Patch]) -> Patch:
    crate, parent = crate_of(file), parent_file(file)
    if is_generic(file) and (user := _first_user(file, patches)):
        return user
    with_parent = [patch for patch in patches if parent in patch.files and file.endswith(".rs")]
    with_crate = [patch for patch in patches if crate in map(crate_of, patch.files)]
    if with_parent and (is_generic(file) or parent_file(parent) != parent):
        return with_parent[0]
    if crate and with_crate:
        return with_crate[-1]
    raise PlanError(f"no patch has {file} or any other file of its crate")


def assign(patches: list[Patch]) -> None:
    """A file goes to the first patch with a pattern that matches it."""
    taken: set[str] = set()
    for patch in patches:
        for pattern in patch.files:
            if not _matching([pattern]):
                note(f"nothing matches {pattern}")
        patch.files = [file for file in dict.fromkeys(_matching(patch.files)) if file not in taken]
        taken.update(patch.files)
    for file in sorted(set(_matching(COMMON["always"])) - taken, key=len):
        patch = _home(file, patches)
        patch.files.append(file)
        note(f"the plan does not name {file}, so it joins '{patch.subject}'")
