// SPDX-License-Identifier: GPL-2.0
/* The vendor_err of completions. The numbers are those of the manual. */
#include "verbs.h"

enum {
	NO_SUCH_KEY = 1, STALE_KEY, INVALIDATED_KEY, OTHER_PD, OTHER_QP, MISSING_RIGHT, OUT_OF_RANGE,
	WINDOW_AS_LOCAL_KEY, MEMORY_UNAVAILABLE,
	MALFORMED_REQUEST = 20, REQUEST_TOO_LONG, WRONG_QP_TYPE,
	NO_ADDRESS_HANDLE = 24, BAD_BIND = 26, BAD_INVALIDATION = 28,
	RECEIVE_TOO_SMALL = 40, QP_LACKS_RIGHT = 42, NO_RESPONDER_RESOURCES, BAD_LENGTH,
	PEER_INVALID_REQUEST = 60, PEER_ACCESS, PEER_OPERATION,
	NEVER_ANSWERED = 64, NO_PROGRESS, PEER_NOT_READY,
	MOVED_TO_ERROR = 80, CQ_OVERFLOW,
};

/* The next completion has this cause, and so has a request that is flushed after it. */
#define BLAMES(end, cause)                                          \
	do {                                                        \
		EQUAL(next_completion(end, __LINE__).vendor_err, cause); \
		post_send(end, 9, 1);                               \
		EQUAL(EXPECT(end, WR_FLUSH_ERR).vendor_err, cause); \
	} while (0)

/* The requester learns only the kind of error, and the responder the cause. */
static void expect_remote(struct end *a, enum ibv_wr_opcode opcode, void *address, uint32_t key,
			  int kind, int cause)
{
	post_receive(a->peer, 1, piece(a->peer, 0, 8));
	post_remote(a, opcode, piece(a, 0, 8), address, key);
	BLAMES(a, kind);
	BLAMES(a->peer, cause);
	join(a, a->peer);
}

static void expect_local(struct end *a, enum ibv_wr_opcode opcode, struct ibv_sge sge, int cause)
{
	OK(post(a, request(a, opcode, &sge)));
	BLAMES(a, cause);
	join(a, a->peer);
}

static uint32_t key_with(struct end *end, struct ibv_pd *pd, int access)
{
	return MADE(ibv_reg_mr(pd, end->data, SIZE, access))->rkey;
}

CASE(success_has_none)
{
	PAIR();

	OK(set_state(a, IBV_QPS_ERR));
	post_send(a, 1, 1);
	BLAMES(a, MOVED_TO_ERROR);
	join(a, b);
	post_receive(b, 1, piece(b, 0, 8));
	post_send(a, 1, 1);
	EQUAL(EXPECT(a, SUCCESS).vendor_err, 0);
	EQUAL(EXPECT(b, SUCCESS).vendor_err, 0);
}

CASE(remote_memory)
{
	PAIR();
	struct ibv_pd *other = MADE(ibv_alloc_pd(host_b.context));
	const struct {
		void *address;
		uint32_t key;
		int cause;
	} cases[] = {
		{ b->data, 0, NO_SUCH_KEY },
		{ b->data, b->mr->rkey ^ 1, STALE_KEY },
		{ b->data, key_with(b, other, ALL), OTHER_PD },
		{ b->data, key_with(b, host_b.pd, IBV_ACCESS_LOCAL_WRITE), MISSING_RIGHT },
		{ b->data + SIZE, b->mr->rkey, OUT_OF_RANGE },
		{ b->data, MADE(ibv_alloc_mw(host_b.pd, IBV_MW_TYPE_1))->rkey, INVALIDATED_KEY },
	};
	const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD,
	};

	for (size_t i = 0; i < COUNT(cases); i++)
		for (size_t op = 0; op < COUNT(opcodes); op++)
			expect_remote(a, opcodes[op], cases[i].address, cases[i].key, PEER_ACCESS,
				      cases[i].cause);
}

CASE(local_memory)
{
	PAIR();
	struct ibv_sge sge = piece(a, 0, 8);

	expect_local(a, IBV_WR_RDMA_WRITE, piece(a, SIZE - 4, 8), OUT_OF_RANGE);
	sge.lkey = key_with(a, host_a.pd, 0);
	expect_local(a, IBV_WR_RDMA_READ, sge, MISSING_RIGHT);
	sge.lkey = MADE(ibv_alloc_mw(host_a.pd, IBV_MW_TYPE_1))->rkey;
	expect_local(a, IBV_WR_RDMA_WRITE, sge, WINDOW_AS_LOCAL_KEY);
}

CASE(receive_request)
{
	PAIR();
	struct ibv_sge sge = piece(b, 0, 8);

	post_receive(b, 1, sge);
	post_send(a, 1, 9);
	BLAMES(a, PEER_INVALID_REQUEST);
	BLAMES(b, RECEIVE_TOO_SMALL);

	join(a, b);
	sge.lkey = 0;
	post_receive(b, 1, sge);
	post_send(a, 1, 8);
	BLAMES(a, PEER_OPERATION);
	BLAMES(b, NO_SUCH_KEY);
}

CASE(invalid_request)
{
	PAIR();
	struct ibv_qp_attr no_rights = { .qp_state = IBV_QPS_RTS };

	OK(ibv_modify_qp(b->qp, &no_rights, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS));
	expect_remote(a, IBV_WR_RDMA_WRITE, b->data, b->mr->rkey, PEER_INVALID_REQUEST,
		      QP_LACKS_RIGHT);
}

CASE(no_responder_resources)
{
	PAIR(.unanswering = true);

	expect_remote(a, IBV_WR_RDMA_READ, b->data, b->mr->rkey, PEER_INVALID_REQUEST,
		      NO_RESPONDER_RESOURCES);
}

CASE(silent_peer)
{
	PAIR(.impatient = true, .timeout = 12);
	long long dropped = counter(&host_b, "drop_qp_state");

	OK(set_state(b, IBV_QPS_RESET));
	OK(step(b, IBV_QPS_INIT));
	post_send(a, 1, 1);
	BLAMES(a, NEVER_ANSWERED);
	CHECK(counter(&host_b, "drop_qp_state") > dropped);
}

CASE(peer_that_stops)
{
	PAIR(.impatient = true, .timeout = 17);

	post_send(a, 1, 1);
	BLAMES(a, PEER_NOT_READY);
	join(a, b);
	transfer(a, 1);
	OK(set_state(b, IBV_QPS_RESET));
	post_send(a, 1, 1);
	BLAMES(a, NO_PROGRESS);
}

CASE(malformed_requests)
{
	PAIR();
	PAIR_AS(c, d, .type = IBV_QPT_UC);
	PAIR_AS(e, f, .type = IBV_QPT_UD);
	struct ibv_ah_attr address = address_of(&host_a, host_b.gid);
	struct ibv_send_wr wr = request(a, IBV_WR_LOCAL_INV, NULL);

	expect_local(a, IBV_WR_TSO, piece(a, 0, 8), MALFORMED_REQUEST);
	expect_local(a, IBV_WR_RDMA_WRITE, piece(a, 0, (1u << 31) + 1), REQUEST_TOO_LONG);
	expect_local(c, IBV_WR_RDMA_READ, piece(c, 0, 8), WRONG_QP_TYPE);
	wr.invalidate_rkey = a->mr->rkey;
	OK(post(a, wr));
	BLAMES(a, BAD_INVALIDATION);
	e->ah = MADE(ibv_create_ah(MADE(ibv_alloc_pd(host_a.context)), &address));
	expect_local(e, IBV_WR_SEND, piece(e, 0, 8), NO_ADDRESS_HANDLE);
}

CASE(window)
{
	PAIR();
	PAIR_AS(c, d);
	struct ibv_send_wr wr = request(d, IBV_WR_BIND_MW, NULL);

	wr.bind_mw.mw = MADE(ibv_alloc_mw(host_b.pd, IBV_MW_TYPE_2));
	wr.bind_mw.rkey = ibv_inc_rkey(wr.bind_mw.mw->rkey);
	wr.bind_mw.bind_info = (struct ibv_mw_bind_info){ b->mr, (uintptr_t)b->data, 8, REMOTE };
	OK(post(d, wr));
	EXPECT(d, SUCCESS);
	expect_remote(a, IBV_WR_RDMA_WRITE, b->data, wr.bind_mw.rkey, PEER_ACCESS, OTHER_QP);
	OK(post(d, wr));
	BLAMES(d, BAD_BIND);
}

CASE(unmapped_memory)
{
	PAIR();
	void *page = map_pages(PAGE);
	struct ibv_mr *mr = MADE(ibv_reg_mr(host_a.pd, page, PAGE, ALL | IBV_ACCESS_ON_DEMAND));

	OK(munmap(page, PAGE));
	expect_local(a, IBV_WR_RDMA_WRITE, piece_of(mr, page, 8), MEMORY_UNAVAILABLE);
}

CASE(path_mtus_differ)
{
	struct end *a = new_end(&host_a, (struct options){});
	struct end *b = new_end(&host_b, (struct options){ .mtu = IBV_MTU_512 });

	join(a, b);
	post_receive(b, 1, piece(b, 0, SIZE));
	post_send(a, 1, 1000);
	BLAMES(a, PEER_INVALID_REQUEST);
	BLAMES(b, BAD_LENGTH);
}

CASE(full_completion_queue)
{
	PAIR(.cq_depth = 1);

	for (int i = 0; i <= a->cq->cqe; i++)
		post_remote(a, IBV_WR_RDMA_WRITE, piece(a, 0, 8), b->data, b->mr->rkey);
	EXPECT_EVENT(a, CQ_ERR);
	EXPECT_EVENT(a, QP_FATAL);
	for (int i = 0; i < a->cq->cqe; i++)
		EXPECT(a, SUCCESS);
	post_send(a, 1, 1);
	BLAMES(a, CQ_OVERFLOW);
}
