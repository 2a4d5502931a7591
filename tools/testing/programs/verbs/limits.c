// SPDX-License-Identifier: GPL-2.0
/* The limits are no lower than those of the C driver, can be reached, and cannot be passed. */
#include "verbs.h"

#define MEGA (1 << 20)

static struct ibv_device_attr limits(void)
{
	struct ibv_device_attr device;

	OK(ibv_query_device(host_a.context, &device));
	return device;
}

CASE(advertised)
{
	struct ibv_device_attr d = limits();
	struct ibv_port_attr port;

	CHECK(d.max_qp >= MEGA - 16 && d.max_qp_wr >= MEGA && d.max_cq >= MEGA && d.max_pd >= MEGA);
	CHECK(d.max_sge >= 32 && d.max_sge_rd >= 32 && d.max_cqe >= 32767 && d.max_ah >= 32767);
	CHECK(d.max_mr >= MEGA / 2 - 1 && d.max_mw >= MEGA / 2 - 1 && d.max_mr_size == UINT64_MAX);
	CHECK(d.max_qp_rd_atom >= 128 && d.max_qp_init_rd_atom >= 128 && d.max_res_rd_atom >= 0x3f000);
	CHECK(d.max_srq >= MEGA - 0x20001 && d.max_srq_wr >= MEGA && d.max_srq_sge >= 27);
	CHECK(d.max_mcast_grp >= 8192 && d.max_mcast_qp_attach >= 56);
	CHECK(d.max_total_mcast_qp_attach >= 0x70000 && d.page_size_cap == (uint32_t)-CPU_PAGE);
	CHECK(d.vendor_id == 0xffffff && d.atomic_cap == IBV_ATOMIC_HCA && d.local_ca_ack_delay == 15);
	OK(ibv_query_port(host_a.context, 1, &port));
	CHECK(port.max_msg_sz == 1u << 31 && port.max_mtu == IBV_MTU_4096);
}

CASE(qp_capacity)
{
	struct ibv_device_attr d = limits();
	struct ibv_qp_init_attr init, base = qp_request(new_end(&host_a, (struct options){}));
	struct {
		uint32_t *field, most;
	} fields[] = {
		{ &init.cap.max_send_wr, d.max_qp_wr }, { &init.cap.max_recv_wr, d.max_qp_wr },
		{ &init.cap.max_send_sge, d.max_sge },	{ &init.cap.max_recv_sge, d.max_sge },
		{ &init.cap.max_inline_data, 512 },
	};

	for (size_t i = 0; i < COUNT(fields); i++) {
		init = base;
		*fields[i].field = fields[i].most + 1;
		REFUSED(ibv_create_qp(host_a.pd, &init), EINVAL);
		*fields[i].field = UINT32_MAX;
		REFUSED(ibv_create_qp(host_a.pd, &init), EINVAL);
		/* The deepest queues take hundreds of megabytes. */
		if (i < 2 && rounds == 1)
			continue;
		*fields[i].field = fields[i].most;
		OK(ibv_destroy_qp(MADE(ibv_create_qp(host_a.pd, &init))));
		CHECK(*fields[i].field >= fields[i].most);
	}
	init = base;
	init.qp_type = IBV_QPT_RAW_PACKET;
	REFUSED(ibv_create_qp(host_a.pd, &init), EOPNOTSUPP);
}

static struct ibv_srq *create_srq(uint32_t depth, uint32_t sges)
{
	return ibv_create_srq(host_a.pd, &(struct ibv_srq_init_attr){ .attr = { depth, sges, 0 } });
}

CASE(queue_capacity)
{
	struct ibv_device_attr d = limits();

	CHECK(MADE(ibv_create_cq(host_a.context, d.max_cqe, NULL, NULL, 0))->cqe >= d.max_cqe);
	REFUSED(ibv_create_cq(host_a.context, d.max_cqe + 1, NULL, NULL, 0), EINVAL);
	REFUSED(ibv_create_cq(host_a.context, 0, NULL, NULL, 0), EINVAL);
	CHECK(create_srq(1, d.max_srq_sge));
	REFUSED(create_srq(1, d.max_srq_sge + 1), EINVAL);
	REFUSED(create_srq(d.max_srq_wr + 1, 1), EINVAL);
	REFUSED(create_srq(0, 1), EINVAL);
}

CASE(attributes)
{
	PAIR();
	struct ibv_qp_attr most = { .max_rd_atomic = 128, .max_dest_rd_atomic = 128, .timeout = 31,
				    .port_num = 1 };
	struct ibv_qp_attr over = { .max_rd_atomic = 129, .max_dest_rd_atomic = 129, .timeout = 32,
				    .port_num = 2, .pkey_index = 1 };
	int masks[] = { IBV_QP_MAX_QP_RD_ATOMIC, IBV_QP_MAX_DEST_RD_ATOMIC, IBV_QP_TIMEOUT,
			IBV_QP_PORT, IBV_QP_PKEY_INDEX };

	OK(set_state(a, IBV_QPS_SQD));
	for (size_t i = 0; i < COUNT(masks); i++) {
		OK(ibv_modify_qp(a->qp, &most, masks[i]));
		EQUAL(ibv_modify_qp(a->qp, &over, masks[i]), EINVAL);
	}
	OK(set_state(a, IBV_QPS_RTS));
	transfer(a, 100);
}
