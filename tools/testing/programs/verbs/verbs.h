/* SPDX-License-Identifier: GPL-2.0 */
#ifndef VERBS_H
#define VERBS_H

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE 4096
#define SIZE (16 * PAGE)
/* What can be mapped by itself. SIZE holds at least four, for pages of up to 16 KiB. */
#define CPU_PAGE ((size_t)getpagesize())
#define GRH 40
#define QKEY 0x1234
#define REMOTE (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define ALL (IBV_ACCESS_LOCAL_WRITE | REMOTE)
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* Defines the case "FILE.NAME". It runs in a process of its own. */
#define CASE(name)                                                       \
	static void case_##name(void);                                   \
	__attribute__((constructor)) static void register_##name(void)   \
	{                                                                \
		add_case(__FILE_NAME__, #name, case_##name);             \
	}                                                                \
	static void case_##name(void)

#define FAIL(format, ...) fail("%s:%d: " format, __FILE_NAME__, __LINE__, ##__VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s (%m)", #condition))
#define EQUAL(found, wanted)                                                       \
	do {                                                                       \
		long long found_ = (found), wanted_ = (wanted);                    \
		if (found_ != wanted_)                                             \
			FAIL("%s is %lld, not %lld", #found, found_, wanted_);     \
	} while (0)
#define OK(call) EQUAL(call, 0)
#define MADE(call) ({ __auto_type made_ = (call); if (!made_) FAIL("%s: %m", #call); made_; })
#define REFUSED(call, error) do { CHECK(!(call)); EQUAL(errno, error); } while (0)
#define SAME(first, second, len) CHECK(!memcmp(first, second, len))

/* Takes the next completion, which must have this status. */
#define EXPECT(end, wanted) \
	({ struct ibv_wc wc_ = next_completion(end, __LINE__); EQUAL(wc_.status, IBV_WC_##wanted); wc_; })
#define EXPECT_EVENT(end, wanted) EQUAL(next_event((end)->host), IBV_EVENT_##wanted)

/* An open device. Both hosts can be the same device, but never the same context. */
struct host {
	const char *name;
	int gid_index;
	union ibv_gid gid;
	struct ibv_context *context;
	struct ibv_pd *pd;
};

/* What is left zero gets a default. */
struct options {
	enum ibv_qp_type type;
	int depth, cq_depth, sges, inline_len, timeout, rnr_timer;
	/* No retries of either kind; no room for the peer's READs; how far ahead of the peer it expects PSNs. */
	bool impatient, unanswering;
	uint32_t psn, psn_error;
	enum ibv_mtu mtu;
	struct ibv_srq *srq;
	struct ibv_pd *pd;
};

/* A QP with its own CQ, and SIZE registered bytes between two guard pages. */
struct end {
	struct host *host;
	struct options options;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_qp_cap cap;
	struct ibv_mr *mr;
	struct ibv_ah *ah;
	struct end *peer;
	uint8_t *data;
	uint32_t seed;
};

extern struct host host_a, host_b;
extern unsigned int rounds;

/* main.c */
void add_case(const char *file, const char *name, void (*run)(void));
__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);
void list_devices(void);
struct ibv_device *find_device(const char *name);
__attribute__((noreturn)) void run_case(const char *name);
void open_host(struct host *host);
void reopen_hosts(void);

/* end.c */
uint32_t next_random(uint32_t *state);
void fill(void *data, size_t len, uint32_t seed);
bool is_filled(const void *data, size_t len, uint32_t seed);
bool is_untouched(const struct end *end);
void check_guards(void);
void *map_pages(size_t len);
struct ibv_mr *new_region(struct host *host, size_t len, uint32_t seed);
struct ibv_qp_init_attr qp_request(struct end *end);
struct end *new_end(struct host *host, struct options options);
void free_end(struct end *end);
struct ibv_ah_attr address_of(const struct host *from, union ibv_gid to);
int step(struct end *end, enum ibv_qp_state state);
void bring_up(struct end *end, struct end *peer, enum ibv_qp_state last);
void join(struct end *a, struct end *b);
int set_state(struct end *end, enum ibv_qp_state state);
struct ibv_qp_attr query(struct end *end);

/* Declares two connected ends. */
#define PAIR_AS(a, b, ...)                                                \
	struct end *a = new_end(&host_a, (struct options){ __VA_ARGS__ }); \
	struct end *b = new_end(&host_b, (struct options){ __VA_ARGS__ }); \
	join(a, b)
#define PAIR(...) PAIR_AS(a, b, __VA_ARGS__)

/* work.c */
struct ibv_sge piece(const struct end *end, size_t offset, uint32_t len);
struct ibv_sge piece_of(const struct ibv_mr *mr, const void *start, uint32_t len);
struct ibv_send_wr request(struct end *end, enum ibv_wr_opcode opcode, struct ibv_sge *sge);
void aim(struct ibv_send_wr *wr, const void *address, uint32_t rkey);
int post(struct end *end, struct ibv_send_wr wr);
void post_send(struct end *end, uint64_t id, uint32_t len);
void post_remote(struct end *end, enum ibv_wr_opcode opcode, struct ibv_sge local,
		 const void *address, uint32_t rkey);
void post_receive_list(struct end *end, uint64_t id, struct ibv_sge *list, int count);
void post_receive(struct end *end, uint64_t id, struct ibv_sge sge);
struct ibv_wc next_completion(struct end *end, int line);
long now_ms(void);
bool is_readable(int fd, int milliseconds);
bool stays_quiet(struct end *end);
int next_event(struct host *host);
bool has_no_event(struct host *host);
void transfer(struct end *from, uint32_t len);
long long read_port_file(const struct host *host, const char *folder, const char *name);
long long counter(const struct host *host, const char *name);

/* configfs.c */
__attribute__((format(printf, 3, 4)))
void add_fault(const struct host *host, const char *name, const char *format, ...);
int remove_fault(const struct host *host, const char *name);
void raise_event(const struct host *host, const char *name, const struct ibv_qp *qp);

/* network.c */
void add_veths(void);
void remove_veths(const struct host *from);
void move_veth_a_away(void);
void set_netem_on_veth_a(int delay_us, int loss_percent);
void add_namespace_a(void);
void remove_namespace_a(void);
struct nl_msg *device_request(const char *name, const char *netdev);
bool has_device(const char *name);
bool add_device(const struct host *host);
void remove_device(const char *name);

/* commands.c: what the provider of rdma-core 56 has no call for. They return an errno. */
int ring_doorbell(struct ibv_qp *qp);
int reregister(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *start, size_t len, int access);
int advise(struct ibv_pd *pd, int advice, struct ibv_sge sge);

#endif
