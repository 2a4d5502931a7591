# SPDX-License-Identifier: GPL-2.0
"""Sphinx's settings, for `make doc`."""

project = "RDMA in Rust"
exclude_patterns = ["output"]
highlight_language = "none"
html_show_copyright = False
nitpicky = True
