// SPDX-License-Identifier: GPL-2.0
/* Messages of the greatest length. They need a little over 2 GiB of memory. */
#include "verbs.h"

#define LONGEST (1ul << 31)
/* The source repeats, to save memory, but at a distance that divides no power of two. */
#define PERIOD (4099ul * PAGE)

static uint8_t *map_source(void)
{
	uint8_t *start = mmap(NULL, LONGEST + PERIOD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int fd = memfd_create("source", 0);

	OK(ftruncate(fd, PERIOD));
	for (size_t at = 0; at < LONGEST; at += PERIOD)
		CHECK(mmap(start + at, PERIOD, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) ==
		      start + at);
	return start;
}

CASE(two_gibibytes)
{
	PAIR(.timeout = 20);
	uint8_t *source = map_source(), *target = map_pages(LONGEST);
	struct ibv_mr *from = MADE(ibv_reg_mr(host_a.pd, source, LONGEST, ALL));
	struct ibv_mr *to = MADE(ibv_reg_mr(host_b.pd, target, LONGEST, ALL));

	/* For the patience of a long run. */
	rounds = 2;
	fill(source, PERIOD, 1);
	post_remote(a, IBV_WR_RDMA_WRITE, piece_of(from, source, LONGEST), target, to->rkey);
	EXPECT(a, SUCCESS);
	SAME(target, source, LONGEST);

	fill(source, PERIOD, 2);
	post_remote(b, IBV_WR_RDMA_READ, piece_of(to, target, LONGEST), source, from->rkey);
	EQUAL(EXPECT(b, SUCCESS).byte_len, LONGEST);
	SAME(target, source, LONGEST);

	fill(source, PERIOD, 3);
	post_receive(b, 1, piece_of(to, target, LONGEST));
	post_remote(a, IBV_WR_SEND, piece_of(from, source, LONGEST), NULL, 0);
	EXPECT(a, SUCCESS);
	EQUAL(EXPECT(b, SUCCESS).byte_len, LONGEST);
	SAME(target, source, LONGEST);
}
