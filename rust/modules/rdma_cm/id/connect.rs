// SPDX-License-Identifier: GPL-2.0

//! The first message of a connection.

use core::mem;

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::QpType;

use super::{
    bind,
    enter,
    guaranteed,
    qp,
    tasks::Task,
    CmaId,
    HandlerGuard,
    Locked,
    Phase, //
};
use crate::{
    ffi::{
        ib::{
            self,
            Offer,
            Target, //
        },
        record::Channel,
        trace::Step,
        ConnParam,
        Ece,
        Event,
        EventKind, //
    },
    header::{
        RequestData,
        Unfit, //
    },
    mtu::{
        self,
        SavedRequest, //
    }, //
};

/// How long either side may take to answer a message, as x in 4.096 µs × 2^x.
const RESPONSE_TIMEOUT: u8 = 20;

/// How often an unanswered message is sent again.
const RETRIES: u8 = 15;

/// The largest retry count of a queue pair, which has three bits.
const MAX_RETRY_COUNT: u8 = 7;

/// What this end offers in a REQ or REP.
pub(super) fn offer<'a>(state: &Locked<'_>, param: ConnParam<'a>) -> Offer<'a> {
    Offer {
        param: ConnParam {
            retry_count: param.retry_count.min(MAX_RETRY_COUNT),
            rnr_retry_count: param.rnr_retry_count.min(MAX_RETRY_COUNT),
            ..param
        },
        psn: state.psn,
        ece: state.ece,
    }
}

impl CmaId {
    /// Sends a request. `_handler` keeps its answer from being handled before this returns.
    pub(crate) fn connect(
        self: &Arc<Self>,
        _handler: &HandlerGuard<'_>,
        param: ConnParam<'_>,
        ece: Option<Ece>,
    ) -> Result {
        let mut state = self.record.lock();
        if !matches!(state.phase, Phase::RouteResolved) {
            return Err(self.wrong_phase(&state, "connect", "has resolved its route"));
        }
        state.ece = ece.unwrap_or(state.ece);
        let param = qp::settle_identity(&mut state, param);
        let port = self.port()?;
        let result = if port.has_ib_cm() {
            self.connect_ib(&mut state, param)
        } else if port.has_iw_cm() {
            self.connect_iwarp(&mut state, &param)
        } else {
            Err(self.fail(ENOSYS, fmt!("the port has no connection manager")))
        };
        match result {
            Ok(()) => enter(&mut state, Phase::Connection),
            Err(error) => {
                // Nothing was sent, so the channel has no callback to wait for.
                let channel = state.replace_channel(None);
                drop(state);
                drop(channel);
                return Err(error);
            }
        }
        Ok(())
    }

    fn connect_ib(self: &Arc<Self>, state: &mut Locked<'_>, param: ConnParam<'_>) -> Result {
        let (source, peer) = bind::addresses(state)?;
        let port = self.port()?;
        let channel = ib::IbCmId::new(port.device(), self.clone())?;
        let pending = self.register_request(state)?;
        let unfit = |unfit| match unfit {
            Unfit::Families => self.invalid(fmt!("an id with an IP address cannot reach a GID")),
            Unfit::Data { room } => self.too_much_data(param.private_data, room),
        };
        if self.is_datagram() {
            let data =
                RequestData::<{ ib::SIDR_REQ_DATA_LEN }>::new(source, peer, param.private_data)
                    .map_err(unfit)?;
            self.trace(Step::SendSidrReq);
            channel
                .resolve(self.target(state)?, data.as_slice())
                .map_err(|error| self.cannot_request(error))?;
        } else {
            let saved = SavedRequest {
                param: ConnParam {
                    private_data: &[],
                    ..param
                },
                data: RequestData::new(source, peer, param.private_data).map_err(unfit)?,
                has_fallen_back: false,
            };
            self.send_request(state, &channel, &saved)?;
            if port.is_roce() {
                state.request = Some(saved);
            }
        }
        state.pending = Some(pending);
        drop(state.replace_channel(Some(Channel::Ib(channel))));
        Ok(())
    }

    fn target<'a>(&self, state: &'a Locked<'_>) -> Result<Target<'a>> {
        Ok(Target {
            path: guaranteed(state.path(), "path")?,
            source: state.source_gid(),
            service_id: self
                .record
                .service_id(&guaranteed(state.destination(), "peer")?),
            response_timeout: RESPONSE_TIMEOUT,
            retries: RETRIES,
        })
    }

    fn send_request(
        &self,
        state: &Locked<'_>,
        channel: &ib::IbCmId,
        saved: &SavedRequest,
    ) -> Result {
        let param = ConnParam {
            private_data: saved.data.as_slice(),
            ..saved.param
        };
        let qp_type = match self.record.qp_type() {
            Some(kind @ (QpType::Rc | QpType::Uc | QpType::XrcInitiator)) => kind,
            _ => return Err(self.invalid(fmt!("qp_type must be RC, UC, UD or XRC_SEND"))),
        };
        self.trace(Step::SendReq);
        channel
            .connect(
                self.target(state)?,
                state.data_paths(),
                qp_type,
                &offer(state, param),
            )
            .map_err(|error| self.cannot_request(error))
    }

    /// Arranges to repeat a rejected request with a smaller MTU. Returns whether that can help.
    pub(super) fn fall_back(
        self: &Arc<Self>,
        state: &mut Locked<'_>,
        reason: ib::RejectReason,
        detail: &[u8],
    ) -> bool {
        if state.has_disconnected {
            return false;
        }
        let (Some(mut path), Some(saved)) = (state.path(), &mut state.request) else {
            return false;
        };
        if let Some(smaller) = mtu::fallback(&path, reason, detail) {
            saved.has_fallen_back = true;
            path.set_mtu(smaller as u8);
            state.set_path(&path);
        } else if reason != ib::RejectReason::STALE || !mem::take(&mut saved.has_fallen_back) {
            return false;
        }
        // The rejected channel cannot be dropped from within its own callback.
        self.schedule(Task::RepeatRequest);
        true
    }

    pub(super) fn repeat_request(self: &Arc<Self>) {
        let mut _rejected = None;
        self.report(|state| {
            let (Phase::Connection, Some(saved)) = (&state.phase, &state.request) else {
                return None;
            };
            if state.has_disconnected {
                let error = self.fail(ECONNABORTED, fmt!("the id was disconnected too early"));
                return Some(Event::failed(EventKind::ConnectError, error));
            }
            match self.send_again(state, saved) {
                Ok(channel) => {
                    _rejected = state.replace_channel(Some(Channel::Ib(channel)));
                    None
                }
                Err(error) => Some(Event::failed(EventKind::ConnectError, error)),
            }
        });
    }

    /// Uses a new channel, so that a late answer to the first request cannot be mistaken.
    fn send_again(
        self: &Arc<Self>,
        state: &Locked<'_>,
        saved: &SavedRequest,
    ) -> Result<ib::IbCmId> {
        let channel = ib::IbCmId::new(self.port()?.device(), self.clone())?;
        self.send_request(state, &channel, saved)?;
        Ok(channel)
    }
}
