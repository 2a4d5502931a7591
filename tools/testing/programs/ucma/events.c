// SPDX-License-Identifier: GPL-2.0
/* The event queue: waiting, order, migration, backlog and limits. */

#include "client.h"

#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

static void expect_written(int fd, struct id id, uint32_t argument)
{
	struct rdma_ucm_event_resp event = expect(fd, USER_EVENT);

	EQ(event.id, id.number);
	EQ(event.param.arg32[0], argument);
}

static void *write_soon(void *id)
{
	usleep(50000);
	OK(write_event(*(struct id *)id, 1));
	return NULL;
}

static void interrupt(int signal)
{
	(void)signal;
}

CASE(waiting)
{
	struct itimerval often = { { 0, 50000 }, { 0, 50000 } };
	struct epoll_event wanted = { .events = EPOLLIN | EPOLLET };
	struct id id = create(open_channel(), RDMA_PS_TCP, 1);
	struct rdma_ucm_event_resp event;
	int epoll = epoll_create1(0);
	pthread_t writer;

	CHECK(!is_readable(id.fd, 0));
	EQ(get_event(id.fd, &event), -EAGAIN);
	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, id.fd, &wanted));
	for (int edge = 0; edge < 2; edge++) {
		OK(write_event(id, edge));
		EQ(epoll_wait(epoll, &wanted, 1, 0), 1);
		EQ(epoll_wait(epoll, &wanted, 1, 0), 0);
	}
	expect_written(id.fd, id, 0);
	expect_written(id.fd, id, 1);
	CHECK(!is_readable(id.fd, 0));

	OK(fcntl(id.fd, F_SETFL, 0));
	OK(pthread_create(&writer, NULL, write_soon, &id));
	OK(get_event(id.fd, &event));
	OK(pthread_join(writer, NULL));

	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupt }, NULL));
	OK(setitimer(ITIMER_REAL, &often, NULL));
	EQ(get_event(id.fd, &event), -EINTR);
	EQ(destroy(id), 3);
}

CASE(unnamed_ids_have_no_events)
{
	struct id id = create(open_channel(), RDMA_PS_TCP, 0);

	EQ(write_event(id, 0), -EINVAL);
	OK(resolve(id, ip(LOCAL, 7010)));
	while (resolve_route(id))
		usleep(1000);
	CHECK(!is_readable(id.fd, 0));
}

CASE(destroy_and_migrate_take_their_events)
{
	int from = open_channel(), to = open_channel();
	struct id stays = create(from, RDMA_PS_TCP, 1), moves = create(from, RDMA_PS_TCP, 2);
	struct id ends = create(from, RDMA_PS_TCP, 3), there = create(to, RDMA_PS_TCP, 4);
	uint32_t reported;

	for (int round = 0; round < 3; round++) {
		OK(write_event(moves, round));
		OK(write_event(ends, round));
		OK(write_event(stays, round));
	}
	OK(write_event(there, 0));
	expect_written(from, moves, 0);
	EQ(destroy(ends), 0);
	OK(migrate(moves, to, &reported));
	EQ(reported, 1);
	EQ(write_event(moves, 0), -EINVAL);

	for (int round = 0; round < 3; round++)
		expect_written(from, stays, round);
	CHECK(!is_readable(from, 0));
	close(from);

	moves.fd = to;
	OK(write_event(moves, 3));
	OK(migrate(moves, to, &reported));
	expect_written(to, there, 0);
	for (int round = 1; round <= 3; round++)
		expect_written(to, moves, round);
	EQ(destroy(moves), 4);
}

static void *fetch(void *fd)
{
	struct rdma_ucm_event_resp event;

	CHECK(is_readable(*(int *)fd, 40000));
	OK(get_event(*(int *)fd, &event));
	return (void *)(uintptr_t)event.id;
}

CASE(requests_migrate_with_their_listener)
{
	union address server = ip(LOCAL, 7011);
	struct id listening = listener(open_channel(), RDMA_PS_TCP, server, 1);
	struct id active = routed(open_channel(), RDMA_PS_TCP, server);
	struct id passive = { .fd = open_channel() };
	struct timespec deadline;
	uint32_t reported;
	pthread_t waiter;
	void *number;

	OK(connect_with(active, ""));
	CHECK(is_readable(listening.fd, 40000));
	OK(pthread_create(&waiter, NULL, fetch, &passive.fd));
	usleep(50000);
	OK(migrate(listening, passive.fd, &reported));
	close(listening.fd);
	/* The waiter must be woken, not find the event when its own time is up. */
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += 20;
	OK(pthread_timedjoin_np(waiter, &number, &deadline));

	passive.number = (uintptr_t)number;
	OK(accept_with(passive, 3, ""));
	expect(active.fd, CONNECT_RESPONSE);
	OK(confirm(active));
	expect(passive.fd, ESTABLISHED);
}

CASE(unfetched_requests_are_rejected)
{
	for (int closing = 0; closing < 2; closing++) {
		union address server = ip(LOCAL, 7012 + closing);
		struct id listening = listener(open_channel(), RDMA_PS_TCP, server, 1);
		struct id active = routed(open_channel(), RDMA_PS_TCP, server);

		OK(connect_with(active, ""));
		CHECK(is_readable(listening.fd, 40000));
		if (closing) {
			close(listening.fd);
		} else {
			EQ(destroy(listening), 0);
			CHECK(!is_readable(listening.fd, 0));
		}
		EQ(expect(active.fd, REJECTED).status, REJ_CONSUMER);
	}
}

CASE(reject_carries_reason_and_data)
{
	for (int reason = 0; reason <= REJ_VENDOR_OPTION; reason += REJ_VENDOR_OPTION) {
		/* A resend that crosses the rejection must not reach the next round's listener. */
		union address server = ip(LOCAL, 7100 + reason);
		struct id listening = listener(open_channel(), RDMA_PS_TCP, server, 1);
		struct id active = routed(open_channel(), RDMA_PS_TCP, server);
		struct rdma_ucm_event_resp event;

		OK(connect_with(active, ""));
		event = expect(listening.fd, CONNECT_REQUEST);
		OK(SEND(listening.fd, REJECT, 0, reject, event.id, 4, reason,
			.private_data = "busy!"));
		event = expect(active.fd, REJECTED);
		EQ(event.status, reason ? reason : REJ_CONSUMER);
		OK(strcmp((char *)event.param.conn.private_data, "busy"));
	}
}

/* Arguments: the backlog to ask for, and the one to get. Needs counted time. */
CASE(backlog)
{
	union address server = ip(LOCAL, 7015);
	struct id listening = listener(open_channel(), RDMA_PS_TCP, server, atoi(arguments[0]));
	int client = open_channel(), backlog = atoi(arguments[1]);
	struct rdma_ucm_event_resp event;
	struct id actives[backlog + 2];

	OK(mlockall(MCL_CURRENT));
	for (size_t i = 0; i < COUNT(actives); i++)
		actives[i] = routed(client, RDMA_PS_TCP, server);
	for (size_t i = 0; i < COUNT(actives); i++)
		OK(connect_with(actives[i], ""));
	usleep(100000);
	for (int i = 0; i < backlog; i++)
		OK(get_event(listening.fd, &event));
	EQ(get_event(listening.fd, &event), -EAGAIN);

	/* The other two are not rejected, and get in when they ask again. */
	expect(listening.fd, CONNECT_REQUEST);
	expect(listening.fd, CONNECT_REQUEST);
	CHECK(!is_readable(client, 0));
}

CASE(multicast)
{
	struct id id = create(open_channel(), RDMA_PS_UDP, 1);
	union address first = ip("239.1.1.1", 0), mapped = ip("::ffff:239.1.1.1", 0);
	int to = open_channel();
	struct rdma_ucm_event_resp event;
	uint32_t groups[2], reported;

	EQ(join(id, first, 0, 10, &groups[0]), -EINVAL);
	OK(bind_to(id, ip(LOCAL, 0)));
	/* A join whose number cannot be told leaves nothing behind. */
	EQ(join(id, first, 0, 10, (void *)UNMAPPED), -EFAULT);
	CHECK(!is_readable(id.fd, 0));

	OK(SEND(id.fd, JOIN_IP_MCAST, 4, join_ip_mcast, PTR(&groups[0]), 10, first.v6, id.number));
	event = expect(id.fd, MULTICAST_JOIN);
	EQ(event.id, groups[0]);
	EQ(event.uid, 10);
	EQ(event.param.ud.qp_num, 0xffffff);
	EQ(event.param.ud.qkey, 0x01234567);
	OK(memcmp(event.param.ud.ah_attr.grh.dgid, &mapped.v6.sin6_addr, 16));

	OK(join(id, ip("239.1.1.2", 0), RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, 11, &groups[1]));
	CHECK(is_readable(id.fd, 40000));
	OK(write_event(id, 1));
	OK(migrate(id, to, &reported));
	EQ(leave(id.fd, groups[0], &reported), -EINVAL);
	id.fd = to;

	OK(leave(to, groups[1], &reported));
	EQ(reported, 0);
	OK(write_event(id, 2));
	expect_written(to, id, 1);
	expect_written(to, id, 2);
	OK(leave(to, groups[0], &reported));
	EQ(reported, 1);
	EQ(leave(to, groups[0], &reported), -ENOENT);
	EQ(destroy(id), 3);
}

CASE(written_events_are_limited)
{
	struct id id = create(open_channel(), RDMA_PS_TCP, 1);

	for (int i = 0; i < 4096; i++)
		OK(write_event(id, i));
	EQ(write_event(id, 0), -ENOBUFS);
	expect_written(id.fd, id, 0);
	OK(write_event(id, 0));
	/* They leave room for the kernel's. */
	OK(resolve(id, ip(LOCAL, 7016)));
}

CASE(unfetched_answers_are_limited)
{
	/* No Ethernet address can be resolved in this port space. */
	struct id id = create(open_channel(), RDMA_PS_IPOIB, 1);
	union address to = ip(LOCAL, 7017);
	struct rdma_ucm_event_resp event;
	int asked = 0, error;

	/* EINVAL says that the last try has not failed yet. */
	while ((error = resolve(id, to)) != -ENOBUFS) {
		CHECK(!error || error == -EINVAL);
		asked += !error;
		CHECK(asked <= 33);
		usleep(1000);
	}
	CHECK(asked >= 32);
	while (asked--)
		expect(id.fd, ADDR_ERROR);
	EQ(get_event(id.fd, &event), -EAGAIN);
	OK(resolve(id, to));
}

struct stall {
	struct id id;
	void *page;
};

static void *fetch_into_page(void *argument)
{
	struct stall *stall = argument;

	OK(SEND(stall->id.fd, GET_EVENT, 512, get_event, PTR(stall->page)));
	return NULL;
}

/* rdma_cm reports from one thread, so a queue that a program can lock would stop all others. */
CASE(stalled_reader_blocks_nobody)
{
	struct stall stall = {
		create(open_channel(), RDMA_PS_TCP, 1),
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	};
	struct uffdio_register range = { { PTR(stall.page), 4096 }, UFFDIO_REGISTER_MODE_MISSING,
					 0 };
	int faults = syscall(SYS_userfaultfd, 0);
	struct uffd_msg fault;
	pthread_t reader;

	OK(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	OK(ioctl(faults, UFFDIO_REGISTER, &range));
	OK(write_event(stall.id, 1));
	OK(pthread_create(&reader, NULL, fetch_into_page, &stall));
	EQ(read(faults, &fault, sizeof(fault)), sizeof(fault));

	/* The event that is being copied goes to whoever finishes first, and only once. */
	expect_written(stall.id.fd, stall.id, 1);
	find_route(stall.id, ip(LOCAL, 7018));
	OK(write_event(stall.id, 2));
	close(faults);
	OK(pthread_join(reader, NULL));
	EQ(((struct rdma_ucm_event_resp *)stall.page)->param.arg32[0], 2);
	EQ(destroy(stall.id), 4);
}

static long long cpu_time_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Argument: a number of ids. Prints what it costs to make one, queue an event and destroy it. */
CASE(cost_per_id)
{
	int fd = open_channel(), count = atoi(arguments[0]);
	struct id *ids = calloc(count, sizeof(*ids));
	long long start = cpu_time_ns();

	for (int i = 0; i < count; i++) {
		ids[i] = create(fd, RDMA_PS_TCP, 1);
		OK(write_event(ids[i], 0));
	}
	for (int i = count; i--;)
		destroy(ids[i]);
	printf("%lld ns\n", (cpu_time_ns() - start) / count);
}

/* Fills ten ids with events. */
CASE(hoard)
{
	int fd = open_channel();

	for (int ids = 0; ids < 10; ids++) {
		struct id id = create(fd, RDMA_PS_TCP, 1);

		while (!write_event(id, 0))
			;
	}
}
