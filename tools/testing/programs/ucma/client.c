// SPDX-License-Identifier: GPL-2.0

#include "client.h"

#include <arpa/inet.h>
#include <poll.h>
#include <stdatomic.h>

/* Only a failing test waits this long. */
#define PATIENCE_MS 40000

void check_equal(long long actual, long long expected, const char *text, const char *file, int line)
{
	if (actual == expected)
		return;
	fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", basename(file), line, text, actual,
		expected);
	exit(1);
}

bool is_filled(const void *data, size_t len, uint8_t byte)
{
	const uint8_t *bytes = data;

	return !len || (bytes[0] == byte && !memcmp(bytes, bytes + 1, len - 1));
}

uint32_t random_below(uint64_t *state, uint32_t limit)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (*state >> 32) * limit >> 32;
}

union address ip(const char *text, uint16_t port)
{
	union address address = { .storage = {} };

	address.family = strchr(text, ':') ? AF_INET6 : AF_INET;
	address.v4.sin_port = htons(port);
	if (address.family == AF_INET)
		CHECK(inet_pton(AF_INET, text, &address.v4.sin_addr));
	else
		CHECK(inet_pton(AF_INET6, text, &address.v6.sin6_addr));
	return address;
}

union address infiniband(const char *gid, uint64_t service)
{
	union address address = { .storage = {} };

	address.family = AF_IB;
	address.ib.sib_pkey = 0xffff;
	address.ib.sib_sid = htobe64(service);
	address.ib.sib_sid_mask = service ? ~0ULL : 0;
	CHECK(inet_pton(AF_INET6, gid, &address.ib.sib_addr));
	return address;
}

uint16_t size_of(union address address)
{
	if (address.family == AF_IB)
		return sizeof(address.ib);
	return address.family == AF_INET ? sizeof(address.v4) : sizeof(address.v6);
}

int open_channel(void)
{
	int fd = open("/dev/infiniband/rdma_cm", O_RDWR | O_NONBLOCK);

	CHECK(fd >= 0);
	return fd;
}

int send_command(int fd, uint32_t opcode, const void *body, size_t in, size_t out)
{
	struct {
		struct rdma_ucm_cmd_hdr header;
		char body[512];
	} message = { .header = { opcode, in, out } };
	ssize_t len = sizeof(message.header) + in, written;

	/* What follows a short command must not count. */
	memset(message.body, UNTOUCHED, sizeof(message.body));
	memcpy(message.body, body, in);
	written = write(fd, &message, len);
	if (written < 0)
		return -errno;
	EQ(written, len);
	return 0;
}

bool is_readable(int fd, int timeout_ms)
{
	struct pollfd wanted = { fd, POLLIN | POLLOUT, 0 };
	int ready = poll(&wanted, 1, timeout_ms);

	EQ(wanted.revents, ready ? POLLIN : 0);
	return ready;
}

int get_event(int fd, struct rdma_ucm_event_resp *event)
{
	memset(event, UNTOUCHED, sizeof(*event));
	return SEND(fd, GET_EVENT, sizeof(*event), get_event, PTR(event));
}

struct rdma_ucm_conn_param terms(const char *text)
{
	/* A QP number that is in timewait, or is that of a real QP, would be rejected as stale. */
	static atomic_uint made;
	struct rdma_ucm_conn_param terms = {
		.qp_num = 0x800000 + atomic_fetch_add(&made, 1),
		.private_data_len = strlen(text),
		.responder_resources = 2,
		.initiator_depth = 1,
		.retry_count = 5,
		.rnr_retry_count = 6,
		.valid = 1,
	};

	memcpy(terms.private_data, text, terms.private_data_len);
	return terms;
}

int try_destroy(struct id id, uint32_t *reported)
{
	return SEND(id.fd, DESTROY_ID, 4, destroy_id, PTR(reported), .id = id.number);
}

int bind_to(struct id id, union address address)
{
	return SEND(id.fd, BIND, 0, bind, id.number, size_of(address), .addr = address.storage);
}

int resolve(struct id id, union address to)
{
	return SEND(id.fd, RESOLVE_ADDR, 0, resolve_addr, id.number, PATIENCE_MS,
		    .dst_size = size_of(to), .dst_addr = to.storage);
}

int resolve_route(struct id id)
{
	return SEND(id.fd, RESOLVE_ROUTE, 0, resolve_route, id.number, PATIENCE_MS);
}

int listen_with(struct id id, uint32_t backlog)
{
	return SEND(id.fd, LISTEN, 0, listen, id.number, backlog);
}

int connect_with(struct id id, const char *text)
{
	return SEND(id.fd, CONNECT, 0, connect, terms(text), .id = id.number);
}

int accept_with(struct id id, uint64_t tag, const char *text)
{
	return SEND(id.fd, ACCEPT, 0, accept, tag, terms(text), .id = id.number);
}

int confirm(struct id id)
{
	return SEND(id.fd, ACCEPT, 0, accept, .id = id.number);
}

int disconnect(struct id id)
{
	return SEND(id.fd, DISCONNECT, 0, disconnect, id.number);
}

int set_option(struct id id, int level, int name, const void *value, size_t len)
{
	return SEND(id.fd, SET_OPTION, 0, set_option, PTR(value), id.number, level, name, len);
}

int query(struct id id, int subject, void *reply, size_t len)
{
	return SEND(id.fd, QUERY, len, query, PTR(reply), id.number, subject);
}

int query_route(struct id id, void *reply, size_t len)
{
	return SEND(id.fd, QUERY_ROUTE, len, query, PTR(reply), .id = id.number);
}

int qp_attributes(struct id id, int state, struct ib_uverbs_qp_attr *reply)
{
	return SEND(id.fd, INIT_QP_ATTR, sizeof(*reply), init_qp_attr, PTR(reply), id.number,
		    state);
}

int write_event(struct id id, uint64_t argument)
{
	return SEND(id.fd, WRITE_CM_EVENT, 0, write_cm_event, id.number, .event = USER_EVENT,
		    .status = 7, .param.arg = argument);
}

int migrate(struct id id, int to, uint32_t *reported)
{
	return SEND(to, MIGRATE_ID, 4, migrate_id, PTR(reported), id.number, id.fd);
}

int join(struct id id, union address group, int flags, uint64_t tag, uint32_t *number)
{
	return SEND(id.fd, JOIN_MCAST, 4, join_mcast, PTR(number), tag, id.number, size_of(group),
		    flags, group.storage);
}

int leave(int fd, uint32_t group, uint32_t *reported)
{
	return SEND(fd, LEAVE_MCAST, 4, destroy_id, PTR(reported), .id = group);
}

struct id create(int fd, int port_space, uint64_t tag)
{
	struct id id = { .fd = fd };

	OK(SEND(fd, CREATE_ID, 4, create_id, tag, PTR(&id.number), port_space, .qp_type = QPT_RC));
	return id;
}

uint32_t destroy(struct id id)
{
	uint32_t reported;

	OK(try_destroy(id, &reported));
	return reported;
}

struct rdma_ucm_event_resp expect(int fd, enum event kind)
{
	struct rdma_ucm_event_resp event;

	do {
		check_equal(is_readable(fd, PATIENCE_MS), true, "readable", "awaiting event", kind);
		OK(get_event(fd, &event));
	} while (event.event == TIMEWAIT_EXIT && kind != TIMEWAIT_EXIT);
	if (event.event != kind)
		fprintf(stderr, "the event's status is %d\n", (int)event.status);
	EQ(event.event, kind);
	return event;
}

struct id listener(int fd, int port_space, union address address, uint32_t backlog)
{
	struct id id = create(fd, port_space, 1);

	OK(bind_to(id, address));
	OK(listen_with(id, backlog));
	return id;
}

void find_route(struct id id, union address to)
{
	OK(resolve(id, to));
	EQ(expect(id.fd, ADDR_RESOLVED).id, id.number);
	OK(resolve_route(id));
	EQ(expect(id.fd, ROUTE_RESOLVED).id, id.number);
}

struct id routed(int fd, int port_space, union address to)
{
	struct id id = create(fd, port_space, 2);

	find_route(id, to);
	return id;
}

struct connection establish(struct id active, int server)
{
	struct rdma_ucm_event_resp event;
	struct id passive = { .fd = server };

	/* With AF_IB, private data would have to begin like the CM's IP header. */
	OK(connect_with(active, ""));
	passive.number = expect(server, CONNECT_REQUEST).id;

	OK(accept_with(passive, 3, "welcome"));
	event = expect(active.fd, CONNECT_RESPONSE);
	OK(strcmp((char *)event.param.conn.private_data, "welcome"));
	OK(confirm(active));
	EQ(expect(server, ESTABLISHED).uid, 3);
	return (struct connection){ active, passive };
}

void hang_up(struct connection connection)
{
	OK(disconnect(connection.active));
	EQ(expect(connection.passive.fd, DISCONNECTED).id, connection.passive.number);
	OK(disconnect(connection.passive));
	EQ(expect(connection.active.fd, DISCONNECTED).status, 0);
	destroy(connection.active);
	destroy(connection.passive);
}
