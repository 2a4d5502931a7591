# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Two namespaces, "client" and "server", with rxe devices on a veth pair.

# shellcheck source=/dev/null
source "$(dirname "$0")/../kselftest/ktap_helpers.sh"

SERVER=192.0.2.2

# inside client|server COMMAND...
inside() {
	timeout 300 ip netns exec "rdma-$1-$$" "${@:2}"
}

remove_pair() {
	local end

	for end in client server; do
		ip netns pids "rdma-$end-$$" | xargs -r kill
		inside "$end" rdma link del "$end$$"
		ip netns del "rdma-$end-$$"
	done 2>/dev/null
}

# make_pair TOOL...: skips the whole test if a tool or the driver is missing.
make_pair() {
	local tool end host=1

	for tool in ip rdma "$@"; do
		if ! command -v "$tool" >/dev/null; then
			ktap_skip_all "$tool is missing"
			exit "$KSFT_SKIP"
		fi
	done
	if [ "$(id -u)" -ne 0 ] || ! modprobe -a rdma_rxe rdma_ucm veth; then
		ktap_skip_all "needs root, rdma_rxe, rdma_ucm and veth"
		exit "$KSFT_SKIP"
	fi

	trap remove_pair EXIT
	ip netns add "rdma-client-$$"
	ip netns add "rdma-server-$$"
	inside client ip link add eth0 type veth peer eth0 netns "rdma-server-$$"
	for end in client server; do
		inside "$end" ip address add "192.0.2.$((host++))/24" dev eth0
		inside "$end" ip link set eth0 up
		inside "$end" rdma link add "$end$$" type rxe netdev eth0 ||
			ktap_exit_fail_msg "cannot make an rxe device"
	done
}

# eventually COMMAND...
eventually() {
	for _ in $(seq 300); do
		"$@" && return
		sleep 0.1
	done
	return 1
}

listens_on() {
	inside server rdma resource show cm_id | grep -q "state LISTEN .*:$1 "
}

# rping's status can be 0 after a failure and 255 after a good run.
server_ends() {
	wait $! || [ $? -eq 255 ]
}

# rping_passes PORT COUNT SIZE: does not wait for the server to end.
rping_passes() {
	local options=(-a "$SERVER" -p "$1" -C "$2" -S "$3" -V)

	inside server rping -s "${options[@]}" >/dev/null 2>&1 &
	eventually listens_on "$1" &&
		[ "$(inside client rping -c -v "${options[@]}" 2>/dev/null |
			grep -c '^ping data')" -eq "$2" ]
}
