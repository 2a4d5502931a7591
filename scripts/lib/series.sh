# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# A kernel tree with the patch series applied, and its builds. The caller has chosen a kernel.

WORK=$OUT/series

series_git() {
	in_root env GIT_COMMITTER_NAME=check GIT_COMMITTER_EMAIL=check@example.invalid \
		${GIT_INDEX_FILE:+GIT_INDEX_FILE="$GIT_INDEX_FILE"} git -C "$WORK/applied" "$@"
}

# Copies those of the files named on the input that the source has into the folder $1.
copy_from_source() {
	local file
	while read -r file; do
		[ ! -e "$SOURCE/$file" ] || [ -e "$1/$file" ] || (cd "$SOURCE" && cp --parents "$file" "$1")
	done
}

# A repository of the whole kernel takes minutes to make, so this one has just the files that the
# patches name. It gets the tag `base`, and one for the end of each series, named after that.
apply_series() {
	local series
	rm -rf "$WORK/applied"
	mkdir -p "$WORK/applied"
	sed -n 's,^+++ b/,,p' "$WORK"/patches/*/*.patch | copy_from_source "$WORK/applied"
	series_git init --quiet
	series_git add --force --all
	series_git commit --quiet --author 'check <check@example.invalid>' --message Linux
	series_git tag base
	for series in "$WORK"/patches/*; do
		series_git am --quiet --whitespace=error "$series"/*.patch
		series_git tag "${series##*/[0-9]-}"
	done
}

# Generates and applies the series, unless that was last done from the same files.
refresh_series() {
	local inputs
	inputs=$(cd "$TOP" && find K{config,build} Documentation/*.rst include rust scripts tools/series \
		tools/testing/selftests -type f -print0 | sort -z | xargs -0 sha256sum | digest)
	[ "$(cat "$WORK/inputs" 2>/dev/null)" != "$RELEASE $inputs" ] || return 0
	rm -rf "$WORK"/{inputs,patches}
	"$TOP/scripts/series" "$WORK/patches"
	apply_series
	echo "$RELEASE $inputs" >"$WORK/inputs"
}

link_source() { rm -rf "$TREE" "$TREE.index" && cp -al "$SOURCE" "$TREE"; }

# check_out COMMIT: rewrites only the files that differ, so that make does no more than it must.
# git replaces a file instead of writing to it, which leaves the source's link alone.
check_out() {
	local GIT_INDEX_FILE=$TREE.index before
	step "$TREE.done" "linking the kernel's source" link_source
	before=$(series_git ls-files)
	series_git --work-tree="$TREE" read-tree --reset -u "$1"
	copy_from_source "$TREE" <<<"$before"
}

# The patched tree, and a copy of the debug kernel's build folder, stand in for the originals at
# their paths. So make rebuilds only what the patches and the options change.
use_x86_build() {
	TREE=$WORK/linux-$RELEASE
	BUILD=$WORK/${KERNEL##*/}
	step "$BUILD.done" "copying the debug kernel's build" cp -aT "$KERNEL/build" "$BUILD"
	BUILD_FLAGS=(-C "$KERNEL/build")
	BUILD_MOUNTS=(--ro-bind "$TREE" "$SOURCE" --bind "$BUILD" "$KERNEL/build")
	BASE_CONFIG=$KERNEL/build/.config
	CONFIGURE=(olddefconfig)
}

# A small configuration in a tree of its own. Its objects are not linked, so they are not optimised.
use_arm64_build() {
	TREE=$WORK/linux-$RELEASE-arm64
	BUILD=$WORK/arm64-${KERNEL##*/}
	BUILD_FLAGS=(-C "$TREE" O="$BUILD" ARCH=arm64 KRUSTFLAGS=-Copt-level=0)
	BUILD_MOUNTS=()
	BASE_CONFIG=$TOP/tools/series/arm64.config
	CONFIGURE=(KCONFIG_ALLCONFIG="$BUILD/.config" allnoconfig)
	mkdir -p "$BUILD"
}

# series_make ARGUMENT...: fails on a warning too, and then removes what make would not repeat.
series_make() {
	local IN_ROOT_MOUNTS=("${BUILD_MOUNTS[@]}") status=0
	kernel_make "${BUILD_FLAGS[@]}" "$@" 2>&1 | tee -a "$BUILD.log" || status=$?
	if grep -i -A12 'warning[:[]' "$BUILD.log"; then
		rm -rf "$BUILD"/{rust/kernel.o,rust/helpers/helpers.o,drivers/infiniband/rust}
		status=1
	fi
	# After an interruption the log stays, for the next run to read.
	[ "$status" -gt 128 ] || rm "$BUILD.log"
	return "$status"
}

# configure OPTION=VALUE...: the build's base options with these changes, as far as they exist.
# Kconfig is slow, so it runs only if those or the checked-out Kconfig files have changed.
configure() {
	local inputs
	inputs="$* $(GIT_INDEX_FILE=$TREE.index series_git ls-files --stage '*Kconfig*' |
		cat - "$BASE_CONFIG" | digest)"
	[ "$(cat "$BUILD.configured" 2>/dev/null)" != "$inputs" ] || return 0
	rm -f "$BUILD.configured"
	{ cat "$BASE_CONFIG" && printf 'CONFIG_%s\n' "$@"; } |
		tac | awk -F'[ =]' '!seen[$1 == "#" ? $2 : $1]++' | tac >"$BUILD/.config"
	series_make -s "${CONFIGURE[@]}"
	echo "$inputs" >"$BUILD.configured"
}

# The options turn NET_UDP_TUNNEL from m to y, and a header that all networking code includes names
# it. But that is only in IS_ENABLED(), so let make believe that it has not changed.
spare_network_code() {
	local stamp=include/config/NET_UDP_TUNNEL
	series_make -s syncconfig
	touch -r "$KERNEL/build/$stamp" "$BUILD/$stamp"
}

# require OPTION=VALUE...
require() {
	local option
	for option in "$@"; do
		grep -qx "CONFIG_$option" "$BUILD/.config" || die "Kconfig dropped $option"
	done
}

# Makes the last x86 build the one that `scripts/vm --kernel series` boots.
install_series_kernel() {
	local folder=$WORK/kernel
	rm -rf "$folder"
	mkdir -p "$folder/build"
	series_make -s INSTALL_MOD_PATH="$folder/install" modules_install
	mv "$folder/install/lib/modules/$KERNEL_RELEASE" "$folder/modules"
	cp "$BUILD/.config" "$BUILD/vmlinux" "$folder/build/"
	cp "$BUILD/arch/x86/boot/bzImage" "$folder/vmlinuz"
	KERNEL=$folder pack_modules
}
