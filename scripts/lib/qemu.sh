# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2054,SC2153,SC2154
# The QEMU machine, made from the options of scripts/vm. Each function adds to `qemu`.

# QEMU takes a doubled comma for a plain one.
escaped() { printf %s "${1//,/,,}"; }

host_tsc_khz() {
	awk '/^cpu MHz/ { printf "%d", $4 * 1000; exit }' /proc/cpuinfo
}

# Whether the host's own processor runs the guest. Some x86 hosts have a /dev/kvm that cannot.
accelerated() {
	[[ -z $CROSS && $clock = real && -w /dev/kvm ]] &&
		{ [ "$HOST_ARCH" != amd64 ] || grep -qwE 'vmx|svm' /proc/cpuinfo; }
}

add_amd64_board() {
	local khz=1000000
	qemu+=(-machine pc,i8042=off)
	cmdline+=" console=ttyS0 reboot=triple no_timer_check"
	# An emulated `rep movsb` moves a byte at a time, and five-level paging slows each TLB miss.
	emulated=max,-erms,-fsrm,-fsrs,-fsrc,-fzrm,-la57
	! accelerated || return 0
	# On a busy host the guest fails to calibrate the counter by itself.
	[[ $clock = count || -n $CROSS ]] || khz=$(host_tsc_khz)
	cmdline+=" tsc=reliable tsc_early_khz=$khz"
}

add_arm64_board() {
	qemu+=(-machine virt,gic-version=max)
	cmdline+=" console=ttyAMA0"
	# It has all three page sizes, and no pointer authentication, which is slow to emulate.
	emulated=neoverse-n1
}

add_machine() {
	local emulated
	"add_${RDMA_RUST_ARCH}_board"
	if accelerated; then
		qemu+=(-accel kvm -cpu host -smp "$cpus")
	elif [ "$clock" = count ]; then
		qemu+=(-accel tcg -icount shift=0,sleep=off -cpu "$emulated" -smp 1)
	else
		qemu+=(-accel tcg -cpu "$emulated" -smp "$cpus")
		# While one CPU maps PCI devices, QEMU 10 can send another's MMIO to the wrong one, which
		# aborts or hangs the guest. So init starts the others, when all devices are mapped.
		cmdline+=" maxcpus=1"
	fi
}

add_storage() {
	local disk i path bind access
	for disk in "$DISK" "$KERNEL/modules.erofs" ${LAYER:+"$LAYER"}; do
		qemu+=(-drive "file=$(escaped "$disk"),format=raw,if=virtio,readonly=on")
	done
	# The guest reads its clock in whole seconds. If it lagged, make would see files from the future.
	[ ${#writable[@]} -eq 0 ] || qemu+=(-rtc "base=$(date -u -d '3 seconds' +%FT%T)")
	for i in "${!shares[@]}"; do
		path=${shares[i]} bind=--ro-bind access=,readonly=on
		[ "$i" -ge ${#writable[@]} ] || bind=--bind access=''
		# At its own path, a folder would have to go into the root's read-only ones, or hide them.
		if [ -z "${RDMA_RUST_IN_ROOT:-}" ]; then
			IN_ROOT_MOUNTS+=("$bind" "$path" "/run/share$i")
			path=/run/share$i
		fi
		qemu+=(-virtfs "local,path=$(escaped "$path"),mount_tag=share$i$access,security_model=none,multidevs=remap")
	done
}

# add_card NETDEV SLOT: an igb card's virtual functions take the addresses that follow its own.
add_card() {
	local model=${cards:-virtio-net-pci}
	[ "$model" != virtio-net-pci ] || model+=,rx_queue_size=1024
	qemu+=(-device "$model,netdev=$1,addr=$2,romfile=")
}

add_link() {
	local socket role=server=on
	[ -n "$link" ] || return 0
	socket=$(escaped "$CACHE/run/link-${link%:*}")
	[ "${link#*:}" = 1 ] || role=server=off,reconnect-ms=100
	qemu+=(-netdev "stream,id=link,$role,addr.type=unix,addr.path=$socket")
	add_card link 0a
}

add_hub() {
	local slot
	[[ -n $cards && -z $link ]] || return 0
	for slot in 0a 0d; do
		qemu+=(-netdev "hubport,id=card$slot,hubid=0")
		add_card "card$slot" "$slot"
	done
}

# The command's streams and status each have a port, apart from the kernel's console.
add_ports() {
	local port
	qemu+=(-chardev "file,id=console,append=on,path=$(escaped "$run/console")" -serial chardev:console)
	qemu+=(-device virtio-serial-pci,max_ports=8)
	for port in stdout stderr status; do
		qemu+=(-chardev "file,id=$port,append=on,path=$(escaped "$run/$port")")
		qemu+=(-device "virtserialport,chardev=$port,name=$port")
	done
	if [ -n "$interactive" ]; then
		qemu+=(-chardev stdio,id=stdin,signal=off -device virtconsole,chardev=stdin)
	else
		qemu+=(-chardev stdio,id=stdin -device virtserialport,chardev=stdin,name=stdin)
	fi
}

# The host keeps the time, since the guest's clock may be the counted one, or stand still.
add_watchdog() {
	[ -n "$timeout" ] || return 0
	mkfifo "$run"/watchdog.{in,out}
	qemu+=(-chardev "pipe,id=watchdog,path=$(escaped "$run/watchdog")")
	qemu+=(-device "virtserialport,chardev=watchdog,name=watchdog")
}

ends_within() { timeout --foreground "$1" tail --pid="$qemu_pid" -s 0.1 -f /dev/null; }

# Asks the guest to report and stop, and ends one that cannot.
run_watchdog() {
	! ends_within "$timeout" || return 0
	touch "$run/expired"
	echo 1<>"$run/watchdog.in"
	ends_within 60 || stop_tree "$qemu_pid"
}

# Only the guest knows where its modules are, so it writes gdb's commands.
add_debugger() {
	[ -n "$gdb" ] || return 0
	mkdir -p "$OUT/gdb"
	qemu+=(-chardev "socket,id=stub,server=on,wait=off,path=$(escaped "$OUT/gdb/stub")" -gdb chardev:stub)
	qemu+=(-chardev "file,id=gdb,path=$(escaped "$OUT/gdb/commands")")
	qemu+=(-device "virtserialport,chardev=gdb,name=gdb")
}

unpack_image() {
	in_root "$SOURCE/scripts/extract-vmlinux" "$KERNEL/vmlinuz" >"$KERNEL/vmlinux.pvh"
}

# An emulated processor takes seconds to unpack a kernel; one with a PVH entry needs none of that.
boot_image() {
	if grep -qx CONFIG_PVH=y "$KERNEL/build/.config"; then
		step "$KERNEL/vmlinux.pvh.done" "unpacking the kernel's image" unpack_image
		echo "$KERNEL/vmlinux.pvh"
	else
		echo "$KERNEL/vmlinuz"
	fi
}

# Prints one of the run's files as it grows, until QEMU ends.
follow() { tail -c+1 -f -s 0.1 --pid="$qemu_pid" "$run/$1"; }

# Output that nobody reads any more must not fill the disk.
relay() {
	follow "$1" || while kill -0 "$qemu_pid" 2>/dev/null; do
		truncate -c -s0 "$run/$1"
		sleep 0.2
	done
}

run_qemu() {
	local qemu=("qemu-system-$MACHINE" -nodefaults -no-user-config -display none -no-reboot -m "$memory")
	local cmdline="panic=-1 oops=panic printk.time=1 printk.devkmsg=on log_buf_len=4M"
	cmdline+=" nokaslr lpj=10000000 cryptomgr.notests loglevel=$((verbose ? 8 : 5))"
	local IN_ROOT_MOUNTS=()
	add_machine
	add_storage
	add_link
	add_hub
	add_ports
	add_watchdog
	add_debugger
	qemu+=(-kernel "$(boot_image)" -initrd "$run/initramfs.cpio" -append "$cmdline$append")

	# Files, because QEMU drops what a full pipe has not taken when the guest powers off.
	touch "$run/stdout" "$run/stderr"

	# QEMU makes its standard streams non-blocking, so only a shell gets the caller's own.
	qemu=(setpriv --pdeathsig KILL "${qemu[@]}")
	if [ -n "$interactive" ]; then
		in_root "${qemu[@]}" <&0 &
	elif [ -t 0 ]; then
		in_root "${qemu[@]}" </dev/null >/dev/null &
	else
		in_root "${qemu[@]}" <&0 >/dev/null &
	fi 2>"$run/complaints"
	qemu_pid=$!
	local readers=()
	relay stdout &
	readers+=($!)
	relay stderr >&2 &
	readers+=($!)
	if [ -n "$timeout" ]; then
		run_watchdog &
		readers+=($!)
	fi
	if [ -n "$verbose" ]; then
		follow console >&2 &
		readers+=($!)
	fi
	wait "$qemu_pid" || true
	qemu_pid=
	wait "${readers[@]}" || true
	# The cards are meant to reach only each other.
	grep -v 'hub 0 is not connected to host network' "$run/complaints" >&2 || true
}
