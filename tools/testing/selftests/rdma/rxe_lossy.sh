#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# SEND, READ and WRITE deliver the right bytes on a link that loses packets.

# shellcheck source=/dev/null
source "$(dirname "$0")/pair.sh"

netem_dropped_some() {
	inside client tc -s qdisc show dev eth0 | grep -q 'dropped [1-9]'
}

ktap_print_header
make_pair rping tc
# Resolves the neighbours, for which rping has too little patience under loss.
rping_passes 7000 1 100 || ktap_exit_fail_msg "rping fails without loss"
for end in client server; do
	if ! inside "$end" tc qdisc add dev eth0 root netem loss 3%; then
		ktap_skip_all "needs netem"
		exit "$KSFT_SKIP"
	fi
done
ktap_set_plan 2
# The server may never end: the C ib_cm does not resend a DREQ after an exit.
ktap_test_result data_is_intact rping_passes 7001 100 4000
ktap_test_result packets_were_lost netem_dropped_some
ktap_finished
