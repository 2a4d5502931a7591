// SPDX-License-Identifier: GPL-2.0
/* Making and connecting QPs. */
#include "verbs.h"

#define GUARD_SEED 0xfeed

static struct end *ends[256];

uint32_t next_random(uint32_t *state)
{
	*state = *state * 1664525 + 1013904223;
	return *state >> 8;
}

static uint64_t pattern(size_t offset, uint32_t seed)
{
	return (offset + 1 + ((uint64_t)seed << 32 | seed)) * 0x9e3779b97f4a7c15;
}

void fill(void *data, size_t len, uint32_t seed)
{
	uint64_t word;
	size_t at;

	for (at = 0; word = pattern(at, seed), at + 8 <= len; at += 8)
		memcpy(data + at, &word, 8);
	memcpy(data + at, &word, len - at);
}

bool is_filled(const void *data, size_t len, uint32_t seed)
{
	uint64_t word;
	size_t at;

	for (at = 0; word = pattern(at, seed), at + 8 <= len; at += 8)
		if (memcmp(data + at, &word, 8))
			return false;
	return !memcmp(data + at, &word, len - at);
}

bool is_untouched(const struct end *end)
{
	return is_filled(end->data, SIZE, end->seed);
}

static void check_guards_of(const struct end *end)
{
	CHECK(is_filled(end->data - PAGE, PAGE, GUARD_SEED));
	CHECK(is_filled(end->data + SIZE, PAGE, GUARD_SEED));
}

void check_guards(void)
{
	for (size_t i = 0; i < COUNT(ends); i++)
		if (ends[i])
			check_guards_of(ends[i]);
}

static void replace_end(struct end *old, struct end *new)
{
	for (size_t i = 0; i < COUNT(ends); i++) {
		if (ends[i] == old) {
			ends[i] = new;
			return;
		}
	}
	FAIL("too many ends");
}

void *map_pages(size_t len)
{
	void *start = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(start != MAP_FAILED);
	return start;
}

struct ibv_mr *new_region(struct host *host, size_t len, uint32_t seed)
{
	void *start = map_pages(len);

	fill(start, len, seed);
	return MADE(ibv_reg_mr(host->pd, start, len, ALL));
}

struct ibv_qp_init_attr qp_request(struct end *end)
{
	const struct options *options = &end->options;

	return (struct ibv_qp_init_attr){
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.srq = options->srq,
		.qp_type = options->type,
		.cap = { options->depth, options->depth, options->sges, options->sges,
			 options->inline_len },
	};
}

struct end *new_end(struct host *host, struct options options)
{
	static uint32_t seeds;
	struct end *end = MADE(calloc(1, sizeof(*end)));
	struct ibv_qp_init_attr init;

	options.type = options.type ?: IBV_QPT_RC;
	options.depth = options.depth ?: 15;
	options.cq_depth = options.cq_depth ?: 63;
	options.sges = options.sges ?: 2;
	options.timeout = options.timeout ?: 18;
	options.mtu = options.mtu ?: IBV_MTU_1024;
	options.pd = options.pd ?: host->pd;
	*end = (struct end){ .host = host, .options = options, .seed = ++seeds };

	end->data = map_pages(SIZE + 2 * PAGE) + PAGE;
	fill(end->data - PAGE, PAGE, GUARD_SEED);
	fill(end->data, SIZE, end->seed);
	fill(end->data + SIZE, PAGE, GUARD_SEED);
	end->mr = MADE(ibv_reg_mr(options.pd, end->data, SIZE, ALL | IBV_ACCESS_MW_BIND));
	end->channel = MADE(ibv_create_comp_channel(host->context));
	end->cq = MADE(ibv_create_cq(host->context, options.cq_depth, NULL, end->channel, 0));
	init = qp_request(end);
	end->qp = MADE(ibv_create_qp(options.pd, &init));
	end->cap = init.cap;
	replace_end(NULL, end);
	return end;
}

void free_end(struct end *end)
{
	if (end->qp)
		OK(ibv_destroy_qp(end->qp));
	if (end->ah)
		OK(ibv_destroy_ah(end->ah));
	if (end->mr)
		OK(ibv_dereg_mr(end->mr));
	OK(ibv_destroy_cq(end->cq));
	OK(ibv_destroy_comp_channel(end->channel));
	check_guards_of(end);
	munmap(end->data - PAGE, SIZE + 2 * PAGE);
	replace_end(end, NULL);
	free(end);
}

struct ibv_ah_attr address_of(const struct host *from, union ibv_gid to)
{
	return (struct ibv_ah_attr){
		.grh = { .dgid = to, .sgid_index = from->gid_index, .hop_limit = 64 },
		.is_global = 1,
		.port_num = 1,
	};
}

static int required_mask(enum ibv_qp_type type, enum ibv_qp_state state)
{
	bool rc = type == IBV_QPT_RC, ud = type == IBV_QPT_UD;

	if (state == IBV_QPS_INIT)
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT | (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	if (state == IBV_QPS_RTR)
		return (ud ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
		       (rc ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
	return IBV_QP_SQ_PSN | (rc ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				     IBV_QP_MAX_QP_RD_ATOMIC : 0);
}

/* Moves to INIT, RTR or RTS, with the attributes that lead to the peer. */
int step(struct end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = {
		.qp_state = state,
		.port_num = 1,
		.qkey = QKEY,
		.qp_access_flags = REMOTE,
		.ah_attr = address_of(end->host, end->peer->host->gid),
		.path_mtu = end->options.mtu,
		.dest_qp_num = end->peer->qp->qp_num,
		.rq_psn = end->peer->options.psn + end->options.psn_error,
		.sq_psn = end->options.psn,
		.max_dest_rd_atomic = end->options.unanswering ? 0 : 4,
		.max_rd_atomic = 4,
		.min_rnr_timer = end->options.rnr_timer ?: 20,
		.timeout = end->options.timeout,
		.retry_cnt = end->options.impatient ? 0 : 6,
		.rnr_retry = end->options.impatient ? 0 : 7,
	};

	return ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | required_mask(end->options.type, state));
}

void bring_up(struct end *end, struct end *peer, enum ibv_qp_state last)
{
	struct ibv_ah_attr address = address_of(end->host, peer->host->gid);

	end->peer = peer;
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= last; state++)
		OK(step(end, state));
	if (end->options.type == IBV_QPT_UD && !end->ah)
		end->ah = MADE(ibv_create_ah(end->options.pd, &address));
}

/* Those of the last connection may still be on their way. */
static void leave_old_packets_behind(struct end *end)
{
	if (end->peer)
		end->options.psn = (end->options.psn + 0x10000) & 0xffffff;
}

/* Connects two ends, whatever they did before. */
void join(struct end *a, struct end *b)
{
	leave_old_packets_behind(a);
	leave_old_packets_behind(b);
	OK(set_state(a, IBV_QPS_RESET));
	OK(set_state(b, IBV_QPS_RESET));
	bring_up(a, b, IBV_QPS_RTS);
	bring_up(b, a, IBV_QPS_RTS);
}

int set_state(struct end *end, enum ibv_qp_state state)
{
	return ibv_modify_qp(end->qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE);
}

struct ibv_qp_attr query(struct end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	OK(ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init));
	return attr;
}
