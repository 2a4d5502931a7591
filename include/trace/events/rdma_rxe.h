/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rdma_rxe

#if !defined(RDMA_RUST_TRACE_RXE_H) || defined(TRACE_HEADER_MULTI_READ)
#define RDMA_RUST_TRACE_RXE_H

#include <linux/tracepoint.h>
#include <rdma/ib_verbs.h>

TRACE_EVENT(rxe_qp_error,
	TP_PROTO(const struct ib_device *device, u32 qpn, u32 vendor_err, struct va_format *text),
	TP_ARGS(device, qpn, vendor_err, text),
	TP_STRUCT__entry(
		__string(device, device->name)
		__field(u32, qpn)
		__field(u32, vendor_err)
		__vstring(text, text->fmt, text->va)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->qpn = qpn;
		__entry->vendor_err = vendor_err;
		__assign_vstr(text, text->fmt, text->va);
	),
	TP_printk("device=%s qpn=%u vendor_err=%u: %s", __get_str(device), __entry->qpn,
		  __entry->vendor_err, __get_str(text))
);

TRACE_EVENT(rxe_refused,
	TP_PROTO(int error, struct va_format *text),
	TP_ARGS(error, text),
	TP_STRUCT__entry(
		__field(int, error)
		__vstring(text, text->fmt, text->va)
	),
	TP_fast_assign(
		__entry->error = error;
		__assign_vstr(text, text->fmt, text->va);
	),
	TP_printk("error=%d: %s", __entry->error, __get_str(text))
);

TRACE_EVENT(rxe_post,
	TP_PROTO(const struct ib_device *device, u32 qpn, u64 wr_id, const char *opcode, u32 len),
	TP_ARGS(device, qpn, wr_id, opcode, len),
	TP_STRUCT__entry(
		__string(device, device->name)
		__field(u32, qpn)
		__field(u64, wr_id)
		__string(opcode, opcode)
		__field(u32, len)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->qpn = qpn;
		__entry->wr_id = wr_id;
		__assign_str(opcode);
		__entry->len = len;
	),
	TP_printk("device=%s qpn=%u wr_id=%#llx opcode=%s len=%u", __get_str(device), __entry->qpn,
		  __entry->wr_id, __get_str(opcode), __entry->len)
);

TRACE_EVENT(rxe_completion,
	TP_PROTO(const struct ib_device *device, u32 qpn, u64 wr_id, const char *opcode, u32 len,
		 u32 status, u32 vendor_err),
	TP_ARGS(device, qpn, wr_id, opcode, len, status, vendor_err),
	TP_STRUCT__entry(
		__string(device, device->name)
		__field(u32, qpn)
		__field(u64, wr_id)
		__string(opcode, opcode)
		__field(u32, len)
		__field(u32, status)
		__string(meaning, ib_wc_status_msg(status))
		__field(u32, vendor_err)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->qpn = qpn;
		__entry->wr_id = wr_id;
		__assign_str(opcode);
		__entry->len = len;
		__entry->status = status;
		__assign_str(meaning);
		__entry->vendor_err = vendor_err;
	),
	TP_printk("device=%s qpn=%u wr_id=%#llx opcode=%s len=%u status=%u (%s) vendor_err=%u",
		  __get_str(device), __entry->qpn, __entry->wr_id, __get_str(opcode), __entry->len,
		  __entry->status, __get_str(meaning), __entry->vendor_err)
);

DECLARE_EVENT_CLASS(rxe_packet,
	TP_PROTO(const struct ib_device *device, u32 qpn, const char *kind, u32 psn, u32 count,
		 u32 len),
	TP_ARGS(device, qpn, kind, psn, count, len),
	TP_STRUCT__entry(
		__string(device, device->name)
		__field(u32, qpn)
		__string(kind, kind)
		__field(u32, psn)
		__field(u32, count)
		__field(u32, len)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->qpn = qpn;
		__assign_str(kind);
		__entry->psn = psn;
		__entry->count = count;
		__entry->len = len;
	),
	TP_printk("device=%s qpn=%u kind=%s psn=%u count=%u len=%u", __get_str(device),
		  __entry->qpn, __get_str(kind), __entry->psn, __entry->count, __entry->len)
);

DEFINE_EVENT(rxe_packet, rxe_packet_in,
	TP_PROTO(const struct ib_device *device, u32 qpn, const char *kind, u32 psn, u32 count,
		 u32 len),
	TP_ARGS(device, qpn, kind, psn, count, len)
);

DEFINE_EVENT(rxe_packet, rxe_packet_out,
	TP_PROTO(const struct ib_device *device, u32 qpn, const char *kind, u32 psn, u32 count,
		 u32 len),
	TP_ARGS(device, qpn, kind, psn, count, len)
);

TRACE_EVENT(rxe_resend,
	TP_PROTO(const struct ib_device *device, u32 qpn, u32 psn, u32 count),
	TP_ARGS(device, qpn, psn, count),
	TP_STRUCT__entry(
		__string(device, device->name)
		__field(u32, qpn)
		__field(u32, psn)
		__field(u32, count)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->qpn = qpn;
		__entry->psn = psn;
		__entry->count = count;
	),
	TP_printk("device=%s qpn=%u psn=%u count=%u", __get_str(device), __entry->qpn,
		  __entry->psn, __entry->count)
);

TRACE_EVENT(rxe_drop,
	TP_PROTO(const struct ib_device *device, u32 qpn, const char *reason, u32 count),
	TP_ARGS(device, qpn, reason, count),
	TP_STRUCT__entry(
		__string(device, device->name)
		__field(u32, qpn)
		__string(reason, reason)
		__field(u32, count)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->qpn = qpn;
		__assign_str(reason);
		__entry->count = count;
	),
	TP_printk("device=%s qpn=%u reason=%s count=%u", __get_str(device), __entry->qpn,
		  __get_str(reason), __entry->count)
);

/* The numbers are those of enum ibv_qp_state. */
#define rxe_show_qp_state(state)							\
	__print_symbolic(state, { 0, "RESET" }, { 1, "INIT" }, { 2, "RTR" }, { 3, "RTS" },	\
			 { 4, "SQD" }, { 5, "SQE" }, { 6, "ERR" })

TRACE_EVENT(rxe_qp_state,
	TP_PROTO(const struct ib_device *device, u32 qpn, u32 from, u32 to),
	TP_ARGS(device, qpn, from, to),
	TP_STRUCT__entry(
		__string(device, device->name)
		__field(u32, qpn)
		__field(u32, from)
		__field(u32, to)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->qpn = qpn;
		__entry->from = from;
		__entry->to = to;
	),
	TP_printk("device=%s qpn=%u from=%s to=%s", __get_str(device), __entry->qpn,
		  rxe_show_qp_state(__entry->from), rxe_show_qp_state(__entry->to))
);

#endif

#include <trace/define_trace.h>
