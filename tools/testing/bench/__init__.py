# SPDX-License-Identifier: GPL-2.0
"""`make bench`: the C stack, ours and TCP side by side."""
