# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# What all scripts share, also those that the package ships.

SERIES=7.3
SOURCE_ARCHIVE=/usr/src/linux-source-$SERIES.tar.xz

say() { printf '[%s] %s\n' "${0##*/}" "$*" >&2; }

# die CAUSE [CURE]
die() {
	say "error: $1"
	[ $# -lt 2 ] || say "to fix it: $2"
	exit 1
}
