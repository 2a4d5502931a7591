// SPDX-License-Identifier: GPL-2.0
/* How long a peer may be silent. It needs counted time. */
#include "verbs.h"

/* Seven tries with the ACK timeout 14, each of twice the nominal time, in milliseconds. */
#define ASKED (7 * 2 * (4096L << 14) / 1000000)

static long time_to_give_up(struct end *a)
{
	long start;

	add_fault(&host_b, "drop_packet", "qp=%u times=-1", a->peer->qp->qp_num);
	start = now_ms();
	post_send(a, 1, 8);
	EXPECT(a, RETRY_EXC_ERR);
	start = now_ms() - start;
	remove_fault(&host_b, "drop_packet");
	printf("gave up after %ld ms of %ld\n", start, ASKED);
	return start;
}

CASE(a_dead_peer_is_found_as_asked)
{
	PAIR(.timeout = 14);
	long took;

	transfer(a, 3000);
	took = time_to_give_up(a);
	CHECK(took >= ASKED && took < ASKED * 5 / 4);
}

/* The requester then expects a slower path, and waits longer before its first probe. */
CASE(a_stall_before_does_not_hide_a_dead_peer_for_long)
{
	PAIR(.timeout = 14);
	long took;

	transfer(a, 3000);
	add_fault(&host_a, "delay_packet", "qp=%u times=-1 delay_us=700000", a->qp->qp_num);
	transfer(a, 3000);
	remove_fault(&host_a, "delay_packet");
	took = time_to_give_up(a);
	CHECK(took >= ASKED && took < 2 * ASKED);
}
