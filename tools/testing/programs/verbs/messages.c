// SPDX-License-Identifier: GPL-2.0
/* The flags and shapes of a message. */
#include "verbs.h"

CASE(fence_waits_for_read)
{
	PAIR();
	struct ibv_sge sge = piece(a, 0, SIZE / 2);
	struct ibv_send_wr read = request(a, IBV_WR_RDMA_READ, &sge);
	struct ibv_send_wr write = request(a, IBV_WR_RDMA_WRITE, &sge);

	write.wr.rdma.remote_addr += SIZE / 2;
	write.send_flags |= IBV_SEND_FENCE;
	read.next = &write;
	OK(post(a, read));
	EQUAL(EXPECT(a, SUCCESS).opcode, IBV_WC_RDMA_READ);
	EQUAL(EXPECT(a, SUCCESS).opcode, IBV_WC_RDMA_WRITE);
	CHECK(is_filled(b->data + SIZE / 2, SIZE / 2, b->seed));
}

static bool is_notified(struct end *end, int milliseconds)
{
	struct ibv_cq *cq;
	void *context;

	if (!is_readable(end->channel->fd, milliseconds))
		return false;
	OK(ibv_get_cq_event(end->channel, &cq, &context));
	ibv_ack_cq_events(cq, 1);
	return true;
}

static void solicit(struct end *a, enum ibv_wr_opcode opcode, uint32_t len)
{
	struct ibv_sge sge = piece(a, 0, len);
	struct ibv_send_wr wr = request(a, opcode, &sge);
	struct end *b = a->peer;

	OK(ibv_req_notify_cq(b->cq, 1));
	transfer(a, len);
	CHECK(!is_notified(b, 20));
	wr.send_flags |= IBV_SEND_SOLICITED;
	wr.imm_data = htobe32(0x01020304);
	post_receive(b, 1, piece(b, 0, SIZE));
	OK(post(a, wr));
	CHECK(is_notified(b, 20000));
	EXPECT(a, SUCCESS);
	EQUAL(be32toh(EXPECT(b, SUCCESS).imm_data), 0x01020304);
}

CASE(solicited_events)
{
	for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UD; type++) {
		PAIR(.type = type);

		solicit(a, IBV_WR_SEND_WITH_IMM, 100);
		if (type != IBV_QPT_UD)
			solicit(a, IBV_WR_RDMA_WRITE_WITH_IMM, 5000);
	}
}

CASE(notification_comes_once)
{
	PAIR();

	OK(ibv_req_notify_cq(b->cq, 0));
	transfer(a, 100);
	transfer(a, 100);
	CHECK(is_notified(b, 20000) && !is_notified(b, 20));
	/* A failure counts as solicited. */
	OK(ibv_req_notify_cq(b->cq, 1));
	post_receive(b, 1, piece(b, 0, 100));
	OK(set_state(b, IBV_QPS_ERR));
	CHECK(is_notified(b, 20000));
}

CASE(inline_data)
{
	PAIR(.inline_len = 512);
	uint8_t bytes[513];
	struct ibv_sge list[] = { { (uintptr_t)bytes, 11, 0 }, { (uintptr_t)bytes + 11, 501, 0 } };
	struct ibv_send_wr wr = request(a, IBV_WR_SEND, list);

	wr.num_sge = 2;
	wr.send_flags |= IBV_SEND_INLINE;
	fill(bytes, 512, 9);
	OK(post(a, wr));
	/* The message is sent again after an RNR NAK, when its source has long changed. */
	memset(bytes, 0, 512);
	CHECK(stays_quiet(a));
	post_receive(b, 1, piece(b, 0, SIZE));
	EQUAL(EXPECT(b, SUCCESS).byte_len, 512);
	EXPECT(a, SUCCESS);
	CHECK(is_filled(b->data, 512, 9));
	list[1].length++;
	EQUAL(post(a, wr), EINVAL);
}

/* Makes 32 pieces of odd lengths, from back to front, and returns their total length. */
static uint32_t scatter(struct end *end, struct ibv_sge *list, int stride)
{
	uint32_t total = 0;

	for (int i = 0; i < 32; i++) {
		list[i] = piece(end, (31 - i) * 2048 + i, i * stride % 32 * 61);
		total += list[i].length;
	}
	return total;
}

static uint8_t *gather(const struct ibv_sge *list)
{
	uint8_t *bytes = MADE(malloc(SIZE)), *at = bytes;

	for (int i = 0; i < 32; i++)
		at = mempcpy(at, (void *)(uintptr_t)list[i].addr, list[i].length);
	return bytes;
}

CASE(thirty_two_buffers)
{
	PAIR(.sges = 32);
	struct ibv_sge from[32], to[32];
	uint32_t len = scatter(a, from, 7);
	struct ibv_send_wr wr = request(a, IBV_WR_SEND, from);

	EQUAL(scatter(b, to, 13), len);
	wr.num_sge = 32;
	post_receive_list(b, 1, to, 32);
	OK(post(a, wr));
	EXPECT(a, SUCCESS);
	EQUAL(EXPECT(b, SUCCESS).byte_len, len);
	SAME(gather(to), gather(from), len);

	wr.opcode = IBV_WR_RDMA_WRITE;
	OK(post(a, wr));
	EXPECT(a, SUCCESS);
	SAME(b->data, gather(from), len);

	fill(b->data, SIZE, 99);
	wr.opcode = IBV_WR_RDMA_READ;
	OK(post(a, wr));
	EQUAL(EXPECT(a, SUCCESS).byte_len, len);
	SAME(gather(from), b->data, len);
}

CASE(zero_length)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
	};
	PAIR();

	/* Neither key is looked at. */
	for (size_t i = 0; i < 2 * COUNT(opcodes); i++) {
		struct ibv_sge empty = {};
		struct ibv_send_wr wr = request(a, opcodes[i / 2], i % 2 ? &empty : NULL);

		aim(&wr, NULL, 0);
		if (i < 4)
			post_receive_list(b, i, NULL, 0);
		OK(post(a, wr));
		EXPECT(a, SUCCESS);
		if (i < 4)
			EQUAL(EXPECT(b, SUCCESS).byte_len, 0);
	}
	CHECK(is_untouched(a) && is_untouched(b));
}

CASE(unsignalled)
{
	PAIR();
	struct ibv_sge sge = piece(a, 0, 100);
	struct ibv_send_wr wr = request(a, IBV_WR_RDMA_WRITE, &sge);

	for (wr.wr_id = 1; wr.wr_id <= 100; wr.wr_id++) {
		wr.send_flags = wr.wr_id % 10 ? 0 : IBV_SEND_SIGNALED;
		OK(post(a, wr));
		if (wr.send_flags)
			EQUAL(EXPECT(a, SUCCESS).wr_id, wr.wr_id);
	}
}

CASE(more_reads_than_allowed_at_once)
{
	PAIR(.depth = 63);
	uint64_t *word = (uint64_t *)b->data, *found = (uint64_t *)a->data;

	*word = 0;
	for (int i = 0; i < 60; i++)
		post_remote(a, IBV_WR_ATOMIC_FETCH_AND_ADD, piece(a, 8 * i, 8), word, b->mr->rkey);
	for (int i = 0; i < 60; i++) {
		EXPECT(a, SUCCESS);
		EQUAL(found[i], i);
	}
}

struct watch {
	struct end *target;
	atomic_uint round;
};

static void *watch_last_byte(void *argument)
{
	struct watch *watch = argument;
	uint8_t *data = watch->target->data;

	for (unsigned int round = 1; round <= 100; round++) {
		while (__atomic_load_n(&data[SIZE - 1], __ATOMIC_ACQUIRE) != round)
			;
		/* From the back, where a late byte would be. */
		for (int i = SIZE - 1; i >= 0; i--)
			EQUAL(((volatile uint8_t *)data)[i], round);
		watch->round = round;
	}
	return NULL;
}

CASE(last_byte_of_a_write_lands_last)
{
	PAIR();
	struct watch watch = { b, 0 };
	pthread_t watcher;

	memset(b->data, 0, SIZE);
	OK(pthread_create(&watcher, NULL, watch_last_byte, &watch));
	for (unsigned int round = 1; round <= 100; round++) {
		memset(a->data, round, SIZE);
		post_remote(a, IBV_WR_RDMA_WRITE, piece(a, 0, SIZE), b->data, b->mr->rkey);
		EXPECT(a, SUCCESS);
		while (watch.round != round)
			usleep(100);
	}
	OK(pthread_join(watcher, NULL));
}

CASE(read_is_not_overtaken_by_a_write)
{
	PAIR();
	struct ibv_sge into = piece(a, 0, 3 * PAGE), from = piece(a, 4 * PAGE, 3 * PAGE);
	struct ibv_send_wr read = request(a, IBV_WR_RDMA_READ, &into);
	struct ibv_send_wr write = request(a, IBV_WR_RDMA_WRITE, &from);

	fill(b->data, 3 * PAGE, 5);
	read.next = &write;
	OK(post(a, read));
	EXPECT(a, SUCCESS);
	EXPECT(a, SUCCESS);
	CHECK(is_filled(a->data, 3 * PAGE, 5));
	SAME(b->data, a->data + 4 * PAGE, 3 * PAGE);
}

/* The receiver's buffers end within the header, at its end and within the payload. */
CASE(datagram_in_pieces)
{
	static const uint32_t cuts[] = { 1, GRH - 1, GRH, GRH + 1, GRH + 299 };
	PAIR(.type = IBV_QPT_UD, .sges = 3);
	struct ibv_sge sent[] = { piece(a, 0, 24), piece(a, 24, 176), piece(a, PAGE, 100) };
	struct ibv_send_wr wr = request(a, IBV_WR_SEND, sent);

	wr.num_sge = 3;
	for (size_t i = 0; i < COUNT(cuts); i++) {
		struct ibv_sge list[] = { piece(b, 0, cuts[i]), piece(b, PAGE, PAGE) };
		uint8_t whole[GRH + 300];
		struct ibv_ah_attr back;
		struct ibv_wc wc;

		memset(b->data, 0, 2 * PAGE);
		post_receive_list(b, 1, list, 2);
		OK(post(a, wr));
		EXPECT(a, SUCCESS);
		wc = EXPECT(b, SUCCESS);
		EQUAL(wc.byte_len, sizeof(whole));

		memcpy(whole, b->data, cuts[i]);
		memcpy(whole + cuts[i], b->data + PAGE, sizeof(whole) - cuts[i]);
		SAME(whole + GRH, a->data, 200);
		SAME(whole + GRH + 200, a->data + PAGE, 100);
		/* This checks an IPv4 header's checksum too. */
		OK(ibv_init_ah_from_wc(host_b.context, 1, &wc, (struct ibv_grh *)whole, &back));
		SAME(&back.grh.dgid, &host_a.gid, sizeof(host_a.gid));
	}
}
