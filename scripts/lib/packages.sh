# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# The packages that a user adds to a guest. They form a disk that lies over the Debian root.

# A package's scripts need to be root, which in a guest they can be for any user.
install_layer() {
	local work=$LAYER.work
	download "$work" "$SUITE" "$HOST_ARCH" --no-remove "${packages[@]}"
	"$TOP/scripts/vm" --stack "$stack" --memory "$memory" --write "$work" -- \
		"$TOP/scripts/guest/install-packages" "$work/archives" "$work/layer"
	mv "$work/layer" "$LAYER"
	rm -rf "$work"
}

unpack_layer() {
	unpack_foreign "$LAYER.work" "${packages[@]}"
	in_root mkfs.erofs --quiet --all-root "$LAYER" "$LAYER.work"
	rm -rf "$LAYER.work"
}

# Sets LAYER to the disk with the packages, if there are any.
use_packages() {
	local make_layer=install_layer
	[ -z "$CROSS" ] || make_layer=unpack_layer
	LAYER=''
	[ ${#packages[@]} -gt 0 ] || return 0
	LAYER=$GUEST_ROOT.packages/$(printf '%s\n' "${packages[@]}" | sort -u | digest).erofs
	step "$LAYER.done" "adding packages: ${packages[*]}" "$make_layer"
}
