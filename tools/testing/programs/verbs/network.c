// SPDX-License-Identifier: GPL-2.0
/* Changes to what `testnet pair` has made. Starting `ip` for each takes several times as long. */
#include "verbs.h"

#include <net/if.h>
#include <netlink/msg.h>
#include <netlink/route/addr.h>
#include <netlink/route/link/inet6.h>
#include <netlink/route/link/veth.h>
#include <netlink/route/neighbour.h>
#include <netlink/route/qdisc/netem.h>
#include <rdma/rdma_netlink.h>
#include <sched.h>
#include <sys/mount.h>

#define NAMESPACE_A "/run/netns/a"

static const struct side {
	const char *namespace, *netdev, *mac, *addresses[3];
} sides[] = {
	{ NAMESPACE_A, "veth_a", "02:00:00:00:00:01",
	  { "10.0.0.1/24", "fd00::1/64", "fe80::ff:fe00:1/64" } },
	{ "/run/netns/b", "veth_b", "02:00:00:00:00:02",
	  { "10.0.0.2/24", "fd00::2/64", "fe80::ff:fe00:2/64" } },
};

static void enter(const char *namespace)
{
	int fd = open(namespace, O_RDONLY);

	OK(setns(fd, CLONE_NEWNET));
	close(fd);
}

static void leave(void)
{
	enter("/proc/1/ns/net");
}

static void free_socket(struct nl_sock **socket)
{
	nl_socket_free(*socket);
}

static struct nl_sock *socket_in(const struct side *side, int protocol)
{
	struct nl_sock *socket = MADE(nl_socket_alloc());

	enter(side->namespace);
	OK(nl_connect(socket, protocol));
	leave();
	return socket;
}

/* Declares `socket` until the end of the block, because it keeps its namespace alive. */
#define SOCKET(side, protocol) \
	__attribute__((cleanup(free_socket))) struct nl_sock *socket = socket_in(side, protocol)

/* Asking also makes the kernel notice a new carrier at once. */
static struct rtnl_link *find_link(struct nl_sock *socket, const struct side *side)
{
	struct rtnl_link *link;

	OK(rtnl_link_get_kernel(socket, 0, side->netdev, &link));
	return link;
}

static int link_index(struct nl_sock *socket, const struct side *side)
{
	struct rtnl_link *link = find_link(socket, side);
	int index = rtnl_link_get_ifindex(link);

	rtnl_link_put(link);
	return index;
}

static void change_link(const struct side *side, struct rtnl_link *change)
{
	SOCKET(side, NETLINK_ROUTE);
	struct rtnl_link *link = find_link(socket, side);

	OK(rtnl_link_change(socket, link, change, 0));
	rtnl_link_put(link);
	rtnl_link_put(change);
}

static struct nl_addr *parse(const char *text, int family)
{
	struct nl_addr *address;

	OK(nl_addr_parse(text, family, &address));
	return address;
}

static void raise_link(const struct side *side)
{
	struct rtnl_link *named = MADE(rtnl_link_alloc()), *raised = MADE(rtnl_link_alloc());
	struct nl_addr *mac = parse(side->mac, AF_LLC);

	rtnl_link_set_addr(named, mac);
	OK(rtnl_link_inet6_set_addr_gen_mode(named, IN6_ADDR_GEN_MODE_NONE));
	change_link(side, named);
	rtnl_link_set_flags(raised, IFF_UP);
	change_link(side, raised);
	nl_addr_put(mac);
}

static void add_addresses(const struct side *side)
{
	SOCKET(side, NETLINK_ROUTE);
	int index = link_index(socket, side);

	for (size_t i = 0; i < COUNT(side->addresses); i++) {
		struct rtnl_addr *entry = MADE(rtnl_addr_alloc());
		struct nl_addr *address = parse(side->addresses[i], AF_UNSPEC);

		rtnl_addr_set_ifindex(entry, index);
		OK(rtnl_addr_set_local(entry, address));
		rtnl_addr_set_flags(entry, IFA_F_NODAD);
		OK(rtnl_addr_add(socket, entry, 0));
		nl_addr_put(address);
		rtnl_addr_put(entry);
	}
}

/* On a link that is so new, resolving a neighbour often takes a second. */
static void pin_neighbours(const struct side *side, const struct side *peer)
{
	SOCKET(side, NETLINK_ROUTE);
	int index = link_index(socket, side);
	struct nl_addr *mac = parse(peer->mac, AF_LLC);

	for (size_t i = 0; i < COUNT(peer->addresses); i++) {
		struct rtnl_neigh *entry = MADE(rtnl_neigh_alloc());
		struct nl_addr *address = parse(peer->addresses[i], AF_UNSPEC);

		rtnl_neigh_set_ifindex(entry, index);
		OK(rtnl_neigh_set_dst(entry, address));
		rtnl_neigh_set_lladdr(entry, mac);
		rtnl_neigh_set_state(entry, NUD_PERMANENT);
		OK(rtnl_neigh_add(socket, entry, NLM_F_CREATE | NLM_F_REPLACE));
		nl_addr_put(address);
		rtnl_neigh_put(entry);
	}
	nl_addr_put(mac);
}

void add_veths(void)
{
	SOCKET(&sides[0], NETLINK_ROUTE);

	enter(sides[1].namespace);
	OK(rtnl_link_veth_add(socket, sides[0].netdev, sides[1].netdev, getpid()));
	leave();
	for (size_t i = 0; i < COUNT(sides); i++)
		raise_link(&sides[i]);
	for (size_t i = 0; i < COUNT(sides); i++) {
		add_addresses(&sides[i]);
		pin_neighbours(&sides[i], &sides[!i]);
	}
}

void remove_veths(const struct host *from)
{
	const struct side *side = &sides[from == &host_b];
	SOCKET(side, NETLINK_ROUTE);
	struct rtnl_link *link = find_link(socket, side);

	OK(rtnl_link_delete(socket, link));
	rtnl_link_put(link);
}

void move_veth_a_away(void)
{
	struct rtnl_link *change = MADE(rtnl_link_alloc());

	rtnl_link_set_ns_pid(change, 1);
	change_link(&sides[0], change);
}

void set_netem_on_veth_a(int delay_us, int loss_percent)
{
	SOCKET(&sides[0], NETLINK_ROUTE);
	struct rtnl_qdisc *qdisc = MADE(rtnl_qdisc_alloc());

	rtnl_tc_set_ifindex(TC_CAST(qdisc), link_index(socket, &sides[0]));
	rtnl_tc_set_parent(TC_CAST(qdisc), TC_H_ROOT);
	OK(rtnl_tc_set_kind(TC_CAST(qdisc), "netem"));
	rtnl_netem_set_limit(qdisc, 1000);
	rtnl_netem_set_delay(qdisc, delay_us);
	rtnl_netem_set_loss(qdisc, UINT32_MAX / 100 * loss_percent);
	OK(rtnl_qdisc_add(socket, qdisc, NLM_F_CREATE | NLM_F_REPLACE));
	rtnl_qdisc_put(qdisc);
}

void add_namespace_a(void)
{
	OK(close(creat(NAMESPACE_A, 0)));
	OK(unshare(CLONE_NEWNET));
	OK(mount("/proc/self/ns/net", NAMESPACE_A, NULL, MS_BIND, NULL));
	leave();
}

void remove_namespace_a(void)
{
	OK(umount2(NAMESPACE_A, MNT_DETACH));
	OK(unlink(NAMESPACE_A));
}

struct nl_msg *device_request(const char *name, const char *netdev)
{
	int type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_NEWLINK);
	struct nl_msg *message = MADE(nlmsg_alloc_simple(type, NLM_F_REQUEST));

	OK(nla_put_string(message, RDMA_NLDEV_ATTR_DEV_NAME, name));
	OK(nla_put_string(message, RDMA_NLDEV_ATTR_LINK_TYPE, "rxe"));
	OK(nla_put_string(message, RDMA_NLDEV_ATTR_NDEV_NAME, netdev));
	return message;
}

bool has_device(const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/class/infiniband/%s", name);
	return !access(path, F_OK);
}

bool add_device(const struct host *host)
{
	const struct side *side = &sides[host == &host_b];
	SOCKET(side, NETLINK_RDMA);

	return !nl_send_sync(socket, device_request(host->name, side->netdev));
}

void remove_device(const char *name)
{
	int type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_DELLINK);
	struct nl_msg *message = MADE(nlmsg_alloc_simple(type, 0));
	SOCKET(&sides[0], NETLINK_RDMA);

	OK(nla_put_u32(message, RDMA_NLDEV_ATTR_DEV_INDEX, ibv_get_device_index(find_device(name))));
	OK(nl_send_sync(socket, message));
}
