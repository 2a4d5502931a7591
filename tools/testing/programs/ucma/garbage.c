// SPDX-License-Identifier: GPL-2.0
/* Commands that are nearly right, or not at all, for ids in every state. */

#include "client.h"

#include <sys/mman.h>

#define OPCODES (RDMA_USER_CM_CMD_WRITE_CM_EVENT + 2)
#define ROOM 4096
#define IDS 5

static uint64_t state;
static struct id ids[IDS];
/* Each round has two ports of its own, since its requests may still arrive during the next. */
static uint16_t port;
/* It lies before a page that cannot be written. */
static uint8_t *reply;

static uint32_t below(uint32_t limit)
{
	return random_below(&state, limit);
}

static union address some_address(void)
{
	static const char *const hosts[] = { LOCAL, LOCAL6, "0.0.0.0", "::", "10.0.0.9", "239.1.0.1" };

	if (!below(6))
		return infiniband(below(2) ? "::" : LOCAL6, below(2) * (0x13f0000 + port));
	return ip(hosts[below(COUNT(hosts))], below(2) * (port + below(2)));
}

union command {
	uint32_t words[128];
	uint64_t pointers[3];
	struct rdma_ucm_bind_ip bind_ip;
	struct rdma_ucm_bind bind;
	struct rdma_ucm_resolve_ip resolve_ip;
	struct rdma_ucm_resolve_addr resolve;
	struct rdma_ucm_join_ip_mcast join_ip;
	struct rdma_ucm_join_mcast join;
	struct rdma_ucm_connect connect;
	struct rdma_ucm_accept accept;
	struct rdma_ucm_create_id create;
	struct rdma_ucm_set_option option;
	struct rdma_ucm_query query;
};

/* Returns a command that could work. Other fields are small numbers. */
static union command plausible(uint32_t opcode, uint32_t id)
{
	union address address = some_address();
	union command c = {};

	switch (opcode) {
	case RDMA_USER_CM_CMD_CREATE_ID:
		c.create = (struct rdma_ucm_create_id){ 1, PTR(reply), RDMA_PS_IB, below(12), {} };
		break;
	case RDMA_USER_CM_CMD_BIND_IP:
		c.bind_ip = (struct rdma_ucm_bind_ip){ PTR(reply), address.v6, id };
		break;
	case RDMA_USER_CM_CMD_BIND:
		c.bind = (struct rdma_ucm_bind){ id, size_of(address), 0, address.storage };
		break;
	case RDMA_USER_CM_CMD_RESOLVE_IP:
		c.resolve_ip = (struct rdma_ucm_resolve_ip){ {}, address.v6, id, below(100) };
		break;
	case RDMA_USER_CM_CMD_RESOLVE_ADDR:
		c.resolve = (struct rdma_ucm_resolve_addr){ id, below(100), .dst_size = size_of(address),
							    .dst_addr = address.storage };
		break;
	case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
		c.join_ip = (struct rdma_ucm_join_ip_mcast){ PTR(reply), 1, address.v6, id };
		break;
	case RDMA_USER_CM_CMD_JOIN_MCAST:
		c.join = (struct rdma_ucm_join_mcast){ PTR(reply), 1, id, size_of(address), below(2),
						       address.storage };
		break;
	case RDMA_USER_CM_CMD_CONNECT:
		c.connect = (struct rdma_ucm_connect){ terms("x"), .id = id };
		break;
	case RDMA_USER_CM_CMD_ACCEPT:
		c.accept = (struct rdma_ucm_accept){ 1, terms("x"), .id = id };
		c.accept.conn_param.valid = below(2);
		break;
	case RDMA_USER_CM_CMD_SET_OPTION:
		c.option = (struct rdma_ucm_set_option){ PTR(reply), id, below(2), below(4),
							 (uint32_t[]){ 1, 4, 72 }[below(3)] };
		for (int i = 0; i < 72; i++)
			reply[i] = below(256);
		*(uint32_t *)reply = below(2) ? PRIMARY_PATH : below(40);
		break;
	case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
	case RDMA_USER_CM_CMD_LISTEN:
	case RDMA_USER_CM_CMD_REJECT:
	case RDMA_USER_CM_CMD_DISCONNECT:
	case RDMA_USER_CM_CMD_NOTIFY:
	case RDMA_USER_CM_CMD_RESOLVE_IB_SERVICE:
	case RDMA_USER_CM_CMD_WRITE_CM_EVENT:
		c.words[0] = id;
		c.words[1] = below(8);
		break;
	default:
		c.query = (struct rdma_ucm_query){ PTR(reply), id, below(8) };
	}
	return c;
}

static bool send_one(int fd)
{
	uint32_t opcode = below(OPCODES);
	union command command = plausible(opcode, ids[below(IDS)].number);
	size_t in = below(8) ? sizeof(command) : below(sizeof(command));
	size_t out = below(4) ? ROOM : below(400);
	int error;

	for (int changes = below(4); changes > 1; changes--) {
		uint32_t *word = &command.words[below(below(2) ? 8 : COUNT(command.words))];

		*word = (uint32_t[]){ 0, ~0u, below(300), state >> 20 }[below(4)];
	}
	/* A changed pointer must not lead into this program's own memory. */
	for (size_t i = 0; i < 2; i++)
		if (command.pointers[i] >> 32 == PTR(reply) >> 32)
			command.pointers[i] = PTR(reply);
	/* The earlier files hold the healthy connection, whose ids are this program's to move. */
	if (opcode == RDMA_USER_CM_CMD_MIGRATE_ID && command.words[3] < (uint32_t)fd)
		command.words[3] = fd;
	memset(reply + out, UNTOUCHED, ROOM - out);
	error = send_command(fd, opcode, &command, in, out);
	/* The answer to a migration is written whatever room it is given, as in C. */
	if (opcode != RDMA_USER_CM_CMD_MIGRATE_ID)
		CHECK(is_filled(reply + out, ROOM - out, UNTOUCHED));
	return !error;
}

/* Arguments: a seed and a number of rounds, of 100 commands each. */
CASE(garbage)
{
	int rounds = atoi(arguments[1]), accepted = 0, server = open_channel();
	struct connection healthy;

	state = atoi(arguments[0]);
	reply = mmap(NULL, 2 * ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	OK(mprotect(reply + ROOM, ROOM, PROT_NONE));
	listener(server, RDMA_PS_TCP, ip(LOCAL, 7499), 8);
	healthy = establish(routed(open_channel(), RDMA_PS_TCP, ip(LOCAL, 7499)), server);

	for (int round = 0; round < rounds; round++) {
		int fd = open_channel();

		port = 7500 + 2 * (round % 10000);
		ids[0] = listener(fd, RDMA_PS_TCP, ip("::", port), 8);
		ids[1] = routed(fd, RDMA_PS_TCP, ip(LOCAL, port));
		ids[2] = routed(fd, RDMA_PS_TCP, ip(LOCAL6, port));
		OK(connect_with(ids[2], ""));
		ids[3] = (struct id){ fd, expect(fd, CONNECT_REQUEST).id };
		ids[4] = create(fd, (int[]){ RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB }[below(3)], 1);
		for (int i = 0; i < 100; i++)
			accepted += send_one(fd);
		close(fd);
	}
	hang_up(healthy);
	printf("%d of %d commands were accepted\n", accepted, 100 * rounds);
	CHECK(accepted > 10 * rounds);
}
