// SPDX-License-Identifier: GPL-2.0
/* A program that keeps rewriting its own queues harms only its own QPs. */
#include "verbs.h"

#include <netinet/in.h>
/* The uapi header would bring the kernel's copies of the socket addresses. */
#define _LINUX_IN_H
#define _LINUX_IN6_H
#include <rdma/rdma_user_rxe.h>

static struct ring {
	struct rxe_queue_buf *header;
	size_t len;
	uint32_t shift, mask;
	int side;
} rings[32];
static size_t ring_count, first_ring;
static struct end *ends[2];
static atomic_bool finished;

/* Notes the device's mappings that are not known yet. */
static void find_rings(int side)
{
	FILE *maps = MADE(fopen("/proc/self/maps", "r"));
	char line[300], *start, *end;

	while (fgets(line, sizeof(line), maps)) {
		struct ring *ring = rings;

		if (!strstr(line, "infiniband/uverbs") || sscanf(line, "%p-%p", &start, &end) != 2)
			continue;
		while (ring->header && ring->header != (void *)start)
			ring++;
		if (ring->header)
			continue;
		ring->header = (void *)start;
		ring->len = end - start;
		ring->shift = ring->header->log2_elem_size;
		ring->mask = ring->header->index_mask;
		ring->side = side;
		ring_count++;
	}
	fclose(maps);
}

/* Writes a request that is nearly right, so that it gets past the first checks. */
static void write_entry(struct ring *ring, uint32_t index, uint32_t *state)
{
	void *slot = ring->header->data + ((index & ring->mask) << ring->shift);
	int side = ring->side;
	struct ibv_sge sge = piece(ends[side], SIZE - 5000, next_random(state) % 5100);
	struct rxe_send_wqe *send = slot;
	struct rxe_dma_info *dma = slot + offsetof(struct rxe_recv_wqe, dma);

	if (1u << ring->shift > sizeof(*send)) {
		send->wr.opcode = next_random(state) % 16 ? *state >> 20 & 3 : *state >> 20 & 63;
		send->wr.send_flags = next_random(state) % 16 ? *state >> 20 & 7 : *state;
		send->wr.wr.rdma.remote_addr = (uintptr_t)ends[!side]->data + SIZE - 5000;
		send->wr.wr.rdma.rkey = send->wr.wr.atomic.rkey = ends[!side]->mr->rkey;
		dma = slot + offsetof(struct rxe_send_wqe, dma);
	} else if (1u << ring->shift < sizeof(struct rxe_recv_wqe) + 2 * sizeof(sge)) {
		return;
	}
	dma->length = sge.length;
	dma->num_sge = 1;
	memcpy(dma + 1, &sge, sizeof(sge));
}

static void scribble_once(uint32_t *state)
{
	struct ring *ring = &rings[first_ring + next_random(state) % (ring_count - first_ring)];
	uint32_t value = next_random(state) % 2 ? next_random(state) % 40 : *state;
	uint32_t *words = (uint32_t *)ring->header;

	switch (next_random(state) % 16) {
	case 0:
		ring->header->producer_index = value;
		break;
	case 1:
		ring->header->consumer_index = value;
		break;
	case 2:
		ring->header->index_mask = ring->header->log2_elem_size = value;
		break;
	case 3 ... 7:
		words[next_random(state) % (ring->len / sizeof(*words))] = value;
		break;
	default:
		write_entry(ring, next_random(state), state);
	}
}

static void write_all_entries(uint32_t *state)
{
	for (struct ring *ring = rings + first_ring; ring < rings + ring_count; ring++)
		for (uint32_t index = 0; index <= ring->mask; index++)
			write_entry(ring, index, state);
}

static void *scribble(void *unused)
{
	for (uint32_t state = 1; !finished;) {
		scribble_once(&state);
		if (next_random(&state) % 64 == 0)
			usleep(100);
	}
	return unused;
}

static void rewrite_queues(enum ibv_qp_type type)
{
	struct end *healthy = new_end(&host_a, (struct options){});
	struct ibv_pd *pd = MADE(ibv_alloc_pd(host_b.context));
	struct ibv_srq_init_attr size = { .attr = { 15, 2, 0 } };
	long long sent = counter(&host_a, "rdma_sends");
	uint32_t state = 2;
	pthread_t thread;

	join(healthy, new_end(&host_b, (struct options){}));
	find_rings(0);
	first_ring = ring_count;
	ends[0] = new_end(&host_a, (struct options){ type, .sges = 4, .cq_depth = 255,
						     .pd = MADE(ibv_alloc_pd(host_a.context)) });
	find_rings(0);
	ends[1] = new_end(&host_b, (struct options){ type, .sges = 4, .cq_depth = 255, .pd = pd,
						     .srq = MADE(ibv_create_srq(pd, &size)) });
	find_rings(1);
	EQUAL(ring_count - first_ring, 6);

	OK(pthread_create(&thread, NULL, scribble, NULL));
	/* Goes on until a request has passed all checks, which depends on the other thread's timing. */
	for (unsigned int round = 0;
	     round < 40 * rounds || counter(&host_a, "rdma_sends") <= sent + round; round++) {
		CHECK(round < 400 * rounds);
		for (int i = 0; i < 2; i++) {
			OK(set_state(ends[i], IBV_QPS_RESET));
			ends[i]->peer = ends[!i];
		}
		write_all_entries(&state);
		/* A QP can fail again at any step. */
		for (int i = 0; i < 6; i++)
			(void)step(ends[i % 2], IBV_QPS_INIT + i / 2);
		for (int i = 0; i < 400; i++) {
			scribble_once(&state);
			if (i % 50 == 0)
				(void)ring_doorbell(ends[i / 50 % 2]->qp);
		}
		transfer(healthy, 5000);
	}
	finished = true;
	OK(pthread_join(thread, NULL));
}

CASE(rc)
{
	rewrite_queues(IBV_QPT_RC);
}

CASE(uc)
{
	rewrite_queues(IBV_QPT_UC);
}
