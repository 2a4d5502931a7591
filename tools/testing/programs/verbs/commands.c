// SPDX-License-Identifier: GPL-2.0
/* Commands of ib_uverbs, issued without the provider. */
#include "verbs.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>

static int execute(struct ibv_context *context, int number, const void *body, size_t len,
		   size_t response_len)
{
	char command[sizeof(struct ib_uverbs_cmd_hdr) + len];
	struct ib_uverbs_cmd_hdr header = { number, sizeof(command) / 4, response_len / 4 };

	memcpy(mempcpy(command, &header, sizeof(header)), body, len);
	return write(context->cmd_fd, command, sizeof(command)) < 0 ? errno : 0;
}

int ring_doorbell(struct ibv_qp *qp)
{
	struct ib_uverbs_post_send_resp response;
	struct ib_uverbs_post_send body = {
		.response = (uintptr_t)&response,
		.qp_handle = qp->handle,
		.wqe_size = sizeof(struct ib_uverbs_send_wr),
	};

	return execute(qp->context, IB_USER_VERBS_CMD_POST_SEND, &body, sizeof(body), sizeof(response));
}

int reregister(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *start, size_t len, int access)
{
	struct ib_uverbs_rereg_mr_resp response = { mr->lkey, mr->rkey };
	struct ib_uverbs_rereg_mr body = {
		.response = (uintptr_t)&response,
		.mr_handle = mr->handle,
		.flags = flags,
		.start = (uintptr_t)start,
		.length = len,
		.hca_va = (uintptr_t)start,
		.pd_handle = pd ? pd->handle : 0,
		.access_flags = access,
	};
	int error = execute(mr->context, IB_USER_VERBS_CMD_REREG_MR, &body, sizeof(body),
			    sizeof(response));

	mr->lkey = response.lkey;
	mr->rkey = response.rkey;
	return error;
}

int advise(struct ibv_pd *pd, int advice, struct ibv_sge sge)
{
	struct ib_uverbs_attr attrs[] = {
		{ .attr_id = UVERBS_ATTR_ADVISE_MR_PD_HANDLE, .data = pd->handle },
		{ .attr_id = UVERBS_ATTR_ADVISE_MR_ADVICE, .len = 8, .data = advice },
		{ .attr_id = UVERBS_ATTR_ADVISE_MR_FLAGS, .len = 4,
		  .data = IB_UVERBS_ADVISE_MR_FLAG_FLUSH },
		{ .attr_id = UVERBS_ATTR_ADVISE_MR_SGE_LIST, .len = sizeof(sge),
		  .data = (uintptr_t)&sge },
	};
	uint64_t command[(sizeof(struct ib_uverbs_ioctl_hdr) + sizeof(attrs)) / 8];
	struct ib_uverbs_ioctl_hdr header = {
		.length = sizeof(command),
		.object_id = UVERBS_OBJECT_MR,
		.method_id = UVERBS_METHOD_ADVISE_MR,
		.num_attrs = COUNT(attrs),
		.driver_id = RDMA_DRIVER_RXE,
	};

	memcpy(mempcpy(command, &header, sizeof(header)), attrs, sizeof(attrs));
	return ioctl(pd->context->cmd_fd, RDMA_VERBS_IOCTL, command) ? errno : 0;
}
