// SPDX-License-Identifier: GPL-2.0

#include <linux/capability.h>
#include <linux/ethtool.h>
#include <linux/libnvdimm.h>
#include <linux/mmu_notifier.h>
#include <linux/sched/mm.h>
#include <linux/vmalloc.h>
#include <rdma/ib_pma.h>
#include <rdma/ib_umem.h>
#include <rdma/uverbs_ioctl.h>
#include <trace/events/rdma_rxe.h>

static const gfp_t RDMA_CONST_GFP_ZEROED_OR_REFUSED =
	__GFP_ZERO | __GFP_NOWARN | __GFP_RETRY_MAYFAIL;
static const u16 RDMA_CONST_PMA_CLASS_PORT_INFO = be16_to_cpu(IB_PMA_CLASS_PORT_INFO);
static const u16 RDMA_CONST_PMA_PORT_COUNTERS = be16_to_cpu(IB_PMA_PORT_COUNTERS);
static const u16 RDMA_CONST_PMA_PORT_COUNTERS_EXT = be16_to_cpu(IB_PMA_PORT_COUNTERS_EXT);
static const __be16 RDMA_CONST_PMA_CLASS_CAP_EXT_WIDTH = IB_PMA_CLASS_CAP_EXT_WIDTH;

void *rdma_helper_vmalloc_gfp(unsigned long size, gfp_t gfp)
{
	return __vmalloc(size, gfp);
}

void rdma_helper_vma_forbid_growth(struct vm_area_struct *vma)
{
	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
}

bool rdma_helper_is_linear_address(unsigned long address)
{
	return virt_addr_valid((void *)address);
}

struct page *rdma_helper_linear_address_page(unsigned long address)
{
	return virt_to_page((void *)address);
}

bool rdma_helper_is_persistent_address(unsigned long address)
{
	return region_intersects(__pa(address), PAGE_SIZE, IORESOURCE_MEM,
				 IORES_DESC_PERSISTENT_MEMORY) == REGION_INTERSECTS;
}

void rdma_helper_write_back_pmem(void *start, size_t len)
{
	arch_wb_cache_pmem(start, len);
}

struct ib_umem *rdma_helper_ib_umem_get_va(struct ib_device *device, unsigned long address,
					   size_t size, int access)
{
	return ib_umem_get_va(device, address, size, access);
}

size_t rdma_helper_ib_umem_num_pages(struct ib_umem *umem)
{
	return ib_umem_num_pages(umem);
}

struct page *rdma_helper_sg_page_iter_page(struct sg_page_iter *iter)
{
	return sg_page_iter_page(iter);
}

bool rdma_helper_mmu_interval_read_retry(struct mmu_interval_notifier *notifier,
					 unsigned long sequence)
{
	return mmu_interval_read_retry(notifier, sequence);
}

void rdma_helper_mmu_interval_set_seq(struct mmu_interval_notifier *notifier,
				      unsigned long sequence)
{
	mmu_interval_set_seq(notifier, sequence);
}

unsigned long rdma_helper_user_address_limit(void)
{
	return TASK_SIZE;
}

struct ib_ucontext *rdma_helper_udata_context(struct ib_udata *udata)
{
	return rdma_udata_to_uverbs_attr_bundle(udata)->context;
}

int rdma_helper_ib_no_udata_io(struct ib_udata *udata)
{
	return ib_no_udata_io(udata);
}

struct ib_device *rdma_helper_rdma_device_to_ibdev(struct device *device)
{
	return rdma_device_to_ibdev(device);
}

void rdma_helper_ib_mark_name_assigned_by_user(struct ib_device *device)
{
	ib_mark_name_assigned_by_user(device);
}

bool rdma_helper_netdev_tells_speed(const struct net_device *dev)
{
	return dev->ethtool_ops->get_link_ksettings;
}

u16 rdma_helper_rdma_get_udp_sport(u32 flow_label, u32 local_qpn, u32 remote_qpn)
{
	return rdma_get_udp_sport(flow_label, local_qpn, remote_qpn);
}

struct nlattr *rdma_helper_netlink_open_table(struct sk_buff *message, int type)
{
	return nla_nest_start_noflag(message, type);
}

void rdma_helper_netlink_close_table(struct sk_buff *message, struct nlattr *table)
{
	nla_nest_end(message, table);
}

bool rdma_helper_is_network_administrator(void)
{
	return ns_capable_noaudit(&init_user_ns, CAP_NET_ADMIN);
}

__printf(4, 5)
void rdma_helper_explain_qp_error(const struct ib_device *device, u32 qpn, u32 vendor_err,
				  const char *format, ...)
{
	va_list arguments;
	struct va_format text = { .fmt = format, .va = &arguments };

	va_start(arguments, format);
	trace_rxe_qp_error(device, qpn, vendor_err, &text);
	pr_debug("%s: QP %u: %pV\n", device->name, qpn, &text);
	va_end(arguments);
}

__printf(2, 3)
void rdma_helper_explain_refusal(int error, const char *format, ...)
{
	va_list arguments;
	struct va_format reason = { .fmt = format, .va = &arguments };

	va_start(arguments, format);
	trace_rxe_refused(error, &reason);
	pr_debug("rdma_rxe: %s: %pV\n", current->comm, &reason);
	va_end(arguments);
}

void rdma_helper_trace_rxe_post(const struct ib_device *device, u32 qpn, u64 wr_id,
				const char *opcode, u32 len)
{
	trace_rxe_post(device, qpn, wr_id, opcode, len);
}

void rdma_helper_trace_rxe_completion(const struct ib_device *device, u32 qpn, u64 wr_id,
				      const char *opcode, u32 len, u32 status, u32 vendor_err)
{
	trace_rxe_completion(device, qpn, wr_id, opcode, len, status, vendor_err);
}

void rdma_helper_trace_rxe_packet_in(const struct ib_device *device, u32 qpn, const char *kind,
				     u32 psn, u32 count, u32 len)
{
	trace_rxe_packet_in(device, qpn, kind, psn, count, len);
}

void rdma_helper_trace_rxe_packet_out(const struct ib_device *device, u32 qpn, const char *kind,
				      u32 psn, u32 count, u32 len)
{
	trace_rxe_packet_out(device, qpn, kind, psn, count, len);
}

void rdma_helper_trace_rxe_resend(const struct ib_device *device, u32 qpn, u32 psn, u32 count)
{
	trace_rxe_resend(device, qpn, psn, count);
}

void rdma_helper_trace_rxe_drop(const struct ib_device *device, u32 qpn, const char *reason,
				u32 count)
{
	trace_rxe_drop(device, qpn, reason, count);
}

void rdma_helper_trace_rxe_qp_state(const struct ib_device *device, u32 qpn, u32 from, u32 to)
{
	trace_rxe_qp_state(device, qpn, from, to);
}
