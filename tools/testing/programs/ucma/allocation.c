// SPDX-License-Identifier: GPL-2.0
/* Each allocation of each command in the life of an id fails in turn. */

#include "client.h"

#include "lib/fault.h"

static int allocations_left, failures;

static bool must_repeat(int error)
{
	bool armed = allocations_left;

	allocations_left = disarm_fault();
	if (error) {
		CHECK(armed && !allocations_left);
		failures++;
	}
	return error;
}

/* A command that meets the fault may fail, but only once. Routing has errors of its own for it. */
#define STEP(command) \
	while (arm_fault(allocations_left), must_repeat(command))

static int try_open(int *fd)
{
	*fd = open("/dev/infiniband/rdma_cm", O_RDWR | O_NONBLOCK);
	return *fd < 0 ? -errno : 0;
}

static struct id new_id(int port_space)
{
	struct id id;

	STEP(try_open(&id.fd));
	STEP(SEND(id.fd, CREATE_ID, 4, create_id, 1, PTR(&id.number), .ps = port_space));
	return id;
}

static void end_id(struct id id)
{
	uint32_t reported;

	STEP(try_destroy(id, &reported));
	close(id.fd);
}

static void live_a_connection(const char *host)
{
	struct id server = new_id(RDMA_PS_TCP), active = new_id(RDMA_PS_TCP), passive = server;
	struct ib_uverbs_qp_attr attributes;
	int other = open_channel();
	uint32_t reported;

	STEP(bind_to(server, ip(host, 7000)));
	STEP(listen_with(server, 1));
	STEP(resolve(active, ip(LOCAL, 7000)));
	expect(active.fd, ADDR_RESOLVED);
	STEP(resolve_route(active));
	expect(active.fd, ROUTE_RESOLVED);
	STEP(connect_with(active, "hello"));

	passive.number = expect(server.fd, CONNECT_REQUEST).id;
	STEP(migrate(passive, other, &reported));
	passive.fd = other;
	STEP(qp_attributes(passive, QPS_RTR, &attributes));
	STEP(accept_with(passive, 3, "welcome"));
	expect(active.fd, CONNECT_RESPONSE);
	STEP(confirm(active));
	expect(passive.fd, ESTABLISHED);

	STEP(write_event(active, 1));
	expect(active.fd, USER_EVENT);
	STEP(disconnect(active));
	expect(passive.fd, DISCONNECTED);
	end_id(passive);
	expect(active.fd, DISCONNECTED);
	end_id(active);
	end_id(server);
}

static void live_in_a_group(void)
{
	struct id id = new_id(RDMA_PS_UDP);
	uint32_t group, reported;

	STEP(bind_to(id, ip(LOCAL, 0)));
	STEP(join(id, ip("239.1.0.1", 0), 0, 2, &group));
	expect(id.fd, MULTICAST_JOIN);
	STEP(leave(id.fd, group, &reported));
	end_id(id);
}

/* Argument: the address to listen on. */
CASE(allocation_failures)
{
	int nth = 0;

	do {
		allocations_left = ++nth;
		live_a_connection(arguments[0]);
		live_in_a_group();
	} while (!allocations_left);
	printf("%d allocations, of which %d failed a command\n", nth - 1, failures);
	CHECK(failures > 20);
}
