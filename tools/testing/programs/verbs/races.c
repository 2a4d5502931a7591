// SPDX-License-Identifier: GPL-2.0
/* Teardown at seeded moments, against traffic, timers and page faults. */
#include <signal.h>

#include "verbs.h"

static atomic_bool finished;

/* Keeps a writing to, reading from and sending to b's memory. */
struct storm {
	struct end *a;
	struct ibv_send_wr wr;
	uint32_t state;
	pthread_t thread;
};

static void *blow(void *argument)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
	};
	struct storm *storm = argument;
	struct ibv_wc wc[16];

	while (!finished) {
		struct ibv_sge sge = piece(storm->a, 0, next_random(&storm->state) % SIZE);

		storm->wr.sg_list = &sge;
		storm->wr.num_sge = 1;
		storm->wr.opcode = opcodes[next_random(&storm->state) % COUNT(opcodes)];
		/* A SEND finds no receive request, and starts the RNR timer. */
		if (next_random(&storm->state) % 32 == 0)
			storm->wr.opcode = IBV_WR_SEND;
		if (post(storm->a, storm->wr))
			usleep(200);
		CHECK(ibv_poll_cq(storm->a->cq, COUNT(wc), wc) >= 0);
	}
	return NULL;
}

/* Replaces b's region by a paged one every other time, and starts the traffic. */
static void start(struct storm *storm, struct end *a, uint32_t *state)
{
	struct end *b = a->peer;

	if (next_random(state) % 2) {
		OK(ibv_dereg_mr(b->mr));
		b->mr = MADE(ibv_reg_mr(host_b.pd, b->data, SIZE, ALL | IBV_ACCESS_ON_DEMAND));
	}
	*storm = (struct storm){ a, request(a, IBV_WR_RDMA_WRITE, NULL), next_random(state), 0 };
	finished = false;
	OK(pthread_create(&storm->thread, NULL, blow, storm));
}

/* Once `revoke` has returned, nothing may reach b's memory any more. */
static void race(void (*revoke)(struct end *b))
{
	uint32_t state = 1;

	for (unsigned int round = 0; round < 8 * rounds; round++) {
		PAIR(.timeout = 6 + next_random(&state) % 8);
		struct storm storm;

		start(&storm, a, &state);
		usleep(next_random(&state) % 4000);
		revoke(b);
		fill(b->data, SIZE, ++b->seed);
		usleep(next_random(&state) % 2000);
		finished = true;
		OK(pthread_join(storm.thread, NULL));
		CHECK(is_untouched(b));
		free_end(round % 2 ? a : b);
		free_end(round % 2 ? b : a);
	}
}

static void destroy_qp(struct end *end)
{
	OK(ibv_destroy_qp(end->qp));
	end->qp = NULL;
}

static void deregister(struct end *end)
{
	OK(ibv_dereg_mr(end->mr));
	end->mr = NULL;
}

static void reset_both(struct end *end)
{
	OK(set_state(end->peer, IBV_QPS_RESET));
	OK(set_state(end, IBV_QPS_RESET));
}

static void break_qp(struct end *end)
{
	OK(set_state(end, IBV_QPS_ERR));
}

CASE(destroy)
{
	race(destroy_qp);
}

CASE(deregister)
{
	race(deregister);
}

CASE(reset)
{
	race(reset_both);
}

CASE(error)
{
	race(break_qp);
}

static void *keep_sending(void *argument)
{
	struct end *a = argument;
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_wc wc[16];

	while (!finished) {
		if (post(a, wr))
			usleep(200);
		CHECK(ibv_poll_cq(a->cq, COUNT(wc), wc) >= 0);
	}
	return NULL;
}

/* An armed CQ and its channel go while arriving packets call the CQ's handler. */
CASE(notify)
{
	uint32_t state = 1;

	for (unsigned int round = 0; round < 8 * rounds; round++) {
		PAIR(.depth = 255, .cq_depth = 511);
		pthread_t sender;

		for (int id = 0; id < b->options.depth; id++)
			post_receive(b, id, piece(b, 0, 1));
		OK(ibv_req_notify_cq(b->cq, 0));
		finished = false;
		OK(pthread_create(&sender, NULL, keep_sending, a));
		CHECK(is_readable(b->channel->fd, 60000));
		for (int left = next_random(&state) % 32; left >= 0; left--) {
			EXPECT(b, SUCCESS);
			OK(ibv_req_notify_cq(b->cq, 0));
		}
		free_end(b);
		finished = true;
		OK(pthread_join(sender, NULL));
		free_end(a);
	}
}

static void blow_until_the_end(uint32_t state, int ready, bool closes)
{
	struct storm storm;

	reopen_hosts();
	PAIR(.timeout = 6 + next_random(&state) % 8);

	start(&storm, a, &state);
	close(ready);
	if (closes)
		close((state % 2 ? host_a : host_b).context->cmd_fd);
	pause();
}

CASE(kill_and_close)
{
	uint32_t state = 1;

	for (unsigned int round = 0; round < 8 * rounds; round++) {
		int ready[2], status;
		pid_t child;

		OK(pipe(ready));
		child = fork();
		if (!child)
			blow_until_the_end(state, ready[1], round % 2);
		close(ready[1]);
		/* Some die while they are setting up. */
		if (next_random(&state) % 4)
			CHECK(is_readable(ready[0], 60000));
		close(ready[0]);
		usleep(next_random(&state) % 10000);
		OK(kill(child, SIGKILL));
		CHECK(wait(&status) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	}
}
