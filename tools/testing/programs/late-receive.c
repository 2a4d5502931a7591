// SPDX-License-Identifier: GPL-2.0
/*
 * Connects namespace a of `testnet pair` to b through librdmacm, with its default attributes, and
 * posts the receive request 2 ms after the SEND. Prints the seconds until the message is there.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define need(condition) ((condition) ? (void)0 : err(1, "line %d: %s", __LINE__, #condition))

static struct rdma_cm_id *open_end(const char *namespace, int flags)
{
	struct rdma_addrinfo *address, hints = { .ai_flags = flags, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1, 0 }, .sq_sig_all = 1 };
	struct rdma_cm_id *id;

	need(!setns(open(namespace, O_RDONLY), CLONE_NEWNET));
	need(!rdma_getaddrinfo("10.0.0.2", "7471", &hints, &address));
	need(!rdma_create_ep(&id, address, NULL, &attr));
	return id;
}

static void *accept_one(void *listener)
{
	struct rdma_cm_id *id;

	need(!rdma_get_request(listener, &id) && !rdma_accept(id, NULL));
	return id;
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

int main(void)
{
	struct rdma_cm_id *listener = open_end("/run/netns/b", RAI_PASSIVE), *client, *server;
	struct ibv_wc wc;
	pthread_t thread;
	double start;

	need(!rdma_listen(listener, 1) && !pthread_create(&thread, NULL, accept_one, listener));
	client = open_end("/run/netns/a", 0);
	need(!rdma_connect(client, NULL) && !pthread_join(thread, (void **)&server));

	start = now();
	need(!rdma_post_sendv(client, NULL, NULL, 0, 0));
	usleep(2000);
	need(!rdma_post_recvv(server, NULL, NULL, 0));
	need(rdma_get_recv_comp(server, &wc) == 1 && !wc.status);
	printf("%f\n", now() - start);
	return 0;
}
