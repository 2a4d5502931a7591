/* SPDX-License-Identifier: GPL-2.0 */
#ifndef OPCODES_H
#define OPCODES_H

#include <err.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

#define BUFFER_SIZE (256 * 1024)
#define QKEY 0x11223344

#define need(condition) ((condition) ? (void)0 : errx(1, "%s:%d: %s", __FILE__, __LINE__, #condition))

/* What one end tells the other about itself. */
struct card {
	union ibv_gid gid;
	uint64_t address;
	uint32_t rkey, qpn, psn;
};

struct endpoint {
	/* The TCP connection that keeps the two ends in step. */
	int control;
	int gid_index;
	enum ibv_mtu mtu;
	uint8_t *buffer;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_ah *ah;
	struct card peer;
};

/* With a server's address, this end is the client. */
void endpoint_open(struct endpoint *end, const char *device, int gid_index, const char *server);
void endpoint_connect(struct endpoint *end, enum ibv_qp_type type);
void endpoint_disconnect(struct endpoint *end);

/* Waits for the other end to make the same call, and returns the value that it gave. */
uint32_t endpoint_swap(struct endpoint *end, uint32_t value);

/* Returns false if no completion comes in time, and exits if one failed. */
bool endpoint_poll(struct endpoint *end, struct ibv_wc *wc, int milliseconds);

#endif
