// SPDX-License-Identifier: GPL-2.0
/* On-demand paging, of a range and of the whole address space. */
#include "verbs.h"

#define ON_DEMAND (ALL | IBV_ACCESS_ON_DEMAND)

/* Defines a case for each kind of region. Both hosts have one that covers `pages`. */
#define PAGING_CASE(name)                                                                     \
	static void name(struct end *a, uint8_t *pages, struct ibv_mr *near, struct ibv_mr *far); \
	CASE(explicit_##name) { run(name, false); }                                           \
	CASE(implicit_##name) { run(name, true); }                                            \
	static void name(struct end *a, uint8_t *pages, __attribute__((unused)) struct ibv_mr *near, \
			 struct ibv_mr *far)

static void run(void (*body)(struct end *, uint8_t *, struct ibv_mr *, struct ibv_mr *),
		bool implicit)
{
	PAIR();
	uint8_t *pages = map_pages(2 * SIZE), *start = implicit ? NULL : pages;
	size_t len = implicit ? SIZE_MAX : 2 * SIZE;

	body(a, pages, MADE(ibv_reg_mr(host_a.pd, start, len, ON_DEMAND)),
	     MADE(ibv_reg_mr(host_b.pd, start, len, ON_DEMAND)));
}

static void write_anew(struct end *a, uint8_t *pages, struct ibv_mr *far)
{
	fill(a->data, SIZE, ++a->seed);
	post_remote(a, IBV_WR_RDMA_WRITE, piece(a, 0, SIZE), pages, far->rkey);
	EXPECT(a, SUCCESS);
	CHECK(is_filled(pages, SIZE, a->seed));
}

static void remap(uint8_t *pages, int flags, int fd)
{
	CHECK(mmap(pages, SIZE, PROT_READ | PROT_WRITE, flags | MAP_FIXED, fd, 0) == pages);
}

PAGING_CASE(every_operation_faults)
{
	uint8_t *local = pages + SIZE;

	write_anew(a, pages, far);
	post_remote(a, IBV_WR_RDMA_READ, piece_of(near, local + 1, SIZE - 1), pages, far->rkey);
	EXPECT(a, SUCCESS);
	SAME(local + 1, pages, SIZE - 1);

	OK(madvise(pages, 2 * SIZE, MADV_DONTNEED));
	for (int i = 0; i < 2; i++) {
		post_remote(a, IBV_WR_ATOMIC_FETCH_AND_ADD, piece_of(near, local, 8), pages, far->rkey);
		EXPECT(a, SUCCESS);
	}
	CHECK(*(uint64_t *)pages == 2 && *(uint64_t *)local == 1);

	OK(madvise(pages, 2 * SIZE, MADV_DONTNEED));
	fill(local, SIZE, 5);
	post_receive(a->peer, 1, piece_of(far, pages, SIZE));
	post_remote(a, IBV_WR_SEND, piece_of(near, local, SIZE), NULL, 0);
	EXPECT(a, SUCCESS);
	EXPECT(a->peer, SUCCESS);
	CHECK(is_filled(pages, SIZE, 5));
}

PAGING_CASE(follows_the_mapping)
{
	uint8_t *moved = map_pages(SIZE);
	int file = memfd_create("pages", 0);

	write_anew(a, pages, far);
	CHECK(mremap(pages, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, moved) == moved);
	remap(pages, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	write_anew(a, pages, far);
	CHECK(is_filled(moved, SIZE, a->seed - 1));

	OK(ftruncate(file, SIZE));
	remap(pages, MAP_SHARED, file);
	write_anew(a, pages, far);
}

PAGING_CASE(fork_keeps_its_copy)
{
	int done[2], status;

	write_anew(a, pages, far);
	OK(pipe(done));
	if (!fork())
		_exit(!(is_readable(done[0], 60000) && is_filled(pages, SIZE, a->seed)));
	write_anew(a, pages, far);
	EQUAL(write(done[1], "", 1), 1);
	CHECK(wait(&status) > 0 && !status);
}

PAGING_CASE(unmapped_address)
{
	write_anew(a, pages, far);
	OK(mprotect(pages, SIZE, PROT_READ));
	post_remote(a, IBV_WR_RDMA_WRITE, piece(a, 1, 100), pages, far->rkey);
	EXPECT(a, REM_ACCESS_ERR);
	CHECK(is_filled(pages, SIZE, a->seed));

	OK(munmap(pages + 3 * CPU_PAGE, CPU_PAGE));
	for (int i = 0; i < 2; i++) {
		join(a, a->peer);
		post_remote(a, IBV_WR_RDMA_READ, piece(a, 0, i ? SIZE : 8),
			    pages + !i * 3 * CPU_PAGE, far->rkey);
		EXPECT(a, REM_ACCESS_ERR);
	}
	join(a, a->peer);
	post_remote(a, IBV_WR_RDMA_WRITE, piece_of(near, pages, SIZE), pages + SIZE, far->rkey);
	EXPECT(a, LOC_PROT_ERR);

	join(a, a->peer);
	post_remote(a, IBV_WR_RDMA_READ, piece(a, 0, 8), (void *)0xffff888000100000, far->rkey);
	EXPECT(a, REM_ACCESS_ERR);

	join(a, a->peer);
	remap(pages, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	write_anew(a, pages, far);
}

static atomic_bool finished;

/* Takes the pages out of the page table in every way that keeps their contents. */
static void *disturb(void *pages)
{
	for (uint32_t state = 1; !finished; usleep(next_random(&state) % 3000)) {
		uint8_t *page = pages + next_random(&state) % (SIZE / CPU_PAGE) * CPU_PAGE;

		if (next_random(&state) % 16)
			OK(madvise(page, CPU_PAGE, MADV_DONTNEED));
		else if (!fork())
			_exit(0);
		else
			wait(NULL);
	}
	return NULL;
}

PAGING_CASE(invalidation_under_traffic)
{
	pthread_t thread;

	remap(pages, MAP_SHARED | MAP_ANONYMOUS, -1);
	OK(pthread_create(&thread, NULL, disturb, pages));
	for (unsigned int i = 0; i < 15 * rounds; i++) {
		write_anew(a, pages, far);
		OK(madvise(pages + SIZE, SIZE, MADV_DONTNEED));
		post_remote(a, IBV_WR_RDMA_READ, piece_of(near, pages + SIZE, SIZE), pages, far->rkey);
		EXPECT(a, SUCCESS);
		CHECK(is_filled(pages + SIZE, SIZE, a->seed));
	}
	finished = true;
	OK(pthread_join(thread, NULL));
}

static bool is_resident(uint8_t *page)
{
	unsigned char state;

	OK(mincore(page, CPU_PAGE, &state));
	return state & 1;
}

PAGING_CASE(prefetch)
{
	struct ibv_sge range = piece_of(far, pages, SIZE);
	long long faults;

	OK(advise(host_b.pd, IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, range));
	CHECK(!is_resident(pages));
	OK(advise(host_b.pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, range));
	CHECK(is_resident(pages) && is_resident(pages + SIZE - CPU_PAGE));

	CHECK(advise(MADE(ibv_alloc_pd(host_b.context)), IBV_ADVISE_MR_ADVICE_PREFETCH, range));
	CHECK(advise(host_b.pd, IBV_ADVISE_MR_ADVICE_PREFETCH, piece(a->peer, 0, PAGE)));
	OK(munmap(pages + SIZE, SIZE));
	EQUAL(advise(host_b.pd, IBV_ADVISE_MR_ADVICE_PREFETCH, piece_of(far, pages + SIZE, 1)), EFAULT);

	faults = counter(&host_b, "odp_faults");
	write_anew(a, pages, far);
	EQUAL(counter(&host_b, "odp_faults"), faults);
	OK(madvise(pages, SIZE, MADV_DONTNEED));
	write_anew(a, pages, far);
	CHECK(counter(&host_b, "odp_faults") > faults);
}

CASE(datagrams_wait_for_pages)
{
	PAIR(.type = IBV_QPT_UD);
	uint8_t *pages = map_pages(SIZE);
	struct ibv_mr *mr = MADE(ibv_reg_mr(host_b.pd, pages, SIZE, ON_DEMAND));

	for (int i = 0; i < 8; i++)
		post_receive(b, i, piece_of(mr, pages + i * PAGE, PAGE));
	for (int i = 0; i < 8; i++)
		post_send(a, i, 100 + i);
	for (int i = 0; i < 8; i++) {
		EQUAL(EXPECT(b, SUCCESS).byte_len, GRH + 100 + i);
		SAME(pages + i * PAGE + GRH, a->data, 100 + i);
	}
}
