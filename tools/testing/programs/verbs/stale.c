// SPDX-License-Identifier: GPL-2.0
/* What the kernel's memory held before shows neither in a mapped page nor on the wire. */
#include "verbs.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/in.h>
#include <sched.h>

#define STALE 0xa5
#define IPV4_AND_UDP 28
#define BTH 12
#define ICRC 4
#define UC_SEND_ONLY 0x24
/* The size of a slot and the index mask, which are all that a new ring holds. */
#define GEOMETRY 8

static bool is_all(const uint8_t *bytes, size_t len, uint8_t value)
{
	return !len || (bytes[0] == value && !memcmp(bytes, bytes + 1, len - 1));
}

struct mapping {
	uint8_t *start, *end;
};

static size_t list_rings(struct mapping *rings, size_t most)
{
	FILE *maps = MADE(fopen("/proc/self/maps", "r"));
	size_t count = 0;
	char line[300];

	while (count < most && fgets(line, sizeof(line), maps))
		if (strstr(line, "infiniband/uverbs"))
			count += sscanf(line, "%p-%p", &rings[count].start, &rings[count].end) == 2;
	fclose(maps);
	return count;
}

/* Each round gets the pages that the one before has filled. */
CASE(rings)
{
	struct mapping old[32], all[32];
	size_t old_count = list_rings(old, COUNT(old));

	for (int round = 0; round < 20; round++) {
		struct end *end = new_end(&host_a, (struct options){ .depth = 100, .cq_depth = 300 });
		int checked = 0;

		for (size_t i = list_rings(all, COUNT(all)); i--;) {
			uint8_t *start = all[i].start + GEOMETRY;

			if (memmem(old, old_count * sizeof(*old), &all[i], sizeof(*all)))
				continue;
			CHECK(is_all(start, all[i].end - start, 0));
			memset(start, STALE, all[i].end - start);
			checked++;
		}
		EQUAL(checked, 3);
		free_end(end);
	}
}

/* Packets are built in pages that longer ones have used. IPv4, from namespace a to b. */
CASE(packets)
{
	PAIR(.type = IBV_QPT_UC);
	uint8_t frame[2000], *header = frame + IPV4_AND_UDP;
	int tap;

	OK(setns(open("/run/netns/b", O_RDONLY), CLONE_NEWNET));
	tap = socket(AF_PACKET, SOCK_DGRAM, htons(ETH_P_IP));
	for (uint32_t len = 0; len < 16; len++) {
		uint32_t padding = -len % 4;
		ssize_t found;

		memset(a->data, STALE, SIZE);
		post_remote(a, IBV_WR_RDMA_WRITE, piece(a, 0, 1024), b->data, b->mr->rkey);
		EXPECT(a, SUCCESS);
		usleep(20000);
		memset(a->data, 1, len);
		post_send(a, 1, len);
		EXPECT(a, SUCCESS);
		do {
			CHECK(is_readable(tap, 20000));
			found = recv(tap, frame, sizeof(frame), 0);
		} while (frame[9] != IPPROTO_UDP || header[0] != UC_SEND_ONLY);

		EQUAL(found, IPV4_AND_UDP + BTH + len + padding + ICRC);
		/* The reserved bits of the transport header. */
		CHECK(!header[4] && !(header[8] & 0x7f));
		CHECK(is_all(header + BTH, len, 1) && is_all(header + BTH + len, padding, 0));
	}
}
