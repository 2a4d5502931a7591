# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Which of Debian's kernels a run is for. The environment takes that to the scripts that it calls.

case $(uname -m) in
x86_64) HOST_ARCH=amd64 ;;
aarch64) HOST_ARCH=arm64 ;;
*) die "there are no guests for $(uname -m)" "build for your own kernel with 'make KDIR=...'" ;;
esac

# Checks the choice, and sets all that follows from it.
apply_choice() {
	export RDMA_RUST_LINUX=${RDMA_RUST_LINUX-} RDMA_RUST_FLAVOUR=${RDMA_RUST_FLAVOUR-}
	export RDMA_RUST_ARCH=${RDMA_RUST_ARCH:-$HOST_ARCH}
	local linux=$RDMA_RUST_LINUX arch=$RDMA_RUST_ARCH flavour=$RDMA_RUST_FLAVOUR foreign=''

	[[ $linux =~ ^(sid|[0-9]+\.[0-9]+)?$ ]] || die "unknown Linux '$linux'" "give one like 7.2, or sid"
	case $arch in
	amd64) MACHINE=x86_64 KERNEL_ARCH=x86 ;;
	arm64) MACHINE=aarch64 KERNEL_ARCH=arm64 ;;
	*) die "unknown architecture '$arch'" "choose amd64 or arm64" ;;
	esac
	case $flavour-$arch in
	-*) FLAVOUR=$arch ;;
	rt-* | cloud-*) FLAVOUR=$flavour-$arch ;;
	16k-arm64) FLAVOUR=arm64-16k ;;
	*) die "unknown flavour '$flavour' for $arch" "choose rt or cloud, or 16k with --arch arm64" ;;
	esac
	KERNEL_SUITE=$SUITE-backports
	[ "$linux" != sid ] || KERNEL_SUITE=sid

	CROSS=''
	[ "$arch" = "$HOST_ARCH" ] || foreign=-$arch CROSS=$MACHINE-linux-gnu-
	# Ends the names of what is cached for this choice alone.
	CHOICE=${linux:+-$linux}$foreign${flavour:+-$flavour}
	# Where this checkout's modules and test programs are built.
	OUT=$CACHE/out-$(digest <<<"$TOP")$CHOICE

	# What the root lacks for this kernel. Debian builds sid's with sid's compilers.
	EXTRA_TOOLS=(${CROSS:+"gcc-${MACHINE/_/-}-linux-gnu"} ${CROSS:+"libc6-dev-$arch-cross"})
	[ "$arch" != arm64 ] || EXTRA_TOOLS+=(qemu-system-arm)
	[ "$linux" != sid ] || EXTRA_TOOLS+=(bindgen gcc rust-clippy rust-src rustc)
	TOOLS=$ROOT
	[ ${#EXTRA_TOOLS[@]} -eq 0 ] || TOOLS=$ROOT.tools-$(digest <<<"${EXTRA_TOOLS[*]}")
	GUEST_ROOT=$ROOT$foreign
	DISK=$GUEST_ROOT.disk
}

# choose_kernel ARGUMENT...: takes --linux, --arch and --flavour, and leaves the others in `others`.
choose_kernel() {
	local option
	others=()
	while [[ $# -gt 0 && $1 != -- ]]; do
		option=${1%%=*}
		if [[ $option =~ ^--(linux|arch|flavour)$ ]]; then
			[ "$1" = "$option" ] || set -- "$option" "${1#*=}" "${@:2}"
			[ -n "${2-}" ] || die "$option needs a value" "see 'scripts/vm --help'"
			export "RDMA_RUST_${BASH_REMATCH[1]^^}=${2,,}"
			shift
		else
			others+=("$1")
		fi
		shift
	done
	others+=("$@")
	apply_choice
}

apply_choice
