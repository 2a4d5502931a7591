// SPDX-License-Identifier: GPL-2.0
/*
 * Uses rdma_cm as kernel consumers do, with both ends on 10.0.0.1. Writing the name of a check to
 * the parameter "run" performs it. One that fails logs the line and gives EIO.
 */
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/prandom.h>
#include <rdma/ib_cm.h>
#include <rdma/rdma_cm.h>

#define FIRST_PORT 7300
#define NEVER RDMA_CM_EVENT_INTERNAL
#define EVENT(name) RDMA_CM_EVENT_##name

static unsigned int rounds = 100;
module_param(rounds, uint, 0644);
MODULE_PARM_DESC(rounds, "The number of rounds of a race");

/* One end. Whoever exchanges "id" for NULL must see to it that the id is destroyed. */
struct end {
	struct rdma_cm_id *id;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *qp;
	struct ib_qp_attr attr;
	enum rdma_cm_event_type give_up_at;
	unsigned long seen;
	bool gone;
	int status;
	char data[16];
};

static struct end listener, active, passive;
static DECLARE_WAIT_QUEUE_HEAD(news);
static DEFINE_MUTEX(configuration);
static atomic_t running_handlers;
static bool failed, rejecting, locking;

static struct sockaddr_in server = {
	.sin_family = AF_INET,
	.sin_addr.s_addr = __constant_htonl(0x0a000001),
};

static bool check(bool holds, int line, const char *text)
{
	if (!holds) {
		pr_err("cma_consumer: line %d: not %s\n", line, text);
		failed = true;
	}
	return holds;
}

#define CHECK(condition) check(condition, __LINE__, #condition)

static bool saw(struct end *end, enum rdma_cm_event_type event)
{
	return wait_event_timeout(news, test_bit(event, &end->seen), 20 * HZ);
}

static int make_qp(struct end *end, struct rdma_cm_id *id)
{
	struct ib_qp_init_attr attr = { .qp_type = id->qp_type, .cap = { 1, 1, 1, 1 } };

	end->pd = ib_alloc_pd(id->device, 0);
	if (IS_ERR(end->pd))
		return PTR_ERR(end->pd);
	end->cq = ib_alloc_cq(id->device, NULL, 4, 0, IB_POLL_DIRECT);
	if (IS_ERR(end->cq))
		return PTR_ERR(end->cq);
	attr.send_cq = end->cq;
	attr.recv_cq = end->cq;
	if (rdma_create_qp(id, end->pd, &attr))
		return -EIO;
	end->qp = id->qp;
	return 0;
}

static void free_qp(struct end *end)
{
	if (end->qp)
		ib_destroy_qp(end->qp);
	if (!IS_ERR_OR_NULL(end->cq))
		ib_free_cq(end->cq);
	if (!IS_ERR_OR_NULL(end->pd))
		ib_dealloc_pd(end->pd);
	end->qp = NULL;
	end->cq = NULL;
	end->pd = NULL;
}

static void keep_data(struct end *end, struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	u8 length = event->param.conn.private_data_len;
	const void *data = event->param.conn.private_data;

	if (event->event == EVENT(REJECTED))
		data = rdma_consumer_reject_data(id, event, &length);
	if (length)
		strscpy(end->data, data, min_t(size_t, length, sizeof(end->data)));
}

static void react(struct end *end, struct rdma_cm_id *id, enum rdma_cm_event_type event)
{
	struct rdma_conn_param param = {
		.private_data = end == &active ? "hello" : "hallo",
		.private_data_len = sizeof("hello"),
		.initiator_depth = 2,
		.responder_resources = 2,
	};

	if (event == EVENT(ADDR_RESOLVED))
		CHECK(!rdma_resolve_route(id, 1000));
	else if (event == EVENT(ROUTE_RESOLVED))
		CHECK(!make_qp(end, id) && !rdma_connect_locked(id, &param));
	else if (event == EVENT(CONNECT_REQUEST) && rejecting)
		CHECK(!rdma_reject(id, "busy", sizeof("busy"), IB_CM_REJ_CONSUMER_DEFINED));
	/* Both fail if the other end has gone meanwhile. */
	else if (event == EVENT(CONNECT_REQUEST) && !make_qp(end, id))
		rdma_accept(id, &param);
}

static int handler(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct end *end = id->context;
	bool give_up;

	CHECK(!READ_ONCE(end->gone));
	if (event->event == EVENT(CONNECT_REQUEST)) {
		/* A resend that crosses a rejection looks like a new request. */
		if (READ_ONCE(passive.seen))
			return -ECONNREFUSED;
		end = &passive;
		id->context = end;
		WRITE_ONCE(end->id, id);
	}
	atomic_inc(&running_handlers);
	if (locking && event->event == EVENT(ESTABLISHED)) {
		mutex_lock(&configuration);
		mutex_unlock(&configuration);
	}
	end->status = event->status;
	keep_data(end, id, event);
	give_up = event->event == end->give_up_at && xchg(&end->id, NULL);
	if (give_up) {
		id->qp = NULL;
		free_qp(end);
		WRITE_ONCE(end->gone, true);
	} else {
		react(end, id, event->event);
	}
	smp_mb__before_atomic();
	set_bit(event->event, &end->seen);
	atomic_dec_return(&running_handlers);
	wake_up(&news);
	return give_up;
}

static bool create(struct end *end, enum ib_qp_type type)
{
	struct rdma_cm_id *id = rdma_create_id(&init_net, handler, end,
					       type == IB_QPT_UD ? RDMA_PS_UDP : RDMA_PS_TCP, type);

	end->id = IS_ERR(id) ? NULL : id;
	return CHECK(end->id);
}

static void destroy(struct end *end)
{
	struct rdma_cm_id *id = xchg(&end->id, NULL);

	if (id) {
		rdma_destroy_id(id);
		WRITE_ONCE(end->gone, true);
		free_qp(end);
	} else if (READ_ONCE(end->seen)) {
		CHECK(READ_ONCE(end->gone) || saw(end, end->give_up_at));
	}
}

static void reset(void)
{
	destroy(&active);
	destroy(&listener);
	destroy(&passive);
	/* A handler that has given up may still be writing to its end. */
	wait_event(news, !atomic_read_acquire(&running_handlers));
	listener = (struct end){ .give_up_at = NEVER };
	active = listener;
	passive = listener;
	rejecting = false;
	locking = false;
}

static bool prepare(enum ib_qp_type type)
{
	static unsigned int round;

	/* A request of an earlier round may still be on its way. */
	server.sin_port = htons(FIRST_PORT + round++ % 10000);
	return create(&listener, type) && create(&active, type) &&
	       CHECK(!rdma_bind_addr(listener.id, (struct sockaddr *)&server)) &&
	       CHECK(!rdma_listen(listener.id, 1));
}

static bool start(void)
{
	return CHECK(!rdma_resolve_addr(active.id, NULL, (struct sockaddr *)&server, 1000));
}

static bool established(void)
{
	return CHECK(saw(&active, EVENT(ESTABLISHED)) && saw(&passive, EVENT(ESTABLISHED)));
}

static const struct ib_qp_attr *query(struct end *end)
{
	struct ib_qp_init_attr init;

	CHECK(!ib_query_qp(end->qp, &end->attr, IB_QP_STATE | IB_QP_TIMEOUT | IB_QP_MIN_RNR_TIMER |
			   IB_QP_DEST_QPN | IB_QP_QKEY | IB_QP_MAX_QP_RD_ATOMIC, &init));
	return &end->attr;
}

static void check_connection(void)
{
	union ib_gid own, source, destination;

	if (!prepare(IB_QPT_RC))
		return;
	CHECK(rdma_set_min_rnr_timer(active.id, 32) == -EINVAL);
	CHECK(!rdma_set_min_rnr_timer(active.id, 9) && !rdma_set_ack_timeout(active.id, 12));
	CHECK(rdma_notify(active.id, IB_EVENT_COMM_EST) == -EINVAL);
	if (!start() || !established())
		return;
	CHECK(!strcmp(passive.data, "hello") && !strcmp(active.data, "hallo"));
	CHECK(query(&active)->qp_state == IB_QPS_RTS && query(&passive)->qp_state == IB_QPS_RTS);
	CHECK(query(&active)->dest_qp_num == passive.qp->qp_num);
	CHECK(query(&passive)->dest_qp_num == active.qp->qp_num);
	CHECK(query(&active)->timeout == 12 && query(&active)->min_rnr_timer == 9);
	CHECK(query(&passive)->max_rd_atomic == 2 && query(&passive)->min_rnr_timer == 0);

	rdma_ip2gid((struct sockaddr *)&server, &own);
	rdma_read_gids(active.id, &source, &destination);
	CHECK(!memcmp(&source, &own, sizeof(own)) && !memcmp(&destination, &own, sizeof(own)));
	CHECK(be64_to_cpu(rdma_get_service_id(active.id, (struct sockaddr *)&server)) ==
	      RDMA_IB_IP_PS_TCP + ntohs(server.sin_port));
	CHECK(!rdma_iw_cm_id(active.id));

	/* Drivers report events of a queue pair from interrupts. */
	local_irq_disable();
	CHECK(rdma_notify(passive.id, IB_EVENT_COMM_EST) == -EISCONN);
	local_irq_enable();

	CHECK(!rdma_disconnect(active.id) && query(&active)->qp_state == IB_QPS_ERR);
	CHECK(saw(&passive, EVENT(DISCONNECTED)) && !rdma_disconnect(passive.id));
	CHECK(saw(&active, EVENT(DISCONNECTED)) && saw(&active, EVENT(TIMEWAIT_EXIT)));
	rdma_destroy_qp(active.id);
	active.qp = NULL;
	CHECK(!active.id->qp);
}

static void check_datagrams(void)
{
	if (!prepare(IB_QPT_UD) || !start() || !CHECK(saw(&active, EVENT(ESTABLISHED))))
		return;
	CHECK(!strcmp(passive.data, "hello") && !strcmp(active.data, "hallo"));
	CHECK(query(&active)->qp_state == IB_QPS_RTS && query(&active)->qkey == 0x01234567);
}

static void check_rejection(void)
{
	rejecting = true;
	if (!prepare(IB_QPT_RC) || !start() || !CHECK(saw(&active, EVENT(REJECTED))))
		return;
	CHECK(!strcmp(active.data, "busy") && query(&active)->qp_state == IB_QPS_ERR);
	CHECK(!strcmp(rdma_reject_msg(active.id, active.status), "consumer defined"));
	CHECK(!strcmp(rdma_event_msg(EVENT(REJECTED)), "rejected"));
}

static void check_node_types(void)
{
	if (!create(&active, IB_QPT_RC))
		return;
	CHECK(rdma_restrict_node_type(active.id, RDMA_NODE_IB_SWITCH) == -EINVAL);
	CHECK(!rdma_restrict_node_type(active.id, RDMA_NODE_RNIC));
	CHECK(rdma_bind_addr(active.id, (struct sockaddr *)&server) == -ENODEV);
	CHECK(!rdma_restrict_node_type(active.id, RDMA_NODE_IB_CA));
	CHECK(!rdma_bind_addr(active.id, (struct sockaddr *)&server));
	CHECK(rdma_restrict_node_type(active.id, RDMA_NODE_RNIC) == -EALREADY);
}

/* The locking of nvmet_rdma, which cannot deadlock and to which lockdep must not object. */
static void check_lock_classes(void)
{
	locking = true;
	if (!prepare(IB_QPT_RC) || !start() || !established())
		return;
	mutex_lock(&configuration);
	destroy(&listener);
	mutex_unlock(&configuration);
}

/* The events at which a handler can give up, and what the other end then sees. */
static const struct {
	struct end *end, *other;
	enum rdma_cm_event_type at, consequence;
} exits[] = {
	{ &active, NULL, EVENT(ADDR_RESOLVED) },
	{ &active, NULL, EVENT(ROUTE_RESOLVED) },
	{ &passive, &active, EVENT(CONNECT_REQUEST), EVENT(REJECTED) },
	{ &active, &passive, EVENT(ESTABLISHED), EVENT(DISCONNECTED) },
	{ &passive, &active, EVENT(ESTABLISHED), EVENT(DISCONNECTED) },
};

static void check_giving_up(void)
{
	for (int i = 0; i < ARRAY_SIZE(exits) && !failed; i++, reset()) {
		exits[i].end->give_up_at = exits[i].at;
		if (prepare(IB_QPT_RC) && start() && CHECK(saw(exits[i].end, exits[i].at)))
			CHECK(!exits[i].other || saw(exits[i].other, exits[i].consequence));
	}
}

/* Destroys the ends at a seeded moment of the set-up, which a handler may be giving up too. */
static void check_races(void)
{
	struct end *ends[] = { &listener, &active, &passive };
	struct rnd_state random;
	s64 duration = ktime_get_ns();

	if (!prepare(IB_QPT_RC) || !start() || !established())
		return;
	duration = ktime_get_ns() - duration;
	reset();
	prandom_seed_state(&random, 1);
	for (int i = 0; i < rounds && !failed; i++, reset()) {
		u32 choice = prandom_u32_state(&random) % (2 * ARRAY_SIZE(exits));

		if (choice < ARRAY_SIZE(exits))
			exits[choice].end->give_up_at = exits[choice].at;
		if (!prepare(IB_QPT_RC) || !start())
			return;
		fsleep(prandom_u32_state(&random) % (u32)div_s64(duration, NSEC_PER_USEC));
		destroy(ends[prandom_u32_state(&random) % ARRAY_SIZE(ends)]);
	}
}

/* Leaves a connection whose ends give up when their device is removed. */
static void check_before_removal(void)
{
	listener.give_up_at = EVENT(DEVICE_REMOVAL);
	active.give_up_at = EVENT(DEVICE_REMOVAL);
	passive.give_up_at = EVENT(DEVICE_REMOVAL);
	if (prepare(IB_QPT_RC) && start())
		established();
}

static void check_after_removal(void)
{
	CHECK(listener.gone && active.gone && passive.gone);
}

static const struct {
	const char *name;
	void (*run)(void);
} checks[] = {
	{ "connection", check_connection }, { "datagrams", check_datagrams },
	{ "rejection", check_rejection }, { "node_types", check_node_types },
	{ "giving_up", check_giving_up }, { "races", check_races },
	{ "before_removal", check_before_removal }, { "after_removal", check_after_removal },
	{ "lock_classes", check_lock_classes },
};

static int run(const char *name, const struct kernel_param *param)
{
	for (int i = 0; i < ARRAY_SIZE(checks); i++) {
		if (!sysfs_streq(name, checks[i].name))
			continue;
		failed = false;
		checks[i].run();
		if (checks[i].run != check_before_removal)
			reset();
		return failed ? -EIO : 0;
	}
	return -EINVAL;
}
module_param_call(run, run, NULL, NULL, 0200);

static int __init cma_consumer_init(void)
{
	reset();
	return 0;
}
module_init(cma_consumer_init);

static void __exit cma_consumer_exit(void)
{
	reset();
}
module_exit(cma_consumer_exit);

MODULE_DESCRIPTION("Checks rdma_cm's kernel interface");
MODULE_LICENSE("GPL");
