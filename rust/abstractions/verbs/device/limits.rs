// SPDX-License-Identifier: GPL-2.0

//! What a device tells consumers that it can do.

use crate::{
    bindings,
    Access, //
};
use kernel::{
    page::PAGE_SIZE,
    prelude::*, //
};

/// What follows from the traits that every provider implements.
const CAPABILITIES: bindings::ib_device_cap_flags =
    bindings::ib_device_cap_flags_IB_DEVICE_BAD_PKEY_CNTR
        | bindings::ib_device_cap_flags_IB_DEVICE_BAD_QKEY_CNTR
        | bindings::ib_device_cap_flags_IB_DEVICE_CHANGE_PHY_PORT
        | bindings::ib_device_cap_flags_IB_DEVICE_UD_AV_PORT_ENFORCE
        | bindings::ib_device_cap_flags_IB_DEVICE_PORT_ACTIVE_EVENT
        | bindings::ib_device_cap_flags_IB_DEVICE_SYS_IMAGE_GUID
        | bindings::ib_device_cap_flags_IB_DEVICE_RC_RNR_NAK_GEN
        | bindings::ib_device_cap_flags_IB_DEVICE_SRQ_RESIZE
        | bindings::ib_device_cap_flags_IB_DEVICE_MEM_MGT_EXTENSIONS
        | bindings::ib_device_cap_flags_IB_DEVICE_MEM_WINDOW
        | bindings::ib_device_cap_flags_IB_DEVICE_MEM_WINDOW_TYPE_2B
        | bindings::ib_device_cap_flags_IB_DEVICE_FLUSH_GLOBAL
        | bindings::ib_device_cap_flags_IB_DEVICE_FLUSH_PERSISTENT
        | bindings::ib_device_cap_flags_IB_DEVICE_ATOMIC_WRITE;

const DATAGRAM_PAGING: u32 = bindings::ib_odp_transport_cap_bits_IB_ODP_SUPPORT_SEND
    | bindings::ib_odp_transport_cap_bits_IB_ODP_SUPPORT_RECV
    | bindings::ib_odp_transport_cap_bits_IB_ODP_SUPPORT_SRQ_RECV;

const RELIABLE_PAGING: u32 = DATAGRAM_PAGING
    | bindings::ib_odp_transport_cap_bits_IB_ODP_SUPPORT_WRITE
    | bindings::ib_odp_transport_cap_bits_IB_ODP_SUPPORT_READ
    | bindings::ib_odp_transport_cap_bits_IB_ODP_SUPPORT_ATOMIC
    | bindings::ib_odp_transport_cap_bits_IB_ODP_SUPPORT_FLUSH
    | bindings::ib_odp_transport_cap_bits_IB_ODP_SUPPORT_ATOMIC_WRITE;

/// The IEEE has given software devices no vendor number.
const NO_VENDOR: u32 = 0xff_ffff;

/// The most that a device offers of each thing.
pub struct Limits {
    /// Contexts, protection domains, completion queues and shared receive queues, each.
    pub objects: u32,
    /// Queue pairs.
    pub qps: u32,
    /// Address handles.
    pub address_handles: u32,
    /// Memory regions.
    pub regions: u32,
    /// Memory windows.
    pub windows: u32,
    /// Work requests in a queue.
    pub requests: u32,
    /// Buffers of a work request.
    pub sges: u32,
    /// Buffers of a request on a shared receive queue.
    pub srq_sges: u32,
    /// Bytes of inline data.
    pub inline_len: u32,
    /// Entries of a completion queue.
    pub cq_entries: u32,
    /// READ and atomic requests outstanding on a QP, in each direction.
    pub outstanding_reads: u32,
    /// Pages of a fast registration.
    pub fast_pages: u32,
    /// Multicast groups.
    pub groups: u32,
    /// QPs in one group.
    pub group_members: u32,
    /// Bytes of a message.
    pub message_len: u32,
    /// The exponent of the time that an acknowledgement may take.
    pub ack_delay: u8,
    /// The flags that a region or a QP may be given.
    pub access: Access,
}

impl Limits {
    /// Has `ib_core`, which asks a device only once, report these sizes of queues from now on.
    pub fn publish(&self, device: &rdma::Device) -> Result {
        let new = self.to_raw(0);
        macro_rules! store {
            ($($field:ident)*) => {$(
                // SAFETY: The device is registered, so `ib_core` only reads the field, and either
                // value will do for a reader.
                unsafe { (&raw mut (*device.as_raw()).attrs.$field).write_volatile(new.$field) };
            )*};
        }
        device.while_registered(|| {
            store!(max_qp_wr max_srq_wr max_send_sge max_recv_sge max_sge_rd max_srq_sge);
            store!(max_qp_rd_atom max_qp_init_rd_atom max_res_rd_atom);
            Ok(())
        })
    }

    pub(crate) fn to_raw(&self, system_guid: u64) -> bindings::ib_device_attr {
        let mut attr = bindings::ib_device_attr {
            sys_image_guid: system_guid.to_be(),
            vendor_id: NO_VENDOR,
            device_cap_flags: CAPABILITIES as u64,
            kernel_cap_flags: (bindings::ib_kernel_cap_flags_IBK_ALLOW_USER_UNREG
                | bindings::ib_kernel_cap_flags_IBK_ON_DEMAND_PAGING)
                .into(),
            atomic_cap: bindings::ib_atomic_cap_IB_ATOMIC_HCA,
            max_mr_size: u64::MAX,
            page_size_cap: (PAGE_SIZE as u32).wrapping_neg().into(),
            max_pd: self.objects,
            max_cq: self.objects,
            max_srq: self.objects,
            max_qp: self.qps,
            max_ah: self.address_handles,
            max_mr: self.regions,
            max_mw: self.windows,
            max_qp_wr: self.requests,
            max_srq_wr: self.requests,
            max_send_sge: self.sges,
            max_recv_sge: self.sges,
            max_sge_rd: self.sges,
            max_srq_sge: self.srq_sges,
            max_cqe: self.cq_entries,
            max_qp_rd_atom: self.outstanding_reads,
            max_qp_init_rd_atom: self.outstanding_reads,
            max_res_rd_atom: self.outstanding_reads.saturating_mul(self.qps),
            max_fast_reg_page_list_len: self.fast_pages,
            max_mcast_grp: self.groups,
            max_mcast_qp_attach: self.group_members,
            max_total_mcast_qp_attach: self.groups.saturating_mul(self.group_members),
            max_pkeys: 1,
            local_ca_ack_delay: self.ack_delay,
            ..Default::default()
        };
        attr.odp_caps.general_caps = (bindings::ib_odp_general_cap_bits_IB_ODP_SUPPORT
            | bindings::ib_odp_general_cap_bits_IB_ODP_SUPPORT_IMPLICIT)
            .into();
        attr.odp_caps.per_transport_caps.rc_odp_caps = RELIABLE_PAGING;
        attr.odp_caps.per_transport_caps.ud_odp_caps = DATAGRAM_PAGING;
        attr
    }
}
