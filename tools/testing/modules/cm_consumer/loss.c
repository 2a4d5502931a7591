// SPDX-License-Identifier: GPL-2.0
/* Loses chosen CM messages as they reach a network device over IPv4. */

#include <linux/hash.h>
#include <linux/ip.h>
#include <linux/rtnetlink.h>
#include <linux/udp.h>

#include "consumer.h"

#define MESSAGES 11
#define FIRST_ATTRIBUTE 0x10
#define SEEN_BITS 14

struct cm_packet {
	struct iphdr ip;
	struct udphdr udp;
	__be32 bth[3], deth[2];
	struct ib_mad_hdr mad;
} __packed;

struct filter {
	struct ib_device *device;
	struct net_device *netdev;
	/* How many more of each type to lose. */
	atomic_t quota[MESSAGES];
	/* Whether to lose one message of a transaction at most, and hashes of those that came. */
	bool once;
	DECLARE_BITMAP(seen, 1 << SEEN_BITS);
};

/* Guarded by the RTNL. */
static struct filter filters[2];

static rx_handler_result_t sift(struct sk_buff **skb)
{
	struct filter *filter = rcu_dereference((*skb)->dev->rx_handler_data);
	struct cm_packet packet;
	unsigned int message;

	if ((*skb)->protocol != htons(ETH_P_IP) || skb_copy_bits(*skb, 0, &packet, sizeof(packet)) ||
	    packet.udp.dest != htons(ROCE_V2_UDP_DPORT) || (ntohl(packet.bth[1]) & 0xffffff) != 1)
		return RX_HANDLER_PASS;
	message = ntohs(packet.mad.attr_id) - FIRST_ATTRIBUTE;
	if (message >= MESSAGES || !atomic_read(&filter->quota[message]))
		return RX_HANDLER_PASS;
	if (filter->once &&
	    test_and_set_bit(hash_64(be64_to_cpu(packet.mad.tid), SEEN_BITS), filter->seen))
		return RX_HANDLER_PASS;
	if (atomic_dec_if_positive(&filter->quota[message]) < 0)
		return RX_HANDLER_PASS;
	kfree_skb(*skb);
	return RX_HANDLER_CONSUMED;
}

static struct filter *find_filter(struct ib_device *device)
{
	for (int i = 0; i < ARRAY_SIZE(filters); i++)
		if (filters[i].device == device)
			return &filters[i];
	return NULL;
}

static struct filter *add_filter(struct ib_device *device)
{
	struct net_device *netdev = ib_device_get_netdev(device, 1);
	struct filter *filter = find_filter(NULL);

	if (!netdev || !filter || netdev_rx_handler_register(netdev, sift, filter)) {
		dev_put(netdev);
		return NULL;
	}
	filter->device = device;
	filter->netdev = netdev;
	return filter;
}

/* Loses the `first` messages with the number `message`, by default all. `once` spares repeats. */
int lose(const char *line)
{
	struct ib_device *device = find_device(line);
	struct filter *filter;

	if (!device)
		return -ENODEV;
	rtnl_lock();
	filter = find_filter(device) ?: add_filter(device);
	if (filter)
		filter->once = option(line, "once", 0);
	for (int i = 0; filter && i < MESSAGES; i++)
		if (option(line, "message", i) == i)
			atomic_set(&filter->quota[i], option(line, "first", INT_MAX));
	rtnl_unlock();
	return filter ? 0 : -ENODEV;
}

void stop_losing(struct ib_device *device)
{
	struct filter *filter;

	rtnl_lock();
	filter = find_filter(device);
	if (filter) {
		netdev_rx_handler_unregister(filter->netdev);
		dev_put(filter->netdev);
		*filter = (struct filter){};
	}
	rtnl_unlock();
}
