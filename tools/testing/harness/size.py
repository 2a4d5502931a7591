# SPDX-License-Identifier: GPL-2.0
"""The size of the long tests."""

import math
import os


def scaled(full: int) -> int:
    """A number of rounds or seconds, of which SCALE in the environment leaves a fraction."""
    return math.ceil(full * float(os.environ.get("SCALE") or 1))
