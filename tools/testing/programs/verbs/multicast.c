// SPDX-License-Identifier: GPL-2.0
/* Datagrams to a group, of the family of the hosts' GIDs. */
#include <arpa/inet.h>

#include "verbs.h"

static union ibv_gid group(int number)
{
	union ibv_gid gid;

	inet_pton(AF_INET6, host_a.gid.raw[0] ? "ff0e::1:0" : "::ffff:239.1.0.0", gid.raw);
	gid.raw[15] = number;
	return gid;
}

static struct end *new_datagram_end(struct host *host)
{
	struct end *end = new_end(host, (struct options){ .type = IBV_QPT_UD });

	bring_up(end, end, IBV_QPS_RTS);
	for (int i = 0; i < 4; i++)
		post_receive(end, i, piece(end, PAGE, PAGE));
	return end;
}

static void send_to(struct end *end, union ibv_gid gid)
{
	struct ibv_ah_attr address = address_of(end->host, gid);
	struct ibv_sge sge = piece(end, 0, 500);
	struct ibv_send_wr wr = request(end, IBV_WR_SEND, &sge);

	wr.wr.ud.ah = MADE(ibv_create_ah(end->host->pd, &address));
	wr.wr.ud.remote_qpn = 0xffffff;
	OK(post(end, wr));
	EXPECT(end, SUCCESS);
}

static void expect_from(struct end *end, struct end *sender)
{
	struct ibv_wc wc = EXPECT(end, SUCCESS);

	CHECK(wc.byte_len == GRH + 500 && wc.wc_flags & IBV_WC_GRH);
	EQUAL(wc.src_qp, sender->qp->qp_num);
	SAME(end->data + PAGE + GRH, sender->data, 500);
	/* Both kinds of header end in the destination. */
	SAME(end->data + PAGE + GRH - 4, group(1).raw + 12, 4);
}

CASE(members_get_one_copy)
{
	struct end *sender = new_datagram_end(&host_a), *outsider = new_datagram_end(&host_b);
	struct end *members[] = { new_datagram_end(&host_b), new_datagram_end(&host_b) };
	union ibv_gid gid = group(1), other = group(2);

	OK(ibv_attach_mcast(outsider->qp, &other, 0));
	for (int i = 0; i < 4; i++)
		OK(ibv_attach_mcast(members[i % 2]->qp, &gid, 0));
	send_to(sender, gid);
	expect_from(members[0], sender);
	expect_from(members[1], sender);

	EQUAL(ibv_destroy_qp(members[0]->qp), EBUSY);
	OK(ibv_detach_mcast(members[0]->qp, &gid, 0));
	EQUAL(ibv_detach_mcast(members[0]->qp, &gid, 0), EINVAL);
	send_to(sender, gid);
	expect_from(members[1], sender);
	CHECK(stays_quiet(members[0]) && stays_quiet(members[1]) && stays_quiet(outsider));
}

CASE(loops_back_to_own_device)
{
	struct end *sender = new_datagram_end(&host_a), *member = new_datagram_end(&host_a);
	union ibv_gid gid = group(1);

	OK(ibv_attach_mcast(member->qp, &gid, 0));
	send_to(sender, gid);
	expect_from(member, sender);
	CHECK(stays_quiet(member));
}

/* ib_core takes these for two attachments, and keeps the QP until both are undone. */
CASE(one_group_under_two_lids)
{
	struct end *sender = new_datagram_end(&host_a), *member = new_datagram_end(&host_b);
	union ibv_gid gid = group(1);

	OK(ibv_attach_mcast(member->qp, &gid, 0xc001));
	OK(ibv_attach_mcast(member->qp, &gid, 0xc002));
	OK(ibv_detach_mcast(member->qp, &gid, 0xc001));
	send_to(sender, gid);
	expect_from(member, sender);
	OK(ibv_detach_mcast(member->qp, &gid, 0xc002));
	free_end(member);
}

CASE(group_is_bounded)
{
	struct ibv_qp_init_attr init = qp_request(new_datagram_end(&host_b));
	union ibv_gid gid = group(1);
	struct ibv_device_attr device;

	OK(ibv_query_device(host_b.context, &device));
	for (int i = 0; i < device.max_mcast_qp_attach; i++)
		OK(ibv_attach_mcast(MADE(ibv_create_qp(host_b.pd, &init)), &gid, 0));
	EQUAL(ibv_attach_mcast(MADE(ibv_create_qp(host_b.pd, &init)), &gid, 0), ENOMEM);
}
