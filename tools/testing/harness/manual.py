# SPDX-License-Identifier: GPL-2.0
"""The commands that the manual shows."""

import re
import textwrap

from .machine import TOP

# Tests run as root, and the root has no sudo.
SUDO = 'sudo() { "$@"; }\n'


def commands(page: str) -> list[str]:
    """A page's literal blocks. A test that unpacks them all fails when the page gains one."""
    text = (TOP / "Documentation" / f"{page}.rst").read_text()
    blocks = re.findall(r"::\n\n((?:    .*\n)+)", text)
    return [SUDO + textwrap.dedent(block) for block in blocks]
