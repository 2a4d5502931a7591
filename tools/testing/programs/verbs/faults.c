// SPDX-License-Identifier: GPL-2.0
/* Injected faults have the effects of real ones, and spare all else. */
#include "verbs.h"

#define INJECTED 83
#define NAMED(prefix, name) { #prefix #name, prefix##name }

struct named {
	const char *name;
	int value;
};

static bool is_broken(struct end *end)
{
	return query(end).qp_state == IBV_QPS_ERR;
}

static void post_write(struct end *a, uint64_t id, uint32_t len)
{
	struct ibv_sge sge = piece(a, 0, len);
	struct ibv_send_wr wr = request(a, IBV_WR_RDMA_WRITE, &sge);

	wr.wr_id = id;
	OK(post(a, wr));
}

CASE(third_request_fails)
{
	static const struct named statuses[] = {
		NAMED(IBV_WC_, LOC_LEN_ERR), NAMED(IBV_WC_, LOC_QP_OP_ERR),
		NAMED(IBV_WC_, LOC_PROT_ERR), NAMED(IBV_WC_, MW_BIND_ERR),
		NAMED(IBV_WC_, BAD_RESP_ERR), NAMED(IBV_WC_, LOC_ACCESS_ERR),
		NAMED(IBV_WC_, RETRY_EXC_ERR), NAMED(IBV_WC_, RNR_RETRY_EXC_ERR),
		NAMED(IBV_WC_, FATAL_ERR), NAMED(IBV_WC_, GENERAL_ERR),
	};
	PAIR();

	for (const struct named *it = statuses; it < statuses + COUNT(statuses); it++) {
		struct ibv_wc wc;

		add_fault(&host_a, "fail_request", "qp=%u match=send space=3 times=-1 status=%s",
			  a->qp->qp_num, it->name);
		post_write(a, 9, 8);
		EXPECT(a, SUCCESS);
		for (int id = 1; id <= 4; id++)
			post_receive(b, id, piece(b, 0, 8));
		for (int id = 1; id <= 2; id++) {
			post_send(a, id, 8);
			EXPECT(a, SUCCESS);
			EXPECT(b, SUCCESS);
		}
		post_send(a, 3, 8);
		post_send(a, 4, 8);
		wc = next_completion(a, __LINE__);
		CHECK(wc.wr_id == 3 && (int)wc.status == it->value && wc.vendor_err == INJECTED);
		EQUAL(EXPECT(a, WR_FLUSH_ERR).vendor_err, INJECTED);
		CHECK(is_broken(a) && stays_quiet(b) && !is_broken(b));
		EQUAL(remove_fault(&host_a, "fail_request"), 1);
		join(a, b);
	}
}

CASE(unreliable_request_fails)
{
	PAIR(.type = IBV_QPT_UD);

	add_fault(&host_a, "fail_request", "qp=%u", a->qp->qp_num);
	post_send(a, 1, 8);
	EXPECT(a, GENERAL_ERR);
	EQUAL(query(a).qp_state, IBV_QPS_SQE);
	EQUAL(remove_fault(&host_a, "fail_request"), 1);
	OK(set_state(a, IBV_QPS_RTS));
	transfer(a, 100);
}

CASE(receive_fails)
{
	PAIR();

	for (int is_short = 0; is_short < 2; is_short++) {
		add_fault(&host_b, "fail_request", "qp=%u match=receive space=2 status=%s",
			  b->qp->qp_num, is_short ? "loc_len_err" : "loc_prot_err");
		transfer(a, 3000);
		post_receive(b, 1, piece(b, 0, 8));
		post_send(a, 1, 8);
		EQUAL(next_completion(a, __LINE__).status,
		      is_short ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR);
		EQUAL(next_completion(b, __LINE__).status,
		      is_short ? IBV_WC_LOC_LEN_ERR : IBV_WC_LOC_PROT_ERR);
		CHECK(is_broken(a) && is_broken(b) && is_untouched(b));
		EQUAL(remove_fault(&host_b, "fail_request"), 1);
		join(a, b);
	}
}

CASE(request_is_refused)
{
	static const struct {
		struct named status;
		int event;
	} refusals[] = {
		{ NAMED(IBV_WC_, REM_ACCESS_ERR), IBV_EVENT_QP_ACCESS_ERR },
		{ NAMED(IBV_WC_, REM_INV_REQ_ERR), IBV_EVENT_QP_REQ_ERR },
		{ NAMED(IBV_WC_, REM_OP_ERR), IBV_EVENT_QP_FATAL },
	};
	PAIR();

	for (size_t i = 0; i < COUNT(refusals); i++) {
		add_fault(&host_b, "refuse_request", "qp=%u space=2 status=%s", b->qp->qp_num,
			  refusals[i].status.name);
		/* A message counts once, however many packets it has. */
		transfer(a, 5000);
		post_receive(b, 1, piece(b, 0, 8));
		post_write(a, 1, 5000);
		EQUAL(next_completion(a, __LINE__).status, refusals[i].status.value);
		EQUAL(next_event(&host_b), refusals[i].event);
		EQUAL(EXPECT(b, WR_FLUSH_ERR).vendor_err, INJECTED);
		CHECK(is_broken(a) && is_broken(b) && is_untouched(b));
		EQUAL(remove_fault(&host_b, "refuse_request"), 1);
		join(a, b);
	}
}

CASE(receiver_is_not_ready)
{
	PAIR(.rnr_timer = 1);
	long long naks = counter(&host_a, "rcvd_rnr_err");

	add_fault(&host_b, "refuse_request", "qp=%u times=3", b->qp->qp_num);
	transfer(a, 5000);
	EQUAL(remove_fault(&host_b, "refuse_request"), 3);
	EQUAL(counter(&host_a, "rcvd_rnr_err"), naks + 3);

	PAIR_AS(c, d, .rnr_timer = 1, .impatient = true);
	add_fault(&host_b, "refuse_request", "qp=%u", d->qp->qp_num);
	post_receive(d, 1, piece(d, 0, 8));
	post_send(c, 1, 8);
	EXPECT(c, RNR_RETRY_EXC_ERR);
	EQUAL(remove_fault(&host_b, "refuse_request"), 1);
}

/* Whichever packet of a message it meets, RC delivers the message whole and once. */
CASE(reliable_connection_survives)
{
	static const char *const actions[] = { "drop_packet", "delay_packet", "duplicate_packet" };
	PAIR(.timeout = 12);

	for (size_t i = 0; i < COUNT(actions); i++) {
		for (int packet = 1; packet <= 6; packet++) {
			add_fault(&host_b, actions[i], "qp=%u match=send space=%d", b->qp->qp_num,
				  packet);
			transfer(a, 6000);
			EQUAL(remove_fault(&host_b, actions[i]), 1);

			add_fault(&host_a, actions[i], "qp=%u match=read_response space=%d",
				  a->qp->qp_num, packet);
			post_remote(a, IBV_WR_RDMA_READ, piece(a, 0, 6000), b->data, b->mr->rkey);
			EXPECT(a, SUCCESS);
			SAME(a->data, b->data, 6000);
			EQUAL(remove_fault(&host_a, actions[i]), 1);
		}
		add_fault(&host_a, actions[i], "qp=%u match=ack", a->qp->qp_num);
		transfer(a, 100);
		EQUAL(remove_fault(&host_a, actions[i]), 1);
	}
	CHECK(stays_quiet(a) && stays_quiet(b));
}

/* Sends datagrams of 1 to `count` bytes, and lists the lengths that arrive. */
static char *arrivals(struct end *a, int count)
{
	struct end *b = a->peer;
	static char list[200];
	struct ibv_wc wc;

	join(a, b);
	for (int len = 1; len <= count; len++) {
		post_receive(b, 1, piece(b, 0, 100));
		post_receive(b, 1, piece(b, 0, 100));
		post_send(a, 1, len);
		EXPECT(a, SUCCESS);
	}
	usleep(500000);
	for (*list = 0; ibv_poll_cq(b->cq, 1, &wc) == 1;)
		sprintf(strchr(list, 0), "%d ", wc.byte_len - GRH);
	return list;
}

#define SAME_TEXT(found, wanted) (strcmp(found, wanted) ? FAIL("%s, not %s", found, wanted) : (void)0)

CASE(datagrams_show_each_fault)
{
	PAIR(.type = IBV_QPT_UD, .depth = 63);
	const char *list;

	add_fault(&host_b, "drop_packet", "qp=%u interval=3 times=2", b->qp->qp_num);
	add_fault(&host_b, "duplicate_packet.x", "qp=%u space=4", b->qp->qp_num);
	add_fault(&host_b, "delay_packet", "qp=%u space=2 delay_us=300000", b->qp->qp_num);
	list = arrivals(a, 9);
	SAME_TEXT(list, "1 4 4 5 7 8 9 2 ");
	EQUAL(remove_fault(&host_b, "drop_packet"), 2);
	EQUAL(remove_fault(&host_b, "duplicate_packet.x"), 1);
	EQUAL(remove_fault(&host_b, "delay_packet"), 1);
}

CASE(same_settings_give_the_same_run)
{
	PAIR(.type = IBV_QPT_UD, .depth = 63);
	const char *runs[2];

	for (size_t i = 0; i < COUNT(runs); i++) {
		int lost;

		add_fault(&host_b, "drop_packet", "qp=%u times=-1 probability=50", b->qp->qp_num);
		runs[i] = strdup(arrivals(a, 30));
		lost = remove_fault(&host_b, "drop_packet");
		CHECK(lost >= 14 && lost <= 16);
	}
	SAME_TEXT(runs[1], runs[0]);
}

CASE(delay_takes_its_time)
{
	PAIR(.type = IBV_QPT_UD);
	long start = now_ms();

	add_fault(&host_b, "delay_packet", "qp=%u delay_us=200000 times=2", b->qp->qp_num);
	transfer(a, 100);
	CHECK(now_ms() - start >= 200);

	/* A reset forgets what is still on its way. */
	post_send(a, 1, 8);
	EXPECT(a, SUCCESS);
	usleep(20000);
	join(a, b);
	post_receive(b, 1, piece(b, 0, SIZE));
	usleep(250000);
	CHECK(stays_quiet(b));
	EQUAL(remove_fault(&host_b, "delay_packet"), 2);
}

static void *create(const char *kind, struct end *a)
{
	struct ibv_srq_init_attr srq = { .attr = { 1, 1, 0 } };
	struct ibv_ah_attr address = address_of(&host_a, host_b.gid);
	struct ibv_qp_init_attr qp = qp_request(a);

	return !strcmp(kind, "context") ? (void *)ibv_open_device(host_a.context->device) :
	       !strcmp(kind, "pd") ? (void *)ibv_alloc_pd(host_a.context) :
	       !strcmp(kind, "cq") ? (void *)ibv_create_cq(host_a.context, 1, NULL, NULL, 0) :
	       !strcmp(kind, "srq") ? (void *)ibv_create_srq(host_a.pd, &srq) :
	       !strcmp(kind, "qp") ? (void *)ibv_create_qp(host_a.pd, &qp) :
	       !strcmp(kind, "ah") ? (void *)ibv_create_ah(host_a.pd, &address) :
	       !strcmp(kind, "mr") ? (void *)ibv_reg_mr(host_a.pd, a->data, PAGE, ALL) :
				     (void *)ibv_alloc_mw(host_a.pd, IBV_MW_TYPE_1);
}

CASE(second_creation_fails)
{
	static const char *const kinds[] = { "context", "pd", "cq", "srq", "qp", "ah", "mr", "mw" };
	PAIR();

	for (size_t i = 0; i < COUNT(kinds); i++) {
		add_fault(&host_a, "fail_create", "match=%s space=2", kinds[i]);
		CHECK(create(kinds[(i + 1) % COUNT(kinds)], a) && create(kinds[i], a));
		REFUSED(create(kinds[i], a), ENOMEM);
		CHECK(create(kinds[i], a));
		EQUAL(remove_fault(&host_a, "fail_create"), 1);
	}
}

CASE(events_of_a_qp)
{
	static const struct named events[] = {
		NAMED(IBV_EVENT_, COMM_EST), NAMED(IBV_EVENT_, SQ_DRAINED),
		NAMED(IBV_EVENT_, PATH_MIG), NAMED(IBV_EVENT_, PATH_MIG_ERR),
		NAMED(IBV_EVENT_, QP_FATAL), NAMED(IBV_EVENT_, QP_REQ_ERR),
		NAMED(IBV_EVENT_, QP_ACCESS_ERR),
	};
	PAIR();

	for (size_t i = 0; i < COUNT(events); i++) {
		post_receive(a, 1, piece(a, 0, 8));
		raise_event(&host_a, events[i].name, a->qp);
		EQUAL(next_event(&host_a), events[i].value);
		EQUAL(is_broken(a), i >= 4);
		if (i >= 4)
			EQUAL(EXPECT(a, WR_FLUSH_ERR).vendor_err, INJECTED);
		CHECK(has_no_event(&host_a) && !is_broken(b));
		join(a, b);
	}
	raise_event(&host_a, "cq_err", a->qp);
	EXPECT_EVENT(a, CQ_ERR);
	EXPECT_EVENT(a, QP_FATAL);
	CHECK(is_broken(a));
}

CASE(events_of_an_srq)
{
	struct ibv_srq_init_attr init = { .attr = { 8, 1, 0 } };
	struct ibv_srq *srq = MADE(ibv_create_srq(host_a.pd, &init));
	struct end *a = new_end(&host_a, (struct options){ .srq = srq });
	struct end *b = new_end(&host_b, (struct options){});

	join(a, b);
	OK(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = 2 }, IBV_SRQ_LIMIT));
	raise_event(&host_a, "srq_limit_reached", a->qp);
	EXPECT_EVENT(a, SRQ_LIMIT_REACHED);
	OK(ibv_query_srq(srq, &init.attr));
	EQUAL(init.attr.srq_limit, 0);

	raise_event(&host_a, "qp_last_wqe_reached", a->qp);
	EXPECT_EVENT(a, QP_LAST_WQE_REACHED);
	CHECK(is_broken(a));

	join(a, b);
	raise_event(&host_a, "srq_err", a->qp);
	EXPECT_EVENT(a, SRQ_ERR);
	EXPECT_EVENT(a, QP_FATAL);
	EXPECT_EVENT(a, QP_LAST_WQE_REACHED);
	CHECK(is_broken(a));
}

static enum ibv_port_state port_state(void)
{
	struct ibv_port_attr port;

	OK(ibv_query_port(host_a.context, 1, &port));
	return port.state;
}

CASE(events_of_the_port)
{
	static const struct named events[] = {
		NAMED(IBV_EVENT_, LID_CHANGE), NAMED(IBV_EVENT_, PKEY_CHANGE),
		NAMED(IBV_EVENT_, SM_CHANGE), NAMED(IBV_EVENT_, CLIENT_REREGISTER),
	};
	PAIR(.timeout = 17);
	PAIR_AS(c, d, .timeout = 12, .impatient = true);

	for (size_t i = 0; i < COUNT(events); i++) {
		raise_event(&host_a, events[i].name, NULL);
		EQUAL(next_event(&host_a), events[i].value);
	}

	/* Nothing passes in either direction, and a patient connection outlasts that. */
	raise_event(&host_a, "port_err", NULL);
	EXPECT_EVENT(a, PORT_ERR);
	EQUAL(port_state(), IBV_PORT_DOWN);
	post_write(a, 1, 8);
	post_write(d, 1, 8);
	EXPECT(d, RETRY_EXC_ERR);
	CHECK(stays_quiet(a) && is_untouched(b) && is_untouched(c));
	raise_event(&host_a, "port_active", NULL);
	EXPECT_EVENT(a, PORT_ACTIVE);
	EQUAL(port_state(), IBV_PORT_ACTIVE);
	EXPECT(a, SUCCESS);
}

CASE(device_fails)
{
	PAIR();

	post_receive(a, 1, piece(a, 0, 8));
	raise_event(&host_a, "device_fatal", NULL);
	EXPECT_EVENT(a, DEVICE_FATAL);
	EQUAL(EXPECT(a, WR_FLUSH_ERR).vendor_err, INJECTED);
	EQUAL(port_state(), IBV_PORT_DOWN);
	REFUSED(create("qp", a), EIO);
	raise_event(&host_a, "port_active", NULL);
	join(a, b);
	transfer(a, 3000);
	/* The bystanders have failed too, as they should. */
	_exit(0);
}
