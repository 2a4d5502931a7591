// SPDX-License-Identifier: GPL-2.0

//! The events that a consumer's handler is called with.

use core::{
    marker::PhantomData,
    ptr, //
};

use cm::{
    message::{
        Rep,
        Req,
        Service, //
    },
    Kind,
    Mad,
    Message, //
};
use kernel::pr_warn_once;
use rdma::{
    GidEntry,
    PathRec,
    QpType, //
};

use crate::ffi::bindings::*;

/// A listener, as its consumer knows it.
///
/// # Invariants
///
/// The pointer is to an id that the exported functions take, and that is held for `'a`.
pub struct Listener<'a>(pub(super) *mut ib_cm_id, pub(super) PhantomData<&'a ()>);

/// Where a request arrived.
pub struct Arrival<'a> {
    /// The listener that it is for.
    pub listener: Listener<'a>,
    /// The number of the port.
    pub port: u32,
    /// The partition key in the packet's header.
    pub pkey: u16,
}

/// What an event says of a message beyond its own fields. Each type uses only some of it.
#[derive(Default)]
pub struct Details<'a> {
    /// For a REQ or a SIDR_REQ.
    pub arrival: Option<Arrival<'a>>,
    /// For a REQ.
    pub primary: Option<PathRec>,
    /// For a REQ or a LAP.
    pub alternate: Option<PathRec>,
    /// The local GID, for a REQ, a SIDR_REQ or a SIDR_REP.
    pub source: Option<&'a GidEntry>,
    /// For a REP.
    pub service: Service,
}

/// Something that a consumer is told.
pub enum Event<'a> {
    /// A message has arrived. It comes as bytes, and as they were parsed.
    Received(&'a Mad, &'a Option<Message>, &'a mut Details<'a>),
    /// A message of this type got no reply in time.
    Unanswered(Kind),
    /// The connection stands without an RTU.
    Established,
    /// The QP may be used again.
    TimewaitOver,
}

impl Event<'_> {
    /// Returns the listener, if the event is a request.
    pub(super) fn listener(&self) -> Option<&Listener<'_>> {
        match self {
            Self::Received(_, _, details) => Some(&details.arrival.as_ref()?.listener),
            _ => None,
        }
    }

    /// Returns the C event, which points into `self`.
    pub(super) fn as_raw(&mut self) -> ib_cm_event {
        let mut raw = ib_cm_event::default();
        raw.event = match self {
            Self::Received(mad, message, details) => {
                raw.private_data = mad.private().as_ptr().cast_mut().cast();
                describe(mad, message, details, &mut raw.param)
            }
            Self::Unanswered(kind) => {
                raw.param.send_status = ib_wc_status_IB_WC_RESP_TIMEOUT_ERR;
                match kind {
                    Kind::Rep => ib_cm_event_type_IB_CM_REP_ERROR,
                    Kind::Dreq => ib_cm_event_type_IB_CM_DREQ_ERROR,
                    Kind::SidrReq => ib_cm_event_type_IB_CM_SIDR_REQ_ERROR,
                    _ => ib_cm_event_type_IB_CM_REQ_ERROR,
                }
            }
            Self::Established => ib_cm_event_type_IB_CM_USER_ESTABLISHED,
            Self::TimewaitOver => ib_cm_event_type_IB_CM_TIMEWAIT_EXIT,
        };
        raw
    }
}

impl Details<'_> {
    fn source(&self) -> *const ib_gid_attr {
        self.source.map_or(ptr::null(), GidEntry::as_raw)
    }

    fn arrival(&self) -> (*mut ib_cm_id, u8, u16) {
        self.arrival
            .as_ref()
            .map_or((ptr::null_mut(), 0, 0), |arrival| {
                (arrival.listener.0, arrival.port as u8, arrival.pkey)
            })
    }
}

fn raw_path(path: &mut Option<PathRec>) -> *mut sa_path_rec {
    path.as_mut().map_or(ptr::null_mut(), PathRec::as_raw_mut)
}

fn describe(
    mad: &Mad,
    message: &Option<Message>,
    details: &mut Details<'_>,
    param: &mut ib_cm_event__bindgen_ty_1,
) -> ib_cm_event_type {
    let modifier = mad.header().modifier;
    let info = mad.info().as_ptr().cast_mut().cast();
    // A peer may claim more information than a message has room for.
    let info_len = |claimed: u8| claimed.min(mad.info().len() as u8);
    match message {
        Some(Message::Req(req)) => {
            param.req_rcvd = describe_req(req, modifier, details);
            ib_cm_event_type_IB_CM_REQ_RECEIVED
        }
        Some(Message::Rep(rep)) => {
            param.rep_rcvd = describe_rep(rep, modifier, details.service);
            ib_cm_event_type_IB_CM_REP_RECEIVED
        }
        Some(Message::Mra(mra)) => {
            param.mra_rcvd.service_timeout = mra.service_timeout;
            ib_cm_event_type_IB_CM_MRA_RECEIVED
        }
        Some(Message::Rej(rej)) => {
            param.rej_rcvd = ib_cm_rej_event_param {
                reason: rej.reason.0.into(),
                ari: info,
                ari_length: info_len(rej.info_len),
            };
            ib_cm_event_type_IB_CM_REJ_RECEIVED
        }
        Some(Message::SidrReq(req)) => {
            let (listen_id, port, bth_pkey) = details.arrival();
            param.sidr_req_rcvd = ib_cm_sidr_req_event_param {
                listen_id,
                service_id: req.service_id.to_be(),
                sgid_attr: details.source(),
                bth_pkey,
                port,
                pkey: req.pkey,
            };
            ib_cm_event_type_IB_CM_SIDR_REQ_RECEIVED
        }
        Some(Message::SidrRep(rep)) => {
            param.sidr_rep_rcvd = ib_cm_sidr_rep_event_param {
                status: rep.status.into(),
                qkey: rep.qkey,
                qpn: rep.qpn,
                info,
                sgid_attr: details.source(),
                info_len: info_len(rep.info_len),
            };
            ib_cm_event_type_IB_CM_SIDR_REP_RECEIVED
        }
        Some(Message::Lap(_)) => {
            param.lap_rcvd.alternate_path = raw_path(&mut details.alternate);
            ib_cm_event_type_IB_CM_LAP_RECEIVED
        }
        Some(Message::Rtu(_)) => ib_cm_event_type_IB_CM_RTU_RECEIVED,
        Some(Message::Dreq(_)) => ib_cm_event_type_IB_CM_DREQ_RECEIVED,
        Some(Message::Drep(_)) => ib_cm_event_type_IB_CM_DREP_RECEIVED,
        Some(Message::Apr(_)) | None => {
            pr_warn_once!("BUG: a message is delivered that no machine accepts\n");
            ib_cm_event_type_IB_CM_APR_RECEIVED
        }
    }
}

/// What the sender calls local is remote here, and its initiator depth is this side's resources.
fn describe_req(req: &Req, attr_mod: u32, details: &mut Details<'_>) -> ib_cm_req_event_param {
    let (listen_id, port, bth_pkey) = details.arrival();
    let mut param = ib_cm_req_event_param {
        listen_id,
        bth_pkey,
        port,
        primary_path: raw_path(&mut details.primary),
        alternate_path: raw_path(&mut details.alternate),
        ppath_sgid_attr: details.source(),
        remote_ca_guid: req.guid.to_be(),
        remote_qkey: req.qkey,
        remote_qpn: req.qpn,
        qp_type: match req.service().unwrap_or_default() {
            Service::Rc => QpType::Rc,
            Service::Uc => QpType::Uc,
            Service::Xrc => QpType::XrcTarget,
        } as u32,
        starting_psn: req.psn,
        responder_resources: req.initiator_depth,
        initiator_depth: req.responder_resources,
        ece: rdma_ucm_ece {
            vendor_id: req.vendor_id,
            attr_mod,
        },
        ..Default::default()
    };
    param.set_local_cm_response_timeout(req.remote_response_timeout.into());
    param.set_remote_cm_response_timeout(req.local_response_timeout.into());
    param.set_flow_control(req.flow_control.into());
    param.set_retry_count(req.retry_count.into());
    // SAFETY: The struct is valid.
    unsafe {
        ib_cm_req_set_rnr_retry_count(&mut param, req.rnr_retry_count);
        ib_cm_req_set_srq(&mut param, req.srq);
    }
    param
}

fn describe_rep(rep: &Rep, attr_mod: u32, service: Service) -> ib_cm_rep_event_param {
    let mut param = ib_cm_rep_event_param {
        remote_ca_guid: rep.guid.to_be(),
        remote_qkey: rep.qkey,
        remote_qpn: rep.qpn_for(service),
        starting_psn: rep.psn,
        responder_resources: rep.initiator_depth,
        initiator_depth: rep.responder_resources,
        ece: rdma_ucm_ece {
            vendor_id: rep.vendor_id(),
            attr_mod,
        },
        ..Default::default()
    };
    param.set_target_ack_delay(rep.ack_delay.into());
    param.set_failover_accepted(rep.failover.into());
    param.set_flow_control(rep.flow_control.into());
    param.set_rnr_retry_count(rep.rnr_retry_count.into());
    param.set_srq(rep.srq.into());
    param
}
