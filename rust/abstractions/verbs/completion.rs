// SPDX-License-Identifier: GPL-2.0

//! Work completions.

use crate::{
    bindings,
    device::PORT, //
};
use kernel::prelude::*;

/// libibverbs has this flag one bit higher than the kernel, and no uapi header has it at all.
const USER_WITH_INVALIDATE: u32 = 1 << 3;

/// How a work request ended.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Status {
    /// It succeeded.
    Success = bindings::ib_wc_status_IB_WC_SUCCESS,
    /// The message and the local buffers differ in length.
    LocalLength = bindings::ib_wc_status_IB_WC_LOC_LEN_ERR,
    /// The request is malformed, or not one for this QP.
    LocalQpOperation = bindings::ib_wc_status_IB_WC_LOC_QP_OP_ERR,
    /// A local key does not allow the access.
    LocalProtection = bindings::ib_wc_status_IB_WC_LOC_PROT_ERR,
    /// The QP was in error.
    Flushed = bindings::ib_wc_status_IB_WC_WR_FLUSH_ERR,
    /// The window could not be bound.
    WindowBind = bindings::ib_wc_status_IB_WC_MW_BIND_ERR,
    /// The response did not fit the request.
    BadResponse = bindings::ib_wc_status_IB_WC_BAD_RESP_ERR,
    /// The peer's WRITE with immediate data was not allowed.
    LocalAccess = bindings::ib_wc_status_IB_WC_LOC_ACCESS_ERR,
    /// The peer found the request invalid.
    RemoteInvalidRequest = bindings::ib_wc_status_IB_WC_REM_INV_REQ_ERR,
    /// The remote key does not allow the access.
    RemoteAccess = bindings::ib_wc_status_IB_WC_REM_ACCESS_ERR,
    /// The peer failed.
    RemoteOperation = bindings::ib_wc_status_IB_WC_REM_OP_ERR,
    /// The peer did not answer.
    RetryExceeded = bindings::ib_wc_status_IB_WC_RETRY_EXC_ERR,
    /// The peer had no receive request.
    RnrRetryExceeded = bindings::ib_wc_status_IB_WC_RNR_RETRY_EXC_ERR,
    /// The device has failed.
    Fatal = bindings::ib_wc_status_IB_WC_FATAL_ERR,
    /// Something else went wrong.
    General = bindings::ib_wc_status_IB_WC_GENERAL_ERR,
}

/// What kind of work request ended.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Opcode {
    /// A SEND.
    Send = bindings::ib_wc_opcode_IB_WC_SEND,
    /// An RDMA WRITE.
    Write = bindings::ib_wc_opcode_IB_WC_RDMA_WRITE,
    /// An RDMA READ.
    Read = bindings::ib_wc_opcode_IB_WC_RDMA_READ,
    /// A compare-and-swap.
    CompareSwap = bindings::ib_wc_opcode_IB_WC_COMP_SWAP,
    /// A fetch-and-add.
    FetchAdd = bindings::ib_wc_opcode_IB_WC_FETCH_ADD,
    /// The binding of a window.
    Bind = bindings::ib_wc_opcode_IB_WC_BIND_MW,
    /// A local invalidation.
    Invalidate = bindings::ib_wc_opcode_IB_WC_LOCAL_INV,
    /// An ATOMIC WRITE.
    AtomicWrite = bindings::ib_wc_opcode_IB_WC_ATOMIC_WRITE,
    /// A fast registration.
    Register = bindings::ib_wc_opcode_IB_WC_REG_MR,
    /// A FLUSH.
    Flush = bindings::ib_wc_opcode_IB_WC_FLUSH,
    /// A receive request that a SEND filled.
    Receive = bindings::ib_wc_opcode_IB_WC_RECV,
    /// A receive request that a WRITE with immediate data used up.
    ReceiveWrite = bindings::ib_wc_opcode_IB_WC_RECV_RDMA_WITH_IMM,
}

/// Where a datagram came from.
#[derive(Clone, Copy)]
pub struct Sender {
    /// The sending QP.
    pub qpn: u32,
    /// The header at the start of the buffer is IPv6, not IPv4.
    pub ipv6: bool,
    /// The VLAN that it came in on.
    pub vlan: Option<u16>,
}

/// How completions name a QP: by number to programs, and by address to kernel consumers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct QpIdentity {
    address: usize,
    number: u32,
}

impl QpIdentity {
    pub(crate) fn new(address: usize, number: u32) -> Self {
        Self { address, number }
    }

    /// Returns the QP's number.
    #[inline]
    pub fn number(self) -> u32 {
        self.number
    }

    #[inline]
    pub(crate) fn as_raw(self) -> *mut bindings::ib_qp {
        self.address as *mut bindings::ib_qp
    }
}

/// What a message carries beside its payload, in host order.
#[derive(Clone, Copy)]
pub enum Extra {
    /// Nothing.
    None,
    /// Immediate data.
    Immediate(u32),
    /// A key that the receiver invalidates.
    Invalidate(u32),
}

/// The report of one work request.
#[derive(Clone, Copy)]
pub struct Completion {
    /// The consumer's name for the request.
    pub id: u64,
    /// Its QP.
    pub qp: QpIdentity,
    /// How it ended.
    pub status: Status,
    /// The device's own number for why it failed, or zero.
    pub vendor_error: u8,
    /// Its kind.
    pub opcode: Opcode,
    /// The length of its message.
    pub len: u32,
    /// What a received message carried.
    pub extra: Extra,
    /// The sender of a received datagram.
    pub sender: Option<Sender>,
}

impl Completion {
    /// Returns the flags, and the field that holds immediate data or a key.
    #[inline]
    fn flags_and_extra(&self, invalidated: u32) -> (u32, u32) {
        let header = self.sender.map_or(0, |_| bindings::ib_wc_flags_IB_WC_GRH);
        match self.extra {
            Extra::None => (header, 0),
            Extra::Immediate(data) => (header | bindings::ib_wc_flags_IB_WC_WITH_IMM, data.to_be()),
            Extra::Invalidate(key) => (header | invalidated, key),
        }
    }

    #[inline]
    pub(crate) fn for_user(&self) -> bindings::ib_uverbs_wc {
        let (wc_flags, imm_data) = self.flags_and_extra(USER_WITH_INVALIDATE);
        bindings::ib_uverbs_wc {
            wr_id: self.id,
            status: self.status as u32,
            vendor_err: self.vendor_error.into(),
            opcode: self.opcode as u32,
            byte_len: self.len,
            ex: bindings::ib_uverbs_wc__bindgen_ty_1 { imm_data },
            qp_num: self.qp.number(),
            src_qp: self.sender.map_or(0, |sender| sender.qpn),
            wc_flags,
            port_num: PORT as u8,
            ..pin_init::zeroed()
        }
    }

    #[inline]
    pub(crate) fn for_kernel(&self) -> bindings::ib_wc {
        let (mut flags, extra) = self.flags_and_extra(bindings::ib_wc_flags_IB_WC_WITH_INVALIDATE);
        let mut wc = bindings::ib_wc {
            status: self.status as u32,
            vendor_err: self.vendor_error.into(),
            opcode: self.opcode as u32,
            byte_len: self.len,
            qp: self.qp.as_raw(),
            port_num: PORT,
            ..pin_init::zeroed()
        };
        wc.__bindgen_anon_1.wr_id = self.id;
        wc.ex.imm_data = extra;
        if let Some(sender) = self.sender {
            flags |= bindings::ib_wc_flags_IB_WC_WITH_NETWORK_HDR_TYPE;
            wc.src_qp = sender.qpn;
            wc.network_hdr_type = match sender.ipv6 {
                true => bindings::rdma_network_type_RDMA_NETWORK_IPV6,
                false => bindings::rdma_network_type_RDMA_NETWORK_IPV4,
            } as u8;
            if let Some(vlan) = sender.vlan {
                flags |= bindings::ib_wc_flags_IB_WC_WITH_VLAN;
                wc.vlan_id = vlan;
            }
        }
        wc.wc_flags = flags as c_int;
        wc
    }
}
