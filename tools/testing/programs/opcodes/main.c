// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: opcodes DEVICE GID_INDEX clean|lossy [SERVER_IPV4]
 *
 * The client sends every operation of RC, UC and UD, at sizes that need each of their opcodes.
 * Both ends then compare their whole buffer with what it should hold. Prints each case as it starts.
 * OMIT in the environment names those of atomic_write and flush to leave out.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opcodes.h"

/* Messages start at different offsets in the two buffers, and not on a page. */
#define CLIENT_OFFSET 1000
#define SERVER_OFFSET 2056
#define IMMEDIATE 0xa1b2c3d4
#define ADDEND 0x0102030405060708
#define PATIENT_MS 30000
#define LOST_MS 200
/* Under heavy jitter the four packets of a UC message are in order once in 24 tries. */
#define LOSSY_TRIES 400

enum { RC = 1 << IBV_QPT_RC, UC = 1 << IBV_QPT_UC, UD = 1 << IBV_QPT_UD };

struct operation {
	const char *name;
	enum ibv_wr_opcode opcode;
	int types;
	/* The one size that it has, or 0 for any. */
	uint32_t size;
	/* The server's completion, or 0 for none. */
	enum ibv_wc_opcode arrival;
	unsigned int arrival_flags;
};

static const struct operation operations[] = {
	{ "send", IBV_WR_SEND, RC | UC | UD, 0, IBV_WC_RECV, 0 },
	{ "send_imm", IBV_WR_SEND_WITH_IMM, RC | UC | UD, 0, IBV_WC_RECV, IBV_WC_WITH_IMM },
	{ "send_inv", IBV_WR_SEND_WITH_INV, RC, 0, IBV_WC_RECV, IBV_WC_WITH_INV },
	{ "write", IBV_WR_RDMA_WRITE, RC | UC, 0, 0, 0 },
	{ "write_imm", IBV_WR_RDMA_WRITE_WITH_IMM, RC | UC, 0, IBV_WC_RECV_RDMA_WITH_IMM,
	  IBV_WC_WITH_IMM },
	{ "read", IBV_WR_RDMA_READ, RC, 0, 0, 0 },
	{ "compare_swap", IBV_WR_ATOMIC_CMP_AND_SWP, RC, 8, 0, 0 },
	{ "fetch_add", IBV_WR_ATOMIC_FETCH_AND_ADD, RC, 8, 0, 0 },
	{ "atomic_write", IBV_WR_ATOMIC_WRITE, RC, 8, 0, 0 },
	{ "flush", IBV_WR_FLUSH, RC, 4096, 0, 0 },
};

static struct endpoint end;
static bool client, lossy;
/* What the two buffers should hold, which both ends work out alike. */
static uint8_t client_image[BUFFER_SIZE], server_image[BUFFER_SIZE];

static void fill(uint8_t *image, size_t size)
{
	static uint64_t state = 1;

	for (size_t i = 0; i < size; i += sizeof(state)) {
		state = state * 6364136223846793005 + 1442695040888963407;
		memcpy(image + i, &state, sizeof(state));
	}
}

static void predict(const struct operation *op, uint32_t size)
{
	uint8_t *local = client_image + CLIENT_OFFSET, *remote = server_image + SERVER_OFFSET;
	uint64_t word;

	switch (op->opcode) {
	case IBV_WR_RDMA_READ:
		memcpy(local, remote, size);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		memcpy(local, remote, size);
		memcpy(&word, remote, size);
		word = op->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? ~word : word + ADDEND;
		memcpy(remote, &word, size);
		break;
	case IBV_WR_FLUSH:
		break;
	default:
		memcpy(remote, local, size);
	}
}

static void post_extended(const struct operation *op, uint32_t size)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end.qp);
	uint64_t remote = end.peer.address + SERVER_OFFSET;

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	if (op->opcode == IBV_WR_FLUSH)
		ibv_wr_flush(qp, end.peer.rkey, remote, size, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
	else
		ibv_wr_atomic_write(qp, end.peer.rkey, remote, end.buffer + CLIENT_OFFSET);
	need(!ibv_wr_complete(qp));
}

static void post(const struct operation *op, uint32_t size, uint32_t window_key)
{
	struct ibv_sge sge = { (uintptr_t)end.buffer + CLIENT_OFFSET, size, end.mr->lkey };
	struct ibv_send_wr wr = { .opcode = op->opcode, .sg_list = &sge, .num_sge = !!size }, *bad;
	uint64_t remote = end.peer.address + SERVER_OFFSET, old;

	wr.imm_data = op->opcode == IBV_WR_SEND_WITH_INV ? window_key : IMMEDIATE;
	if (end.ah) {
		wr.wr.ud = (typeof(wr.wr.ud)){ end.ah, end.peer.qpn, QKEY };
	} else if (op->size) {
		memcpy(&old, client_image + CLIENT_OFFSET, sizeof(old));
		wr.wr.atomic = (typeof(wr.wr.atomic)){
			remote, op->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? old : ADDEND, ~old, end.peer.rkey
		};
	} else {
		wr.wr.rdma = (typeof(wr.wr.rdma)){ remote, end.peer.rkey };
	}
	need(!ibv_post_send(end.qp, &wr, &bad));
}

static void request(const struct operation *op, uint32_t size)
{
	uint32_t window_key = endpoint_swap(&end, 0);
	struct ibv_wc wc;

	do {
		if (op->opcode == IBV_WR_FLUSH || op->opcode == IBV_WR_ATOMIC_WRITE)
			post_extended(op, size);
		else
			post(op, size, window_key);
		need(endpoint_poll(&end, &wc, PATIENT_MS));
		endpoint_swap(&end, 0);
	} while (!endpoint_swap(&end, 0));
	need(!memcmp(end.buffer, client_image, BUFFER_SIZE));
}

/* Returns the key of a new window for the client to invalidate. */
static uint32_t bind_window(void)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_BIND_MW }, *bad;
	struct ibv_wc wc;

	need(wr.bind_mw.mw = ibv_alloc_mw(end.pd, IBV_MW_TYPE_2));
	wr.bind_mw.rkey = ibv_inc_rkey(wr.bind_mw.mw->rkey);
	wr.bind_mw.bind_info = (struct ibv_mw_bind_info){
		end.mr, (uintptr_t)end.buffer, BUFFER_SIZE, IBV_ACCESS_REMOTE_WRITE
	};
	need(!ibv_post_send(end.qp, &wr, &bad) && endpoint_poll(&end, &wc, PATIENT_MS));
	return wr.bind_mw.rkey;
}

static bool arrived(const struct operation *op, uint32_t size, uint32_t window_key, int wait_ms)
{
	size_t header = end.ah ? sizeof(struct ibv_grh) : 0;
	struct ibv_wc wc;

	if (!op->arrival) {
		while (memcmp(end.buffer + SERVER_OFFSET, server_image + SERVER_OFFSET, size)) {
			if (!wait_ms--)
				return false;
			usleep(1000);
		}
		return true;
	}
	if (!endpoint_poll(&end, &wc, wait_ms))
		return false;
	/* C rxe hands over the kernel's flag for an invalidation, which means this to libibverbs. */
	if (wc.wc_flags & IBV_WC_IP_CSUM_OK)
		wc.wc_flags |= IBV_WC_WITH_INV;
	need(wc.opcode == op->arrival && wc.byte_len == header + size);
	need((wc.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV)) == op->arrival_flags);
	need(!op->arrival_flags || wc.imm_data == (window_key ?: IMMEDIATE));
	need(!end.ah || wc.src_qp == end.peer.qpn);
	memcpy(server_image + SERVER_OFFSET - header, end.buffer + SERVER_OFFSET - header, header);
	return true;
}

static void respond(const struct operation *op, uint32_t size)
{
	size_t header = end.ah ? sizeof(struct ibv_grh) : 0;
	struct ibv_sge sge = {
		(uintptr_t)end.buffer + SERVER_OFFSET - header, BUFFER_SIZE / 2, end.mr->lkey
	};
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;
	uint32_t window_key = op->opcode == IBV_WR_SEND_WITH_INV ? bind_window() : 0;
	bool may_lose = lossy && end.qp->qp_type != IBV_QPT_RC, done = false;

	need(!op->arrival || !ibv_post_recv(end.qp, &wr, &bad));
	endpoint_swap(&end, window_key);
	for (int tries = may_lose ? LOSSY_TRIES : 1; !done; tries--) {
		need(tries > 0);
		endpoint_swap(&end, 0);
		done = arrived(op, size, window_key, may_lose ? LOST_MS : PATIENT_MS);
		endpoint_swap(&end, done);
	}
	need(!memcmp(end.buffer, server_image, BUFFER_SIZE));
}

static void run_case(const struct operation *op, uint32_t size)
{
	printf(" %u", size);
	fflush(stdout);
	fill(client_image, CLIENT_OFFSET + size);
	fill(server_image, SERVER_OFFSET + size);
	memcpy(end.buffer, client ? client_image : server_image, BUFFER_SIZE);
	predict(op, size);
	(client ? request : respond)(op, size);
}

static void run_operation(const struct operation *op, enum ibv_qp_type type)
{
	uint32_t mtu = 128 << end.mtu;
	uint32_t sizes[] = { 0, 1, mtu - 1, mtu, mtu + 1, 3 * mtu + 2, 100003 };
	/* A datagram has one packet; a long UC message would hardly survive loss. */
	int count = type == IBV_QPT_UD ? 4 : type == IBV_QPT_UC ? 6 : 7;

	printf("%s %s", type == IBV_QPT_RC ? "rc" : type == IBV_QPT_UC ? "uc" : "ud", op->name);
	endpoint_connect(&end, type);
	for (int i = 0; i < count; i++) {
		/* A message thought lost may yet arrive, and must not pass for the next one. */
		if (lossy && type != IBV_QPT_RC) {
			endpoint_disconnect(&end);
			endpoint_connect(&end, type);
		}
		run_case(op, op->size ?: sizes[i]);
	}
	endpoint_disconnect(&end);
	puts(" ok");
}

static bool is_omitted(const struct operation *op)
{
	return op->size && strstr(getenv("OMIT") ?: "", op->name);
}

int main(int argc, char **argv)
{
	if (argc < 4 || argc > 5)
		errx(2, "usage: opcodes DEVICE GID_INDEX clean|lossy [SERVER_IPV4]");
	client = argc == 5;
	lossy = !strcmp(argv[3], "lossy");
	endpoint_open(&end, argv[1], atoi(argv[2]), argv[4]);
	for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UD; type++)
		for (size_t i = 0; i < sizeof(operations) / sizeof(*operations); i++)
			if (operations[i].types & 1 << type && !is_omitted(&operations[i]))
				run_operation(&operations[i], type);
	return 0;
}
