# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# This checkout's modules, built for the kernel that `use_kernel` chose.

# make_modules FOLDER [MAKE_ARGUMENT...]
make_modules() {
	local folder=$1
	shift
	[[ $KERNEL_RELEASE != *-debug ]] || set -- CONFIG_RDMA_RUST_KUNIT_TEST=y "$@"
	mkdir -p "$folder"
	(
		flock 9
		# Without a vmlinux there is no base for BTF.
		kernel_make -s -C "$KERNEL/build" M="$TOP" MO="$folder" CONFIG_DEBUG_INFO_BTF_MODULES= "$@" >&2
	) 9>"$folder.lock"
}

# Builds what is stale, and sets MODULES to the folder that holds the .ko files.
build_modules() {
	MODULES=$OUT/${KERNEL##*/}
	rm -f "$MODULES/fresh"
	make_modules "$MODULES" "$@" modules || die "the modules did not build"
}

# Likewise, but without the seconds that kbuild takes to find that nothing has changed.
refresh_modules() {
	local inputs
	MODULES=$OUT/${KERNEL##*/}
	inputs=$(find "$TOP"/{K*,Makefile*,include,rust,scripts} "$KERNEL.done" -type f -printf '%p %C@\n' | digest)
	[ "$(cat "$MODULES/fresh" 2>/dev/null)" != "$inputs" ] || return 0
	build_modules
	echo "$inputs" >"$MODULES/fresh"
}

# Clippy gets a folder of its own, or each switch between it and rustc would rebuild everything.
lint_modules() {
	make_modules "$OUT/${KERNEL##*/}-clippy" CLIPPY=1 KRUSTFLAGS=-Dwarnings "$@" modules
}
