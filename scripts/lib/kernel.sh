# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# The guests' kernels. Each has a folder with `build`, `vmlinuz`, `modules` and `modules.erofs`.

# Those of the cards that QEMU emulates, apart from virtio's.
CARD_DRIVERS=(intel/e1000 intel/e1000e intel/igb)

# The status of a script whose kernel the mirror does not have.
NOT_IN_MIRROR=77

kernel_archive() { archive "$CACHE/apt$CHOICE" "$@"; }

# kernel_packages RELEASE VERSION
kernel_packages() {
	printf "%s=$2\n" "linux-source-$(cut -d. -f1,2 <<<"$1")" \
		linux-{binary-unsigned,modules,base,headers}-"$1"
}

# Prints the releases of the chosen flavour that the index has, the newest first.
list_releases() {
	kernel_archive apt-cache pkgnames linux-binary-unsigned- |
		sed -n "s/^linux-binary-unsigned-\([0-9.]*+deb[0-9]*-$FLAVOUR\)$/\1/p" | sort -rV
}

# Prints the packages of the chosen series' newest kernel for which they all exist, if any.
newest_packages() {
	local release version package series=${RDMA_RUST_LINUX#sid}
	for release in $(list_releases); do
		[[ $release == ${series:+${series}[.+]}* ]] || continue
		version=$(kernel_archive apt-cache show --no-all-versions "linux-binary-unsigned-$release" |
			sed -n 's/^Version: //p')
		for package in $(kernel_packages "$release" "$version"); do
			kernel_archive apt-cache show "$package" 2>/dev/null | grep '^Version' >/dev/null || continue 2
		done
		kernel_packages "$release" "$version"
		return
	done
}

download_packages() { kernel_archive env -C "$DEBS" apt-get download "$@"; }

# Leaves the file with the release empty if there is no such kernel.
download_kernel() {
	local packages
	rm -rf "$DEBS"
	mkdir -p "$DEBS"
	read_index "$CACHE/apt$CHOICE" "$KERNEL_SUITE" "$RDMA_RUST_ARCH"
	mapfile -t packages < <(newest_packages)
	[ ${#packages[@]} -eq 0 ] || download_packages "${packages[@]}"
	printf '%s\n' "${packages[@]}" | sed -n 's/^linux-modules-\(.*\)=.*/\1/p' >"$CACHE/release$CHOICE"
}

# What Debian's headers depend on, for the tests that install them as a user does.
download_header_packages() {
	local common=${RELEASE%-"$FLAVOUR"}
	read_index "$CACHE/apt$CHOICE" "$KERNEL_SUITE" "$RDMA_RUST_ARCH"
	download_packages linux-base "linux-headers-$common-common" "linux-kbuild-$common" ||
		die "the mirror no longer has Linux $RELEASE" "remove $CACHE to move to a newer kernel"
}

unpack_kernel() {
	rm -rf "$LINUX/debian" "$SOURCE"
	mkdir -p "$SOURCE"
	unpack "$LINUX/debian" "$DEBS"/*.deb
	in_root tar -C "$SOURCE" --strip-components=1 --no-same-owner -I 'xz -T0' \
		-xf "$LINUX"/debian/usr/src/linux-source-*.tar.xz
}

# Downloads and unpacks the chosen kernel if need be, and sets the variables that describe it.
get_kernel() {
	local stamp=$CACHE/release$CHOICE.done wanted="Linux ${RDMA_RUST_LINUX:+$RDMA_RUST_LINUX }for $FLAVOUR"
	DEBS=$CACHE/debs$CHOICE
	step "$stamp" "downloading $wanted" download_kernel
	RELEASE=$(<"$CACHE/release$CHOICE")
	if [ -z "$RELEASE" ]; then
		rm "$stamp"
		(die "Debian's $KERNEL_SUITE has no complete set of packages of $wanted" \
			"choose another, or set DEBIAN_MIRROR to a snapshot that has it and remove $CACHE") ||
			exit "$NOT_IN_MIRROR"
	fi
	LINUX=$CACHE/linux-$RELEASE
	SOURCE=$LINUX/source
	step "$LINUX/unpack.done" "unpacking Linux $RELEASE" unpack_kernel
}

# kernel_make ARGUMENT...: make, for the kernel that `use_kernel` chose.
kernel_make() {
	in_root make -j"$(nproc)" "${KERNEL_FLAGS[@]}" "$@"
}

# Debian's headers lack the Rust metadata, so it is rebuilt from the same source and options.
prepare_stock() {
	local headers=$LINUX/debian/usr/src/linux-headers-$RELEASE
	mkdir -p "$KERNEL/build"
	cp "$headers/.config" "$KERNEL/build/"
	kernel_make -C "$SOURCE" O="$KERNEL/build" olddefconfig
	grep -qxF "$(grep ^CONFIG_RUSTC_VERSION_TEXT "$headers/.config")" "$KERNEL/build/.config" ||
		die "another rustc than the root's built Linux $RELEASE" "remove $CACHE to get a current one"
	# Neither the tool for BTF nor the objects that hold the debugging information are used.
	kernel_make -C "$KERNEL/build" CONFIG_DEBUG_INFO_BTF= KRUSTFLAGS=-Cdebuginfo=0 modules_prepare
	cp "$headers/Module.symvers" "$KERNEL/build/"
	cp "$(find "$LINUX/debian" -type f -name 'vmlinuz*' -print -quit)" "$KERNEL/vmlinuz"
}

# The guests share folders over 9P, which the cloud flavour leaves out.
add_9p() {
	local work=$KERNEL/9p
	rm -rf "$work"
	mkdir "$work"
	(cd "$SOURCE" && cp -r --parents {net,fs}/9p "$work")
	echo 'obj-m := net/9p/ fs/9p/' >"$work/Kbuild"
	kernel_make -C "$KERNEL/build" M="$work" CONFIG_{NET_9P,NET_9P_VIRTIO,9P_FS}=m \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules
	in_root "${CROSS}strip" --strip-debug "$work"/*/9p/*.ko
	(cd "$work" && cp --parents ./*/9p/*.ko "$KERNEL/modules/kernel")
	rm -rf "$work"
}

gather_stock_modules() {
	local driver
	rm -rf "$KERNEL/modules" "$KERNEL"/index-*
	cp -al "$LINUX/debian/usr/lib/modules/$RELEASE" "$KERNEL/modules"
	# Without drivers for real hardware, and uncompressed, depmod is quick enough for each boot.
	local unused=(sound drivers/{gpu,media,iio,usb,hid,input,staging,comedi,hwmon,platform}
		drivers/net/{wireless,ethernet,usb,can} drivers/infiniband/hw)
	(cd "$KERNEL/modules/kernel" && rm -rf "${unused[@]}")
	cd "$LINUX/debian/usr/lib/modules/$RELEASE" || exit
	for driver in "${CARD_DRIVERS[@]/#/kernel/drivers/net/ethernet/}"; do
		[ ! -e "$driver" ] || cp -al --parents "$driver" "$KERNEL/modules"
	done
	find "$KERNEL/modules" -name '*.ko.xz' -print0 | in_root xargs -0 -P"$(nproc)" -n100 xz -df
	grep -q ^CONFIG_9P_FS= "$KERNEL/build/.config" || add_9p
	pack_modules
}

build_debug() {
	local config=$TOP/scripts/config/debug.config lost
	mkdir -p "$KERNEL/build"
	kernel_make -C "$SOURCE" O="$KERNEL/build" KCONFIG_ALLCONFIG="$config" allnoconfig
	if lost=$(grep '^CONFIG' "$config" | grep -vxFf "$KERNEL/build/.config"); then
		die "Kconfig dropped: $lost" "add their dependencies to $config"
	fi
	kernel_make -C "$KERNEL/build" bzImage modules
	cp "$KERNEL/build/arch/x86/boot/bzImage" "$KERNEL/vmlinuz"
	rm -rf "$KERNEL/modules" "$KERNEL/install"
	kernel_make -C "$KERNEL/build" INSTALL_MOD_PATH="$KERNEL/install" modules_install
	mv "$KERNEL/install/lib/modules/$KERNEL_RELEASE" "$KERNEL/modules"
	pack_modules
}

pack_modules() {
	in_root mkfs.erofs --quiet --all-root "$KERNEL/modules.erofs" "$KERNEL/modules/kernel"
}

# use_kernel stock|debug|series: sets the kernel up if need be, and the variables that describe it.
use_kernel() {
	[[ $1 = stock || $FLAVOUR = amd64 ]] ||
		die "there is no $1 kernel for $FLAVOUR" "choose the stock kernel, or plain amd64"
	get_kernel

	local toolchain
	toolchain=$(grep -A8 -E '^Package: (rustc|gcc-14|clang-19|bindgen)$' "$ROOT/var/lib/dpkg/status" |
		grep '^Version')
	case $1 in
	stock)
		KERNEL=$LINUX/stock-$(digest <<<"$toolchain")
		KERNEL_RELEASE=$RELEASE
		KERNEL_FLAGS=(KERNELRELEASE="$KERNEL_RELEASE" ARCH="$KERNEL_ARCH" CROSS_COMPILE="$CROSS")
		step "$KERNEL.done" "preparing Debian's kernel for Rust modules (3 minutes)" prepare_stock
		step "$KERNEL/modules-$(digest <<<"${CARD_DRIVERS[*]}").done" "unpacking Debian's modules" \
			gather_stock_modules
		;;
	debug)
		KERNEL=$LINUX/debug-$(grep '^CONFIG' "$TOP/scripts/config/debug.config" |
			cat - <(echo "$toolchain") | digest)
		KERNEL_RELEASE=${RELEASE%%+*}-debug
		# KASAN with Rust needs clang.
		KERNEL_FLAGS=(KERNELRELEASE="$KERNEL_RELEASE" ARCH="$KERNEL_ARCH" LLVM=1)
		step "$KERNEL.done" "building the debug kernel (25 minutes on two cores)" build_debug
		;;
	series)
		KERNEL=$OUT/series/kernel
		KERNEL_RELEASE=${RELEASE%%+*}-debug
		[ -e "$KERNEL/modules.erofs" ] || die "no patched kernel is built" "run 'make series-check'"
		;;
	*) die "unknown kernel '$1'" "choose stock or debug" ;;
	esac
}
