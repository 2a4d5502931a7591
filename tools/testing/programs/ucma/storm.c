// SPDX-License-Identifier: GPL-2.0
/* Many connections from namespace a to b, or within `testnet local`. */

#include "client.h"

#include <sched.h>

#include "lib/growth.h"

#define CLIENTS 8
#define PORT 7400
#define PASSIVE_TAG (CLIENTS + 1)

static struct id clients[CLIENTS];
static bool made[CLIENTS];
static uint64_t random_state;

static void enter(const char *namespace)
{
	int fd = open(namespace, O_RDONLY);

	OK(setns(fd, CLONE_NEWNET));
	close(fd);
}

/* Replaces a client, in whatever state it is. */
static void restart(int fd, int slot)
{
	if (made[slot])
		destroy(clients[slot]);
	clients[slot] = create(fd, RDMA_PS_TCP, slot + 1);
	made[slot] = true;
	(void)resolve(clients[slot], ip(slot % 2 ? "10.0.0.2" : "fd00::2", PORT));
}

/* Takes the next step, and returns whether the id has a further one to wait for. */
static bool advance(struct id id, enum event event)
{
	switch (event) {
	case ADDR_RESOLVED:
		return !resolve_route(id);
	case ROUTE_RESOLVED:
		return !connect_with(id, "");
	case CONNECT_REQUEST:
		return !accept_with(id, PASSIVE_TAG, "");
	case CONNECT_RESPONSE:
		return !confirm(id);
	case ESTABLISHED:
		return !disconnect(id);
	default:
		return false;
	}
}

/*
 * Sets up connections and gives them up at seeded steps, until its input ends, whatever happens to
 * the devices. Argument: a seed. Prints "running" when the first one stands, and in the end how
 * many did.
 */
CASE(storm)
{
	int fd = open_channel(), established = 0;
	struct rdma_ucm_event_resp event;

	random_state = atoi(arguments[0]);
	enter("/run/netns/b");
	listener(fd, RDMA_PS_TCP, ip("::", PORT), 2 * CLIENTS);
	enter("/run/netns/a");
	fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
	while (read(STDIN_FILENO, &event, 1)) {
		if (!is_readable(fd, 50) || get_event(fd, &event)) {
			restart(fd, random_below(&random_state, CLIENTS));
			continue;
		}
		struct id id = { fd, event.id };

		if (event.event == ESTABLISHED && !established++) {
			puts("running");
			fflush(stdout);
		}
		if (random_below(&random_state, 12) && advance(id, event.event))
			continue;
		if (event.event == CONNECT_REQUEST || event.uid == PASSIVE_TAG) {
			destroy(id);
		} else {
			/* Without a device, each try would fail at once. */
			usleep(1000);
			restart(fd, event.uid - 1);
		}
	}
	printf("%d established\n", established);
}

static int channels[2];

static void add_connection(void)
{
	establish(routed(channels[0], RDMA_PS_TCP, ip(LOCAL, PORT)), channels[1]);
}

/* Argument: how many to make. All stay open. */
CASE(connections)
{
	channels[0] = open_channel();
	channels[1] = open_channel();
	listener(channels[1], RDMA_PS_TCP, ip(LOCAL, PORT), 1);
	measure_growth(atoi(arguments[0]), add_connection);
}

/* Has kernel threads make ids, and keeps only those. Argument: how many. */
CASE(hoard_requests)
{
	int server = open_channel();

	listener(server, RDMA_PS_TCP, ip(LOCAL, PORT), 1);
	for (int left = atoi(arguments[0]); left; left--) {
		struct id active = routed(open_channel(), RDMA_PS_TCP, ip(LOCAL, PORT));

		OK(connect_with(active, ""));
		expect(server, CONNECT_REQUEST);
		close(active.fd);
	}
}
