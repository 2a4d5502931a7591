// SPDX-License-Identifier: GPL-2.0
/* Cases for the subnet of the ib_fabric module, with ib1 in namespace a and ib2 in namespace b. */

#include "client.h"

#include <sched.h>

#define GID_1 "fe80::200:0:0:1"
#define GID_2 "fe80::200:0:0:2"
#define UNKNOWN_GID "fe80::200:0:0:7"
#define SERVICE 0x013f1001
#define SERVICE_LEVEL 3
#define MTU_2048 4
#define UDP_QKEY 0x01234567
#define BROADCAST_QKEY 0x0b1b
#define PARAMETERS "/sys/module/ib_fabric/parameters/"

static void enter(const char *namespace)
{
	OK(setns(open(namespace, O_RDONLY), CLONE_NEWNET));
}

static struct id listener_in_b(int port_space, union address address)
{
	struct id id;

	enter("/run/netns/b");
	id = listener(open_channel(), port_space, address, 1);
	enter("/run/netns/a");
	return id;
}

static struct id bound_to_first_port(int fd)
{
	struct id id = create(fd, RDMA_PS_IB, 1);

	OK(bind_to(id, infiniband(GID_1, 0)));
	return id;
}

/* What the subnet administrator said of the path reaches the program and the QP. */
static void check_path(struct id id, int from, int to)
{
	union address remote = infiniband(to == 1 ? GID_1 : GID_2, 0);
	struct rdma_ucm_query_route_resp route;
	struct rdma_ucm_query_addr_resp gids;
	struct ib_uverbs_qp_attr attributes;

	OK(query_route(id, &route, sizeof(route)));
	EQ(be64toh(route.node_guid), 0x0200000000000000 + from);
	EQ(route.num_paths, 1);
	EQ(ntohs(route.ib_route[0].slid), from);
	EQ(ntohs(route.ib_route[0].dlid), to);
	OK(memcmp(route.ib_route[0].dgid, &remote.ib.sib_addr, 16));

	OK(query(id, RDMA_USER_CM_QUERY_GID, &gids, sizeof(gids)));
	EQ(gids.pkey, 0xffff);
	OK(memcmp((char *)&gids.dst_addr + offsetof(struct sockaddr_ib, sib_addr),
		  &remote.ib.sib_addr, 16));

	OK(qp_attributes(id, QPS_RTR, &attributes));
	EQ(attributes.ah_attr.dlid, to);
	EQ(attributes.ah_attr.sl, SERVICE_LEVEL);
	EQ(attributes.ah_attr.is_global, 0);
	EQ(attributes.path_mtu, MTU_2048);
}

static void connect_and_check(struct id active, struct id listening)
{
	struct connection connection = establish(active, listening.fd);

	check_path(connection.active, 1, 2);
	check_path(connection.passive, 2, 1);
	hang_up(connection);
	destroy(listening);
}

/* Arguments: the address to listen on, and the one to connect to. */
CASE(ib_connect_by_ip)
{
	struct id listening = listener_in_b(RDMA_PS_TCP, ip(arguments[0], 7020));

	connect_and_check(routed(open_channel(), RDMA_PS_TCP, ip(arguments[1], 7020)), listening);
}

CASE(ib_connect_by_gid)
{
	struct id listening = listener(open_channel(), RDMA_PS_IB, infiniband(GID_2, SERVICE), 1);
	struct id active = bound_to_first_port(open_channel());

	find_route(active, infiniband(GID_2, SERVICE));
	connect_and_check(active, listening);

	active = bound_to_first_port(open_channel());
	find_route(active, infiniband(GID_2, SERVICE));
	OK(connect_with(active, ""));
	EQ(expect(active.fd, REJECTED).status, REJ_INVALID_SERVICE);
}

static void resolve_datagram_service(int port_space, uint32_t qkey)
{
	union address server = ip("10.0.0.2", 7021);
	struct id listening = listener_in_b(port_space, server);
	struct id active = routed(open_channel(), port_space, server);
	struct rdma_ucm_conn_param offer = terms("welcome");
	struct rdma_ucm_event_resp event;

	OK(connect_with(active, "hello"));
	event = expect(listening.fd, CONNECT_REQUEST);
	OK(strcmp((char *)event.param.ud.private_data, "hello"));
	OK(SEND(listening.fd, ACCEPT, 0, accept, 3, offer, .id = event.id));
	event = expect(active.fd, ESTABLISHED);
	OK(strcmp((char *)event.param.ud.private_data, "welcome"));
	EQ(event.param.ud.qp_num, offer.qp_num);
	EQ(event.param.ud.qkey, qkey);
	EQ(event.param.ud.ah_attr.dlid, 2);
	EQ(event.param.ud.ah_attr.sl, SERVICE_LEVEL);
}

CASE(ib_datagram)
{
	resolve_datagram_service(RDMA_PS_UDP, UDP_QKEY);
	resolve_datagram_service(RDMA_PS_IPOIB, BROADCAST_QKEY);
}

static void set_silent(const char *value)
{
	int fd = open(PARAMETERS "silent", O_WRONLY);

	EQ(write(fd, value, 1), 1);
	close(fd);
}

static struct id resolved_to(const char *gid)
{
	struct id id = bound_to_first_port(open_channel());

	OK(resolve(id, infiniband(gid, SERVICE)));
	expect(id.fd, ADDR_RESOLVED);
	return id;
}

CASE(ib_path_errors)
{
	struct id unknown = resolved_to(UNKNOWN_GID), late = resolved_to(GID_2);
	struct id abandoned = resolved_to(GID_2);

	OK(resolve_route(unknown));
	EQ((int)expect(unknown.fd, ROUTE_ERROR).status, -EINVAL);

	set_silent("1");
	OK(SEND(abandoned.fd, RESOLVE_ROUTE, 0, resolve_route, abandoned.number, 3600 * 1000));
	destroy(abandoned);
	OK(SEND(late.fd, RESOLVE_ROUTE, 0, resolve_route, late.number, 100));
	EQ((int)expect(late.fd, ROUTE_ERROR).status, -ETIMEDOUT);
	set_silent("0");
	OK(resolve_route(late));
	expect(late.fd, ROUTE_RESOLVED);
}

struct services {
	uint32_t count, reserved;
	struct ib_user_service_rec records[3];
};

static struct id look_up(struct rdma_ucm_ib_service service)
{
	struct id id = bound_to_first_port(open_channel());

	OK(SEND(id.fd, RESOLVE_IB_SERVICE, 0, resolve_ib_service, id.number, 0, service));
	return id;
}

static const struct rdma_ucm_ib_service storage = {
	.service_name = "storage",
	.flags = RDMA_USER_CM_IB_SERVICE_FLAG_NAME,
};

static struct services list_services(struct id id, size_t room)
{
	struct services reply;

	memset(&reply, UNTOUCHED, sizeof(reply));
	OK(query(id, RDMA_USER_CM_QUERY_IB_SERVICE, &reply, 8 + room * sizeof(reply.records[0])));
	CHECK(is_filled(reply.records + room, (3 - room) * sizeof(reply.records[0]), UNTOUCHED));
	return reply;
}

CASE(ib_services)
{
	struct rdma_ucm_ib_service by_id = { SERVICE + 1,
					     .flags = RDMA_USER_CM_IB_SERVICE_FLAG_ID };
	struct id listening = listener(open_channel(), RDMA_PS_IB, infiniband(GID_2, SERVICE), 1);
	struct id id = look_up(by_id);
	struct services reply;

	expect(id.fd, ADDRINFO_RESOLVED);
	reply = list_services(id, 3);
	EQ(reply.count, 1);
	EQ(be64toh(reply.records[0].id), SERVICE + 1);
	OK(strcmp((char *)reply.records[0].name, "storage"));

	by_id.service_id++;
	EQ((int)expect(look_up(by_id).fd, ADDRINFO_ERROR).status, -ENODATA);

	id = look_up(storage);
	expect(id.fd, ADDRINFO_RESOLVED);
	EQ(list_services(id, 1).count, 2);
	EQ(be64toh(list_services(id, 2).records[1].id), SERVICE + 1);

	/* The first record becomes the destination. */
	OK(resolve_route(id));
	expect(id.fd, ROUTE_RESOLVED);
	connect_and_check(id, listening);
}

CASE(ib_service_reply_is_always_written)
{
	struct id id = look_up(storage);

	expect(id.fd, ADDRINFO_RESOLVED);
	EQ(list_services(id, 0).count, 2);
	CHECK(is_filled(list_services(id, 1).records[0].reserved, 2, 0));
}

/* A leave is sent after the call has returned. */
static void await_members(int wanted)
{
	int members = -1;

	for (int tries = 0; tries < 4000 && members != wanted; tries++) {
		FILE *file = fopen(PARAMETERS "members", "r");

		EQ(fscanf(file, "%d", &members), 1);
		fclose(file);
		usleep(10000);
	}
	EQ(members, wanted);
}

CASE(ib_multicast)
{
	/* IPoIB's mapping of 239.1.1.1, with the signature of the connection manager. */
	union address mgid = infiniband("ff12:4001:ffff::f01:101", 0);
	const int broadcast_members = 2;
	struct rdma_ucm_event_resp event;
	uint32_t group, reported;
	struct id id;

	enter("/run/netns/a");
	id = create(open_channel(), RDMA_PS_UDP, 1);
	OK(bind_to(id, ip("10.0.0.1", 0)));
	OK(join(id, ip("239.1.1.1", 0), RDMA_MC_JOIN_FLAG_FULLMEMBER, 10, &group));
	event = expect(id.fd, MULTICAST_JOIN);
	EQ(event.uid, 10);
	EQ(event.param.ud.qkey, UDP_QKEY);
	EQ(event.param.ud.ah_attr.dlid, 0xc001);
	OK(memcmp(event.param.ud.ah_attr.grh.dgid, &mgid.ib.sib_addr, 16));
	await_members(broadcast_members + 1);
	OK(leave(id.fd, group, &reported));
	await_members(broadcast_members);

	OK(join(id, ip("239.1.1.99", 0), RDMA_MC_JOIN_FLAG_FULLMEMBER, 11, &group));
	event = expect(id.fd, MULTICAST_ERROR);
	EQ(event.uid, 11);
	EQ((int)event.status, -EINVAL);

	OK(join(id, ip("ff12::5", 0), RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, 12, &group));
	EQ(expect(id.fd, MULTICAST_JOIN).uid, 12);
	await_members(broadcast_members + 1);
	destroy(id);
	await_members(broadcast_members);
}

CASE(ib_removal)
{
	struct id listening = listener(open_channel(), RDMA_PS_IB, infiniband(GID_2, SERVICE), 1);
	struct id active = bound_to_first_port(open_channel()), asking = resolved_to(GID_2);
	struct rdma_ucm_event_resp event;

	find_route(active, infiniband(GID_2, SERVICE));
	establish(active, listening.fd);
	set_silent("1");
	OK(SEND(asking.fd, RESOLVE_ROUTE, 0, resolve_route, asking.number, 3600 * 1000));

	/* The subnet administrator must answer when the ports leave the broadcast group. */
	set_silent("0");
	OK(system("rmmod ib_fabric"));
	expect(active.fd, DEVICE_REMOVAL);
	do
		OK(get_event(asking.fd, &event));
	while (event.event == ROUTE_ERROR);
	EQ(event.event, DEVICE_REMOVAL);
}
