// SPDX-License-Identifier: GPL-2.0

//! Identifiers of the InfiniBand connection manager, which also serves RoCE.
//!
//! C header: `include/rdma/ib_cm.h`

use core::ptr::{
    self,
    NonNull, //
};

use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::{
        Arc,
        ArcBorrow, //
    }, //
};
use rdma::{
    c::raw_bytes,
    Device,
    GidEntry,
    PathRec,
    QpType, //
};

use crate::ffi::{
    bindings,
    ConnParam,
    Ece,
    QpUpdate, //
};

mod event;
mod request;

pub use event::Event;
pub use request::{
    Connection,
    IbRequestId, //
    Listener,
    Request,
};

/// The room for private data in a REQ.
pub const REQ_DATA_LEN: usize = bindings::ib_cm_data_size_IB_CM_REQ_PRIVATE_DATA_SIZE as usize;

/// The room for private data in a SIDR_REQ.
pub const SIDR_REQ_DATA_LEN: usize =
    bindings::ib_cm_data_size_IB_CM_SIDR_REQ_PRIVATE_DATA_SIZE as usize;
/// The room for private data in a REP.
pub const REP_DATA_LEN: usize = bindings::ib_cm_data_size_IB_CM_REP_PRIVATE_DATA_SIZE as usize;
/// The room for private data in a REJ.
pub const REJ_DATA_LEN: usize = bindings::ib_cm_data_size_IB_CM_REJ_PRIVATE_DATA_SIZE as usize;
/// The room for private data in a SIDR_REP.
pub const SIDR_REP_DATA_LEN: usize =
    bindings::ib_cm_data_size_IB_CM_SIDR_REP_PRIVATE_DATA_SIZE as usize;

/// The status of a SIDR_REP for a service that nobody listens for.
pub const SIDR_UNSUPPORTED: c_int = bindings::ib_cm_sidr_status_IB_SIDR_UNSUPPORTED as c_int;

/// The reason in a REJ message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RejectReason(pub u32);

impl RejectReason {
    /// The consumer declined.
    pub const CONSUMER: Self = Self(bindings::ib_cm_rej_reason_IB_CM_REJ_CONSUMER_DEFINED);
    /// Nobody listens for the service.
    pub const NO_LISTENER: Self = Self(bindings::ib_cm_rej_reason_IB_CM_REJ_INVALID_SERVICE_ID);
    /// The path MTU is too large.
    pub const INVALID_MTU: Self = Self(bindings::ib_cm_rej_reason_IB_CM_REJ_INVALID_MTU);
    /// The peer has another connection or request for the queue pair.
    pub const STALE: Self = Self(bindings::ib_cm_rej_reason_IB_CM_REJ_STALE_CONN);

    /// Names the reason.
    pub fn describe(self) -> &'static CStr {
        // SAFETY: The function returns a static string for any number.
        unsafe { CStr::from_char_ptr(bindings::ibcm_reject_msg(self.0 as c_int)) }
    }
}

/// Receives the events of an [`IbCmId`].
pub trait Handler: Send + Sync + 'static {
    /// Handles one event. May sleep. The events of an identifier come one at a time.
    fn ib_event(this: &Arc<Self>, event: Event<'_>);
}

/// What a REQ or SIDR_REQ is sent to, and how persistently.
pub struct Target<'a> {
    /// The path that the message takes.
    pub path: PathRec,
    /// The entry of the GID table to send from.
    pub source: Option<&'a GidEntry>,
    /// The service to ask for.
    pub service_id: u64,
    /// How long either side may take to answer, as x in 4.096 µs × 2^x.
    pub response_timeout: u8,
    /// How often an unanswered message is sent again.
    pub retries: u8,
}

/// The local end of a connection, as a REQ or REP describes it.
pub struct Offer<'a> {
    /// The consumer's proposal.
    pub param: ConnParam<'a>,
    /// The first PSN that the peer is to send.
    pub psn: u32,
    /// The vendor options.
    pub ece: Ece,
}

/// The milliseconds that the connection manager makes of 4.096 µs × 2^`exponent`.
fn milliseconds(exponent: u8) -> u64 {
    1 << exponent.min(63).saturating_sub(8)
}

/// An identifier. Dropping it ends its connection and waits for its handler.
///
/// # Invariants
///
/// `raw` is a live identifier that this value owns. If it has a context, that is `handler`.
pub struct IbCmId {
    raw: NonNull<bindings::ib_cm_id>,
    handler: Option<Arc<dyn Send + Sync>>,
}

// SAFETY: Any thread may destroy an identifier.
unsafe impl Send for IbCmId {}
// SAFETY: The connection manager locks an identifier in each call.
unsafe impl Sync for IbCmId {}

impl IbCmId {
    /// Creates an idle identifier.
    pub fn new<T: Handler>(device: &Device, handler: Arc<T>) -> Result<Self> {
        let context = Arc::as_ptr(&handler).cast_mut().cast();
        // SAFETY: The device is alive, and the context stays alive until `drop`.
        let raw =
            unsafe { bindings::ib_create_cm_id(device.as_raw(), Some(dispatch::<T>), context) };
        Ok(Self {
            raw: NonNull::new(from_err_ptr(raw)?).ok_or(ENOMEM)?,
            handler: Some(handler),
        })
    }

    /// Has requests for a service passed to `L`. Such listeners may overlap.
    pub fn listen<L: Listener>(device: &Device, service_id: u64) -> Result<Self> {
        let handler: bindings::ib_cm_handler = Some(request::dispatch::<L>);
        // SAFETY: The device is alive, and the handler needs no context.
        let raw =
            unsafe { bindings::ib_cm_insert_listen(device.as_raw(), handler, service_id.to_be()) };
        Ok(Self {
            raw: NonNull::new(from_err_ptr(raw)?).ok_or(ENOMEM)?,
            handler: None,
        })
    }

    pub(super) fn as_raw(&self) -> *mut bindings::ib_cm_id {
        self.raw.as_ptr()
    }

    /// Sends a REQ. `data_paths` are the inbound and the outbound path, if they are not the
    /// target's.
    #[inline]
    pub fn connect(
        &self,
        mut target: Target<'_>,
        mut data_paths: (Option<PathRec>, Option<PathRec>),
        qp_type: QpType,
        offer: &Offer<'_>,
    ) -> Result {
        let raw_path =
            |path: &mut Option<PathRec>| path.as_mut().map_or(ptr::null_mut(), PathRec::as_raw_mut);
        let (private_data, private_data_len) = raw_bytes(offer.param.private_data)?;
        let mut request = bindings::ib_cm_req_param {
            primary_path: target.path.as_raw_mut(),
            primary_path_inbound: raw_path(&mut data_paths.0),
            primary_path_outbound: raw_path(&mut data_paths.1),
            alternate_path: ptr::null_mut(),
            ppath_sgid_attr: target.source.map_or(ptr::null(), GidEntry::as_raw),
            service_id: target.service_id.to_be(),
            qp_num: offer.param.qp_num,
            qp_type: qp_type as u32,
            starting_psn: offer.psn,
            private_data,
            private_data_len,
            responder_resources: offer.param.responder_resources,
            initiator_depth: offer.param.initiator_depth,
            remote_cm_response_timeout: target.response_timeout,
            flow_control: offer.param.flow_control,
            local_cm_response_timeout: target.response_timeout,
            retry_count: offer.param.retry_count,
            rnr_retry_count: offer.param.rnr_retry_count,
            max_cm_retries: target.retries,
            srq: offer.param.srq.into(),
            ece: offer.ece,
        };
        // SAFETY: The identifier and all that `request` points to are alive for the call.
        to_result(unsafe { bindings::ib_send_cm_req(self.as_raw(), &mut request) })
    }

    /// Sends a REP.
    #[inline]
    pub fn accept(&self, offer: &Offer<'_>) -> Result {
        let (private_data, private_data_len) = raw_bytes(offer.param.private_data)?;
        let mut reply = bindings::ib_cm_rep_param {
            qp_num: offer.param.qp_num,
            starting_psn: offer.psn,
            private_data,
            private_data_len,
            responder_resources: offer.param.responder_resources,
            initiator_depth: offer.param.initiator_depth,
            failover_accepted: 0,
            flow_control: offer.param.flow_control,
            rnr_retry_count: offer.param.rnr_retry_count,
            srq: offer.param.srq.into(),
            ece: offer.ece,
        };
        // SAFETY: The identifier and the private data are alive for the call.
        to_result(unsafe { bindings::ib_send_cm_rep(self.as_raw(), &mut reply) })
    }

    /// Sends an RTU.
    #[inline]
    pub fn confirm(&self) -> Result {
        // SAFETY: The identifier is alive.
        to_result(unsafe { bindings::ib_send_cm_rtu(self.as_raw(), ptr::null(), 0) })
    }

    /// Sends a REJ.
    pub fn reject(&self, reason: RejectReason, private_data: &[u8]) -> Result {
        // SAFETY: The identifier is alive.
        unsafe { reject(self.as_raw(), reason, &[], private_data) }
    }

    /// Has a repeat of the peer's last message answered with an MRA, which asks for more time.
    #[inline]
    pub fn prepare_mra(&self) {
        // SAFETY: The identifier is alive. The call fails only if the answer has been sent.
        unsafe { bindings::ib_prepare_cm_mra(self.as_raw()) };
    }

    /// Sends a DREQ.
    pub fn request_disconnect(&self) -> Result {
        // SAFETY: The identifier is alive.
        to_result(unsafe { bindings::ib_send_cm_dreq(self.as_raw(), ptr::null(), 0) })
    }

    /// Sends a DREP.
    pub fn confirm_disconnect(&self) -> Result {
        // SAFETY: The identifier is alive.
        to_result(unsafe { bindings::ib_send_cm_drep(self.as_raw(), ptr::null(), 0) })
    }

    /// Sends a SIDR_REQ, which asks for the queue pair of a datagram service.
    pub fn resolve(&self, mut target: Target<'_>, private_data: &[u8]) -> Result {
        let (private_data, private_data_len) = raw_bytes(private_data)?;
        let mut request = bindings::ib_cm_sidr_req_param {
            path: target.path.as_raw_mut(),
            sgid_attr: target.source.map_or(ptr::null(), GidEntry::as_raw),
            service_id: target.service_id.to_be(),
            timeout_ms: milliseconds(target.response_timeout).try_into()?,
            private_data,
            private_data_len,
            max_cm_retries: target.retries,
        };
        // SAFETY: The identifier and all that `request` points to are alive for the call.
        to_result(unsafe { bindings::ib_send_cm_sidr_req(self.as_raw(), &mut request) })
    }

    /// Sends a SIDR_REP that names a queue pair.
    pub fn accept_sidr(&self, param: &ConnParam<'_>, ece: Ece) -> Result {
        let reply = bindings::ib_cm_sidr_rep_param {
            status: bindings::ib_cm_sidr_status_IB_SIDR_SUCCESS,
            qp_num: param.qp_num,
            qkey: param.qkey,
            ece,
            ..Default::default()
        };
        self.answer_resolution(reply, param.private_data)
    }

    /// Sends a SIDR_REP that declines.
    pub fn reject_sidr(&self, private_data: &[u8]) -> Result {
        let reply = bindings::ib_cm_sidr_rep_param {
            status: bindings::ib_cm_sidr_status_IB_SIDR_REJECT,
            ..Default::default()
        };
        self.answer_resolution(reply, private_data)
    }

    fn answer_resolution(&self, mut reply: bindings::ib_cm_sidr_rep_param, data: &[u8]) -> Result {
        (reply.private_data, reply.private_data_len) = raw_bytes(data)?;
        // SAFETY: The identifier and the private data are alive, and `info` is null.
        to_result(unsafe { bindings::ib_send_cm_sidr_rep(self.as_raw(), &mut reply) })
    }

    /// Adds the attributes that move the connection's queue pair to the target of `update`.
    #[inline]
    pub fn complete<'a>(&'a self, update: &mut QpUpdate<'a>) -> Result {
        // SAFETY: The identifier is alive, and holds the source GIDs that it lends.
        unsafe {
            update.try_fill(|attr, mask| bindings::ib_cm_init_qp_attr(self.as_raw(), attr, mask))
        }
    }
}

impl Drop for IbCmId {
    fn drop(&mut self) {
        // SAFETY: `self` owns the identifier. The handler is released only after this has waited.
        unsafe { bindings::ib_destroy_cm_id(self.as_raw()) };
    }
}

/// # Safety
///
/// `id` must be alive.
unsafe fn reject(
    id: *mut bindings::ib_cm_id,
    reason: RejectReason,
    detail: &[u8],
    private_data: &[u8],
) -> Result {
    let (detail, detail_len) = raw_bytes(detail)?;
    let (data, len) = raw_bytes(private_data)?;
    // SAFETY: The identifier is alive, and both buffers are only read.
    to_result(unsafe {
        bindings::ib_send_cm_rej(id, reason.0, detail.cast_mut(), detail_len, data, len)
    })
}

/// # Safety
///
/// Only the connection manager may call this, for an [`IbCmId`] whose handler is a `T`.
unsafe extern "C" fn dispatch<T: Handler>(
    id: *mut bindings::ib_cm_id,
    event: *const bindings::ib_cm_event,
) -> c_int {
    // SAFETY: The event is valid for the call.
    if let Some(event) = unsafe { Event::from_raw(&*event) } {
        // SAFETY: The context is the `Arc` in the `IbCmId`, which waits for this call when dropped.
        let handler = unsafe { ArcBorrow::from_raw((*id).context.cast::<T>()) };
        T::ib_event(&handler.into(), event);
    }
    0
}
