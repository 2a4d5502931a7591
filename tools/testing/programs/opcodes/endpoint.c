// SPDX-License-Identifier: GPL-2.0
/* One end's verbs objects, connected without a connection manager. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opcodes.h"

#define CONTROL_PORT 18515
#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
		       IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_FLUSH_GLOBAL)

static int open_control(const char *server)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(CONTROL_PORT) };
	int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	if (server) {
		need(inet_pton(AF_INET, server, &address.sin_addr) == 1);
		need(!connect(fd, &address, sizeof(address)));
	} else {
		int listener = fd;

		need(!setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
		need(!bind(listener, &address, sizeof(address)) && !listen(listener, 1));
		fd = accept(listener, NULL, NULL);
		close(listener);
	}
	need(!setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
	return fd;
}

static void exchange(struct endpoint *end, const void *mine, void *theirs, ssize_t size)
{
	need(send(end->control, mine, size, MSG_NOSIGNAL) == size);
	if (recv(end->control, theirs, size, MSG_WAITALL) != size)
		errx(1, "the other end gave up");
}

uint32_t endpoint_swap(struct endpoint *end, uint32_t value)
{
	uint32_t theirs;

	exchange(end, &value, &theirs, sizeof(value));
	return theirs;
}

void endpoint_open(struct endpoint *end, const char *device, int gid_index, const char *server)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context;
	struct ibv_port_attr port;

	while (list && *list && strcmp(ibv_get_device_name(*list), device))
		list++;
	need(list && *list && (context = ibv_open_device(*list)));
	need(!ibv_query_port(context, 1, &port));
	end->mtu = port.active_mtu;
	end->gid_index = gid_index;
	need(end->buffer = aligned_alloc(4096, BUFFER_SIZE));
	need(end->pd = ibv_alloc_pd(context));
	need(end->mr = ibv_reg_mr(end->pd, end->buffer, BUFFER_SIZE,
				  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_ACCESS));
	end->control = open_control(server);
}

static void create_qp(struct endpoint *end, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = type,
		.cap = { .max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_all = 1,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = end->pd,
	};

	if (type == IBV_QPT_RC) {
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = IBV_QP_EX_WITH_ATOMIC_WRITE | IBV_QP_EX_WITH_FLUSH;
	}
	need(end->cq = ibv_create_cq(end->pd->context, 16, NULL, NULL, 0));
	attr.send_cq = attr.recv_cq = end->cq;
	need(end->qp = ibv_create_qp_ex(end->pd->context, &attr));
}

static void move_to(struct endpoint *end, struct ibv_qp_attr *attr, enum ibv_qp_state state,
		    int mask)
{
	attr->qp_state = state;
	need(!ibv_modify_qp(end->qp, attr, IBV_QP_STATE | mask));
}

static void bring_up(struct endpoint *end, uint32_t psn)
{
	bool datagram = end->qp->qp_type == IBV_QPT_UD, reliable = end->qp->qp_type == IBV_QPT_RC;
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.qkey = QKEY,
		.qp_access_flags = REMOTE_ACCESS,
		.path_mtu = end->mtu,
		.dest_qp_num = end->peer.qpn,
		.rq_psn = end->peer.psn,
		.sq_psn = psn,
		.max_dest_rd_atomic = 4,
		.max_rd_atomic = 4,
		.min_rnr_timer = 12,
		/* 134 ms, so that seven retries outlast a stall of the host. */
		.timeout = 15,
		.retry_cnt = 7,
		.rnr_retry = 7,
		.ah_attr = {
			.is_global = 1,
			.port_num = 1,
			.grh = { .dgid = end->peer.gid, .sgid_index = end->gid_index, .hop_limit = 64 },
		},
	};

	move_to(end, &attr, IBV_QPS_INIT,
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | (datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
	move_to(end, &attr, IBV_QPS_RTR,
		(datagram ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
		(reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0));
	move_to(end, &attr, IBV_QPS_RTS, IBV_QP_SQ_PSN |
		(reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			    IBV_QP_MAX_QP_RD_ATOMIC : 0));
	end->ah = NULL;
	if (datagram)
		need(end->ah = ibv_create_ah(end->pd, &attr.ah_attr));
}

void endpoint_connect(struct endpoint *end, enum ibv_qp_type type)
{
	/* The PSN wraps within the first long message. */
	struct card mine = { .address = (uintptr_t)end->buffer, .rkey = end->mr->rkey, .psn = 0xffffec };

	create_qp(end, type);
	mine.qpn = end->qp->qp_num;
	need(!ibv_query_gid(end->pd->context, 1, end->gid_index, &mine.gid));
	exchange(end, &mine, &end->peer, sizeof(mine));
	bring_up(end, mine.psn);
}

void endpoint_disconnect(struct endpoint *end)
{
	endpoint_swap(end, 0);
	need(!ibv_destroy_qp(end->qp) && !ibv_destroy_cq(end->cq));
	need(!end->ah || !ibv_destroy_ah(end->ah));
}

bool endpoint_poll(struct endpoint *end, struct ibv_wc *wc, int milliseconds)
{
	while (!ibv_poll_cq(end->cq, 1, wc)) {
		if (!milliseconds--)
			return false;
		usleep(1000);
	}
	if (wc->status)
		errx(1, "completion: %s", ibv_wc_status_str(wc->status));
	return true;
}
