// SPDX-License-Identifier: GPL-2.0
/*
 * Drives librdmacm by lines of "COMMAND ID [ARGUMENT...]". Each gets one line back: its number,
 * "ok" or the name of an errno, and any results as KEY=VALUE.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IDS 256
#define TIMEOUT_MS 2000

static struct rdma_event_channel *channel;
static struct rdma_cm_id *ids[IDS];
/* The ids of requests are numbered downwards from the end. */
static long next_request = IDS - 1;
static FILE *results;

static const char *word(void)
{
	const char *next = strtok(NULL, " \n");

	return next ? next : "";
}

static int number(void)
{
	return strtol(word(), NULL, 0);
}

/* Reads "HOST PORT", or returns NULL at the end of the line. */
static struct sockaddr *address(struct sockaddr_storage *storage)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST }, *found;
	const char *host = word(), *port = word();

	if (!*host)
		return NULL;
	if (getaddrinfo(host, port, &hints, &found))
		exit(2);
	memcpy(storage, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return (struct sockaddr *)storage;
}

static void print_address(const char *key, const struct sockaddr *value)
{
	char host[NI_MAXHOST], port[NI_MAXSERV];

	if (!getnameinfo(value, sizeof(struct sockaddr_in6), host, sizeof(host), port, sizeof(port),
			 NI_NUMERICHOST | NI_NUMERICSERV))
		fprintf(results, " %s=%s %s_port=%s", key, host, key, port);
}

static int create(long slot)
{
	return rdma_create_id(channel, &ids[slot], (void *)slot, number());
}

static int destroy(struct rdma_cm_id *id)
{
	if (id->qp)
		rdma_destroy_qp(id);
	return rdma_destroy_id(id);
}

/* set ID OPTION VALUE LENGTH */
static int set(struct rdma_cm_id *id)
{
	int option = number(), value = number(), length = number();
	uint8_t byte[2] = { value };

	return rdma_set_option(id, RDMA_OPTION_ID, option,
			       length == sizeof(value) ? (void *)&value : byte, length);
}

static int bind_id(struct rdma_cm_id *id)
{
	struct sockaddr_storage local;

	return rdma_bind_addr(id, address(&local));
}

static int listen_id(struct rdma_cm_id *id)
{
	return rdma_listen(id, 0);
}

static int resolve(struct rdma_cm_id *id)
{
	struct sockaddr_storage peer, local;
	struct sockaddr *to = address(&peer), *from = address(&local);

	return rdma_resolve_addr(id, from, to, TIMEOUT_MS);
}

static int route(struct rdma_cm_id *id)
{
	return rdma_resolve_route(id, TIMEOUT_MS);
}

static int create_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = { .qp_type = id->qp_type, .cap = { 1, 1, 1, 1, 0 } };

	return rdma_create_qp(id, NULL, &attr);
}

/* Reads "DATA RETRIES RNR_RETRIES". An id without a QP claims one with a shared receive queue. */
static struct rdma_conn_param *parameters(struct rdma_cm_id *id)
{
	static struct rdma_conn_param param = { .srq = 1 };

	param.private_data = word();
	param.private_data_len = strlen(param.private_data);
	param.retry_count = number();
	param.rnr_retry_count = number();
	param.qp_num = 1000 + (long)id->context;
	return &param;
}

static int connect_id(struct rdma_cm_id *id)
{
	return rdma_connect(id, parameters(id));
}

static int accept_id(struct rdma_cm_id *id)
{
	return rdma_accept(id, parameters(id));
}

static int reject(struct rdma_cm_id *id)
{
	const char *data = word();

	return rdma_reject(id, data, strlen(data));
}

static int join(struct rdma_cm_id *id)
{
	struct sockaddr_storage group;
	struct rdma_cm_join_mc_attr_ex attr = {
		.comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
		.addr = address(&group),
	};

	attr.join_flags = number();
	return rdma_join_multicast_ex(id, &attr, NULL);
}

static int leave(struct rdma_cm_id *id)
{
	struct sockaddr_storage group = {};

	return rdma_leave_multicast(id, address(&group));
}

static int show(struct rdma_cm_id *id)
{
	const struct ibv_sa_path_rec *path = id->route.path_rec;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	print_address("local", rdma_get_local_addr(id));
	print_address("peer", rdma_get_peer_addr(id));
	if (id->verbs)
		fprintf(results, " device=%s", ibv_get_device_name(id->verbs->device));
	if (id->route.num_paths)
		fprintf(results, " mtu=%d tos=%d sl=%d lifetime=%d", 128 << path->mtu,
			path->traffic_class, path->sl, path->packet_life_time);
	if (id->qp && !ibv_query_qp(id->qp, &attr, IBV_QP_TIMEOUT | IBV_QP_PATH_MTU, &init))
		fprintf(results, " qp_timeout=%d qp_mtu=%d", attr.timeout, 128 << attr.path_mtu);
	return 0;
}

static void print_details(const struct rdma_cm_event *event)
{
	const struct rdma_conn_param *conn = &event->param.conn;
	const struct rdma_ud_param *ud = &event->param.ud;
	char gid[INET6_ADDRSTRLEN];

	if (conn->private_data_len)
		fprintf(results, " data=%.*s", conn->private_data_len, (char *)conn->private_data);
	if (event->id->qp_type == IBV_QPT_UD)
		fprintf(results, " qpn=%u qkey=%#x gid=%s", ud->qp_num, ud->qkey,
			inet_ntop(AF_INET6, &ud->ah_attr.grh.dgid, gid, sizeof(gid)));
	else
		fprintf(results, " qpn=%u srq=%u retries=%u rnr_retries=%u", conn->qp_num,
			conn->srq, conn->retry_count, conn->rnr_retry_count);
}

static int next_event(int timeout_ms)
{
	struct pollfd ready = { .fd = channel->fd, .events = POLLIN };
	struct rdma_cm_event *event;

	errno = EAGAIN;
	if (poll(&ready, 1, timeout_ms) != 1 || rdma_get_cm_event(channel, &event))
		return -1;
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		ids[next_request] = event->id;
		event->id->context = (void *)next_request--;
	}
	fprintf(results, " event=%s id=%ld status=%d",
		rdma_event_str(event->event) + strlen("RDMA_CM_EVENT_"), (long)event->id->context,
		event->status);
	print_details(event);
	return rdma_ack_cm_event(event);
}

static const struct {
	const char *name;
	int (*run)(struct rdma_cm_id *id);
} commands[] = {
	{ "destroy", destroy }, { "set", set }, { "bind", bind_id }, { "listen", listen_id },
	{ "resolve", resolve }, { "route", route }, { "qp", create_qp }, { "connect", connect_id },
	{ "accept", accept_id }, { "reject", reject }, { "disconnect", rdma_disconnect },
	{ "join", join }, { "leave", leave }, { "show", show },
};

static int run(const char *name, int operand)
{
	if (!strcmp(name, "event"))
		return next_event(operand);
	if (!strcmp(name, "create"))
		return create(operand % IDS);
	for (size_t i = 0; i < sizeof(commands) / sizeof(*commands); i++)
		if (!strcmp(name, commands[i].name))
			return commands[i].run(ids[operand % IDS]);
	exit(2);
}

int main(void)
{
	char line[512], text[1024];

	channel = rdma_create_event_channel();
	if (!channel)
		return 1;
	for (int count = 1; fgets(line, sizeof(line), stdin); count++) {
		const char *name = strtok(line, " \n"), *outcome;

		*text = 0;
		results = fmemopen(text, sizeof(text), "w");
		outcome = run(name, number()) ? strerrorname_np(errno) : "ok";
		fclose(results);
		printf("%d %s%s\n", count, outcome, text);
		fflush(stdout);
	}
	return 0;
}
