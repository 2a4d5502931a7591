// SPDX-License-Identifier: GPL-2.0
/* Registration and re-registration. */
#include "verbs.h"

static bool writes(struct end *a, const void *address, uint32_t key)
{
	bool done;

	post_remote(a, IBV_WR_RDMA_WRITE, piece(a, 0, PAGE), address, key);
	done = next_completion(a, __LINE__).status == IBV_WC_SUCCESS;
	join(a, a->peer);
	return done;
}

CASE(other_address)
{
	PAIR();
	uint64_t address = 0xabcd00000000 + (uintptr_t)(b->data + 100) % CPU_PAGE;
	struct ibv_mr *mr = MADE(ibv_reg_mr_iova(host_b.pd, b->data + 100, 2 * PAGE, address, ALL));

	CHECK(!writes(a, b->data + 100, mr->rkey) && is_untouched(b));
	CHECK(writes(a, (void *)address + PAGE, mr->rkey));
	SAME(b->data + 100 + PAGE, a->data, PAGE);
}

CASE(zero_based)
{
	PAIR();
	struct ibv_mr *mr =
		MADE(ibv_reg_mr(host_b.pd, b->data + 100, 2 * PAGE, ALL | IBV_ACCESS_ZERO_BASED));

	CHECK(!writes(a, b->data + 100, mr->rkey) && !writes(a, (void *)PAGE + 1, mr->rkey));
	CHECK(is_untouched(b) && writes(a, (void *)PAGE, mr->rkey));
	SAME(b->data + 100 + PAGE, a->data, PAGE);

	/* Local addresses count from zero too. */
	post_remote(b, IBV_WR_RDMA_WRITE, piece_of(mr, (void *)8, 50), a->data, a->mr->rkey);
	EXPECT(b, SUCCESS);
	SAME(a->data, b->data + 108, 50);
}

CASE(bad_registrations)
{
	uint8_t *pages = map_pages(2 * CPU_PAGE);

	REFUSED(ibv_reg_mr(host_a.pd, pages, PAGE, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	REFUSED(ibv_reg_mr(host_a.pd, pages, -PAGE, ALL), EINVAL);
	OK(mprotect(pages, PAGE, PROT_READ));
	REFUSED(ibv_reg_mr(host_a.pd, pages, PAGE, ALL), EFAULT);
	OK(munmap(pages + CPU_PAGE, CPU_PAGE));
	REFUSED(ibv_reg_mr(host_a.pd, pages, 2 * CPU_PAGE, 0), EFAULT);
}

CASE(new_rights)
{
	PAIR();

	OK(reregister(b->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_REMOTE_READ));
	CHECK(!writes(a, b->data, b->mr->rkey) && is_untouched(b));
	OK(reregister(b->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ALL));
	CHECK(writes(a, b->data, b->mr->rkey));
}

CASE(read_only_pages_stay_so)
{
	PAIR();
	struct ibv_mr *mr = MADE(ibv_reg_mr(host_b.pd, b->data, SIZE, IBV_ACCESS_REMOTE_READ));

	EQUAL(reregister(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ALL), EACCES);
	CHECK(!writes(a, b->data, mr->rkey) && is_untouched(b));
}

CASE(new_domain)
{
	PAIR();
	struct ibv_pd *pd = MADE(ibv_alloc_pd(host_b.context));

	OK(reregister(b->mr, IBV_REREG_MR_CHANGE_PD, pd, NULL, 0, 0));
	CHECK(!writes(a, b->data, b->mr->rkey) && is_untouched(b));
	EQUAL(ibv_dealloc_pd(pd), EBUSY);
	join(a, new_end(&host_b, (struct options){ .pd = pd }));
	CHECK(writes(a, b->data, b->mr->rkey));
}

CASE(new_memory)
{
	PAIR();
	uint8_t *pages = map_pages(PAGE);

	/* A failure leaves the region as it was. */
	EQUAL(reregister(b->mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, NULL, PAGE, 0), EFAULT);
	CHECK(writes(a, b->data, b->mr->rkey));
	OK(reregister(b->mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, pages, PAGE, 0));
	CHECK(!writes(a, b->data, b->mr->rkey) && writes(a, pages, b->mr->rkey));
	SAME(pages, a->data, PAGE);
}
