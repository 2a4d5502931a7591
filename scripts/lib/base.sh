# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# What all scripts share, also those that the package ships.

say() { printf '[%s] %s\n' "${0##*/}" "$*" >&2; }

# older VERSION OTHER
older() { ! printf '%s\n' "$2" "$1" | sort --version-sort --check=quiet; }

# source_package KDIR: prints the name of Debian's package with the source of that kernel.
source_package() { echo "linux-source-$(cut -d. -f1,2 "$1/include/config/kernel.release")"; }

# die CAUSE [CURE]
die() {
	say "error: $1"
	[ $# -lt 2 ] || say "to fix it: $2"
	exit 1
}
