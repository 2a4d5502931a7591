// SPDX-License-Identifier: GPL-2.0
/*
 * What the connection manager needs of IPoIB: a network device for each port, ib1 and ib2, and
 * membership of the broadcast group. The devices drop all packets, so neighbours must be static.
 */

#include <linux/if_arp.h>
#include <linux/if_infiniband.h>
#include <linux/netdevice.h>

#include "fabric.h"

#define BROADCAST_QKEY 0x0b1b
/* An IPoIB link address is a QP number and then a GID. */
#define GID_OFFSET 4

static const u8 broadcast_address[INFINIBAND_ALEN] = {
	0x00, 0xff, 0xff, 0xff, 0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, [16] = 0xff, 0xff, 0xff, 0xff,
};

struct ib_sa_client sa_client;

static netdev_tx_t drop(struct sk_buff *skb, struct net_device *netdev)
{
	dev_kfree_skb_any(skb);
	return NETDEV_TX_OK;
}

static const struct net_device_ops netdev_operations = {
	.ndo_start_xmit = drop,
};

static void set_up(struct net_device *netdev)
{
	netdev->netdev_ops = &netdev_operations;
	netdev->type = ARPHRD_INFINIBAND;
	netdev->addr_len = INFINIBAND_ALEN;
	netdev->mtu = 2044;
	netdev->flags = IFF_BROADCAST | IFF_MULTICAST;
	netdev->priv_flags |= IFF_NO_QUEUE;
	netdev->needs_free_netdev = true;
	memcpy(netdev->broadcast, broadcast_address, INFINIBAND_ALEN);
}

static int on_joined(int status, struct ib_sa_multicast *group)
{
	return 0;
}

static struct ib_sa_multicast *join_broadcast(struct adapter *adapter)
{
	struct ib_sa_mcmember_rec record = {
		.port_gid = adapter->gid,
		.qkey = cpu_to_be32(BROADCAST_QKEY),
		.pkey = cpu_to_be16(IB_DEFAULT_PKEY_FULL),
		.join_state = BIT(FULLMEMBER_JOIN),
	};

	memcpy(&record.mgid, broadcast_address + GID_OFFSET, sizeof(record.mgid));
	return ib_sa_join_multicast(&sa_client, &adapter->device, 1, &record,
				    IB_SA_MCMEMBER_REC_MGID | IB_SA_MCMEMBER_REC_PORT_GID |
				    IB_SA_MCMEMBER_REC_PKEY | IB_SA_MCMEMBER_REC_JOIN_STATE,
				    GFP_KERNEL, on_joined, NULL);
}

static int add_netdev(struct ib_device *device)
{
	struct adapter *adapter = container_of(device, struct adapter, device);
	u8 address[INFINIBAND_ALEN] = {};
	char name[IFNAMSIZ];
	int error;

	if (device->ops.owner != THIS_MODULE)
		return -EOPNOTSUPP;
	snprintf(name, sizeof(name), "ib%d", adapter->lid);
	adapter->netdev = alloc_netdev(0, name, NET_NAME_PREDICTABLE, set_up);
	if (!adapter->netdev)
		return -ENOMEM;
	memcpy(address + GID_OFFSET, &adapter->gid, sizeof(adapter->gid));
	dev_addr_set(adapter->netdev, address);
	error = register_netdev(adapter->netdev);
	if (error) {
		free_netdev(adapter->netdev);
		return error;
	}
	adapter->broadcast = join_broadcast(adapter);
	if (IS_ERR(adapter->broadcast)) {
		unregister_netdev(adapter->netdev);
		return PTR_ERR(adapter->broadcast);
	}
	ib_set_client_data(device, &netdev_client, adapter);
	return 0;
}

static void remove_netdev(struct ib_device *device, void *data)
{
	struct adapter *adapter = data;

	ib_sa_free_multicast(adapter->broadcast);
	unregister_netdev(adapter->netdev);
}

static struct net_device *find_netdev(struct ib_device *device, u32 port, u16 pkey,
				      const union ib_gid *gid, const struct sockaddr *address,
				      void *data)
{
	struct adapter *adapter = data;

	dev_hold(adapter->netdev);
	return adapter->netdev;
}

struct ib_client netdev_client = {
	.name = "ib_fabric",
	.add = add_netdev,
	.remove = remove_netdev,
	.get_net_dev_by_params = find_netdev,
};
