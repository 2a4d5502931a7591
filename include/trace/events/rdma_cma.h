/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rdma_cma

#if !defined(RDMA_RUST_TRACE_CMA_H) || defined(TRACE_HEADER_MULTI_READ)
#define RDMA_RUST_TRACE_CMA_H

#include <linux/tracepoint.h>
#include <rdma/rdma_cm.h>
#include "cma_priv.h"

/* Every event about an identifier starts with the same fields. */
#define CMA_ID_FIELDS								\
	__field(u32, cm_id)							\
	__array(u8, srcaddr, sizeof(struct sockaddr_in6))			\
	__array(u8, dstaddr, sizeof(struct sockaddr_in6))			\
	__field(u32, tos)

#define CMA_ID_ASSIGN(from)							\
	__entry->cm_id = (from)->res.id;					\
	memcpy(__entry->srcaddr, &(from)->id.route.addr.src_addr,		\
	       sizeof(__entry->srcaddr));					\
	memcpy(__entry->dstaddr, &(from)->id.route.addr.dst_addr,		\
	       sizeof(__entry->dstaddr));					\
	__entry->tos = (from)->tos

#define CMA_ID_PRINT(format, ...)						\
	TP_printk("cm.id=%u src=%pISpc dst=%pISpc tos=%u " format,		\
		  __entry->cm_id, __entry->srcaddr, __entry->dstaddr,		\
		  __entry->tos, __VA_ARGS__)

#define CMA_STATES(each)							\
	each(IDLE) each(ADDR_BOUND) each(LISTEN) each(ADDR_QUERY)		\
	each(ADDR_RESOLVED) each(ADDRINFO_QUERY) each(ADDRINFO_RESOLVED)	\
	each(ROUTE_QUERY) each(ROUTE_RESOLVED) each(CONNECT) each(DISCONNECT)	\
	each(DEVICE_REMOVAL) each(DESTROYING)

#define CMA_EVENTS(each)							\
	each(ADDR_RESOLVED) each(ADDR_ERROR) each(ROUTE_RESOLVED)		\
	each(ROUTE_ERROR) each(CONNECT_REQUEST) each(CONNECT_RESPONSE)		\
	each(CONNECT_ERROR) each(UNREACHABLE) each(REJECTED) each(ESTABLISHED)	\
	each(DISCONNECTED) each(DEVICE_REMOVAL) each(MULTICAST_JOIN)		\
	each(MULTICAST_ERROR) each(ADDR_CHANGE) each(TIMEWAIT_EXIT)		\
	each(ADDRINFO_RESOLVED) each(ADDRINFO_ERROR)

#define CMA_STATE_ENUM(name) TRACE_DEFINE_ENUM(RDMA_CM_##name);
#define CMA_STATE_NAME(name) { RDMA_CM_##name, #name },
#define CMA_EVENT_ENUM(name) TRACE_DEFINE_ENUM(RDMA_CM_EVENT_##name);
#define CMA_EVENT_NAME(name) { RDMA_CM_EVENT_##name, #name },
#define cma_state_name(state) __print_symbolic(state, CMA_STATES(CMA_STATE_NAME) { -1, "?" })
#define cma_event_name(event) __print_symbolic(event, CMA_EVENTS(CMA_EVENT_NAME) { -1, "?" })

CMA_STATES(CMA_STATE_ENUM)
CMA_EVENTS(CMA_EVENT_ENUM)

DECLARE_EVENT_CLASS(cma_step,
	TP_PROTO(const struct rdma_id_private *id),
	TP_ARGS(id),
	TP_STRUCT__entry(CMA_ID_FIELDS __field(u32, qp_num) __field(u32, state)),
	TP_fast_assign(
		CMA_ID_ASSIGN(id);
		__entry->qp_num = id->qp_num;
		__entry->state = id->state;
	),
	CMA_ID_PRINT("qp_num=%u state=%s", __entry->qp_num, cma_state_name(__entry->state))
);

#define CMA_STEPS(each)								\
	each(state_change) each(req_handler) each(send_req) each(send_rep)	\
	each(send_rtu) each(send_rej) each(send_sidr_req) each(send_sidr_rep)	\
	each(prepare_mra) each(disconnect) each(sent_dreq) each(sent_drep)	\
	each(qp_destroy) each(id_destroy)

#define CMA_STEP_EVENT(name)							\
	DEFINE_EVENT(cma_step, cm_##name, TP_PROTO(const struct rdma_id_private *id), TP_ARGS(id));

CMA_STEPS(CMA_STEP_EVENT)

TRACE_EVENT(cm_id_attach,
	TP_PROTO(const struct rdma_id_private *id, const struct ib_device *device),
	TP_ARGS(id, device),
	TP_STRUCT__entry(CMA_ID_FIELDS __string(devname, device->name)),
	TP_fast_assign(
		CMA_ID_ASSIGN(id);
		__assign_str(devname);
	),
	CMA_ID_PRINT("device=%s", __get_str(devname))
);

TRACE_EVENT(cm_qp_create,
	TP_PROTO(const struct rdma_id_private *id, const struct ib_pd *pd,
		 const struct ib_qp_init_attr *attr, int rc),
	TP_ARGS(id, pd, attr, rc),
	TP_STRUCT__entry(
		CMA_ID_FIELDS
		__field(u32, pd_id)
		__field(u32, qp_type)
		__field(u32, send_wr)
		__field(u32, recv_wr)
		__field(u32, qp_num)
		__field(int, rc)
	),
	TP_fast_assign(
		CMA_ID_ASSIGN(id);
		__entry->pd_id = pd->res.id;
		__entry->qp_type = attr->qp_type;
		__entry->send_wr = attr->cap.max_send_wr;
		__entry->recv_wr = attr->cap.max_recv_wr;
		__entry->qp_num = id->qp_num;
		__entry->rc = rc;
	),
	CMA_ID_PRINT("pd.id=%u qp_type=%u send_wr=%u recv_wr=%u qp_num=%u rc=%d",
		     __entry->pd_id, __entry->qp_type, __entry->send_wr, __entry->recv_wr,
		     __entry->qp_num, __entry->rc)
);

TRACE_EVENT(cm_event_handler,
	TP_PROTO(const struct rdma_id_private *id, const struct rdma_cm_event *event),
	TP_ARGS(id, event),
	TP_STRUCT__entry(CMA_ID_FIELDS __field(u32, event) __field(int, status)),
	TP_fast_assign(
		CMA_ID_ASSIGN(id);
		__entry->event = event->event;
		__entry->status = event->status;
	),
	CMA_ID_PRINT("%s (%u/%d)", cma_event_name(__entry->event), __entry->event, __entry->status)
);

TRACE_EVENT(cm_event_done,
	TP_PROTO(const struct rdma_id_private *id, const struct rdma_cm_event *event, int result),
	TP_ARGS(id, event, result),
	TP_STRUCT__entry(CMA_ID_FIELDS __field(u32, event) __field(int, result)),
	TP_fast_assign(
		CMA_ID_ASSIGN(id);
		__entry->event = event->event;
		__entry->result = result;
	),
	CMA_ID_PRINT("%s result=%d", cma_event_name(__entry->event), __entry->result)
);

TRACE_EVENT(cm_id_error,
	TP_PROTO(const struct rdma_id_private *id, int error, struct va_format *reason),
	TP_ARGS(id, error, reason),
	TP_STRUCT__entry(
		CMA_ID_FIELDS
		__field(int, error)
		__vstring(text, reason->fmt, reason->va)
	),
	TP_fast_assign(
		CMA_ID_ASSIGN(id);
		__entry->error = error;
		__assign_vstr(text, reason->fmt, reason->va);
	),
	CMA_ID_PRINT("error=%d: %s", __entry->error, __get_str(text))
);

TRACE_EVENT(cm_req_refused,
	TP_PROTO(const struct ib_device *device, u64 service_id, int error,
		 struct va_format *reason),
	TP_ARGS(device, service_id, error, reason),
	TP_STRUCT__entry(
		__string(devname, device->name)
		__field(u64, service_id)
		__field(int, error)
		__vstring(text, reason->fmt, reason->va)
	),
	TP_fast_assign(
		__assign_str(devname);
		__entry->service_id = service_id;
		__entry->error = error;
		__assign_vstr(text, reason->fmt, reason->va);
	),
	TP_printk("device=%s service_id=%#llx error=%d: %s", __get_str(devname),
		  __entry->service_id, __entry->error, __get_str(text))
);

DECLARE_EVENT_CLASS(cma_device,
	TP_PROTO(const struct ib_device *device),
	TP_ARGS(device),
	TP_STRUCT__entry(__string(name, device->name)),
	TP_fast_assign(__assign_str(name);),
	TP_printk("device=%s", __get_str(name))
);

DEFINE_EVENT(cma_device, cm_add_one, TP_PROTO(const struct ib_device *device), TP_ARGS(device));
DEFINE_EVENT(cma_device, cm_remove_one, TP_PROTO(const struct ib_device *device), TP_ARGS(device));

#endif

#include <trace/define_trace.h>
