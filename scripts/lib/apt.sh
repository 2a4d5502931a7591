# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Debian's archive, read by the root's apt. Each user keeps its index and downloads in a folder.

# archive FOLDER PROGRAM ARGUMENT...: runs an apt program on the index that `read_index` made.
archive() {
	TOOLS=$ROOT IN_ROOT_NETWORK=1 in_root env -C "$1" APT_CONFIG="$1/apt.conf" "${@:2}"
}

# read_index FOLDER SUITE ARCHITECTURE
read_index() {
	local check_date=true
	# A machine whose mirror is a snapshot tells its own apt so.
	eval "$(apt-config shell check_date Acquire::Check-Valid-Until/b 2>/dev/null)"
	mkdir -p "$1"/{lists,archives}/partial
	if [ "$2" = "$SUITE" ]; then
		cp "$ROOT/etc/apt/sources.list" "$1"
	else
		sed -n "1s/ $SUITE / $2 /p" "$ROOT/etc/apt/sources.list" >"$1/sources.list"
	fi
	printf '%s "%s";\n' Dir::Etc::SourceList "$1/sources.list" Dir::State::Lists "$1/lists" \
		Dir::Cache "$1" APT::Architecture "$3" APT::Architectures:: "$3" APT::Sandbox::User root \
		APT::Cmd::Pattern-Only true Debug::NoLocking true Acquire::Languages none \
		Acquire::Check-Valid-Until "$check_date" >"$1/apt.conf"
	archive "$1" apt-get -q update --error-on=any ||
		die "cannot read the index of $2" \
			"if it has expired (it is valid for a week), check the clock or use a fresher DEBIAN_MIRROR"
}

# download FOLDER SUITE ARCHITECTURE PACKAGE...
#
# Fills FOLDER/archives with the packages and what they need beyond the root. The root counts for
# nothing if it is of another architecture.
download() {
	local options=(--download-only --no-install-recommends -y)
	[ "$3" = "$HOST_ARCH" ] || options+=(-o Dir::State::status=/dev/null)
	rm -rf "$1"
	read_index "$1" "$2" "$3"
	archive "$1" apt-get -q install "${options[@]}" "${@:4}" ||
		die "cannot get the packages: ${*:4}" "name packages of Debian $2"
}

# unpack FOLDER DEB...: puts the packages' files into FOLDER, and runs none of their scripts.
unpack() {
	mkdir -p "$1"
	printf '%s\0' "${@:2}" |
		TOOLS=$ROOT in_root xargs -0 -P"$(nproc)" -I{} dpkg-deb --extract {} "$1"
}
