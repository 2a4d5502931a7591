/* SPDX-License-Identifier: GPL-2.0 */

#include <linux/errno.h>
#include <linux/slab.h>
#include <rdma/ib.h>
#include <rdma/ib_cm.h>
#include <rdma/rdma_cm.h>
#include <rdma/rdma_user_cm.h>
#include <rdma/rdma_user_rxe.h>

static const size_t LARGEST_KMALLOC = KMALLOC_MAX_SIZE;
