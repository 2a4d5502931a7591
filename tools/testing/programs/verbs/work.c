// SPDX-License-Identifier: GPL-2.0
/* Posting requests, and waiting for what comes of them. */
#include <poll.h>
#include <sys/times.h>
#include <time.h>

#include "verbs.h"

/* In milliseconds: how long what must come may take, and how long what must not is awaited. */
#define PATIENCE (rounds > 1 ? 300000 : 20000)
#define QUIET 40

struct ibv_sge piece_of(const struct ibv_mr *mr, const void *start, uint32_t len)
{
	return (struct ibv_sge){ (uintptr_t)start, len, mr->lkey };
}

struct ibv_sge piece(const struct end *end, size_t offset, uint32_t len)
{
	return piece_of(end->mr, end->data + offset, len);
}

static bool is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

void aim(struct ibv_send_wr *wr, const void *address, uint32_t rkey)
{
	if (is_atomic(wr->opcode)) {
		wr->wr.atomic.remote_addr = (uintptr_t)address;
		wr->wr.atomic.rkey = rkey;
		wr->wr.atomic.compare_add = 1;
	} else {
		wr->wr.rdma.remote_addr = (uintptr_t)address;
		wr->wr.rdma.rkey = rkey;
	}
}

/* A signalled request for the peer, and for the start of its memory. */
struct ibv_send_wr request(struct end *end, enum ibv_wr_opcode opcode, struct ibv_sge *sge)
{
	struct ibv_send_wr wr = {
		.sg_list = sge,
		.num_sge = !!sge,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
	};

	if (end->ah) {
		wr.wr.ud.ah = end->ah;
		wr.wr.ud.remote_qpn = end->peer->qp->qp_num;
		wr.wr.ud.remote_qkey = QKEY;
	} else {
		aim(&wr, end->peer->data, end->peer->mr->rkey);
	}
	return wr;
}

int post(struct end *end, struct ibv_send_wr wr)
{
	struct ibv_send_wr *bad;

	return ibv_post_send(end->qp, &wr, &bad);
}

void post_send(struct end *end, uint64_t id, uint32_t len)
{
	struct ibv_sge sge = piece(end, 0, len);
	struct ibv_send_wr wr = request(end, IBV_WR_SEND, &sge);

	wr.wr_id = id;
	OK(post(end, wr));
}

void post_remote(struct end *end, enum ibv_wr_opcode opcode, struct ibv_sge local,
		 const void *address, uint32_t rkey)
{
	struct ibv_send_wr wr = request(end, opcode, &local);

	aim(&wr, address, rkey);
	OK(post(end, wr));
}

void post_receive_list(struct end *end, uint64_t id, struct ibv_sge *list, int count)
{
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = list, .num_sge = count }, *bad;

	if (end->options.srq)
		OK(ibv_post_srq_recv(end->options.srq, &wr, &bad));
	else
		OK(ibv_post_recv(end->qp, &wr, &bad));
}

void post_receive(struct end *end, uint64_t id, struct ibv_sge sge)
{
	post_receive_list(end, id, &sge, 1);
}

long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool is_readable(int fd, int milliseconds)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, milliseconds) == 1;
}

/* It polls, so that the CQ's notifications are left to the cases. */
struct ibv_wc next_completion(struct end *end, int line)
{
	struct ibv_wc wc;

	for (int waited = 0; waited < PATIENCE; waited++) {
		if (ibv_poll_cq(end->cq, 1, &wc) == 1) {
			/* Whatever a case provokes, the device has to name a cause. */
			EQUAL(wc.vendor_err != 0, wc.status != IBV_WC_SUCCESS);
			return wc;
		}
		usleep(1000);
	}
	fail("line %d: no completion", line);
}

bool stays_quiet(struct end *end)
{
	struct ibv_wc wc;

	usleep(QUIET * 1000);
	return !ibv_poll_cq(end->cq, 1, &wc);
}

/* Returns the type of the next asynchronous event, or -1 if none comes. */
int next_event(struct host *host)
{
	struct ibv_async_event event;

	if (!is_readable(host->context->async_fd, PATIENCE / 4))
		return -1;
	OK(ibv_get_async_event(host->context, &event));
	ibv_ack_async_event(&event);
	return event.event_type;
}

bool has_no_event(struct host *host)
{
	return !is_readable(host->context->async_fd, QUIET);
}

/* Sends new data to the peer, and checks it there. */
void transfer(struct end *from, uint32_t len)
{
	uint32_t skip = from->ah ? GRH : 0;
	struct end *to = from->peer;

	fill(from->data, SIZE, from->seed += 1000);
	post_receive(to, 77, piece(to, 0, SIZE));
	post_send(from, 78, len);
	EQUAL(EXPECT(from, SUCCESS).wr_id, 78);
	EQUAL(EXPECT(to, SUCCESS).byte_len, skip + len);
	SAME(to->data + skip, from->data, len);
	fill(to->data, SIZE, to->seed);
}

long long read_port_file(const struct host *host, const char *folder, const char *name)
{
	long long value;
	char path[200];
	FILE *file;

	sprintf(path, "/sys/class/infiniband/%s/ports/1/%s/%s", host->name, folder, name);
	file = fopen(path, "r");
	if (!file || fscanf(file, "%lld", &value) != 1)
		FAIL("%s: %m", path);
	fclose(file);
	return value;
}

long long counter(const struct host *host, const char *name)
{
	/* The kernel answers from its last reading for 10 ms of jiffies, which times() counts. */
	for (clock_t start = times(NULL); times(NULL) - start < 3;)
		usleep(5000);
	return read_port_file(host, "hw_counters", name);
}
