// SPDX-License-Identifier: GPL-2.0

//! What happens to an identifier after its first message.

use kernel::prelude::*;
use rdma::{
    c::bytes,
    GidEntry, //
};

use super::{
    RejectReason,
    REJ_DATA_LEN,
    REP_DATA_LEN,
    SIDR_REP_DATA_LEN, //
};
use crate::ffi::{
    bindings,
    ConnParam,
    Ece, //
};

/// An event of an [`IbCmId`](super::IbCmId).
pub enum Event<'a> {
    /// A REQ, REP or SIDR_REQ was never answered.
    Unanswered,
    /// A REP arrived.
    Accepted(ConnParam<'a>, Ece),
    /// An RTU arrived, or data did.
    Established,
    /// A REJ arrived.
    Rejected {
        /// Why.
        reason: RejectReason,
        /// The additional reject information.
        detail: &'a [u8],
        /// The bytes for the consumer.
        private_data: &'a [u8],
    },
    /// A DREQ or DREP arrived, or with an error, a DREQ was never answered.
    Disconnected(Result),
    /// The queue pair may be used again.
    TimewaitExit,
    /// A SIDR_REP named a queue pair.
    SidrAccepted {
        /// The number and Q_Key of the queue pair, and the bytes for the consumer.
        param: ConnParam<'a>,
        /// The entry of the GID table that the message arrived at.
        source: Option<&'a GidEntry>,
    },
    /// A SIDR_REP declined.
    SidrRejected {
        /// Why.
        status: c_int,
        /// The bytes for the consumer.
        private_data: &'a [u8],
    },
}

impl<'a> Event<'a> {
    /// Converts an event, unless it needs no action.
    ///
    /// # Safety
    ///
    /// `event` must be as the connection manager passes it to a handler.
    #[inline]
    pub(super) unsafe fn from_raw(event: &'a bindings::ib_cm_event) -> Option<Self> {
        Some(match event.event {
            bindings::ib_cm_event_type_IB_CM_REQ_ERROR
            | bindings::ib_cm_event_type_IB_CM_REP_ERROR
            | bindings::ib_cm_event_type_IB_CM_SIDR_REQ_ERROR => Self::Unanswered,
            bindings::ib_cm_event_type_IB_CM_RTU_RECEIVED
            | bindings::ib_cm_event_type_IB_CM_USER_ESTABLISHED => Self::Established,
            bindings::ib_cm_event_type_IB_CM_DREQ_RECEIVED
            | bindings::ib_cm_event_type_IB_CM_DREP_RECEIVED => Self::Disconnected(Ok(())),
            bindings::ib_cm_event_type_IB_CM_DREQ_ERROR => Self::Disconnected(Err(ETIMEDOUT)),
            bindings::ib_cm_event_type_IB_CM_TIMEWAIT_EXIT => Self::TimewaitExit,
            // SAFETY: The event is of this type.
            bindings::ib_cm_event_type_IB_CM_REP_RECEIVED => unsafe { Self::from_rep(event) },
            // SAFETY: The event is of this type.
            bindings::ib_cm_event_type_IB_CM_REJ_RECEIVED => unsafe { Self::from_rej(event) },
            // SAFETY: The event is of this type.
            bindings::ib_cm_event_type_IB_CM_SIDR_REP_RECEIVED => unsafe {
                Self::from_sidr_rep(event)
            },
            _ => return None,
        })
    }

    /// # Safety
    ///
    /// `event` must report a REP.
    unsafe fn from_rep(event: &'a bindings::ib_cm_event) -> Self {
        // SAFETY: A REP comes with this member of the union, and with this much private data.
        let (reply, private_data) = unsafe {
            (
                &event.param.rep_rcvd,
                bytes(event.private_data, REP_DATA_LEN),
            )
        };
        let param = ConnParam {
            private_data,
            responder_resources: reply.responder_resources,
            initiator_depth: reply.initiator_depth,
            flow_control: reply.flow_control() as u8,
            rnr_retry_count: reply.rnr_retry_count() as u8,
            srq: reply.srq() != 0,
            qp_num: reply.remote_qpn,
            ..Default::default()
        };
        Self::Accepted(param, reply.ece)
    }

    /// # Safety
    ///
    /// `event` must report a REJ.
    unsafe fn from_rej(event: &'a bindings::ib_cm_event) -> Self {
        const ROOM: u8 = bindings::ib_cm_data_size_IB_CM_REJ_ARI_LENGTH as u8;
        // SAFETY: A REJ comes with this member of the union and this much private data. The length
        // of the detail is the peer's word, so it is cut to the room in the message.
        unsafe {
            let reject = &event.param.rej_rcvd;
            Self::Rejected {
                reason: RejectReason(reject.reason),
                detail: bytes(reject.ari, reject.ari_length.min(ROOM)),
                private_data: bytes(event.private_data, REJ_DATA_LEN),
            }
        }
    }

    /// # Safety
    ///
    /// `event` must report a SIDR_REP.
    unsafe fn from_sidr_rep(event: &'a bindings::ib_cm_event) -> Self {
        // SAFETY: A SIDR_REP comes with this member of the union, and with this much private data.
        let (reply, private_data) = unsafe {
            (
                &event.param.sidr_rep_rcvd,
                bytes(event.private_data, SIDR_REP_DATA_LEN),
            )
        };
        if reply.status != bindings::ib_cm_sidr_status_IB_SIDR_SUCCESS {
            return Self::SidrRejected {
                status: reply.status as c_int,
                private_data,
            };
        }
        Self::SidrAccepted {
            param: ConnParam {
                private_data,
                qp_num: reply.qpn,
                qkey: reply.qkey,
                ..Default::default()
            },
            // SAFETY: The identifier holds the entry while its handler runs.
            source: unsafe { GidEntry::from_raw(reply.sgid_attr) },
        }
    }
}
