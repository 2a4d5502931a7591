// SPDX-License-Identifier: GPL-2.0
/* Three programs with a classic bug each. A forgiving device lets them pass. */
#include "verbs.h"

/* The bug: the buffer changes before the request has completed. */
CASE(reuses_a_buffer)
{
	PAIR();

	post_receive(b, 1, piece(b, 0, 8));
	strcpy((char *)a->data, "first");
	post_send(a, 1, 8);
	strcpy((char *)a->data, "second");
	EXPECT(a, SUCCESS);
	EXPECT(b, SUCCESS);
	if (strcmp((char *)b->data, "first"))
		FAIL("the peer has received \"%s\"", b->data);
}

/* The bug: no request is signalled, so the program never learns that the queue has room again. */
CASE(never_signals)
{
	PAIR(.depth = 7);
	struct ibv_sge sge = piece(a, 0, 8);
	struct ibv_send_wr wr = request(a, IBV_WR_SEND, &sge);

	wr.send_flags = 0;
	for (int sent = 0; sent < 20; sent++) {
		post_receive(b, 1, piece(b, 0, 8));
		if (post(a, wr))
			FAIL("the send queue is full after %d requests", sent);
		EXPECT(b, SUCCESS);
	}
}

/* The bug: the number of buffers does not come from ibv_query_device. */
CASE(assumes_a_limit)
{
	struct ibv_qp_init_attr init = qp_request(new_end(&host_a, (struct options){}));

	init.cap.max_send_sge = 16;
	if (!ibv_create_qp(host_a.pd, &init))
		FAIL("a QP with 16 buffers is refused: %m");
}
