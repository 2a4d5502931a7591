// SPDX-License-Identifier: GPL-2.0
/* The handler, which logs each event with all that it carries. */

#include <linux/delay.h>

#include "consumer.h"

DECLARE_WAIT_QUEUE_HEAD(event_queue);

#define EVENT(name, size) [IB_CM_##name] = { #name, size }
#define MESSAGE(name) EVENT(name##_RECEIVED, IB_CM_##name##_PRIVATE_DATA_SIZE)

static const struct {
	const char *name;
	int private_size;
} events[] = {
	MESSAGE(REQ), MESSAGE(REP), MESSAGE(RTU), MESSAGE(DREQ), MESSAGE(DREP), MESSAGE(MRA),
	MESSAGE(REJ), MESSAGE(LAP), MESSAGE(APR), MESSAGE(SIDR_REQ), MESSAGE(SIDR_REP),
	EVENT(REQ_ERROR, 0), EVENT(REP_ERROR, 0), EVENT(DREQ_ERROR, 0), EVENT(LAP_ERROR, 0),
	EVENT(SIDR_REQ_ERROR, 0), EVENT(USER_ESTABLISHED, 0), EVENT(TIMEWAIT_EXIT, 0),
};

/* Returns the length of the pattern that `data` starts with, or -1 unless only zeros follow. */
static int pattern_length(const u8 *data, int size)
{
	int len = 0;

	while (len < size && data[len] == pattern[len])
		len++;
	return memchr_inv(data + len, 0, size - len) ? -1 : len;
}

static void describe_req(char *text, size_t size, const struct ib_cm_req_event_param *req)
{
	struct sa_path_rec *path = req->primary_path, *alternate = req->alternate_path;

	snprintf(text, size,
		 "guid=%llu type=%d qpn=%u psn=%u resources=%u depth=%u local_timeout=%u remote_timeout=%u flow=%u retry=%u rnr=%u srq=%u vendor=%u ece=%u port=%u bth_pkey=%u pkey=%u mtu=%u lifetime=%u label=%u class=%u sl=%u rate=%u source=%u peer=%u dlid=%u alternate_sl=%d",
		 be64_to_cpu(req->remote_ca_guid), req->qp_type, req->remote_qpn, req->starting_psn,
		 req->responder_resources, req->initiator_depth, req->local_cm_response_timeout,
		 req->remote_cm_response_timeout, req->flow_control, req->retry_count,
		 req->rnr_retry_count, req->srq, req->ece.vendor_id, req->ece.attr_mod, req->port,
		 req->bth_pkey, be16_to_cpu(path->pkey), path->mtu, path->packet_life_time,
		 be32_to_cpu(path->flow_label), path->traffic_class, path->sl, path->rate,
		 path->sgid.raw[15], path->dgid.raw[15], be32_to_cpu(sa_path_get_dlid(path)),
		 alternate ? alternate->sl : -1);
}

static void describe_rep(char *text, size_t size, const struct ib_cm_rep_event_param *rep)
{
	snprintf(text, size,
		 "guid=%llu qpn=%u psn=%u resources=%u depth=%u failover=%u flow=%u rnr=%u srq=%u vendor=%u ece=%u",
		 be64_to_cpu(rep->remote_ca_guid), rep->remote_qpn, rep->starting_psn,
		 rep->responder_resources, rep->initiator_depth, rep->failover_accepted,
		 rep->flow_control, rep->rnr_retry_count, rep->srq, rep->ece.vendor_id,
		 rep->ece.attr_mod);
}

static void describe(char *text, size_t size, const struct ib_cm_event *event)
{
	const typeof(event->param) *param = &event->param;

	switch (event->event) {
	case IB_CM_REQ_RECEIVED:
		return describe_req(text, size, &param->req_rcvd);
	case IB_CM_REP_RECEIVED:
		return describe_rep(text, size, &param->rep_rcvd);
	case IB_CM_REJ_RECEIVED:
		snprintf(text, size, "reason=%d info_len=%u info=%d", param->rej_rcvd.reason,
			 param->rej_rcvd.ari_length,
			 pattern_length(param->rej_rcvd.ari, IB_CM_REJ_ARI_LENGTH));
		return;
	case IB_CM_MRA_RECEIVED:
		snprintf(text, size, "timeout=%u", param->mra_rcvd.service_timeout);
		return;
	case IB_CM_LAP_RECEIVED:
		snprintf(text, size, "sl=%u dlid=%u", param->lap_rcvd.alternate_path->sl,
			 be32_to_cpu(sa_path_get_dlid(param->lap_rcvd.alternate_path)));
		return;
	case IB_CM_SIDR_REQ_RECEIVED:
		snprintf(text, size, "service=%llu pkey=%u port=%u",
			 be64_to_cpu(param->sidr_req_rcvd.service_id), param->sidr_req_rcvd.pkey,
			 param->sidr_req_rcvd.port);
		return;
	case IB_CM_SIDR_REP_RECEIVED:
		snprintf(text, size, "status=%d qpn=%u qkey=%u info=%d", param->sidr_rep_rcvd.status,
			 param->sidr_rep_rcvd.qpn, param->sidr_rep_rcvd.qkey,
			 pattern_length(param->sidr_rep_rcvd.info, IB_CM_SIDR_REP_INFO_LENGTH));
		return;
	case IB_CM_REQ_ERROR:
	case IB_CM_REP_ERROR:
	case IB_CM_DREQ_ERROR:
	case IB_CM_SIDR_REQ_ERROR:
		snprintf(text, size, "status=%d", param->send_status);
		return;
	default:
		return;
	}
}

/* Gives a request the next slot of its listener, and the listener's settings. */
static struct slot *adopt(struct ib_cm_id *id, struct ib_cm_id *listener)
{
	struct slot *parent = slots, *slot;

	while (parent < slots + SLOTS && parent->id != listener)
		parent++;
	if (parent == slots + SLOTS || parent->next >= SLOTS)
		return NULL;
	slot = &slots[parent->next++];
	slot->id = id;
	slot->automatic = parent->automatic;
	slot->block_ms = xchg(&parent->block_ms, 0);
	slot->status = xchg(&parent->status, 0);
	id->context = slot;
	return slot;
}

int handle_event(struct ib_cm_id *id, const struct ib_cm_event *event)
{
	enum ib_cm_event_type type = event->event;
	struct slot *slot = id->context;
	char text[400] = "";
	int status;

	if (type == IB_CM_REQ_RECEIVED)
		slot = adopt(id, event->param.req_rcvd.listen_id);
	else if (type == IB_CM_SIDR_REQ_RECEIVED)
		slot = adopt(id, event->param.sidr_req_rcvd.listen_id);
	if (!slot)
		return -EINVAL;

	describe(text, sizeof(text), event);
	note(slot, "%s data=%d %s", events[type].name,
	     pattern_length(event->private_data, events[type].private_size), text);
	status = xchg(&slot->status, 0);
	if (status)
		slot->id = NULL;
	else if (slot->automatic && type == IB_CM_REQ_RECEIVED)
		call(slot, "rep", "");
	else if (slot->automatic && type == IB_CM_REP_RECEIVED)
		call(slot, "rtu", "");
	else if (slot->automatic && type == IB_CM_DREQ_RECEIVED)
		call(slot, "drep", "");

	set_bit(type, &slot->seen);
	wake_up_all(&event_queue);
	if (slot->block_ms) {
		msleep(xchg(&slot->block_ms, 0));
		/* The sanitizer reports this if the id is gone. */
		note(slot, "UNBLOCKED cm_qpn=%u", id->remote_cm_qpn);
	}
	return status;
}

int await_event(struct slot *slot, const char *name, unsigned int seconds)
{
	for (int type = 0; name && type < ARRAY_SIZE(events); type++) {
		if (!str_has_prefix(name, events[type].name))
			continue;
		if (wait_event_interruptible_timeout(event_queue,
						     test_and_clear_bit(type, &slot->seen),
						     seconds * HZ) <= 0)
			return -ETIMEDOUT;
		return 0;
	}
	return -EINVAL;
}
