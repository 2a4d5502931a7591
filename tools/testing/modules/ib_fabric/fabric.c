// SPDX-License-Identifier: GPL-2.0
/*
 * An InfiniBand subnet for testing the connection managers: the adapters fabric1 and fabric2, with
 * LIDs 1 and 2 and GIDs fe80::200:0:0:1 and :2, and a subnet administrator.
 */

#include <linux/kfifo.h>
#include <linux/module.h>

#include "fabric.h"

#define QUEUE_DEPTH 2048

struct posted {
	struct ib_cqe *cqe;
	void *buffer;
};

struct fabric_qp {
	struct ib_qp qp;
	DECLARE_KFIFO_PTR(receives, struct posted);
};

struct fabric_cq {
	struct ib_cq cq;
	bool armed;
	DECLARE_KFIFO_PTR(completions, struct ib_wc);
};

struct fabric_ah {
	struct ib_ah ah;
	u16 lid;
};

struct fabric_pd {
	struct ib_pd pd;
};

/* Guards all queues, `adapters` and each adapter's `gsi`. */
static DEFINE_SPINLOCK(fabric_lock);
static struct adapter *adapters[ADAPTERS];

#define to_adapter(pointer) container_of(pointer, struct adapter, device)
#define to_qp(pointer) container_of(pointer, struct fabric_qp, qp)
#define to_cq(pointer) container_of(pointer, struct fabric_cq, cq)
#define to_ah(pointer) container_of(pointer, struct fabric_ah, ah)

struct adapter *adapter_by_gid(const void *gid)
{
	for (int i = 0; i < ADAPTERS; i++)
		if (adapters[i] && !memcmp(&adapters[i]->gid, gid, sizeof(union ib_gid)))
			return adapters[i];
	return NULL;
}

static void complete_request(struct ib_cq *ib_cq, struct ib_wc wc)
{
	struct fabric_cq *cq = to_cq(ib_cq);

	WARN_ON(!kfifo_put(&cq->completions, wc));
	if (cq->armed) {
		cq->armed = false;
		ib_cq->comp_handler(ib_cq, ib_cq->cq_context);
	}
}

void deliver(struct adapter *to, u16 from_lid, const void *mad)
{
	struct posted posted;

	if (!to || !to->gsi || !kfifo_get(&to_qp(to->gsi)->receives, &posted))
		return;
	memcpy(posted.buffer + sizeof(struct ib_grh), mad, IB_MGMT_MAD_SIZE);
	complete_request(to->gsi->recv_cq, (struct ib_wc){
		.wr_cqe = posted.cqe,
		.opcode = IB_WC_RECV,
		.byte_len = sizeof(struct ib_grh) + IB_MGMT_MAD_SIZE,
		.qp = to->gsi,
		.src_qp = 1,
		.slid = from_lid,
		.port_num = 1,
	});
}

static int post_send(struct ib_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct adapter *adapter = to_adapter(qp->device);

	guard(spinlock_irqsave)(&fabric_lock);
	for (; wr; wr = wr->next) {
		u16 lid = to_ah(ud_wr(wr)->ah)->lid;
		struct ib_sa_mad mad = {};
		size_t len = 0;

		for (struct ib_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; sge++) {
			if (WARN_ON(len + sge->length > sizeof(mad)))
				break;
			memcpy((void *)&mad + len, ib_virt_dma_to_ptr(sge->addr), sge->length);
			len += sge->length;
		}
		complete_request(qp->send_cq, (struct ib_wc){ .wr_cqe = wr->wr_cqe, .qp = qp });
		if (lid == SM_LID)
			answer_query(adapter, &mad);
		else if (lid >= 1 && lid <= ADAPTERS)
			deliver(adapters[lid - 1], adapter->lid, &mad);
	}
	return 0;
}

static int post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	guard(spinlock_irqsave)(&fabric_lock);
	for (; wr; wr = wr->next) {
		struct posted posted = { wr->wr_cqe, ib_virt_dma_to_ptr(wr->sg_list->addr) };

		WARN_ON(!kfifo_put(&to_qp(qp)->receives, posted));
	}
	return 0;
}

static int poll_cq(struct ib_cq *cq, int count, struct ib_wc *wc)
{
	guard(spinlock_irqsave)(&fabric_lock);
	return kfifo_out(&to_cq(cq)->completions, wc, count);
}

static int req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags)
{
	guard(spinlock_irqsave)(&fabric_lock);
	to_cq(cq)->armed = true;
	return (flags & IB_CQ_REPORT_MISSED_EVENTS) && !kfifo_is_empty(&to_cq(cq)->completions);
}

static int create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
		     struct uverbs_attr_bundle *attrs)
{
	return kfifo_alloc(&to_cq(cq)->completions, QUEUE_DEPTH, GFP_KERNEL);
}

static int destroy_cq(struct ib_cq *cq, struct ib_udata *udata)
{
	kfifo_free(&to_cq(cq)->completions);
	return 0;
}

static int create_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr, struct ib_udata *udata)
{
	if (attr->qp_type != IB_QPT_GSI)
		return -EOPNOTSUPP;
	if (kfifo_alloc(&to_qp(qp)->receives, QUEUE_DEPTH, GFP_KERNEL))
		return -ENOMEM;
	qp->qp_num = 1;
	guard(spinlock_irqsave)(&fabric_lock);
	to_adapter(qp->device)->gsi = qp;
	return 0;
}

static int modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	return 0;
}

static int destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	scoped_guard(spinlock_irqsave, &fabric_lock)
		to_adapter(qp->device)->gsi = NULL;
	kfifo_free(&to_qp(qp)->receives);
	return 0;
}

static int create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *attr, struct ib_udata *udata)
{
	to_ah(ah)->lid = rdma_ah_get_dlid(attr->ah_attr);
	return 0;
}

static int query_ah(struct ib_ah *ah, struct rdma_ah_attr *attr)
{
	attr->type = RDMA_AH_ATTR_TYPE_IB;
	rdma_ah_set_dlid(attr, to_ah(ah)->lid);
	return 0;
}

static int destroy_ah(struct ib_ah *ah, u32 flags)
{
	return 0;
}

static int keep_no_state(struct ib_pd *pd, struct ib_udata *udata)
{
	return 0;
}

/* ib_core offers a device to its clients only if it has these three verbs. */
static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 address, int access,
				 struct ib_dmah *dmah, struct ib_udata *udata)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static int dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	return -EOPNOTSUPP;
}

static int query_device(struct ib_device *device, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	attr->kernel_cap_flags = IBK_LOCAL_DMA_LKEY;
	attr->max_cqe = attr->max_qp_wr = QUEUE_DEPTH;
	attr->max_send_sge = attr->max_recv_sge = 2;
	attr->max_qp_rd_atom = attr->max_qp_init_rd_atom = 16;
	attr->max_pkeys = 1;
	return 0;
}

static int query_port(struct ib_device *device, u32 port, struct ib_port_attr *attr)
{
	attr->state = IB_PORT_ACTIVE;
	attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	attr->max_mtu = attr->active_mtu = IB_MTU_4096;
	attr->active_width = IB_WIDTH_4X;
	attr->active_speed = IB_SPEED_SDR;
	attr->gid_tbl_len = attr->pkey_tbl_len = 1;
	attr->lid = to_adapter(device)->lid;
	attr->sm_lid = SM_LID;
	return 0;
}

static int modify_port(struct ib_device *device, u32 port, int mask, struct ib_port_modify *change)
{
	return 0;
}

static int get_port_immutable(struct ib_device *device, u32 port, struct ib_port_immutable *fixed)
{
	fixed->gid_tbl_len = fixed->pkey_tbl_len = 1;
	fixed->core_cap_flags = RDMA_CORE_PORT_IBA_IB & ~RDMA_CORE_CAP_IB_SMI;
	fixed->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

static int query_gid(struct ib_device *device, u32 port, int index, union ib_gid *gid)
{
	*gid = to_adapter(device)->gid;
	return 0;
}

static int query_pkey(struct ib_device *device, u32 port, u16 index, u16 *pkey)
{
	*pkey = IB_DEFAULT_PKEY_FULL;
	return 0;
}

static const struct ib_device_ops operations = {
	.owner = THIS_MODULE,
	.alloc_pd = keep_no_state,
	.create_ah = create_ah,
	.create_cq = create_cq,
	.create_qp = create_qp,
	.dealloc_pd = keep_no_state,
	.dereg_mr = dereg_mr,
	.destroy_ah = destroy_ah,
	.destroy_cq = destroy_cq,
	.destroy_qp = destroy_qp,
	.get_dma_mr = get_dma_mr,
	.get_port_immutable = get_port_immutable,
	.modify_port = modify_port,
	.modify_qp = modify_qp,
	.poll_cq = poll_cq,
	.post_recv = post_recv,
	.post_send = post_send,
	.query_ah = query_ah,
	.query_device = query_device,
	.query_gid = query_gid,
	.query_pkey = query_pkey,
	.query_port = query_port,
	.reg_user_mr = reg_user_mr,
	.req_notify_cq = req_notify_cq,
	INIT_RDMA_OBJ_SIZE(ib_ah, fabric_ah, ah),
	INIT_RDMA_OBJ_SIZE(ib_cq, fabric_cq, cq),
	INIT_RDMA_OBJ_SIZE(ib_pd, fabric_pd, pd),
	INIT_RDMA_OBJ_SIZE(ib_qp, fabric_qp, qp),
};

static void free_adapter(int index)
{
	struct adapter *adapter = adapters[index];

	scoped_guard(spinlock_irqsave, &fabric_lock)
		adapters[index] = NULL;
	ib_dealloc_device(&adapter->device);
}

static int add_adapter(int index)
{
	struct adapter *adapter = ib_alloc_device(adapter, device);
	char name[16];
	int error;

	if (!adapter)
		return -ENOMEM;
	adapter->lid = index + 1;
	adapter->gid.global.subnet_prefix = cpu_to_be64(SUBNET_PREFIX);
	adapter->gid.global.interface_id = cpu_to_be64(FIRST_GUID + index);
	adapter->device.node_guid = adapter->gid.global.interface_id;
	adapter->device.node_type = RDMA_NODE_IB_CA;
	adapter->device.phys_port_cnt = 1;
	adapter->device.num_comp_vectors = 1;
	ib_set_device_ops(&adapter->device, &operations);
	scoped_guard(spinlock_irqsave, &fabric_lock)
		adapters[index] = adapter;

	snprintf(name, sizeof(name), "fabric%d", adapter->lid);
	error = ib_register_device(&adapter->device, name, NULL);
	if (error)
		free_adapter(index);
	return error;
}

static void remove_fabric(void)
{
	for (int index = 0; index < ADAPTERS && adapters[index]; index++) {
		ib_unregister_device(&adapters[index]->device);
		free_adapter(index);
	}
	ib_unregister_client(&netdev_client);
	ib_sa_unregister_client(&sa_client);
}

static int __init make_fabric(void)
{
	int error;

	ib_sa_register_client(&sa_client);
	error = ib_register_client(&netdev_client);
	if (error)
		return error;
	for (int index = 0; index < ADAPTERS && !error; index++)
		error = add_adapter(index);
	if (error)
		remove_fabric();
	return error;
}

module_init(make_fabric);
module_exit(remove_fabric);
MODULE_DESCRIPTION("InfiniBand subnet for testing connection managers");
MODULE_LICENSE("GPL");
