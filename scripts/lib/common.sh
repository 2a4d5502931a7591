# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Paths and cached steps, shared by the scripts that use the cache.

TOP=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=${RDMA_RUST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rdma-rust}
SUITE=trixie

# shellcheck source=scripts/lib/base.sh
. "$TOP/scripts/lib/base.sh"

digest() { sha256sum | cut -c1-12; }

# Prints the words of a list file, without its comments.
list_words() { sed 's/#.*//' "$1" | tr -s ' \n' '\n' | grep .; }

as_root() {
	if [ "$(id -u)" -eq 0 ]; then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		die "'$1' needs root, and sudo is missing" "install sudo, or run this once as root"
	fi
}

# stop_tree PID
#
# Background commands ignore Ctrl-C. sudo passes a signal on only if it comes from another group.
stop_tree() {
	local children child
	children=$(pgrep -P "$1") || true
	setsid --wait kill "$1" 2>/dev/null || true
	for child in $children; do stop_tree "$child"; done
}

# step STAMP TITLE FUNCTION...
#
# Runs FUNCTION unless STAMP exists. The stamp is written last, so an interrupted step runs again,
# and a lock makes a second caller wait for the first.
step() {
	local stamp=$1 title=$2
	shift 2
	[ ! -e "$stamp" ] || return 0
	mkdir -p "${stamp%/*}" || die "cannot write to $CACHE" "set RDMA_RUST_CACHE to a writable folder"
	(
		flock -n 9 || { say "waiting for another run: $title" && flock 9; }
		[ ! -e "$stamp" ] || exit 0
		say "$title"
		local start=$SECONDS worker
		"$@" >"$stamp.log" 2>&1 </dev/null &
		worker=$!
		trap 'stop_tree "$worker"; exit 130' INT TERM
		until timeout --foreground 30 tail --pid="$worker" -s 0.1 -f /dev/null; do
			say "  $((SECONDS - start)) s: $(tail -n1 "$stamp.log" | cut -c1-70)"
		done
		if ! wait "$worker"; then
			tail -n 20 "$stamp.log" >&2
			die "failed: $title" "mend the cause above and run again; the whole log is $stamp.log"
		fi
		touch "$stamp"
		say "  done in $((SECONDS - start)) s"
	) 9>"$stamp.lock"
}

# root_packages full|small
root_packages() {
	local list=$TOP/scripts/config/packages
	if [ "$1" = full ]; then list_words "$list"; else list_words <(grep -v development$ "$list"); fi
}

# The full root, once it is there, serves for the small one too.
FULL_ROOT=$CACHE/root-$(root_packages full | digest)
ROOT=$FULL_ROOT
[ -e "$ROOT.done" ] || ROOT=$CACHE/root-$(root_packages small | digest)
