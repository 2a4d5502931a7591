// SPDX-License-Identifier: GPL-2.0
/* Both devices are in strict mode. */
#include "verbs.h"

static bool takes(struct end *end, struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr init = qp_request(end);

	init.cap = cap;
	if (ibv_create_qp(host_a.pd, &init))
		return true;
	EQUAL(errno, EINVAL);
	return false;
}

/* What the device reports is what it enforces. The test checks the figures that this prints. */
CASE(limits)
{
	PAIR();
	struct ibv_srq_init_attr srq = {};
	struct ibv_device_attr_ex extended;
	struct ibv_device_attr device;
	struct ibv_qp_attr reads = {};
	uint32_t wr, sge, most_inline = 0;

	OK(ibv_query_device(host_a.context, &device));
	OK(ibv_query_device_ex(host_a.context, NULL, &extended));
	SAME(&extended.orig_attr.max_qp_wr, &device.max_qp_wr, sizeof(int));
	wr = device.max_qp_wr, sge = device.max_sge;
	CHECK(takes(a, (struct ibv_qp_cap){ wr, wr, sge, sge, 0 }));
	CHECK(!takes(a, (struct ibv_qp_cap){ wr + 1, 1, 1, 1, 0 }));
	CHECK(!takes(a, (struct ibv_qp_cap){ 1, wr + 1, 1, 1, 0 }));
	CHECK(!takes(a, (struct ibv_qp_cap){ 1, 1, sge + 1, 1, 0 }));
	CHECK(!takes(a, (struct ibv_qp_cap){ 1, 1, 1, sge + 1, 0 }));
	while (takes(a, (struct ibv_qp_cap){ 1, 1, 1, 1, most_inline + 8 }))
		most_inline += 8;
	srq.attr = (struct ibv_srq_attr){ device.max_srq_wr + 1, 1, 0 };
	REFUSED(ibv_create_srq(host_a.pd, &srq), EINVAL);
	CHECK(new_end(&host_a, (struct options){ .sges = sge })->cap.max_inline_data <= most_inline);

	OK(set_state(a, IBV_QPS_SQD));
	reads.max_rd_atomic = device.max_qp_init_rd_atom;
	OK(ibv_modify_qp(a->qp, &reads, IBV_QP_MAX_QP_RD_ATOMIC));
	reads.max_rd_atomic++;
	EQUAL(ibv_modify_qp(a->qp, &reads, IBV_QP_MAX_QP_RD_ATOMIC), EINVAL);
	printf("limits %u %u %u %u\n", sge, most_inline, wr, device.max_qp_rd_atom);
}

CASE(datagram_over_the_mtu)
{
	PAIR(.type = IBV_QPT_UD);

	transfer(a, 1024);
	post_send(a, 1, 1025);
	EQUAL(EXPECT(a, LOC_LEN_ERR).vendor_err, 29);
}

CASE(path_mtu_over_that_of_the_port)
{
	struct end *a = new_end(&host_a, (struct options){ .mtu = IBV_MTU_2048 });

	bring_up(a, a, IBV_QPS_INIT);
	EQUAL(step(a, IBV_QPS_RTR), EINVAL);
}

static void post_reads(struct end *a, size_t count)
{
	struct ibv_sge sge = piece(a, 0, 8);
	struct ibv_send_wr list[12];

	for (size_t i = 0; i < count; i++) {
		list[i] = request(a, IBV_WR_RDMA_READ, &sge);
		list[i].next = i + 1 < count ? &list[i + 1] : NULL;
	}
	OK(post(a, list[0]));
}

CASE(more_reads_than_the_peer_takes)
{
	PAIR();

	post_reads(a, 12);
	for (int i = 0; i < 12; i++)
		EXPECT(a, SUCCESS);

	OK(set_state(a, IBV_QPS_SQD));
	OK(ibv_modify_qp(a->qp, &(struct ibv_qp_attr){ .max_rd_atomic = 8 }, IBV_QP_MAX_QP_RD_ATOMIC));
	OK(set_state(a, IBV_QPS_RTS));
	post_receive(b, 1, piece(b, 0, 8));
	post_reads(a, 5);
	for (int i = 0; i < 4; i++)
		EXPECT(a, SUCCESS);
	EXPECT(a, REM_INV_REQ_ERR);
	EQUAL(EXPECT(b, WR_FLUSH_ERR).vendor_err, 47);
}

CASE(a_signalled_request_frees_those_before_it)
{
	PAIR(.depth = 7);
	struct ibv_sge sge = piece(a, 0, 8);
	struct ibv_send_wr wr = request(a, IBV_WR_RDMA_WRITE, &sge);

	for (int id = 1; id <= 70; id++) {
		wr.wr_id = id;
		wr.send_flags = id % 7 ? 0 : IBV_SEND_SIGNALED;
		OK(post(a, wr));
		if (wr.send_flags)
			EQUAL(EXPECT(a, SUCCESS).wr_id, id);
	}
}

CASE(nothing_completes_inside_the_call)
{
	PAIR(.type = IBV_QPT_UD);
	struct ibv_wc wc;

	for (int i = 0; i < 20; i++) {
		if (i == 10)
			OK(set_state(a, IBV_QPS_ERR));
		post_send(a, 1, 8);
		EQUAL(ibv_poll_cq(a->cq, 1, &wc), 0);
		next_completion(a, __LINE__);
	}
}
