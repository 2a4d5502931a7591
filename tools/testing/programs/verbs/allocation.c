// SPDX-License-Identifier: GPL-2.0
/* Each allocation of each command fails in turn. It needs a kernel with fault injection. */
#include "verbs.h"

#include <arpa/inet.h>
#include <netlink/msg.h>

#include "lib/fault.h"

/* Runs `undo` after each success. The first try without a fault must succeed, and some must not. */
#define EACH_FAULT(succeeds, undo)                                     \
	do {                                                           \
		int failures = 0;                                      \
		for (int nth = 1, hit = true; hit; nth++) {            \
			bool done;                                     \
			arm_fault(nth);                                \
			done = (succeeds);                             \
			hit = !disarm_fault();                         \
			CHECK(done || hit);                            \
			failures += !done;                             \
			if (done)                                      \
				undo;                                  \
		}                                                      \
		CHECK(failures > 0);                                   \
	} while (0)

CASE(objects)
{
	struct ibv_pd *pd, *own = MADE(ibv_alloc_pd(host_a.context));
	struct ibv_ah_attr address = address_of(&host_a, host_b.gid);
	struct ibv_qp_init_attr init = qp_request(new_end(&host_a, (struct options){}));
	struct ibv_srq_init_attr size = { .attr = { 7, 1, 0 } };
	uint8_t *pages = map_pages(SIZE);
	struct ibv_context *context;
	struct ibv_srq *srq;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct ibv_mw *mw;
	struct ibv_ah *ah;

	EACH_FAULT(context = ibv_open_device(host_a.context->device), OK(ibv_close_device(context)));
	EACH_FAULT(pd = ibv_alloc_pd(host_a.context), OK(ibv_dealloc_pd(pd)));
	EACH_FAULT(cq = ibv_create_cq(host_a.context, 7, NULL, NULL, 0), OK(ibv_destroy_cq(cq)));
	EACH_FAULT(srq = ibv_create_srq(own, &size), OK(ibv_destroy_srq(srq)));
	EACH_FAULT(qp = ibv_create_qp(own, &init), OK(ibv_destroy_qp(qp)));
	EACH_FAULT(mr = ibv_reg_mr(own, pages, SIZE, ALL), OK(ibv_dereg_mr(mr)));
	EACH_FAULT(mr = ibv_reg_mr(own, pages, SIZE, ALL | IBV_ACCESS_ON_DEMAND), OK(ibv_dereg_mr(mr)));
	EACH_FAULT(mw = ibv_alloc_mw(own, IBV_MW_TYPE_2), OK(ibv_dealloc_mw(mw)));
	EACH_FAULT(ah = ibv_create_ah(own, &address), OK(ibv_destroy_ah(ah)));
	/* Nothing is left in it. */
	OK(ibv_dealloc_pd(own));
}

CASE(changes)
{
	PAIR();
	uint8_t *pages = map_pages(SIZE);
	struct ibv_mr *paged = MADE(ibv_reg_mr(host_a.pd, pages, SIZE, ALL | IBV_ACCESS_ON_DEMAND));

	OK(set_state(a, IBV_QPS_RESET));
	bring_up(a, b, IBV_QPS_INIT);
	EACH_FAULT(!step(a, IBV_QPS_RTR),
		   (set_state(a, IBV_QPS_RESET), bring_up(a, b, IBV_QPS_INIT)));
	join(a, b);
	EACH_FAULT(!reregister(b->mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, b->data, SIZE, 0), {});
	EACH_FAULT(!advise(host_a.pd, IBV_ADVISE_MR_ADVICE_PREFETCH, piece_of(paged, pages, SIZE)), {});
	transfer(a, 5000);
}

/* The provider cannot go on if its own mmap() fails in a resize, so each try has a new queue. */
CASE(resizes)
{
	struct ibv_srq_init_attr size = { .attr = { 7, 1, 0 } };
	struct ibv_srq_attr larger = { .max_wr = 15 };
	struct ibv_srq *srq;
	struct ibv_cq *cq;

	for (int nth = 1, hit = true; hit; nth++) {
		cq = MADE(ibv_create_cq(host_a.context, 7, NULL, NULL, 0));
		srq = MADE(ibv_create_srq(host_a.pd, &size));
		arm_fault(nth);
		bool done = !ibv_resize_cq(cq, 15) && !ibv_modify_srq(srq, &larger, IBV_SRQ_MAX_WR);

		hit = !disarm_fault();
		CHECK(hit ? nth > 1 || !done : done);
		OK(ibv_destroy_cq(cq));
		OK(ibv_destroy_srq(srq));
	}
}

/* A packet that finds no memory is lost like any other. */
CASE(sending)
{
	PAIR(.timeout = 14);

	for (int nth = 1, hit = true; hit; nth++) {
		struct ibv_sge sge = piece(a, 0, 20000);
		int error;

		fill(a->data, SIZE, nth);
		arm_fault(nth);
		error = post(a, request(a, IBV_WR_RDMA_WRITE, &sge));
		hit = !disarm_fault();
		if (error)
			OK(ring_doorbell(a->qp));
		EXPECT(a, SUCCESS);
		CHECK(is_filled(b->data, 20000, nth));
	}
}

CASE(groups)
{
	struct ibv_qp *first = new_end(&host_a, (struct options){ IBV_QPT_UD, .depth = 1 })->qp;
	struct ibv_qp *second = new_end(&host_a, (struct options){ IBV_QPT_UD, .depth = 1 })->qp;
	union ibv_gid gid;

	inet_pton(AF_INET6, "ff0e::1:1", gid.raw);
	EACH_FAULT(!ibv_attach_mcast(first, &gid, 0), OK(ibv_detach_mcast(first, &gid, 0)));
	OK(ibv_attach_mcast(first, &gid, 0));
	/* Leaving cannot fail, since a dying process gets only one try. */
	for (int nth = 1, hit = true; hit; nth++) {
		int error;

		OK(ibv_attach_mcast(second, &gid, 0));
		arm_fault(nth);
		error = ibv_detach_mcast(second, &gid, 0);
		hit = !disarm_fault();
		OK(error);
	}
}

/* Adds a device on "spare" and removes it again. Returns how many allocations were still to come. */
static int try_link(int nth, bool *added)
{
	struct nl_msg *request = device_request("rxe_spare", "spare");
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA), left;

	arm_fault(nth);
	(void)send(fd, nlmsg_hdr(request), nlmsg_hdr(request)->nlmsg_len, 0);
	left = disarm_fault();
	close(fd);
	nlmsg_free(request);
	*added = has_device("rxe_spare");
	/* libibverbs does not list a device for which ib_uverbs found no memory. */
	if (*added)
		OK(system("exec rdma link del rxe_spare"));
	return left;
}

/* A hundred rounds fail every allocation. Fewer fail the driver's own, and that share of the rest. */
CASE(link)
{
	const int never = 1000000, own = 40;
	int failures = 0;
	bool added;
	int total = never - try_link(never, &added);

	for (int nth = 1; nth <= total; nth++) {
		if (nth > own && nth * rounds % 100 >= rounds)
			continue;
		try_link(nth, &added);
		failures += !added;
	}
	try_link(0, &added);
	printf("%d allocations, %d failures\n", total, failures);
	CHECK(added && failures > 10);
}
