// SPDX-License-Identifier: GPL-2.0
/* Threads against each other. Arguments of each case: a seed and a number of rounds. */

#include "client.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#define THREADS 3
#define EVENTS 4

static struct {
	pthread_barrier_t barrier;
	uint64_t seed;
	int rounds;
	void (*prepare)(int round);
	void (*act)(int thread, uint64_t *random);
	void (*check)(void);
} race;

static int channels[2];
static uint32_t contested;
static atomic_int destroyed, fetched[EVENTS], reported_at_end;

static void *racer(void *argument)
{
	int thread = (intptr_t)argument;
	uint64_t random = race.seed * THREADS + thread;

	for (int round = 0; round < race.rounds; round++) {
		if (thread == 0)
			race.prepare(round);
		pthread_barrier_wait(&race.barrier);
		for (int yields = random_below(&random, 3); yields; yields--)
			sched_yield();
		race.act(thread, &random);
		pthread_barrier_wait(&race.barrier);
		if (thread == 0)
			race.check();
	}
	return NULL;
}

static void run_race(char **arguments)
{
	pthread_t threads[THREADS];

	race.seed = atoi(arguments[0]);
	race.rounds = atoi(arguments[1]);
	channels[0] = open_channel();
	channels[1] = open_channel();
	OK(pthread_barrier_init(&race.barrier, NULL, THREADS));
	for (intptr_t i = 0; i < THREADS; i++)
		OK(pthread_create(&threads[i], NULL, racer, (void *)i));
	for (int i = 0; i < THREADS; i++)
		OK(pthread_join(threads[i], NULL));
}

static struct id in_channel(int channel)
{
	return (struct id){ channels[channel], contested };
}

static void destroy_in(int channel)
{
	uint32_t reported;
	int error = try_destroy(in_channel(channel), &reported);

	CHECK(!error || error == -EINVAL || error == -ENOENT);
	if (!error) {
		destroyed++;
		reported_at_end = reported;
	}
}

static void queue_events(int round)
{
	(void)round;
	contested = create(channels[0], RDMA_PS_TCP, 1).number;
	destroyed = 0;
	for (int i = 0; i < EVENTS; i++) {
		fetched[i] = 0;
		OK(write_event(in_channel(0), i));
	}
}

static void migrate_fetch_or_destroy(int thread, uint64_t *random)
{
	struct rdma_ucm_event_resp event;
	uint32_t reported;

	for (int step = 0; step < 6; step++) {
		int channel = random_below(random, 2), error;

		if (random_below(random, 2)) {
			error = migrate(in_channel(channel), channels[!channel], &reported);
			CHECK(!error || error == -EINVAL || error == -ENOENT || error == -ENXIO);
		} else if (!get_event(channels[channel], &event)) {
			CHECK(event.param.arg32[0] < EVENTS);
			fetched[event.param.arg32[0]]++;
		} else if (thread != 0 || step > 2) {
			destroy_in(channel);
		}
	}
}

/* The id ends exactly once, and the events that it counted came out once each, oldest first. */
static void check_accounts(void)
{
	destroy_in(0);
	destroy_in(1);
	EQ(destroyed, 1);
	for (int i = 0; i < EVENTS; i++)
		EQ(fetched[i], i < reported_at_end);
	CHECK(!is_readable(channels[0], 0) && !is_readable(channels[1], 0));
}

CASE(migrate_against_destroy)
{
	race.prepare = queue_events;
	race.act = migrate_fetch_or_destroy;
	race.check = check_accounts;
	run_race(arguments);
}

static union address server;
static struct id listening;
static atomic_int joined;

/* The id is in turn a routed one, a passive one that is not accepted yet, and a datagram one. */
static void make_id(int round)
{
	struct id id;

	listening = listener(open_channel(), RDMA_PS_TCP, server, 8);
	destroyed = 0;
	if (round % 3 == 0) {
		id = routed(channels[0], RDMA_PS_TCP, server);
	} else if (round % 3 == 1) {
		uint32_t reported;
		struct id active = routed(listening.fd, RDMA_PS_TCP, server);

		OK(connect_with(active, ""));
		id = (struct id){ listening.fd, expect(listening.fd, CONNECT_REQUEST).id };
		OK(migrate(id, channels[0], &reported));
	} else {
		id = create(channels[0], RDMA_PS_UDP, 1);
		OK(bind_to(id, ip(LOCAL, 0)));
	}
	contested = id.number;
}

static int any_command(struct id id, uint64_t *random)
{
	struct rdma_ucm_event_resp event;
	struct ib_uverbs_qp_attr attributes;
	union address group = ip("239.1.1.1", joined++);
	uint32_t reply[128];
	int error;

	switch (random_below(random, 12)) {
	case 0:
		return resolve(id, server);
	case 1:
		return resolve_route(id);
	case 2:
		return connect_with(id, "");
	case 3:
		return accept_with(id, 1, "");
	case 4:
		return disconnect(id);
	case 5:
		return query_route(id, reply, sizeof(reply));
	case 6:
		return query(id, random_below(random, 3), reply, sizeof(reply));
	case 7:
		return qp_attributes(id, QPS_RTR, &attributes);
	case 8:
		error = join(id, group, RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, 1, reply);
		return error || random_below(random, 2) ? error : leave(id.fd, reply[0], reply);
	case 9:
		return migrate(id, channels[random_below(random, 2)], reply);
	case 10:
		return SEND(id.fd, REJECT, 0, reject, .id = id.number);
	default:
		return get_event(id.fd, &event);
	}
}

static void use_id(int thread, uint64_t *random)
{
	for (int step = 0; step < 6; step++) {
		int error = any_command(in_channel(!random_below(random, 4)), random);

		CHECK(error != -EFAULT && error != -ENOMEM && error != -ENOSPC);
	}
	if (thread != 0)
		destroy_in(random_below(random, 2));
}

static void check_nothing_left(void)
{
	destroy_in(0);
	destroy_in(1);
	EQ(destroyed, 1);
	CHECK(!is_readable(channels[0], 0) && !is_readable(channels[1], 0));
	close(listening.fd);
	/* A late request must not reach the next round's listener. */
	server.v4.sin_port = htons(ntohs(server.v4.sin_port) + 1);
}

CASE(threads_on_one_id)
{
	server = ip(LOCAL, 10000);
	race.prepare = make_id;
	race.act = use_id;
	race.check = check_nothing_left;
	run_race(arguments);
}
