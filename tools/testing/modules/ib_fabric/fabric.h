/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IB_FABRIC_H
#define IB_FABRIC_H

#include <rdma/ib_mad.h>
#include <rdma/ib_sa.h>
#include <rdma/ib_verbs.h>

#define ADAPTERS 2
#define SM_LID 9
#define SUBNET_PREFIX 0xfe80000000000000ULL
#define FIRST_GUID 0x0200000000000001ULL

/* An adapter with one port. It has a QP 1 and no other, so it carries MADs and no data. */
struct adapter {
	struct ib_device device;
	u16 lid;
	union ib_gid gid;
	struct ib_qp *gsi;
	struct net_device *netdev;
	struct ib_sa_multicast *broadcast;
	/* The transaction of its latest join or leave. */
	__be64 last_change;
};

/* fabric.c. The caller of `deliver` is inside `answer_query`. */
struct adapter *adapter_by_gid(const void *gid);
void deliver(struct adapter *to, u16 from_lid, const void *mad);

/* sa.c */
void answer_query(struct adapter *from, struct ib_sa_mad *mad);

/* netdev.c */
extern struct ib_client netdev_client;
extern struct ib_sa_client sa_client;

#endif
