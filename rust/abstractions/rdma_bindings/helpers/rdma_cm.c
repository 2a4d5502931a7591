// SPDX-License-Identifier: GPL-2.0

#include <linux/if_vlan.h>
#include <net/ip6_route.h>
#include <net/ip_fib.h>
#include <net/route.h>
#include <rdma/ib_cm.h>
#include <rdma/ib_sa.h>
#include <trace/events/rdma_cma.h>

/* The components that queries to the subnet administrator name, in host byte order. */
#define CMA_COMPONENTS(name, mask) static const u64 RDMA_CONST_CMA_##name = be64_to_cpu(mask)

CMA_COMPONENTS(PATH_ENDS, IB_SA_PATH_REC_SGID | IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_PKEY |
	       IB_SA_PATH_REC_SERVICE_ID | IB_SA_PATH_REC_REVERSIBLE | IB_SA_PATH_REC_NUMB_PATH);
CMA_COMPONENTS(PATH_QOS_CLASS, IB_SA_PATH_REC_QOS_CLASS);
CMA_COMPONENTS(PATH_TRAFFIC_CLASS, IB_SA_PATH_REC_TRAFFIC_CLASS);
CMA_COMPONENTS(SERVICE_ID, IB_SA_SERVICE_REC_SERVICE_ID);
CMA_COMPONENTS(SERVICE_NAME, IB_SA_SERVICE_REC_SERVICE_NAME);
CMA_COMPONENTS(GROUP_IDENTITY, IB_SA_MCMEMBER_REC_MGID | IB_SA_MCMEMBER_REC_PORT_GID |
	       IB_SA_MCMEMBER_REC_QKEY | IB_SA_MCMEMBER_REC_TRAFFIC_CLASS |
	       IB_SA_MCMEMBER_REC_PKEY | IB_SA_MCMEMBER_REC_SL | IB_SA_MCMEMBER_REC_FLOW_LABEL |
	       IB_SA_MCMEMBER_REC_JOIN_STATE);
CMA_COMPONENTS(GROUP_LIMITS, IB_SA_MCMEMBER_REC_MTU_SELECTOR | IB_SA_MCMEMBER_REC_MTU |
	       IB_SA_MCMEMBER_REC_RATE_SELECTOR | IB_SA_MCMEMBER_REC_RATE |
	       IB_SA_MCMEMBER_REC_HOP_LIMIT);

void rdma_helper_cma_init_handler_mutex(struct rdma_id_private *id)
{
	mutex_init(&id->handler_mutex);
}

void rdma_helper_cma_init_channel_lock(struct rdma_id_private *id)
{
	spin_lock_init(&id->lock);
}

void rdma_helper_cma_lock_handler(struct rdma_id_private *id, unsigned int subclass)
{
	mutex_lock_nested(&id->handler_mutex, subclass);
}

void rdma_helper_cma_ip2gid(struct sockaddr_storage *address, union ib_gid *gid)
{
	rdma_ip2gid((struct sockaddr *)address, gid);
}

void rdma_helper_rdma_addr_get_sgid(struct rdma_dev_addr *link, union ib_gid *gid)
{
	rdma_addr_get_sgid(link, gid);
}

void rdma_helper_rdma_addr_get_dgid(struct rdma_dev_addr *link, union ib_gid *gid)
{
	rdma_addr_get_dgid(link, gid);
}

/* bindgen misplaces these two bit fields. */
u8 rdma_helper_cma_request_rnr_retry_count(const struct ib_cm_req_event_param *request)
{
	return request->rnr_retry_count;
}

bool rdma_helper_cma_request_srq(const struct ib_cm_req_event_param *request)
{
	return request->srq;
}

enum ib_mtu rdma_helper_iboe_get_mtu(int mtu)
{
	return iboe_get_mtu(mtu);
}

int rdma_helper_fib_lookup(struct net *net, struct flowi4 *flow, struct fib_result *route)
{
	return fib_lookup(net, flow, route, 0);
}

struct net_device *rdma_helper_fib_result_device(const struct fib_result *route)
{
	return FIB_RES_DEV(*route);
}

/* Zero without a route. Unlike a FIB result, a route knows what path MTU discovery has found. */
u32 rdma_helper_ipv4_route_mtu(struct net *net, struct flowi4 *flow)
{
	struct rtable *route = ip_route_output_key(net, flow);
	u32 mtu;

	if (IS_ERR(route))
		return 0;
	mtu = dst_mtu(&route->dst);
	ip_rt_put(route);
	return mtu;
}

#if IS_ENABLED(CONFIG_IPV6)
struct rt6_info *rdma_helper_ipv6_route(struct net *net, const struct in6_addr *to,
					const struct in6_addr *from, int interface, bool strict)
{
	return rt6_lookup(net, to, from, interface, NULL, strict);
}

struct net_device *rdma_helper_ipv6_route_device(const struct rt6_info *route)
{
	return route->rt6i_idev->dev;
}

u32 rdma_helper_ipv6_route_mtu(const struct rt6_info *route)
{
	return dst_mtu(&route->dst);
}

void rdma_helper_ipv6_route_put(struct rt6_info *route)
{
	ip6_rt_put(route);
}
#endif

u8 rdma_helper_rt_tos2priority(u8 tos)
{
	return rt_tos2priority(tos);
}

int rdma_helper_netdev_get_num_tc(struct net_device *dev)
{
	return netdev_get_num_tc(dev);
}

int rdma_helper_netdev_get_prio_tc_map(const struct net_device *dev, u32 priority)
{
	return netdev_get_prio_tc_map(dev, priority);
}

u8 rdma_helper_vlan_egress_priority(struct net_device *dev, u32 priority)
{
	return vlan_dev_get_egress_qos_mask(dev, priority) >> VLAN_PRIO_SHIFT;
}

#define CMA_TRACE_STEP(name)							\
	void rdma_helper_cma_trace_##name(const struct rdma_id_private *id)	\
	{									\
		trace_cm_##name(id);						\
	}

CMA_STEPS(CMA_TRACE_STEP)

void rdma_helper_cma_trace_id_attach(const struct rdma_id_private *id,
				     const struct ib_device *device)
{
	trace_cm_id_attach(id, device);
}

void rdma_helper_cma_trace_qp_create(const struct rdma_id_private *id, const struct ib_pd *pd,
				     const struct ib_qp_init_attr *attr, int rc)
{
	trace_cm_qp_create(id, pd, attr, rc);
}

void rdma_helper_cma_trace_event_handler(const struct rdma_id_private *id,
					 const struct rdma_cm_event *event)
{
	trace_cm_event_handler(id, event);
}

void rdma_helper_cma_trace_event_done(const struct rdma_id_private *id,
				      const struct rdma_cm_event *event, int result)
{
	trace_cm_event_done(id, event, result);
}

__printf(3, 4)
void rdma_helper_cma_explain_failure(const struct rdma_id_private *id, int error,
				     const char *format, ...)
{
	const struct sockaddr *peer = (const struct sockaddr *)&id->id.route.addr.dst_addr;
	va_list arguments;
	struct va_format reason = { .fmt = format, .va = &arguments };

	va_start(arguments, format);
	trace_cm_id_error(id, error, &reason);
	if (peer->sa_family == AF_INET || peer->sa_family == AF_INET6)
		pr_debug("rdma_cm: %s: %pISpc to %pISpc: %pV\n", current->comm,
			 &id->id.route.addr.src_addr, peer, &reason);
	else
		pr_debug("rdma_cm: %s: %pV\n", current->comm, &reason);
	va_end(arguments);
}

__printf(4, 5)
void rdma_helper_cma_explain_refusal(const struct ib_device *device, u64 service_id, int error,
				     const char *format, ...)
{
	va_list arguments;
	struct va_format reason = { .fmt = format, .va = &arguments };

	va_start(arguments, format);
	trace_cm_req_refused(device, service_id, error, &reason);
	pr_debug("rdma_cm: %s: %pV\n", device->name, &reason);
	va_end(arguments);
}

void rdma_helper_cma_trace_add_one(const struct ib_device *device)
{
	trace_cm_add_one(device);
}

void rdma_helper_cma_trace_remove_one(const struct ib_device *device)
{
	trace_cm_remove_one(device);
}
