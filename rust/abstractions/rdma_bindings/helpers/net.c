// SPDX-License-Identifier: GPL-2.0

#include <linux/if_vlan.h>
#include <linux/netdevice.h>
#include <net/ip.h>
#include <net/l3mdev.h>
#include <net/neighbour.h>
#include <net/net_namespace.h>

struct net *rdma_helper_get_net(struct net *net)
{
	return get_net(net);
}

struct net *rdma_helper_maybe_get_net(struct net *net)
{
	return maybe_get_net(net);
}

void rdma_helper_put_net(struct net *net)
{
	put_net(net);
}

void rdma_helper_inet_get_local_port_range(const struct net *net, int *low, int *high)
{
	inet_get_local_port_range(net, low, high);
}

/* bindgen can drop a member of struct ns_common, and then misplaces the fields of struct net. */
bool rdma_helper_net_bindv6only(const struct net *net)
{
#if IS_ENABLED(CONFIG_IPV6)
	return READ_ONCE(net->ipv6.sysctl.bindv6only);
#else
	return false;
#endif
}

void rdma_helper_dev_hold(struct net_device *dev)
{
	dev_hold(dev);
}

void rdma_helper_dev_put(struct net_device *dev)
{
	dev_put(dev);
}

struct net *rdma_helper_dev_net(const struct net_device *dev)
{
	return dev_net(dev);
}

bool rdma_helper_netif_running(const struct net_device *dev)
{
	return netif_running(dev);
}

bool rdma_helper_netif_carrier_ok(const struct net_device *dev)
{
	return netif_carrier_ok(dev);
}

bool rdma_helper_netif_is_bond_master(const struct net_device *dev)
{
	return netif_is_bond_master(dev);
}

bool rdma_helper_is_vlan_dev(const struct net_device *dev)
{
	return is_vlan_dev(dev);
}

struct net_device *rdma_helper_vlan_real_device(const struct net_device *dev)
{
	return vlan_dev_real_dev(dev);
}

int rdma_helper_netdev_vrf_index(struct net_device *dev)
{
	return l3mdev_master_ifindex(dev);
}

void rdma_helper_neigh_ha_snapshot(char *dst, const struct neighbour *entry,
				   const struct net_device *dev)
{
	neigh_ha_snapshot(dst, entry, dev);
}

/* bindgen cannot lay out struct neighbour. */
int rdma_helper_neigh_family(const struct neighbour *entry)
{
	return entry->tbl->family;
}

const u8 *rdma_helper_neigh_key(const struct neighbour *entry)
{
	return entry->primary_key;
}

struct net_device *rdma_helper_neigh_device(const struct neighbour *entry)
{
	return entry->dev;
}
