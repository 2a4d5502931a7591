// SPDX-License-Identifier: GPL-2.0
/*
 * Uses the verbs as only kernel code can, between the devices `a` and `b`. Loading fails if a
 * check does.
 */
#define pr_fmt(format) KBUILD_MODNAME ": " format

#include <linux/delay.h>
#include <linux/irq_work.h>
#include <linux/module.h>
#include <linux/random.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_verbs.h>

#define GID_INDEX 1
#define ORDER 7
#define SIZE (PAGE_SIZE << ORDER)
#define CHUNKS 4
#define REMOTE (IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE)

#define CHECK(condition) \
	({ bool ok_ = (condition); if (!ok_) { pr_err("line %d: %s\n", __LINE__, #condition); failed = true; } ok_; })

static struct end {
	char *name;
	struct ib_device *device;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *qp;
	u8 *data;
} a, b;

module_param_named(a, a.name, charp, 0);
module_param_named(b, b.name, charp, 0);

/* A request and its outcome. Static, so that one that comes too late harms nothing. */
static struct work {
	struct ib_cqe cqe;
	struct completion done;
	struct ib_wc wc;
} sent, received;

static bool failed;
static DEFINE_SPINLOCK(consumer_lock);

static void work_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct work *work = container_of(wc->wr_cqe, struct work, cqe);

	work->wc = *wc;
	complete(&work->done);
}

static int status_of(struct work *work)
{
	return wait_for_completion_timeout(&work->done, 20 * HZ) ? work->wc.status : -ETIMEDOUT;
}

static struct ib_sge piece(struct end *end, size_t offset, u32 len)
{
	return (struct ib_sge){ ib_dma_map_single(end->device, end->data + offset, len, DMA_BIDIRECTIONAL),
				len, end->pd->local_dma_lkey };
}

static int post(struct end *end, struct ib_send_wr *wr)
{
	wr->wr_cqe = &sent.cqe;
	wr->send_flags |= IB_SEND_SIGNALED;
	return ib_post_send(end->qp, wr, NULL);
}

static int execute(struct end *end, struct ib_send_wr *wr)
{
	return post(end, wr) ?: status_of(&sent);
}

static void post_receive(struct end *end)
{
	struct ib_sge sge = piece(end, 0, SIZE);
	struct ib_recv_wr wr = { .wr_cqe = &received.cqe, .sg_list = &sge, .num_sge = 1 };

	CHECK(!ib_post_recv(end->qp, &wr, NULL));
}

static int access_remote(enum ib_wr_opcode opcode, u64 address, u32 len, u32 key)
{
	struct ib_sge sge = piece(&a, 0, len);
	struct ib_rdma_wr wr = { { .opcode = opcode, .sg_list = &sge, .num_sge = 1 }, address, key };

	return execute(&a, &wr.wr);
}

static void bring_up(struct end *end, struct end *peer)
{
	const struct ib_gid_attr *gid = rdma_get_gid_attr(peer->device, 1, GID_INDEX);
	struct ib_qp_attr attr = {
		.port_num = 1, .qp_access_flags = REMOTE, .path_mtu = IB_MTU_1024,
		.dest_qp_num = peer->qp->qp_num, .max_rd_atomic = 1, .max_dest_rd_atomic = 1,
		.min_rnr_timer = 20, .timeout = 18, .retry_cnt = 6, .rnr_retry = 7,
		.ah_attr = { .type = RDMA_AH_ATTR_TYPE_ROCE, .port_num = 1 },
	};
	static const int masks[] = {
		[IB_QPS_INIT] = IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS,
		[IB_QPS_RTR] = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
			       IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER,
		[IB_QPS_RTS] = IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
			       IB_QP_MAX_QP_RD_ATOMIC,
	};

	if (!CHECK(!IS_ERR(gid)))
		return;
	rdma_ah_set_grh(&attr.ah_attr, (union ib_gid *)&gid->gid, 0, GID_INDEX, 64, 0);
	CHECK(!rdma_read_gid_l2_fields(gid, NULL, attr.ah_attr.roce.dmac));
	rdma_put_gid_attr(gid);
	for (attr.qp_state = IB_QPS_RESET; attr.qp_state <= IB_QPS_RTS; attr.qp_state++)
		CHECK(!ib_modify_qp(end->qp, &attr, IB_QP_STATE | masks[attr.qp_state]));
}

static void reconnect(void)
{
	bring_up(&a, &b);
	bring_up(&b, &a);
	get_random_bytes(a.data, SIZE);
	memset(b.data, 0, SIZE);
}

static void dma_region(void)
{
	struct ib_sge sge = piece(&a, 3, 100000);

	reconnect();
	post_receive(&b);
	CHECK(!execute(&a, &(struct ib_send_wr){ .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 }));
	CHECK(!status_of(&received) && received.wc.byte_len == 100000 && received.wc.qp == b.qp);
	CHECK(!memcmp(b.data, a.data + 3, 100000));
	/* The key of all memory is a local one. */
	CHECK(access_remote(IB_WR_RDMA_READ, piece(&b, 0, 8).addr, 8, b.pd->local_dma_lkey) ==
	      IB_WC_REM_ACCESS_ERR);
}

/* Registers every other page of b's memory, from back to front, less 100 bytes at each end. */
static void register_chunks(struct ib_mr *mr, unsigned int page)
{
	struct ib_reg_wr wr = { .wr.opcode = IB_WR_REG_MR, .mr = mr,
				.access = IB_ACCESS_LOCAL_WRITE | REMOTE };
	struct scatterlist list[CHUNKS];

	sg_init_table(list, CHUNKS);
	for (int i = 0; i < CHUNKS; i++)
		sg_set_buf(&list[i], b.data + 2 * (CHUNKS - 1 - i) * page + (i ? 0 : 100),
			   page - (i % (CHUNKS - 1) ? 0 : 100));
	CHECK(ib_dma_map_sg(b.device, list, CHUNKS, DMA_BIDIRECTIONAL) == CHUNKS);
	CHECK(ib_map_mr_sg(mr, list, CHUNKS, NULL, page) == CHUNKS);
	CHECK(mr->length == CHUNKS * page - 200);
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	wr.key = mr->rkey;
	CHECK(!execute(&b, &wr.wr) && sent.wc.opcode == IB_WC_REG_MR);
}

static void check_chunks(unsigned int page)
{
	const u8 *expected = a.data;

	for (int i = 0; i < CHUNKS; i++) {
		u8 *chunk = b.data + 2 * (CHUNKS - 1 - i) * page + (i ? 0 : 100);
		size_t len = page - (i % (CHUNKS - 1) ? 0 : 100);

		CHECK(!memcmp(chunk, expected, len));
		memset(chunk, 0, len);
		expected += len;
	}
	CHECK(!memchr_inv(b.data, 0, SIZE));
}

static void fast_registration(unsigned int page)
{
	struct ib_mr *mr = ib_alloc_mr(b.pd, IB_MR_TYPE_MEM_REG, CHUNKS * page / PAGE_SIZE);
	struct ib_send_wr invalidate = { .opcode = IB_WR_LOCAL_INV };

	if (!CHECK(!IS_ERR(mr)))
		return;
	reconnect();
	register_chunks(mr, page);
	CHECK(!access_remote(IB_WR_RDMA_WRITE, mr->iova, mr->length, mr->rkey));
	check_chunks(page);
	CHECK(access_remote(IB_WR_RDMA_WRITE, mr->iova + 1, mr->length, mr->rkey) == IB_WC_REM_ACCESS_ERR);

	reconnect();
	invalidate.ex.invalidate_rkey = mr->rkey;
	CHECK(!execute(&b, &invalidate));
	register_chunks(mr, page);
	CHECK(access_remote(IB_WR_RDMA_WRITE, mr->iova, 8, invalidate.ex.invalidate_rkey) ==
	      IB_WC_REM_ACCESS_ERR);

	reconnect();
	post_receive(&b);
	invalidate = (struct ib_send_wr){ .opcode = IB_WR_SEND_WITH_INV, .ex.invalidate_rkey = mr->rkey };
	CHECK(!execute(&a, &invalidate) && !status_of(&received));
	CHECK(received.wc.wc_flags & IB_WC_WITH_INVALIDATE && received.wc.ex.invalidate_rkey == mr->rkey);
	CHECK(access_remote(IB_WR_RDMA_WRITE, mr->iova, 8, mr->rkey) == IB_WC_REM_ACCESS_ERR);
	CHECK(!memchr_inv(b.data, 0, SIZE));
	CHECK(!ib_dereg_mr(mr));
}

static void post_atomically(struct irq_work *unused)
{
	char text[] = "inline";
	struct ib_sge sge = { (uintptr_t)text, sizeof(text) };
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1,
				 .send_flags = IB_SEND_INLINE };

	CHECK(irqs_disabled() || IS_ENABLED(CONFIG_PREEMPT_RT));
	post_receive(&b);
	CHECK(!post(&a, &wr));
	memzero_explicit(text, sizeof(text));
}

static void interrupts_off(bool in_handler)
{
	static DEFINE_IRQ_WORK(interrupt, post_atomically);

	reconnect();
	if (in_handler) {
		irq_work_queue(&interrupt);
		irq_work_sync(&interrupt);
	} else {
		guard(spinlock_irqsave)(&consumer_lock);
		post_atomically(NULL);
	}
	CHECK(!status_of(&sent) && !status_of(&received) && !strcmp(b.data, "inline"));
}

static DECLARE_COMPLETION(notified);
static bool is_posting;

static void note_completion(struct ib_cq *cq, void *context)
{
	if (CHECK(!in_task() || !READ_ONCE(is_posting))) {
		guard(spinlock_irqsave)(&consumer_lock);
		complete(&notified);
	}
}

/* A request that is flushed completes at once, but its handler must wait for the call to end. */
static void handlers_run_outside_the_call(void)
{
	ib_comp_handler usual = a.cq->comp_handler;

	reconnect();
	CHECK(!ib_modify_qp(a.qp, &(struct ib_qp_attr){ .qp_state = IB_QPS_ERR }, IB_QP_STATE));
	for (int locked = 0; locked < 2; locked++) {
		struct ib_send_wr wr = { .opcode = IB_WR_SEND };
		struct ib_wc wc;

		WRITE_ONCE(a.cq->comp_handler, note_completion);
		ib_req_notify_cq(a.cq, IB_CQ_NEXT_COMP);
		if (locked) {
			guard(spinlock_irqsave)(&consumer_lock);
			CHECK(!post(&a, &wr));
		} else {
			WRITE_ONCE(is_posting, true);
			CHECK(!post(&a, &wr));
			WRITE_ONCE(is_posting, false);
		}
		CHECK(wait_for_completion_timeout(&notified, 20 * HZ));
		CHECK(ib_poll_cq(a.cq, 1, &wc) == 1 && wc.status == IB_WC_WR_FLUSH_ERR);
	}
	WRITE_ONCE(a.cq->comp_handler, usual);
	ib_req_notify_cq(a.cq, IB_CQ_NEXT_COMP);
}

static void drain(void)
{
	reconnect();
	post_receive(&a);
	/* The peer has no receive request for it. */
	CHECK(!post(&a, &(struct ib_send_wr){ .opcode = IB_WR_SEND }));
	ib_drain_qp(a.qp);
	CHECK(completion_done(&sent.done) && completion_done(&received.done));
	CHECK(status_of(&sent) == IB_WC_WR_FLUSH_ERR && status_of(&received) == IB_WC_WR_FLUSH_ERR);

	post_receive(&a);
	CHECK(status_of(&received) == IB_WC_WR_FLUSH_ERR);
	ib_drain_qp(a.qp);
}

static bool open_end(struct end *end)
{
	struct ib_qp_init_attr init = { .cap = { 4, 4, 1, 1, 16 }, .qp_type = IB_QPT_RC,
					.sq_sig_type = IB_SIGNAL_REQ_WR };

	end->data = (u8 *)__get_free_pages(GFP_KERNEL, ORDER);
	if (!end->device || !end->data)
		return false;
	end->pd = ib_alloc_pd(end->device, 0);
	end->cq = init.send_cq = init.recv_cq = ib_alloc_cq(end->device, NULL, 16, 0, IB_POLL_SOFTIRQ);
	if (IS_ERR(end->pd) || IS_ERR(end->cq))
		return false;
	end->qp = ib_create_qp(end->pd, &init);
	return !IS_ERR(end->qp);
}

static void close_end(struct end *end)
{
	if (!IS_ERR_OR_NULL(end->qp))
		ib_destroy_qp(end->qp);
	if (!IS_ERR_OR_NULL(end->cq))
		ib_free_cq(end->cq);
	if (!IS_ERR_OR_NULL(end->pd))
		ib_dealloc_pd(end->pd);
	free_pages((unsigned long)end->data, ORDER);
}

static int note_device(struct ib_device *device)
{
	if (!strcmp(dev_name(&device->dev), a.name))
		a.device = device;
	if (!strcmp(dev_name(&device->dev), b.name))
		b.device = device;
	return 0;
}

static struct ib_client client = { .name = KBUILD_MODNAME, .add = note_device };

static int __init verbs_consumer_init(void)
{
	if (!a.name || !b.name || ib_register_client(&client))
		return -EINVAL;
	sent.cqe.done = received.cqe.done = work_done;
	init_completion(&sent.done);
	init_completion(&received.done);
	if (CHECK(open_end(&a) && open_end(&b))) {
		dma_region();
		for (unsigned int page = PAGE_SIZE; 2 * CHUNKS * page <= SIZE; page *= 4)
			fast_registration(page);
		interrupts_off(false);
		interrupts_off(true);
		handlers_run_outside_the_call();
		drain();
	}
	close_end(&a);
	close_end(&b);
	ib_unregister_client(&client);
	return failed ? -EIO : 0;
}
module_init(verbs_consumer_init);

static void __exit verbs_consumer_exit(void)
{
}
module_exit(verbs_consumer_exit);

MODULE_DESCRIPTION("Checks the verbs that only kernel consumers have");
MODULE_LICENSE("GPL");
