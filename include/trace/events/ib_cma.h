/* SPDX-License-Identifier: GPL-2.0 */
/* Tracepoints of ib_cm. A local_id of 0 stands for a message that belongs to no id. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM ib_cma

#if !defined(_TRACE_IB_CMA_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_IB_CMA_H

#include <linux/tracepoint.h>
#include <rdma/ib_cm.h>
#include <trace/misc/rdma.h>

#define ICM_STATES(each, last)							\
	each(IDLE) each(LISTEN) each(REQ_SENT) each(REQ_RCVD)			\
	each(MRA_REQ_SENT) each(MRA_REQ_RCVD) each(REP_SENT) each(REP_RCVD)	\
	each(MRA_REP_SENT) each(MRA_REP_RCVD) each(ESTABLISHED) each(DREQ_SENT)	\
	each(DREQ_RCVD) each(TIMEWAIT) each(SIDR_REQ_SENT) last(SIDR_REQ_RCVD)

#define ICM_EXPORT(state) TRACE_DEFINE_ENUM(IB_CM_##state);
#define ICM_LAST_NAME(state) { IB_CM_##state, #state }
#define ICM_NAME(state) ICM_LAST_NAME(state),
#define icm_show_state(state) __print_symbolic(state, ICM_STATES(ICM_NAME, ICM_LAST_NAME))

ICM_STATES(ICM_EXPORT, ICM_EXPORT)

TRACE_EVENT(icm_send,
	TP_PROTO(u32 local_id, const char *message, u64 tid, bool repeat, int error),
	TP_ARGS(local_id, message, tid, repeat, error),
	TP_STRUCT__entry(
		__field(u64, tid)
		__field(u32, local_id)
		__field(int, error)
		__field(bool, repeat)
		__string(message, message)
	),
	TP_fast_assign(
		__entry->tid = tid;
		__entry->local_id = local_id;
		__entry->error = error;
		__entry->repeat = repeat;
		__assign_str(message);
	),
	TP_printk("local_id=%u message=%s tid=%#llx repeat=%d error=%d", __entry->local_id,
		  __get_str(message), __entry->tid, __entry->repeat, __entry->error)
);

TRACE_EVENT(icm_receive,
	TP_PROTO(u32 local_id, const char *message, u64 tid, const char *verdict),
	TP_ARGS(local_id, message, tid, verdict),
	TP_STRUCT__entry(
		__field(u64, tid)
		__field(u32, local_id)
		__string(message, message)
		__string(verdict, verdict)
	),
	TP_fast_assign(
		__entry->tid = tid;
		__entry->local_id = local_id;
		__assign_str(message);
		__assign_str(verdict);
	),
	TP_printk("local_id=%u message=%s tid=%#llx verdict=%s", __entry->local_id,
		  __get_str(message), __entry->tid, __get_str(verdict))
);

TRACE_EVENT(icm_reject,
	TP_PROTO(u32 local_id, bool sent, u16 reason),
	TP_ARGS(local_id, sent, reason),
	TP_STRUCT__entry(
		__field(u32, local_id)
		__field(u16, reason)
		__field(bool, sent)
		__string(text, ibcm_reject_msg(reason))
	),
	TP_fast_assign(
		__entry->local_id = local_id;
		__entry->reason = reason;
		__entry->sent = sent;
		__assign_str(text);
	),
	TP_printk("local_id=%u sent=%d reason=%u (%s)", __entry->local_id, __entry->sent,
		  __entry->reason, __get_str(text))
);

TRACE_EVENT(icm_state,
	TP_PROTO(const struct ib_cm_id *id, enum ib_cm_state old),
	TP_ARGS(id, old),
	TP_STRUCT__entry(
		__field(u32, local_id)
		__field(u32, remote_id)
		__field(u32, old)
		__field(u32, state)
	),
	TP_fast_assign(
		__entry->local_id = be32_to_cpu(id->local_id);
		__entry->remote_id = be32_to_cpu(id->remote_id);
		__entry->old = old;
		__entry->state = id->state;
	),
	TP_printk("local_id=%u remote_id=%u old=%s state=%s", __entry->local_id,
		  __entry->remote_id, icm_show_state(__entry->old), icm_show_state(__entry->state))
);

TRACE_EVENT(icm_event,
	TP_PROTO(const struct ib_cm_id *id, const struct ib_cm_event *event),
	TP_ARGS(id, event),
	TP_STRUCT__entry(
		__field(u32, local_id)
		__field(u32, event)
	),
	TP_fast_assign(
		__entry->local_id = be32_to_cpu(id->local_id);
		__entry->event = event->event;
	),
	TP_printk("local_id=%u event=%s", __entry->local_id, rdma_show_ib_cm_event(__entry->event))
);

#endif

#include <trace/define_trace.h>
