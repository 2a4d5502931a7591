/* SPDX-License-Identifier: GPL-2.0 */
/* The tracepoint of rdma_ucm. It is in the system of rdma_cm, so that one switch serves both. */

#undef TRACE_SYSTEM
#define TRACE_SYSTEM rdma_cma

#if !defined(RDMA_RUST_TRACE_UCM_H) || defined(TRACE_HEADER_MULTI_READ)
#define RDMA_RUST_TRACE_UCM_H

#include <linux/tracepoint.h>

TRACE_EVENT(cm_command_refused,
	TP_PROTO(int error, struct va_format *reason),
	TP_ARGS(error, reason),
	TP_STRUCT__entry(
		__field(int, error)
		__vstring(text, reason->fmt, reason->va)
	),
	TP_fast_assign(
		__entry->error = error;
		__assign_vstr(text, reason->fmt, reason->va);
	),
	TP_printk("error=%d: %s", __entry->error, __get_str(text))
);

#endif

#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE rdma_ucm
#include <trace/define_trace.h>
