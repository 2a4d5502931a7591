# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2013,SC2154
# A guest's initramfs, made from the options of scripts/vm.

STACK_MODULES=(ib_cm rdma_cm rdma_ucm rdma_rxe)

# index_modules INDEX UPDATES: runs depmod over the kernel's modules and those in UPDATES.
index_modules() {
	local tree=$1.tree/lib/modules/$KERNEL_RELEASE
	rm -rf "$1" "$1.tree"
	mkdir -p "$tree" "$1"
	ln -s "$KERNEL/modules/kernel" "$2" "$KERNEL"/modules/modules.{order,builtin,builtin.modinfo} "$tree"
	in_root depmod -b "$1.tree" "$KERNEL_RELEASE"
	cp -L "$tree"/modules.* "$1"
	rm -rf "$1.tree"
}

# Puts the chosen Rust modules where depmod prefers them, with an index that says so.
stage_modules() {
	local tree=$1/lib/modules/$KERNEL_RELEASE module key=c
	mkdir -p "$tree/updates" "$tree/kernel"
	if [ ${#rust_modules[@]} -gt 0 ]; then
		for module in rdma_rust "${rust_modules[@]}"; do
			cp "$MODULES/$module.ko" "$tree/updates/"
		done
		in_root "${CROSS}strip" --strip-debug "$tree"/updates/*.ko
		key=$(in_root modinfo "$tree"/updates/*.ko | grep -E '^(name|depends|alias|softdep):' | digest)
	fi
	INDEX=$KERNEL/index-$key
	step "$INDEX.done" "indexing modules" index_modules "$INDEX" "$tree/updates"
	cp "$INDEX"/modules.* "$tree"
}

# Copies what it takes to mount the root, numbered in loading order, unless it is built in.
stage_boot_modules() {
	local path count=10
	mkdir -p "$1"
	for path in $(awk -F'[: ]+' '$1 ~ /\/(virtio_(pci|blk|console)|erofs|overlay|9p|9pnet_virtio)\.ko$/ {
			for (i = NF; i > 0; i--) if ($i && !seen[$i]++) print $i
		}' "$INDEX/modules.dep"); do
		cp "$KERNEL/modules/$path" "$1/$((count++))-${path##*/}"
	done
	# This removes their signatures too, which are slow to check on an emulated processor.
	[ "$count" -eq 10 ] || in_root "${CROSS}strip" --remove-section=.BTF --strip-debug "$1"/*.ko
}

# Debian's kernel has none.
kernel_symbols() { [ ! -e "$KERNEL/build/vmlinux" ] || echo "$KERNEL/build/vmlinux"; }

make_initramfs() {
	local tree=$run/initramfs
	mkdir -p "$tree"/{bin,files/usr/local,files/etc}
	cp "$GUEST_ROOT/usr/bin/busybox" "$tree/bin/"
	cp "$TOP/scripts/guest/init" "$tree/"
	cp -r "$TOP/scripts/guest/bin" "$tree/files/usr/local/"
	stage_modules "$tree/files/usr"
	stage_boot_modules "$tree/boot"
	# A folder is mounted before those within it, and once, as it was first named.
	printf '%s\n' "${shares[@]}" | awk -v writable=${#writable[@]} \
		'{ print "share" NR - 1, NR <= writable ? "rw,cache=mmap" : "ro,cache=loose", $0 }' |
		LC_ALL=C sort -k3 -u >"$tree/shares"
	# The guest's root is not the owner of what is shared.
	printf '[safe]\n\tdirectory = *\n' >"$tree/files/etc/gitconfig"
	{
		printf 'command=(%s)\n' "${command[*]@Q}"
		printf 'modules=(%s)\n' "${STACK_MODULES[*]}"
		printf '%s=%q\n' interactive "$interactive" checkout "$TOP" link_end "${link#*:}" \
			start_folder "$(start_folder)" network "$net" timeout "$timeout" \
			card_driver "${cards/virtio-net-pci/virtio_net}" \
			test_programs "$OUT/test/bin" test_modules "$OUT/test/${KERNEL##*/}" \
			gdb_stub "${gdb:+$OUT/gdb/stub}" built_modules "${MODULES-}" vmlinux "$(kernel_symbols)" \
			terminal "${TERM:-dumb}" terminal_size "$(stty size 2>/dev/null || true)"
	} >"$tree/files/etc/guest.conf"
	cp "$TOP/scripts/guest/main" "$tree/files/main"
	(cd "$tree" && find . | "$ROOT/usr/bin/busybox" cpio -o -H newc -R 0:0 >"$run/initramfs.cpio" 2>/dev/null)
	rm -rf "$tree"
}

# first_kernel_report LOG: prints the number of the first line that reports a fault, if any.
first_kernel_report() {
	grep -an -m1 -Ef <(grep '^[^#]' "$TOP/scripts/config/kernel-reports") "$1" | cut -d: -f1 | grep .
}
