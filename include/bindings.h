/* SPDX-License-Identifier: GPL-2.0 */
/*
 * bindgen's input. It binds the headers named here, all RDMA headers that they
 * include, and the wrappers and constants in rust/abstractions/rdma_bindings/helpers.
 */
#ifndef RDMA_RUST_BINDINGS_H
#define RDMA_RUST_BINDINGS_H

/* support */
#include <linux/configfs.h>
#include <linux/crc32.h>
#include <linux/random.h>

/* net */
#include <linux/netdevice.h>
#include <net/net_namespace.h>
#include <net/netevent.h>
#include <linux/igmp.h>
#include <linux/ipv6.h>
#include <linux/rtnetlink.h>
#include <linux/udp.h>
#include <net/dst.h>
#include <net/ip.h>
#include <net/sock.h>
#include <net/sock_reuseport.h>
#include <net/route.h>
#include <net/udp.h>
#include <net/udp_tunnel.h>

/* rdma */
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_sa.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_user_cm.h>

/* ib_cm */
#include <rdma/ib_cm.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_sysfs.h>
#include "core_priv.h"

/* rdma_cm */
#include <linux/if_arp.h>
#include <rdma/ib.h>
#include <rdma/iw_cm.h>
#include <rdma/rdma_cm.h>
#include <rdma/rdma_cm_ib.h>
#include "cma_priv.h"
#include "restrack.h"

/* rdma_ucm */
#include <linux/poll.h>
#include <linux/sysctl.h>
#include <rdma/ib_marshall.h>
#include <rdma/rdma_netlink.h>

/* verbs */
#include <linux/mmu_notifier.h>
#include <rdma/ib_pma.h>
#include <rdma/ib_umem.h>
#include <rdma/rdma_user_rxe.h>
#include <rdma/uverbs_ioctl.h>
#include <trace/events/rdma_rxe.h>

#endif
