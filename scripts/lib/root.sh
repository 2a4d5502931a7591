# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The Debian root that holds the toolchain, QEMU and the guests' programs.

RUFF_VERSION=0.14.0

install_host_packages() {
	local missing=()
	command -v mmdebstrap >/dev/null || missing+=(mmdebstrap)
	command -v bwrap >/dev/null || missing+=(bubblewrap)
	command -v pgrep >/dev/null || missing+=(procps)
	[ -e /usr/share/keyrings/debian-archive-keyring.gpg ] || missing+=(debian-archive-keyring)
	[ ${#missing[@]} -gt 0 ] || return 0
	command -v apt-get >/dev/null ||
		die "missing: ${missing[*]}" "install them; set-up can do that only on Debian and Ubuntu"
	say "installing ${missing[*]}"
	# One unreachable third-party source must not stop the install.
	as_root apt-get -qq update >&2 || true
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y install "${missing[@]}" >&2 ||
		die "apt-get could not install ${missing[*]}" "check this machine's apt sources"
}

check_host() {
	local free_gib
	mkdir -p "$CACHE" || die "cannot create $CACHE" "set RDMA_RUST_CACHE to a writable folder"
	free_gib=$(df --output=avail -BG "$CACHE" | tr -dc 0-9)
	[ "$free_gib" -ge 10 ] || die "set-up needs 10 GiB in $CACHE, which has $free_gib" \
		"free some space, or set RDMA_RUST_CACHE to a folder on a larger disk"
	# Ask for a password now: steps run without a terminal on their input.
	as_root true || die "the first set-up needs root, which sudo refused" \
		"run it from a terminal, as a user whom sudo allows"
}

# bootstrap_root full|small
bootstrap_root() {
	as_root rm -rf --one-file-system "$ROOT"
	as_root mmdebstrap --mode=root --variant=apt --skip=output/dev --dpkgopt=force-unsafe-io \
		--keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
		--include="$(root_packages "$1" | paste -sd,)" \
		"$SUITE" "$ROOT" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} ||
		die "mmdebstrap could not build a Debian $SUITE root" \
			"set DEBIAN_MIRROR to a reachable mirror; for NO_PUBKEY, update debian-archive-keyring"
	as_root chown -R "$(id -u):$(id -g)" "$ROOT"
	rm -rf "${ROOT:?}"/dev/*
}

# The root again, as hard links, with more tools. Unpacking replaces a link and spares its file.
add_tools() {
	rm -rf "$TOOLS"
	download "$TOOLS.apt" "${KERNEL_SUITE%-backports}" "$HOST_ARCH" "${EXTRA_TOOLS[@]}"
	cp -al "$ROOT" "$TOOLS"
	unpack "$TOOLS" "$TOOLS.apt"/archives/*.deb
	rm -rf "$TOOLS.apt"
}

# unpack_foreign FOLDER PACKAGE...: the host cannot run the scripts of the guests' architecture.
unpack_foreign() {
	rm -rf "$1"
	download "$1.apt" "$SUITE" "$RDMA_RUST_ARCH" "${@:2}"
	unpack "$1" "$1.apt"/archives/*.deb
	rm -rf "$1.apt"
}

make_foreign_root() {
	# shellcheck disable=SC2046
	unpack_foreign "$GUEST_ROOT" '?essential' $(list_words "$TOP/scripts/config/foreign-packages")
	# What the packages' scripts would have made.
	cp "$GUEST_ROOT/usr/share/base-passwd/passwd.master" "$GUEST_ROOT/etc/passwd"
	cp "$GUEST_ROOT/usr/share/base-passwd/group.master" "$GUEST_ROOT/etc/group"
	ln -s mawk "$GUEST_ROOT/usr/bin/awk"
	ln -s gcc "$GUEST_ROOT/usr/bin/cc"
	ln -s /run "$GUEST_ROOT/var/run"
	# Bytecode suits any processor, and an emulated one is slow to make it.
	in_root env -u PYTHONPYCACHEPREFIX python3 -m compileall -q -j0 "$GUEST_ROOT"/usr/lib/python3*
}

pack_root() {
	# These are of no use inside a guest. The compilers stay, for those who build their code there.
	local skip='^usr/(lib/[^/]*/libwireshark|src|share/(qemu|locale|man)/.*\.)'
	in_root mkfs.erofs --quiet --all-root --exclude-regex="$skip" "$DISK" "$GUEST_ROOT"
}

install_ruff() {
	IN_ROOT_NETWORK=1 in_root pip install --quiet --upgrade --target "$CACHE/ruff" "ruff==$RUFF_VERSION"
}

# setup_root [small]: small says that the caller needs none of the tools for development.
setup_root() {
	local size=${1:-full}
	[ "$size" = small ] || { ROOT=$FULL_ROOT && apply_choice; }
	if [ ! -e "$ROOT.done" ]; then
		install_host_packages
		check_host
	fi
	step "$ROOT.done" "building a Debian $SUITE root (2 minutes)" bootstrap_root "$size"
	step "$TOOLS.done" "adding tools: ${EXTRA_TOOLS[*]}" add_tools
}

setup_disk() {
	step "$GUEST_ROOT.done" "unpacking Debian $SUITE for $RDMA_RUST_ARCH" make_foreign_root
	step "$DISK.done" "packing the guests' disk" pack_root
}

setup_lint() {
	step "$CACHE/ruff-$RUFF_VERSION.done" "installing ruff" install_ruff
}

# in_root COMMAND...
#
# Runs COMMAND in the root, with the checkout and the cache at their own paths, and then the bwrap
# options in IN_ROOT_MOUNTS. It has a network only if IN_ROOT_NETWORK is set.
in_root() {
	local args=() path
	for path in usr etc var; do args+=(--ro-bind "$TOOLS/$path" "/$path"); done
	for path in bin sbin lib lib64; do args+=(--symlink "usr/$path" "/$path"); done
	args+=(--dev /dev --proc /proc --tmpfs /tmp --tmpfs /run --dev-bind-try /dev/kvm /dev/kvm)
	args+=(--bind "$TOP" "$TOP" --bind "$CACHE" "$CACHE" --chdir "$TOP" --die-with-parent --unshare-pid)
	args+=("${IN_ROOT_MOUNTS[@]}")
	args+=(--setenv PATH "/usr/sbin:/usr/bin:$CACHE/ruff/bin" --setenv HOME /tmp --setenv TMPDIR /tmp)
	args+=(--setenv LC_ALL C.UTF-8 --setenv RDMA_RUST_CACHE "$CACHE" --setenv RDMA_RUST_IN_ROOT 1)
	# sudo would drop them.
	for path in SCALE RDMA_RUST_{LINUX,ARCH,FLAVOUR}; do args+=(--setenv "$path" "${!path-}"); done
	for path in ARCH MAKEFLAGS MAKELEVEL MFLAGS RUSTUP_HOME CARGO_HOME RUSTFLAGS PYTHONPATH; do
		args+=(--unsetenv "$path")
	done
	if [ -n "${IN_ROOT_NETWORK:-}" ]; then
		for path in /etc/resolv.conf /etc/ssl/certs/ca-certificates.crt; do
			args+=(--ro-bind-try "$(readlink -f "$path")" "$path")
		done
	else
		args+=(--unshare-net)
	fi

	if [ -n "${RDMA_RUST_IN_ROOT:-}" ]; then
		(cd "$TOP" && exec "$@")
	elif bwrap --ro-bind / / --unshare-net true 2>/dev/null; then
		bwrap "${args[@]}" "$@"
	else
		# Some systems, such as Ubuntu 24.04, deny user namespaces to ordinary users.
		as_root bwrap "${args[@]}" setpriv --reuid "$(id -u)" --regid "$(id -g)" \
			--groups "$(id -G | tr ' ' ,)" "$@"
	fi
}
IN_ROOT_MOUNTS=()

# Python, with the packages of tools/testing.
testing_python() {
	in_root env PYTHONPATH="$TOP/tools/testing" PYTHONPYCACHEPREFIX="$OUT/pycache" python3 "$@"
}
