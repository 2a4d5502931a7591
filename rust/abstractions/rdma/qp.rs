// SPDX-License-Identifier: GPL-2.0

//! The types, states and attributes of queue pairs.

use crate::{
    bindings,
    AhAttr, //
};

/// The transport service of a queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum QpType {
    /// Subnet management, QP 0.
    Smi = bindings::ib_qp_type_IB_QPT_SMI,
    /// General services, QP 1.
    Gsi = bindings::ib_qp_type_IB_QPT_GSI,
    /// Reliable connection.
    Rc = bindings::ib_qp_type_IB_QPT_RC,
    /// Unreliable connection.
    Uc = bindings::ib_qp_type_IB_QPT_UC,
    /// Unreliable datagram.
    Ud = bindings::ib_qp_type_IB_QPT_UD,
    /// The sending end of an extended reliable connection.
    XrcInitiator = bindings::ib_qp_type_IB_QPT_XRC_INI,
    /// The receiving end of an extended reliable connection.
    XrcTarget = bindings::ib_qp_type_IB_QPT_XRC_TGT,
}

impl QpType {
    /// Converts an `enum ib_qp_type`.
    #[inline]
    pub fn from_raw(kind: bindings::ib_qp_type) -> Option<Self> {
        use QpType::*;
        [Smi, Gsi, Rc, Uc, Ud, XrcInitiator, XrcTarget]
            .into_iter()
            .find(|&known| known as u32 == kind)
    }
}

/// The state of a queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum QpState {
    /// Newly created or reset.
    Reset = bindings::ib_qp_state_IB_QPS_RESET,
    /// Takes receive requests, but no packets.
    Init = bindings::ib_qp_state_IB_QPS_INIT,
    /// Ready to receive.
    Rtr = bindings::ib_qp_state_IB_QPS_RTR,
    /// Ready to send.
    Rts = bindings::ib_qp_state_IB_QPS_RTS,
    /// The send queue is draining or drained.
    Sqd = bindings::ib_qp_state_IB_QPS_SQD,
    /// The send queue has failed.
    Sqe = bindings::ib_qp_state_IB_QPS_SQE,
    /// Both queues are flushed.
    Error = bindings::ib_qp_state_IB_QPS_ERR,
}

impl QpState {
    /// Converts an `enum ib_qp_state`.
    #[inline]
    pub fn from_raw(state: bindings::ib_qp_state) -> Option<Self> {
        use QpState::*;
        [Reset, Init, Rtr, Rts, Sqd, Sqe, Error]
            .into_iter()
            .find(|&known| known as u32 == state)
    }
}

/// Defines a set of flags over the constants of a C enum.
macro_rules! flags {
    ($(#[$doc:meta])* $name:ident { $($flag:ident = $value:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name(pub i32);

        impl $name {
            $(
                #[doc = concat!("`", stringify!($value), "`.")]
                pub const $flag: Self = Self(bindings::$value as i32);
            )*

            /// Tells whether all of `flags` are set.
            #[inline]
            pub fn contains(self, flags: Self) -> bool {
                self.0 & flags.0 == flags.0
            }
        }

        impl core::ops::BitOr for $name {
            type Output = Self;

            #[inline]
            fn bitor(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }
        }

        impl core::ops::BitOrAssign for $name {
            #[inline]
            fn bitor_assign(&mut self, other: Self) {
                self.0 |= other.0;
            }
        }
    };
}

flags! {
    /// Says which fields of a [`QpAttr`] count.
    QpAttrMask {
        STATE = ib_qp_attr_mask_IB_QP_STATE,
        CUR_STATE = ib_qp_attr_mask_IB_QP_CUR_STATE,
        EN_SQD_ASYNC_NOTIFY = ib_qp_attr_mask_IB_QP_EN_SQD_ASYNC_NOTIFY,
        ACCESS_FLAGS = ib_qp_attr_mask_IB_QP_ACCESS_FLAGS,
        PKEY_INDEX = ib_qp_attr_mask_IB_QP_PKEY_INDEX,
        PORT = ib_qp_attr_mask_IB_QP_PORT,
        QKEY = ib_qp_attr_mask_IB_QP_QKEY,
        AV = ib_qp_attr_mask_IB_QP_AV,
        PATH_MTU = ib_qp_attr_mask_IB_QP_PATH_MTU,
        TIMEOUT = ib_qp_attr_mask_IB_QP_TIMEOUT,
        RETRY_CNT = ib_qp_attr_mask_IB_QP_RETRY_CNT,
        RNR_RETRY = ib_qp_attr_mask_IB_QP_RNR_RETRY,
        RQ_PSN = ib_qp_attr_mask_IB_QP_RQ_PSN,
        MAX_RD_ATOMIC = ib_qp_attr_mask_IB_QP_MAX_QP_RD_ATOMIC,
        ALT_PATH = ib_qp_attr_mask_IB_QP_ALT_PATH,
        MIN_RNR_TIMER = ib_qp_attr_mask_IB_QP_MIN_RNR_TIMER,
        SQ_PSN = ib_qp_attr_mask_IB_QP_SQ_PSN,
        MAX_DEST_RD_ATOMIC = ib_qp_attr_mask_IB_QP_MAX_DEST_RD_ATOMIC,
        PATH_MIG_STATE = ib_qp_attr_mask_IB_QP_PATH_MIG_STATE,
        CAP = ib_qp_attr_mask_IB_QP_CAP,
        DEST_QPN = ib_qp_attr_mask_IB_QP_DEST_QPN,
    }
}

flags! {
    /// What a peer may ask of a queue pair.
    QpAccess {
        REMOTE_WRITE = ib_access_flags_IB_ACCESS_REMOTE_WRITE,
        REMOTE_READ = ib_access_flags_IB_ACCESS_REMOTE_READ,
        REMOTE_ATOMIC = ib_access_flags_IB_ACCESS_REMOTE_ATOMIC,
        FLUSH_GLOBAL = ib_access_flags_IB_ACCESS_FLUSH_GLOBAL,
        FLUSH_PERSISTENT = ib_access_flags_IB_ACCESS_FLUSH_PERSISTENT,
    }
}

/// The attributes of a queue pair.
///
/// The address vectors in it borrow their source GIDs from whatever they were copied from. This
/// type never follows those pointers; code that passes it to C must keep the lender alive.
///
/// # Examples
///
/// ```
/// use rdma::{QpAttr, QpAttrMask, QpState};
///
/// /// Returns what takes a datagram QP from RTR to RTS.
/// fn start_sending(psn: u32) -> (QpAttr, QpAttrMask) {
///     let mut attr = QpAttr::new(QpState::Rts);
///     attr.set_sq_psn(psn);
///     (attr, QpAttrMask::STATE | QpAttrMask::SQ_PSN)
/// }
/// ```
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct QpAttr(bindings::ib_qp_attr);

/// Defines accessors for integer fields.
macro_rules! fields {
    ($($what:literal $field:ident, $set:ident: $type:ty;)*) => {$(
        #[doc = concat!("Returns ", $what, ".")]
        #[inline]
        pub fn $field(&self) -> $type {
            self.0.$field
        }

        #[doc = concat!("Sets ", $what, ".")]
        #[inline]
        pub fn $set(&mut self, value: $type) {
            self.0.$field = value;
        }
    )*};
}

impl QpAttr {
    /// Creates attributes that are zero but for the state.
    #[inline]
    pub fn new(state: QpState) -> Self {
        Self(bindings::ib_qp_attr {
            qp_state: state as u32,
            ..Default::default()
        })
    }

    /// Borrows attributes from C.
    ///
    /// # Safety
    ///
    /// `attr` must be valid and used by nothing else during `'a`. C callers leave fields
    /// uninitialised, so only those that were set may be read.
    #[inline]
    pub unsafe fn from_raw_mut<'a>(attr: *mut bindings::ib_qp_attr) -> &'a mut Self {
        // SAFETY: `Self` is transparent, and the caller vouches for the pointee.
        unsafe { &mut *attr.cast() }
    }

    /// Returns the C value.
    #[inline]
    pub fn as_raw(&self) -> &bindings::ib_qp_attr {
        &self.0
    }

    /// Returns the C value, to change.
    #[inline]
    pub fn as_raw_mut(&mut self) -> &mut bindings::ib_qp_attr {
        &mut self.0
    }

    /// Returns the state to move to.
    #[inline]
    pub fn state(&self) -> Option<QpState> {
        QpState::from_raw(self.0.qp_state)
    }

    /// Sets the state to move to.
    #[inline]
    pub fn set_state(&mut self, state: QpState) {
        self.0.qp_state = state as u32;
    }

    fields! {
        "the code of the [`Mtu`](crate::Mtu)" path_mtu, set_path_mtu: u32;
        "the Q_Key" qkey, set_qkey: u32;
        "the first PSN to receive" rq_psn, set_rq_psn: u32;
        "the first PSN to send" sq_psn, set_sq_psn: u32;
        "the peer's QP number" dest_qp_num, set_dest_qp_num: u32;
        "the slot of the P_Key" pkey_index, set_pkey_index: u16;
        "the number of the port" port_num, set_port_num: u32;
        "how many reads may be outstanding" max_rd_atomic, set_max_rd_atomic: u8;
        "how many reads the peer may have outstanding"
            max_dest_rd_atomic, set_max_dest_rd_atomic: u8;
        "the code of the delay that an RNR NAK asks for" min_rnr_timer, set_min_rnr_timer: u8;
        "the ACK timeout, as x in 4.096 µs × 2^x" timeout, set_timeout: u8;
        "the number of retries after a timeout" retry_cnt, set_retry_cnt: u8;
        "the number of retries after an RNR NAK" rnr_retry, set_rnr_retry: u8;
    }

    /// Sets what the peer may ask for.
    #[inline]
    pub fn set_access(&mut self, access: QpAccess) {
        self.0.qp_access_flags = access.0;
    }

    /// Sets the primary path.
    #[inline]
    pub fn set_av(&mut self, av: &AhAttr) {
        self.0.ah_attr = *av.as_raw();
    }

    /// Replaces the destination LID of the primary path, if that is an InfiniBand path.
    #[inline]
    pub fn set_ib_dlid(&mut self, dlid: u16) {
        if self.0.ah_attr.type_ == bindings::rdma_ah_attr_type_RDMA_AH_ATTR_TYPE_IB {
            self.0.ah_attr.__bindgen_anon_1.ib.dlid = dlid;
        }
    }

    /// Sets the alternate path.
    #[inline]
    pub fn set_alt_path(&mut self, av: &AhAttr, pkey_index: u16, timeout: u8) {
        self.0.alt_ah_attr = *av.as_raw();
        self.0.alt_port_num = av.as_raw().port_num;
        self.0.alt_pkey_index = pkey_index;
        self.0.alt_timeout = timeout;
    }

    /// Asks for path migration to be armed.
    #[inline]
    pub fn rearm_migration(&mut self) {
        self.0.path_mig_state = bindings::ib_mig_state_IB_MIG_REARM;
    }
}
