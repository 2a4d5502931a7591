#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Connections through rdma_ucm, rdma_cm and ib_cm that succeed and that must not.

# shellcheck source=/dev/null
source "$(dirname "$0")/pair.sh"

data_flows() {
	rping_passes 7001 10 100 && server_ends
}

closed_port_rejects() {
	inside client rping -c -a "$SERVER" -p 7002 -C 1 2>&1 |
		grep -q RDMA_CM_EVENT_REJECTED
}

port_is_exclusive() {
	inside server rping -s -a "$SERVER" -p 7003 -C 1 >/dev/null 2>&1 &
	eventually listens_on 7003 &&
		inside server rping -s -a "$SERVER" -p 7003 2>&1 |
		grep -q 'Address already in use' &&
		inside client rping -c -v -a "$SERVER" -p 7003 -C 1 2>/dev/null |
		grep -q '^ping data' && server_ends
}

many_connect_at_once() {
	inside server ucmatose -b "$SERVER" -p 7004 -c 20 -C 2 >/dev/null &
	eventually listens_on 7004 &&
		inside client ucmatose -s "$SERVER" -p 7004 -c 20 -C 2 >/dev/null && wait $!
}

no_identifier_is_left() {
	[ -z "$(inside client rdma resource show cm_id link "client$$/1")" ] &&
		[ -z "$(inside server rdma resource show cm_id link "server$$/1")" ]
}

ktap_print_header
make_pair rping ucmatose
ktap_set_plan 5
for test in data_flows closed_port_rejects port_is_exclusive many_connect_at_once; do
	ktap_test_result "$test" "$test"
done
ktap_test_result no_identifier_is_left eventually no_identifier_is_left
ktap_finished
