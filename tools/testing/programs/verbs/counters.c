// SPDX-License-Identifier: GPL-2.0
/* What a device tells about its traffic. */
#include "verbs.h"

#define GROWTH(host, name, action) \
	({ long long before = counter(host, name); action; counter(host, name) - before; })

CASE(traffic)
{
	PAIR();

	EQUAL(GROWTH(&host_a, "rdma_sends", transfer(a, 5000)), 1);
	EQUAL(GROWTH(&host_b, "rdma_recvs", transfer(a, 5000)), 1);
	CHECK(GROWTH(&host_a, "sent_pkts", transfer(a, 5000)) >= 5);
	CHECK(GROWTH(&host_b, "rcvd_pkts", transfer(a, 5000)) >= 5);
	CHECK(GROWTH(&host_a, "sent_bytes", transfer(a, 5000)) > 5000);
	CHECK(GROWTH(&host_b, "rcvd_bytes", transfer(a, 5000)) > 5000);
}

CASE(failures)
{
	PAIR(.timeout = 8);

	OK(set_state(b, IBV_QPS_ERR));
	EQUAL(GROWTH(&host_a, "retry_exceeded_err", post_send(a, 1, 1); EXPECT(a, RETRY_EXC_ERR)), 1);

	a->options.timeout = 18;
	join(a, b);
	OK(set_state(a, IBV_QPS_SQD));
	OK(ibv_modify_qp(a->qp, &(struct ibv_qp_attr){ .rnr_retry = 2 }, IBV_QP_RNR_RETRY));
	OK(set_state(a, IBV_QPS_RTS));
	EQUAL(GROWTH(&host_a, "retry_rnr_exceeded_err",
		     post_send(a, 1, 1); EXPECT(a, RNR_RETRY_EXC_ERR)), 1);
	CHECK(counter(&host_a, "rcvd_rnr_err") >= 3 && counter(&host_b, "send_rnr_err") >= 3);
}

/* ib_core fills these files by performance management MADs. */
CASE(port)
{
	PAIR();

	transfer(a, 5000);
	CHECK(stays_quiet(a));
	EQUAL(read_port_file(&host_a, "counters", "port_xmit_packets"), counter(&host_a, "sent_pkts"));
	EQUAL(read_port_file(&host_b, "counters", "port_rcv_packets"), counter(&host_b, "rcvd_pkts"));
	EQUAL(read_port_file(&host_a, "counters", "port_xmit_data"), counter(&host_a, "sent_bytes") / 4);
	EQUAL(read_port_file(&host_b, "counters", "port_rcv_data"), counter(&host_b, "rcvd_bytes") / 4);
	EQUAL(read_port_file(&host_a, "counters", "link_downed"), counter(&host_a, "link_downed"));
}

CASE(resource_details)
{
	PAIR();
	char command[100], text[1000] = "";

	post_send(a, 1, 100);
	sprintf(command, "rdma -dd resource show qp link %s/1 lqpn %u", host_a.name, a->qp->qp_num);
	/* Between two waits, the request is briefly under way. */
	for (int tries = 0; !strstr(text, "waits_for receiver"); tries++) {
		FILE *output = MADE(popen(command, "r"));

		if (tries == 200)
			FAIL("%s", text);
		text[fread(text, 1, sizeof(text) - 1, output)] = 0;
		OK(pclose(output));
	}
	CHECK(strstr(text, "started_wrs 1 "));
}
