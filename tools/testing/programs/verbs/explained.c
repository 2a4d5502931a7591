// SPDX-License-Identifier: GPL-2.0
/* Makes mistakes, and stays until its input ends so that the device can be asked about them. */
#include "verbs.h"

CASE(mistakes)
{
	PAIR();
	struct end *fresh = new_end(&host_a, (struct options){});
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS, .port_num = 1, .timeout = 32 };
	const int init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;

	EQUAL(ibv_modify_qp(fresh->qp, &attr, IBV_QP_STATE), EINVAL);
	attr.qp_state = IBV_QPS_INIT;
	EQUAL(ibv_modify_qp(fresh->qp, &attr, IBV_QP_STATE | IBV_QP_PORT), EINVAL);
	EQUAL(ibv_modify_qp(fresh->qp, &attr, init | IBV_QP_SQ_PSN), EINVAL);
	EQUAL(ibv_modify_qp(fresh->qp, &attr, init | IBV_QP_TIMEOUT), EINVAL);
	REFUSED(ibv_create_cq(host_a.context, 1 << 30, NULL, NULL, 0), EINVAL);

	post_remote(a, IBV_WR_RDMA_WRITE, piece(a, 0, PAGE), b->data + SIZE - PAGE + 16, b->mr->rkey);
	EXPECT(a, REM_ACCESS_ERR);
	printf("running %p %#x\n", b->data, b->mr->rkey);
	fflush(stdout);
	while (getchar() != EOF)
		;
}

CASE(one_message)
{
	PAIR();

	transfer(a, 3000);
}
