/* SPDX-License-Identifier: GPL-2.0 */
/* Talks to /dev/infiniband/rdma_cm without librdmacm, which would hide lengths and errors. */
#ifndef UCMA_CLIENT_H
#define UCMA_CLIENT_H

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <infiniband/ib.h>
#include <rdma/rdma_user_cm.h>

/* No uapi header has these, and librdmacm's cannot be included together with the kernel's. */
enum event {
	ADDR_RESOLVED, ADDR_ERROR, ROUTE_RESOLVED, ROUTE_ERROR, CONNECT_REQUEST, CONNECT_RESPONSE,
	CONNECT_ERROR, UNREACHABLE, REJECTED, ESTABLISHED, DISCONNECTED, DEVICE_REMOVAL,
	MULTICAST_JOIN, MULTICAST_ERROR, ADDR_CHANGE, TIMEWAIT_EXIT, ADDRINFO_RESOLVED,
	ADDRINFO_ERROR, USER_EVENT, INTERNAL_EVENT,
};
enum { QPT_RC = 2, QPT_UD = 4 };
enum { QPS_INIT = 1, QPS_RTR, QPS_RTS };
enum { REJ_INVALID_SERVICE = 8, REJ_CONSUMER = 28, REJ_VENDOR_OPTION = 35 };

/* The addresses of `testnet local`. */
#define LOCAL "10.0.0.1"
#define LOCAL6 "fd00::1"

/* An address at which no program has memory. */
#define UNMAPPED 8
#define NO_SUCH_ID 0x7ffffff0
/* Fills a buffer, to show what the kernel wrote. */
#define UNTOUCHED 0xa5
#define PRIMARY_PATH (IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL)

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PTR(pointer) ((uintptr_t)(pointer))
#define EQ(actual, expected) check_equal(actual, expected, #actual, __FILE__, __LINE__)
#define CHECK(condition) EQ(!!(condition), 1)
#define OK(call) EQ(call, 0)

/* Defines what `ucma NAME [ARGUMENT...]` runs. */
#define CASE(name)                                                            \
	static void case_##name(char **arguments);                            \
	static const struct test entry_##name                                 \
		__attribute__((used, retain, section("cases"), aligned(8))) = \
			{ #name, case_##name };                               \
	static void case_##name(char **arguments __attribute__((unused)))

/* Sends a whole command. Like all calls below it returns 0 or a negative errno. */
#define SEND(fd, opcode, out, type, ...)                                                 \
	send_command(fd, RDMA_USER_CM_CMD_##opcode, &(struct rdma_ucm_##type){ __VA_ARGS__ }, \
		     sizeof(struct rdma_ucm_##type), out)

struct test {
	const char *name;
	void (*run)(char **arguments);
};

union address {
	sa_family_t family;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
	struct sockaddr_ib ib;
	struct __kernel_sockaddr_storage storage;
};

struct id {
	int fd;
	uint32_t number;
};

struct connection {
	struct id active, passive;
};

void check_equal(long long actual, long long expected, const char *text, const char *file,
		 int line);
bool is_filled(const void *data, size_t len, uint8_t byte);
uint32_t random_below(uint64_t *state, uint32_t limit);

union address ip(const char *text, uint16_t port);
union address infiniband(const char *gid, uint64_t service);
uint16_t size_of(union address address);

/* The channel does not block. */
int open_channel(void);
int send_command(int fd, uint32_t opcode, const void *body, size_t in, size_t out);
bool is_readable(int fd, int timeout_ms);
int get_event(int fd, struct rdma_ucm_event_resp *event);

/* Terms with a fresh QP number, and the private data `text`. */
struct rdma_ucm_conn_param terms(const char *text);

int try_destroy(struct id id, uint32_t *reported);
int bind_to(struct id id, union address address);
int resolve(struct id id, union address to);
int resolve_route(struct id id);
int listen_with(struct id id, uint32_t backlog);
int connect_with(struct id id, const char *text);
int accept_with(struct id id, uint64_t tag, const char *text);
int confirm(struct id id);
int disconnect(struct id id);
int set_option(struct id id, int level, int name, const void *value, size_t len);
int query(struct id id, int subject, void *reply, size_t len);
int query_route(struct id id, void *reply, size_t len);
int qp_attributes(struct id id, int state, struct ib_uverbs_qp_attr *reply);
int write_event(struct id id, uint64_t argument);
int migrate(struct id id, int to, uint32_t *reported);
int join(struct id id, union address group, int flags, uint64_t tag, uint32_t *number);
int leave(int fd, uint32_t group, uint32_t *reported);

/* These end the program if they fail. */
struct id create(int fd, int port_space, uint64_t tag);
uint32_t destroy(struct id id);
struct rdma_ucm_event_resp expect(int fd, enum event kind);
struct id listener(int fd, int port_space, union address address, uint32_t backlog);
void find_route(struct id id, union address to);
struct id routed(int fd, int port_space, union address to);
/* Connects a routed id to the listener in the channel `server`. */
struct connection establish(struct id active, int server);
void hang_up(struct connection connection);

#endif
