// SPDX-License-Identifier: GPL-2.0
/* Lengths, errors and the bytes of replies. */

#include "client.h"

#include <sys/wait.h>

CASE(bad_headers)
{
	struct rdma_ucm_cmd_hdr header = { RDMA_USER_CM_CMD_DISCONNECT, 4, 0 };
	void *volatile unmapped = (void *)UNMAPPED;
	int fd = open_channel();

	CHECK(write(fd, &header, sizeof(header) - 1) < 0 && errno == EINVAL);
	CHECK(write(fd, &header, sizeof(header)) < 0 && errno == EINVAL);
	CHECK(write(fd, unmapped, sizeof(header)) < 0 && errno == EFAULT);
	CHECK(read(fd, &header, sizeof(header)) < 0 && errno == EINVAL);
	CHECK(lseek(fd, 0, SEEK_SET) < 0 && errno == ESPIPE);
	EQ(send_command(fd, RDMA_USER_CM_CMD_WRITE_CM_EVENT + 1, "", 0, 0), -EINVAL);
	EQ(send_command(fd, UINT32_MAX, "", 0, 0), -EINVAL);
	EQ(send_command(fd, RDMA_USER_CM_CMD_GET_OPTION, "", 0, 0), -ENOSYS);
}

/* Every command that names an id, in a form that is otherwise right. */
static void all_commands_fail(struct id id, int error)
{
	union address here = ip(LOCAL, 0), group = ip("239.1.1.1", 0);
	struct ib_uverbs_qp_attr attributes;
	char reply[512];
	uint32_t number;

	EQ(bind_to(id, here), error);
	EQ(SEND(id.fd, BIND_IP, 0, bind_ip, 0, here.v6, id.number), error);
	EQ(resolve(id, here), error);
	EQ(SEND(id.fd, RESOLVE_IP, 0, resolve_ip, .dst_addr = here.v6, .id = id.number), error);
	EQ(SEND(id.fd, RESOLVE_IB_SERVICE, 0, resolve_ib_service, .id = id.number), error);
	EQ(resolve_route(id), error);
	EQ(query_route(id, reply, sizeof(reply)), error);
	for (int subject = 0; subject <= RDMA_USER_CM_QUERY_IB_SERVICE + 1; subject++)
		EQ(query(id, subject, reply, sizeof(reply)), error);
	EQ(listen_with(id, 1), error);
	EQ(connect_with(id, ""), error);
	EQ(accept_with(id, 1, ""), error);
	EQ(SEND(id.fd, REJECT, 0, reject, .id = id.number), error);
	EQ(disconnect(id), error);
	EQ(qp_attributes(id, QPS_INIT, &attributes), error);
	EQ(set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, "", 1), error);
	EQ(SEND(id.fd, NOTIFY, 0, notify, .id = id.number), error);
	EQ(join(id, group, 0, 1, &number), error);
	EQ(SEND(id.fd, JOIN_IP_MCAST, 4, join_ip_mcast, PTR(&number), 1, group.v6, id.number),
	   error);
	EQ(migrate(id, id.fd, &number), error);
	EQ(write_event(id, 0), error);
}

CASE(ids_work_only_through_their_file)
{
	int own = open_channel(), other = open_channel();
	struct id id = create(own, RDMA_PS_UDP, 1);
	struct id foreign = { other, id.number }, missing = { own, NO_SUCH_ID };
	uint32_t group, reported;

	all_commands_fail(foreign, -EINVAL);
	all_commands_fail(missing, -ENOENT);
	all_commands_fail((struct id){ own, UINT32_MAX }, -ENOENT);
	EQ(try_destroy(foreign, &reported), -EINVAL);
	EQ(try_destroy(missing, &reported), -ENOENT);

	OK(bind_to(id, ip(LOCAL, 0)));
	OK(join(id, ip("239.1.1.1", 0), 0, 1, &group));
	EQ(leave(other, group, &reported), -EINVAL);
	EQ(leave(own, NO_SUCH_ID, &reported), -ENOENT);
	OK(leave(own, group, &reported));

	destroy(id);
	all_commands_fail(id, -ENOENT);
}

CASE(inherited_file_is_refused)
{
	struct id id = create(open_channel(), RDMA_PS_TCP, 1);
	int status;

	if (!fork()) {
		OK(setuid(65534));
		EQ(write_event(id, 0), -EACCES);
		/* The device itself is for everyone, but the low ports are not. */
		id = create(open_channel(), RDMA_PS_TCP, 1);
		EQ(bind_to(id, ip(LOCAL, 80)), -EACCES);
		OK(bind_to(id, ip(LOCAL, 8080)));
		exit(0);
	}
	wait(&status);
	OK(status);
	OK(write_event(id, 0));
}

static void bad_addresses(struct id id)
{
	union address here = ip(LOCAL, 0), odd = { .family = AF_UNIX }, ib = infiniband("::1", 0);
	uint32_t n = id.number, group;

	EQ(SEND(id.fd, BIND, 0, bind, n, 0, 0, here.storage), -EINVAL);
	EQ(SEND(id.fd, BIND, 0, bind, n, 17, 0, here.storage), -EINVAL);
	EQ(SEND(id.fd, BIND, 0, bind, n, 16, 1, here.storage), -EINVAL);
	EQ(bind_to(id, odd), -EINVAL);
	EQ(SEND(id.fd, BIND_IP, 0, bind_ip, 0, odd.v6, n), -EINVAL);
	EQ(SEND(id.fd, BIND_IP, 0, bind_ip, 0, ib.v6, n), -EINVAL);
	EQ(SEND(id.fd, RESOLVE_IP, 0, resolve_ip, ib.v6, here.v6, n, 1), -EINVAL);
	EQ(SEND(id.fd, RESOLVE_IP, 0, resolve_ip, here.v6, ib.v6, n, 1), -EINVAL);
	EQ(resolve(id, odd), -EINVAL);
	EQ(SEND(id.fd, RESOLVE_ADDR, 0, resolve_addr, n, 1, 28, 16, 0, here.storage, here.storage),
	   -EINVAL);
	EQ(SEND(id.fd, RESOLVE_ADDR, 0, resolve_addr, n, 1, 16, 16, 1, here.storage, here.storage),
	   -EINVAL);
	EQ(SEND(id.fd, RESOLVE_ADDR, 0, resolve_addr, n, 1, 0, 16, 0, odd.storage, here.storage),
	   -EAFNOSUPPORT);
	EQ(join(id, odd, 0, 1, &group), -EINVAL);
	EQ(join(id, here, RDMA_MC_JOIN_FLAG_RESERVED, 1, &group), -EINVAL);
	EQ(SEND(id.fd, JOIN_MCAST, 3, join_mcast, .addr = here.storage), -ENOSPC);
}

static void bad_options(struct id id)
{
	struct ib_path_rec_data path = { .flags = IB_PATH_ALTERNATE };

	for (int name = 0; name <= RDMA_OPTION_ID_ACK_TIMEOUT; name++) {
		EQ(set_option(id, RDMA_OPTION_ID, name, &path, 0), -EINVAL);
		EQ(set_option(id, RDMA_OPTION_ID, name, &path, 2), -EINVAL);
	}
	EQ(set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, (void *)UNMAPPED, 1), -EFAULT);
	EQ(set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &path, UINT32_MAX), -EINVAL);
	EQ(set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT + 1, &path, 1), -ENOSYS);
	EQ(set_option(id, RDMA_OPTION_IB, 0, &path, 1), -ENOSYS);
	EQ(set_option(id, RDMA_OPTION_IB + 1, 0, &path, 1), -ENOSYS);
	EQ(set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &path, sizeof(path) - 1), -EINVAL);
	EQ(set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &path, sizeof(path)), -EINVAL);
}

static void bad_rest(struct id id)
{
	struct rdma_ucm_connect connect = { terms(""), .id = id.number };
	struct rdma_ucm_accept accept = { .id = id.number };
	struct ib_uverbs_qp_attr attributes;
	uint32_t n = id.number, reply[128];

	EQ(SEND(id.fd, CREATE_ID, 3, create_id, 1, PTR(reply), .ps = RDMA_PS_TCP), -ENOSPC);
	EQ(SEND(id.fd, CREATE_ID, 4, create_id, 1, PTR(reply), .ps = 0), -EINVAL);
	EQ(SEND(id.fd, CREATE_ID, 4, create_id, 1, UNMAPPED, .ps = RDMA_PS_TCP), -EFAULT);
	EQ(SEND(id.fd, DESTROY_ID, 3, destroy_id, PTR(reply), .id = n), -ENOSPC);
	EQ(send_command(id.fd, RDMA_USER_CM_CMD_CONNECT, &connect, 279, 0), -EINVAL);
	EQ(send_command(id.fd, RDMA_USER_CM_CMD_ACCEPT, &accept, 287, 0), -EINVAL);
	EQ(SEND(id.fd, CONNECT, 0, connect, .id = n), -EINVAL);
	EQ(SEND(id.fd, REJECT, 0, reject, .id = n, .reason = REJ_INVALID_SERVICE), -EINVAL);
	EQ(confirm(id), -EINVAL);
	EQ(disconnect(id), -EINVAL);
	EQ(qp_attributes(id, 7, &attributes), -EINVAL);
	EQ(SEND(id.fd, INIT_QP_ATTR, sizeof(attributes) - 1, init_qp_attr, .id = n), -ENOSPC);
	EQ(query(id, RDMA_USER_CM_QUERY_PATH, reply, 7), -ENOSPC);
	EQ(query(id, RDMA_USER_CM_QUERY_IB_SERVICE, reply, 7), -ENOSPC);
	EQ(query(id, RDMA_USER_CM_QUERY_IB_SERVICE, reply, sizeof(reply)), -ENODATA);
	EQ(query(id, RDMA_USER_CM_QUERY_IB_SERVICE + 1, reply, sizeof(reply)), -ENOSYS);
	EQ(query_route(id, (void *)UNMAPPED, sizeof(reply)), -EFAULT);
	EQ(SEND(id.fd, WRITE_CM_EVENT, 0, write_cm_event, .id = n, .event = ESTABLISHED), -EINVAL);
	EQ(migrate((struct id){ 999, n }, id.fd, reply), -ENOENT);
	EQ(migrate((struct id){ STDERR_FILENO, n }, id.fd, reply), -EINVAL);
}

CASE(errors_leave_the_id_usable)
{
	union address server = ip(LOCAL, 7001);
	struct id listening = listener(open_channel(), RDMA_PS_TCP, server, 1);
	struct id id = create(open_channel(), RDMA_PS_TCP, 1);

	EQ(resolve_route(id), -EINVAL);
	EQ(connect_with(id, ""), -EINVAL);
	bad_addresses(id);
	bad_options(id);
	bad_rest(id);
	find_route(id, server);
	EQ(listen_with(id, 1), -EINVAL);
	EQ(bind_to(id, server), -EINVAL);
	bad_options(id);
	bad_rest(id);
	hang_up(establish(id, listening.fd));
}

/* The commands of before AF_IB, with the lengths of before ECE, and with the present ones. */
static void connect_with_lengths(uint16_t port, size_t missing)
{
	union address server = ip(LOCAL6, port);
	struct id listening = create(open_channel(), RDMA_PS_TCP, 1);
	struct id active = create(open_channel(), RDMA_PS_TCP, 2);
	struct rdma_ucm_connect connect = { terms("hello"), active.number, 0, { 0x123456, 0x11 } };
	struct rdma_ucm_accept accept = { 3, terms("welcome"), .ece = { 0x654321, 0x22 } };
	struct rdma_ucm_event_resp event;

	OK(SEND(listening.fd, BIND_IP, 0, bind_ip, 0, server.v6, listening.number));
	OK(listen_with(listening, 0));
	OK(SEND(active.fd, RESOLVE_IP, 0, resolve_ip, {}, server.v6, active.number, 30000));
	expect(active.fd, ADDR_RESOLVED);
	OK(resolve_route(active));
	expect(active.fd, ROUTE_RESOLVED);

	OK(send_command(active.fd, RDMA_USER_CM_CMD_CONNECT, &connect, sizeof(connect) - missing,
			0));
	event = expect(listening.fd, CONNECT_REQUEST);
	EQ(event.ece.vendor_id, missing ? 0 : 0x123456);
	EQ(event.ece.attr_mod, missing ? 0 : 0x11);
	EQ(event.param.conn.qp_num, connect.conn_param.qp_num);
	EQ(event.param.conn.private_data_len, 56);
	OK(memcmp(event.param.conn.private_data, "hello", 5));
	CHECK(is_filled(event.param.conn.private_data + 5, RDMA_MAX_PRIVATE_DATA - 5, 0));

	accept.id = event.id;
	OK(send_command(listening.fd, RDMA_USER_CM_CMD_ACCEPT, &accept, sizeof(accept) - missing,
			0));
	event = expect(active.fd, CONNECT_RESPONSE);
	EQ(event.ece.vendor_id, missing ? 0 : 0x654321);
	EQ(event.ece.attr_mod, missing ? 0 : 0x22);
	EQ(event.param.conn.qp_num, accept.conn_param.qp_num);
	OK(confirm(active));
	expect(listening.fd, ESTABLISHED);
}

CASE(old_and_new_commands)
{
	connect_with_lengths(7002, sizeof(struct rdma_ucm_ece));
	connect_with_lengths(7003, 1);
	connect_with_lengths(7004, 0);
}

CASE(event_lengths)
{
	const size_t shortest = offsetof(struct rdma_ucm_event_resp, reserved);
	struct id id = create(open_channel(), RDMA_PS_TCP, 0x1122334455667788);
	struct rdma_ucm_event_resp events[2], expected;

	memset(&expected, 0, sizeof(expected));
	expected.uid = 0x1122334455667788;
	expected.id = id.number;
	expected.event = USER_EVENT;
	expected.status = 7;
	memset(expected.param.arg32, 0xff, sizeof(expected.param.arg32));

	for (size_t room = shortest; room < sizeof(expected) + 9; room++) {
		size_t len = room < sizeof(expected) ? room : sizeof(expected);

		memset(events, UNTOUCHED, sizeof(events));
		OK(write_event(id, ~0ULL));
		EQ(SEND(id.fd, GET_EVENT, shortest - 1, get_event, PTR(events)), -ENOSPC);
		EQ(SEND(id.fd, GET_EVENT, room, get_event, UNMAPPED), -EFAULT);
		OK(SEND(id.fd, GET_EVENT, room, get_event, PTR(events)));
		OK(memcmp(events, &expected, len));
		CHECK(is_filled((char *)events + len, sizeof(events) - len, UNTOUCHED));
	}
}

/* Asks with every length around the reply's. Returns the device index, its last word but one. */
static uint32_t index_in_reply(struct id id, int subject, size_t size)
{
	const size_t shortest = size - 8;
	uint32_t whole[128];
	uint8_t reply[512];

	for (size_t room = size + 8; room >= shortest - 8; room--) {
		size_t len = room < shortest ? 0 : room < size ? room : size;

		memset(reply, UNTOUCHED, sizeof(reply));
		EQ(subject < 0 ? query_route(id, reply, room) : query(id, subject, reply, room),
		   len ? 0 : -ENOSPC);
		if (room == size + 8)
			memcpy(whole, reply, size);
		OK(memcmp(reply, whole, len));
		CHECK(is_filled(reply + len, sizeof(reply) - len, UNTOUCHED));
	}
	EQ(whole[shortest / 4 + 1], 0);
	return whole[shortest / 4];
}

static void check_index(struct id id, uint32_t index)
{
	EQ(index_in_reply(id, -1, 208), index);
	EQ(index_in_reply(id, RDMA_USER_CM_QUERY_ADDR, 280), index);
	EQ(index_in_reply(id, RDMA_USER_CM_QUERY_GID, 280), index);
}

/* Arguments: a local address, and the index of its device. */
CASE(device_index)
{
	struct id id = create(open_channel(), RDMA_PS_TCP, 1);

	check_index(id, 0);
	OK(bind_to(id, ip(arguments[0], 0)));
	check_index(id, atoi(arguments[1]));
}

CASE(replies_hold_nothing_else)
{
	struct id id = create(open_channel(), RDMA_PS_TCP, 1);
	struct rdma_ucm_query_route_resp route;
	struct rdma_ucm_query_addr_resp addresses;
	struct ib_uverbs_qp_attr attributes, expected;

	memset(&route, UNTOUCHED, sizeof(route));
	OK(query_route(id, &route, sizeof(route)));
	CHECK(is_filled(&route, sizeof(route), 0));
	memset(&addresses, UNTOUCHED, sizeof(addresses));
	OK(query(id, RDMA_USER_CM_QUERY_ADDR, &addresses, sizeof(addresses)));
	CHECK(is_filled(&addresses, sizeof(addresses), 0));

	find_route(id, ip(LOCAL, 7005));
	OK(query_route(id, &route, sizeof(route)));
	CHECK(is_filled(&route.ib_route[1], sizeof(route.ib_route[1]), 0));
	CHECK(is_filled((char *)&route.src_addr + 8, sizeof(route.src_addr) - 8, 0));
	OK(query(id, RDMA_USER_CM_QUERY_ADDR, &addresses, sizeof(addresses)));
	CHECK(is_filled((char *)&addresses.dst_addr + 8, sizeof(addresses.dst_addr) - 8, 0));

	memset(&attributes, UNTOUCHED, sizeof(attributes));
	OK(qp_attributes(id, QPS_INIT, &attributes));
	memset(&expected, 0, sizeof(expected));
	expected.qp_attr_mask = attributes.qp_attr_mask;
	expected.qp_state = QPS_INIT;
	expected.port_num = 1;
	OK(memcmp(&attributes, &expected, sizeof(expected)));
}

CASE(path_from_the_program)
{
	union address server = ip(LOCAL, 7006);
	struct id listening = listener(open_channel(), RDMA_PS_TCP, server, 1);
	struct id scout = routed(open_channel(), RDMA_PS_TCP, server);
	struct id id = create(scout.fd, RDMA_PS_TCP, 1);
	struct {
		uint32_t count, reserved;
		struct ib_path_rec_data paths[2];
	} reply;

	memset(&reply, UNTOUCHED, sizeof(reply));
	OK(query(scout, RDMA_USER_CM_QUERY_PATH, &reply, 8 + sizeof(reply.paths[0]) - 1));
	EQ(reply.count, 1);
	CHECK(is_filled(reply.paths, sizeof(reply.paths), UNTOUCHED));
	OK(query(scout, RDMA_USER_CM_QUERY_PATH, &reply, sizeof(reply)));
	EQ(reply.paths[0].flags, PRIMARY_PATH);
	CHECK(is_filled(&reply.paths[1], sizeof(reply.paths[1]), UNTOUCHED));

	/* The path that counts need not come first. */
	reply.paths[1] = reply.paths[0];
	reply.paths[0] = (struct ib_path_rec_data){ .flags = IB_PATH_ALTERNATE };
	EQ(set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, reply.paths, sizeof(reply.paths)),
	   -EINVAL);
	OK(resolve(id, server));
	expect(id.fd, ADDR_RESOLVED);
	OK(set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, reply.paths, sizeof(reply.paths)));
	expect(id.fd, ROUTE_RESOLVED);
	hang_up(establish(id, listening.fd));
}

/* Argument: the name of the device of `testnet local`. */
CASE(device_removal)
{
	union address server = ip(LOCAL, 7007);
	struct id listening = listener(open_channel(), RDMA_PS_TCP, ip("0.0.0.0", 7007), 2);
	struct id active = routed(open_channel(), RDMA_PS_TCP, server);
	struct connection connection = establish(active, listening.fd);
	struct id member = create(open_channel(), RDMA_PS_UDP, 1);
	struct id waiting = routed(open_channel(), RDMA_PS_TCP, server);
	uint32_t group, reported;
	char *command;

	OK(bind_to(member, ip(LOCAL, 0)));
	OK(join(member, ip("239.1.1.1", 0), 0, 1, &group));
	expect(member.fd, MULTICAST_JOIN);
	OK(connect_with(waiting, ""));
	CHECK(is_readable(listening.fd, 40000));

	/* This returns although nothing is destroyed, and a request has not even been fetched. */
	CHECK(asprintf(&command, "rdma link del %s", arguments[0]) > 0);
	OK(system(command));

	EQ(expect(member.fd, DEVICE_REMOVAL).id, member.number);
	EQ(leave(member.fd, group, &reported), -ENXIO);
	all_commands_fail(member, -ENXIO);
	all_commands_fail(connection.active, -ENXIO);
	waiting = (struct id){ listening.fd, expect(listening.fd, CONNECT_REQUEST).id };
	all_commands_fail(waiting, -ENXIO);
	EQ(destroy(member), 2);
	destroy(connection.passive);
	/* A wildcard listener belongs to no device. */
	OK(write_event(listening, 0));
}
