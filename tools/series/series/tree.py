# SPDX-License-Identifier: GPL-2.0
"""The kernel's tree, with changes that are only in memory."""

from pathlib import Path


class Tree(dict[str, str]):
    """Holds the changed files. Any other reads as in the source, or as empty."""

    def __init__(self, source: Path) -> None:
        super().__init__()
        self.source = source

    def original(self, file: str) -> str:
        path = self.source / file
        return path.read_text() if path.exists() else ""

    def __missing__(self, file: str) -> str:
        return self.original(file)

    def insert_sorted(self, file: str, line: str, prefix: str) -> None:
        """Adds `line` in order among the lines that begin with `prefix`, unless it is there."""
        lines = self[file].splitlines(keepends=True)
        if line in lines:
            return
        peers = [index for index, peer in enumerate(lines) if peer.startswith(prefix)]
        earlier = [index + 1 for index in peers if lines[index] < line]
        lines.insert(earlier[-1] if earlier else peers[0], line)
        self[file] = "".join(lines)
