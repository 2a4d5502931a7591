// SPDX-License-Identifier: GPL-2.0

//! Incoming REQ and SIDR_REQ messages.

use core::{
    mem::ManuallyDrop,
    ptr::NonNull, //
};

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    c::bytes,
    Device,
    GidEntry,
    PathRec,
    Port,
    QpType, //
};

use super::{
    Handler,
    IbCmId,
    RejectReason,
    REQ_DATA_LEN,
    SIDR_REQ_DATA_LEN, //
};
use crate::ffi::{
    bindings,
    ConnParam,
    Ece, //
};

/// Receives the requests for services that [`IbCmId::listen`] was called for.
pub trait Listener {
    /// Decides on a request. May sleep.
    ///
    /// A request that is not [adopted](IbRequestId::adopt) is rejected. With `ENOMEM` it is dropped
    /// instead, so that the peer sends it again.
    fn request(request: &Request<'_>, request_id: &mut IbRequestId) -> Result;
}

/// What a REQ has beyond a SIDR_REQ.
pub struct Connection<'a> {
    /// The primary path, from this end.
    pub path: &'a PathRec,
    /// The alternate path.
    pub alternate_path: Option<&'a PathRec>,
    /// The first PSN that this end is to send.
    pub psn: u32,
    /// The vendor options.
    pub ece: Ece,
}

/// A request for a connection or for the queue pair of a datagram service.
pub struct Request<'a> {
    /// The port that it arrived at.
    pub port: Port<'a>,
    /// The entry of the GID table that it was sent to, if it has a global route.
    pub gid: Option<&'a GidEntry>,
    /// The partition.
    pub pkey: u16,
    /// The service that is asked for.
    pub service_id: u64,
    /// The kind of queue pair that this end needs.
    pub qp_type: QpType,
    /// The peer's proposal. A SIDR_REQ has only private data.
    pub param: ConnParam<'a>,
    /// The rest of a REQ.
    pub connection: Option<Connection<'a>>,
}

impl<'a> Request<'a> {
    /// # Safety
    ///
    /// `event` must report a REQ that arrived at `device`.
    #[inline]
    unsafe fn from_req(device: &'a Device, event: &'a bindings::ib_cm_event) -> Option<Self> {
        // SAFETY: A REQ comes with this member of the union, valid pointers in it, and this much
        // private data.
        let (request, path, alternate_path, gid, private_data) = unsafe {
            let request = &event.param.req_rcvd;
            (
                request,
                PathRec::from_raw(request.primary_path)?,
                PathRec::from_raw(request.alternate_path),
                GidEntry::from_raw(request.ppath_sgid_attr),
                bytes(event.private_data, REQ_DATA_LEN),
            )
        };
        Some(Self {
            port: device.port(request.port.into())?,
            gid,
            pkey: path.pkey(),
            service_id: path.service_id(),
            qp_type: QpType::from_raw(request.qp_type)?,
            param: ConnParam {
                private_data,
                responder_resources: request.responder_resources,
                initiator_depth: request.initiator_depth,
                flow_control: request.flow_control() as u8,
                retry_count: request.retry_count() as u8,
                // SAFETY: The function only reads the request.
                rnr_retry_count: unsafe { bindings::cma_request_rnr_retry_count(request) },
                // SAFETY: The function only reads the request.
                srq: unsafe { bindings::cma_request_srq(request) },
                qp_num: request.remote_qpn,
                qkey: 0,
            },
            connection: Some(Connection {
                path,
                alternate_path,
                psn: request.starting_psn,
                ece: request.ece,
            }),
        })
    }

    /// # Safety
    ///
    /// `event` must report a SIDR_REQ that arrived at `device`.
    unsafe fn from_sidr_req(device: &'a Device, event: &'a bindings::ib_cm_event) -> Option<Self> {
        // SAFETY: A SIDR_REQ comes with this member of the union, a valid or null GID entry, and
        // this much private data.
        let (request, gid, private_data) = unsafe {
            let request = &event.param.sidr_req_rcvd;
            let gid = GidEntry::from_raw(request.sgid_attr);
            (request, gid, bytes(event.private_data, SIDR_REQ_DATA_LEN))
        };
        Some(Self {
            port: device.port(request.port.into())?,
            gid,
            pkey: request.pkey,
            service_id: u64::from_be(request.service_id),
            qp_type: QpType::Ud,
            param: ConnParam {
                private_data,
                ..Default::default()
            },
            connection: None,
        })
    }
}

/// The identifier that the connection manager has made for a [`Request`].
///
/// # Invariants
///
/// The handler for the request is running. Unless the identifier is `adopted`, it is alive.
pub struct IbRequestId {
    raw: NonNull<bindings::ib_cm_id>,
    adopted: bool,
}

impl IbRequestId {
    /// Takes the identifier over. It must not be dropped until the request has been handled.
    pub fn adopt<T: Handler>(&mut self, handler: Arc<T>) -> Result<IbCmId> {
        if core::mem::replace(&mut self.adopted, true) {
            return Err(EBUSY);
        }
        // SAFETY: The identifier is alive, and a handler may replace these fields.
        unsafe {
            (*self.raw.as_ptr()).context = Arc::as_ptr(&handler).cast_mut().cast();
            (*self.raw.as_ptr()).cm_handler = Some(super::dispatch::<T>);
        }
        // INVARIANT: `dispatch` now returns zero, so the connection manager leaves it to us.
        Ok(IbCmId {
            raw: self.raw,
            handler: Some(handler),
        })
    }

    /// Undoes [`Self::adopt`].
    pub fn give_back(&mut self, id: IbCmId) {
        if id.raw == self.raw {
            // The connection manager will destroy the identifier, and deliver no further event.
            ManuallyDrop::new(id).handler = None;
            self.adopted = false;
        }
    }

    /// Rejects the request with a reason of its own.
    pub fn reject(&mut self, reason: RejectReason, detail: &[u8]) -> Result {
        if self.adopted {
            return Err(EBUSY);
        }
        // SAFETY: By the type invariant the identifier is alive.
        unsafe { super::reject(self.raw.as_ptr(), reason, detail, &[]) }
    }
}

/// # Safety
///
/// Only the connection manager may call this, with the first event of a new identifier.
pub(super) unsafe extern "C" fn dispatch<L: Listener>(
    id: *mut bindings::ib_cm_id,
    event: *const bindings::ib_cm_event,
) -> c_int {
    // SAFETY: The identifier, its device and the event are valid for the call.
    let request = unsafe {
        let (device, event) = (Device::from_raw((*id).device), &*event);
        match event.event {
            bindings::ib_cm_event_type_IB_CM_REQ_RECEIVED => Request::from_req(device, event),
            bindings::ib_cm_event_type_IB_CM_SIDR_REQ_RECEIVED => {
                Request::from_sidr_req(device, event)
            }
            _ => None,
        }
    };
    let (Some(request), Some(raw)) = (request, NonNull::new(id)) else {
        return EINVAL.to_errno();
    };
    let mut request_id = IbRequestId {
        raw,
        adopted: false,
    };
    let result = L::request(&request, &mut request_id);
    if request_id.adopted {
        0
    } else {
        result.err().unwrap_or(ECONNREFUSED).to_errno()
    }
}
