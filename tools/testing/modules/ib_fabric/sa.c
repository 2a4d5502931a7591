// SPDX-License-Identifier: GPL-2.0
/* The subnet administrator: paths, services and multicast groups. */

#include <linux/module.h>

#include "fabric.h"

#define NO_RECORDS cpu_to_be16(0x0300)
#define SERVICE_LEVEL 3
#define MULTICAST_LID 0xc001
/* The last byte of the groups that cannot be joined. */
#define FORBIDDEN_GROUP 99

static bool silent;
module_param(silent, bool, 0644);
MODULE_PARM_DESC(silent, "Answer no query");

static int members;
module_param(members, int, 0444);
MODULE_PARM_DESC(members, "Joins minus leaves");

/* The start of an MCMemberRecord on the wire. */
struct member_record {
	u8 mgid[16];
	u8 port_gid[16];
	__be32 qkey;
	__be16 mlid;
	u8 mtu;
	u8 traffic_class;
	__be16 pkey;
	u8 rate;
} __packed;

/* Both have the name "storage", and are at the second adapter. */
static const u64 service_ids[] = { 0x013f1001, 0x013f1002 };

static void find_path(struct ib_sa_mad *mad)
{
	struct sa_path_rec path = { .rec_type = SA_PATH_REC_TYPE_IB };
	struct adapter *from, *to;

	ib_sa_unpack_path(mad->data, &path);
	from = adapter_by_gid(&path.sgid);
	to = adapter_by_gid(&path.dgid);
	if (!from || !to || path.pkey != cpu_to_be16(IB_DEFAULT_PKEY_FULL)) {
		mad->mad_hdr.status = NO_RECORDS;
		return;
	}
	sa_path_set_slid(&path, from->lid);
	sa_path_set_dlid(&path, to->lid);
	path.sl = SERVICE_LEVEL;
	path.mtu_selector = path.rate_selector = path.packet_life_time_selector = IB_SA_EQ;
	path.mtu = IB_MTU_2048;
	path.rate = IB_RATE_10_GBPS;
	path.packet_life_time = 16;
	ib_sa_pack_path(&path, mad->data);
}

static void change_membership(struct ib_sa_mad *mad)
{
	struct member_record *record = (void *)mad->data;
	struct adapter *member = adapter_by_gid(record->port_gid);

	if (record->mgid[15] == FORBIDDEN_GROUP || !member) {
		mad->mad_hdr.status = NO_RECORDS;
		return;
	}
	/* ib_sa resends a query whose answer it is slow to read. */
	if (member->last_change != mad->mad_hdr.tid)
		members += mad->mad_hdr.method == IB_MGMT_METHOD_SET ? 1 : -1;
	member->last_change = mad->mad_hdr.tid;
	record->mlid = cpu_to_be16(MULTICAST_LID);
	record->mtu = IB_SA_EQ << 6 | IB_MTU_2048;
	record->rate = IB_SA_EQ << 6 | IB_RATE_10_GBPS;
}

/* Sends a table as RMPP segments. They are never lost, so it waits for no ACK. */
static void send_table(struct adapter *to, struct ib_sa_mad *mad, const void *table, size_t len)
{
	size_t segments = max(DIV_ROUND_UP(len, sizeof(mad->data)), 1);

	mad->rmpp_hdr.rmpp_version = IB_MGMT_RMPP_VERSION;
	mad->rmpp_hdr.rmpp_type = IB_MGMT_RMPP_TYPE_DATA;
	for (size_t number = 1; number <= segments; number++) {
		size_t part = min(len, sizeof(mad->data));
		size_t left = len + (segments - number + 1) * sizeof(mad->sa_hdr);

		mad->rmpp_hdr.seg_num = cpu_to_be32(number);
		mad->rmpp_hdr.paylen_newwin = cpu_to_be32(left);
		ib_set_rmpp_flags(&mad->rmpp_hdr, IB_MGMT_RMPP_FLAG_ACTIVE |
				  (number == 1 ? IB_MGMT_RMPP_FLAG_FIRST : 0) |
				  (number == segments ? IB_MGMT_RMPP_FLAG_LAST : 0));
		memcpy(mad->data, table, part);
		deliver(to, SM_LID, mad);
		table += part;
		len -= part;
	}
}

static void list_services(struct adapter *to, struct ib_sa_mad *mad)
{
	struct sa_service_rec wanted, found[ARRAY_SIZE(service_ids)];
	ib_sa_comp_mask mask = mad->sa_hdr.comp_mask;
	size_t count = 0;

	/* The struct has the layout of the record on the wire. */
	memcpy(&wanted, mad->data, sizeof(wanted));
	for (int i = 0; i < ARRAY_SIZE(service_ids); i++) {
		struct sa_service_rec service = {
			.id = cpu_to_be64(service_ids[i]),
			.pkey = cpu_to_be16(IB_DEFAULT_PKEY_FULL),
			.name = "storage",
		};
		__be64 gid[] = { cpu_to_be64(SUBNET_PREFIX), cpu_to_be64(FIRST_GUID + 1) };

		memcpy(service.gid, gid, sizeof(gid));
		if ((mask & IB_SA_SERVICE_REC_SERVICE_ID) && wanted.id != service.id)
			continue;
		if ((mask & IB_SA_SERVICE_REC_SERVICE_NAME) && strcmp(wanted.name, service.name))
			continue;
		found[count++] = service;
	}
	mad->mad_hdr.method = IB_SA_METHOD_GET_TABLE_RESP;
	mad->sa_hdr.attr_offset = cpu_to_be16(sizeof(wanted) / 8);
	send_table(to, mad, found, count * sizeof(wanted));
}

void answer_query(struct adapter *from, struct ib_sa_mad *mad)
{
	bool is_ack = ib_get_rmpp_flags(&mad->rmpp_hdr) & IB_MGMT_RMPP_FLAG_ACTIVE;

	if (silent || is_ack || mad->mad_hdr.mgmt_class != IB_MGMT_CLASS_SUBN_ADM)
		return;
	switch (be16_to_cpu(mad->mad_hdr.attr_id)) {
	case IB_SA_ATTR_SERVICE_REC:
		return list_services(from, mad);
	case IB_SA_ATTR_PATH_REC:
		find_path(mad);
		break;
	case IB_SA_ATTR_MC_MEMBER_REC:
		change_membership(mad);
		break;
	default:
		mad->mad_hdr.status = cpu_to_be16(IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB);
	}
	if (mad->mad_hdr.method == IB_MGMT_METHOD_SET)
		mad->mad_hdr.method = IB_MGMT_METHOD_GET;
	mad->mad_hdr.method |= IB_MGMT_METHOD_RESP;
	deliver(from, SM_LID, mad);
}
