# SPDX-License-Identifier: GPL-2.0
"""Turns the checkout into patches for Linux."""
