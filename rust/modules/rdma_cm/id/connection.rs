// SPDX-License-Identifier: GPL-2.0

//! A connection after its first message: accepting, rejecting, disconnecting, and its events.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    AhAttr,
    GidEntry, //
};

use super::{
    connect,
    enter,
    guaranteed,
    qp,
    CmaId,
    Locked,
    Phase, //
};
use crate::ffi::{
    ib::{
        self,
        RejectReason, //
    },
    record::Channel,
    trace::Step,
    ConnParam,
    Ece,
    Event,
    EventKind, //
};

impl CmaId {
    /// Accepts a request, or without `param`, the answer to one. A failure rejects it.
    pub(crate) fn accept(&self, param: Option<ConnParam<'_>>, ece: Option<Ece>) -> Result {
        let mut state = self.record.lock();
        if !matches!(state.phase, Phase::Connection) {
            return Err(self.wrong_phase(&state, "accept", "came with a request"));
        }
        state.ece = ece.unwrap_or(state.ece);
        let param = param.map(|param| qp::settle_identity(&mut state, param));
        let result = match (guaranteed(state.channel(), "channel")?, param) {
            (Channel::Ib(channel), _) if self.is_datagram() => {
                self.accept_sidr(&state, channel, param)
            }
            (Channel::Ib(channel), Some(param)) => self.reply(&state, channel, param),
            (Channel::Ib(channel), None) => self.confirm(&state, channel),
            (Channel::Iw(channel), Some(param)) => {
                self.ready_to_receive(&state, Some(&param)).and_then(|()| {
                    channel
                        .accept(&param)
                        .map_err(|error| self.cannot_answer(error, &[], 0))
                })
            }
            (Channel::Iw(_), None) => Err(self.invalid(fmt!("iWARP needs conn_param to accept"))),
        };
        state.established |= param.is_none() && result.is_ok();
        result.inspect_err(|_| self.abort(&state))
    }

    fn reply(&self, state: &Locked<'_>, channel: &ib::IbCmId, param: ConnParam<'_>) -> Result {
        self.ready_to_send(state, Some(&param))?;
        self.trace(Step::SendRep);
        channel
            .accept(&connect::offer(state, param))
            .map_err(|error| self.cannot_answer(error, param.private_data, ib::REP_DATA_LEN))
    }

    fn confirm(&self, state: &Locked<'_>, channel: &ib::IbCmId) -> Result {
        self.ready_to_send(state, None)?;
        self.trace(Step::SendRtu);
        channel
            .confirm()
            .map_err(|error| self.cannot_answer(error, &[], 0))
    }

    fn accept_sidr(
        &self,
        state: &Locked<'_>,
        channel: &ib::IbCmId,
        param: Option<ConnParam<'_>>,
    ) -> Result {
        let mut param = param.unwrap_or_default();
        match param.qkey {
            0 => param.qkey = self.qkey(state)?,
            chosen => self.agree_on_qkey(state, chosen)?,
        }
        param.qp_num = state.qp_num();
        self.trace(Step::SendSidrRep);
        channel
            .accept_sidr(&param, state.ece)
            .map_err(|error| self.cannot_answer(error, param.private_data, ib::SIDR_REP_DATA_LEN))
    }

    /// Gives up a connection that could not be completed. The first error is the one that counts.
    fn abort(&self, state: &Locked<'_>) {
        let _ = qp::flush(state);
        if let Some(channel) = state.channel() {
            let _ = self.decline(channel, RejectReason::CONSUMER, &[]);
        }
    }

    pub(crate) fn reject(&self, reason: RejectReason, private_data: &[u8]) -> Result {
        let state = self.record.lock();
        let Some(channel) = state.channel() else {
            return Err(self.wrong_phase(&state, "reject", "came with a request"));
        };
        let room = match channel {
            Channel::Ib(_) if self.is_datagram() => ib::SIDR_REP_DATA_LEN,
            Channel::Ib(_) => ib::REJ_DATA_LEN,
            Channel::Iw(_) => usize::MAX,
        };
        self.decline(channel, reason, private_data)
            .map_err(|error| self.cannot_answer(error, private_data, room))
    }

    fn decline(&self, channel: &Channel, reason: RejectReason, private_data: &[u8]) -> Result {
        match channel {
            Channel::Ib(channel) if self.is_datagram() => {
                self.trace(Step::SendSidrRep);
                channel.reject_sidr(private_data)
            }
            Channel::Ib(channel) => {
                self.trace(Step::SendRej);
                channel.reject(reason, private_data)
            }
            Channel::Iw(channel) => channel.reject(private_data),
        }
    }

    /// Starts to disconnect, or confirms that the peer has.
    pub(crate) fn disconnect(&self) -> Result {
        let mut state = self.record.lock();
        state.has_disconnected |= state.channel().is_some();
        match state.channel() {
            None => Err(self.wrong_phase(&state, "disconnect", "has a connection")),
            Some(Channel::Ib(channel)) => {
                qp::flush(&state)?;
                self.trace(Step::Disconnect);
                if channel.request_disconnect().is_ok() {
                    self.trace(Step::SentDreq);
                } else if channel.confirm_disconnect().is_ok() {
                    self.trace(Step::SentDrep);
                }
                Ok(())
            }
            Some(Channel::Iw(channel)) => {
                let channel = channel.clone();
                drop(state);
                self.trace(Step::Disconnect);
                channel
                    .disconnect()
                    .map_err(|error| self.fail(error, fmt!("iWARP has no connection to end")))
            }
        }
    }

    /// Keeps the peer from giving up while the consumer thinks about its message.
    pub(super) fn prepare_mra(&self, state: &Locked<'_>) {
        if let Some(Channel::Ib(channel)) = state.channel() {
            self.trace(Step::PrepareMra);
            channel.prepare_mra();
        }
    }

    /// Completes the connection of a kernel consumer. A user program must ready its queue pair.
    fn on_reply(&self, state: &mut Locked<'_>) -> Event<'static> {
        state.request = None;
        self.prepare_mra(state);
        match state.channel() {
            Some(Channel::Ib(channel)) if state.has_qp() => match self.confirm(state, channel) {
                Ok(()) => {
                    state.established = true;
                    Event::new(EventKind::Established)
                }
                Err(error) => {
                    self.abort(state);
                    Event::failed(EventKind::ConnectError, error)
                }
            },
            _ => Event::new(EventKind::ConnectResponse),
        }
    }

    /// The way to the queue pair that a SIDR_REP names.
    fn datagram_route(
        &self,
        state: &Locked<'_>,
        qkey: u32,
        source: Option<&GidEntry>,
    ) -> Result<AhAttr> {
        self.agree_on_qkey(state, qkey)?;
        AhAttr::from_path(self.port()?, &mut guaranteed(state.path(), "path")?, source)
            .map_err(|error| self.fail(error, fmt!("the route to the peer has gone")))
    }

    /// Acts on a message, and makes the consumer's event of it. That may borrow from `route`.
    fn on_message<'a>(
        self: &Arc<Self>,
        state: &mut Locked<'_>,
        message: ib::Event<'a>,
        route: &'a mut Option<AhAttr>,
    ) -> Option<Event<'a>> {
        use ib::Event::*;
        if matches!(state.phase, Phase::Connection) {
            if let Rejected { reason, detail, .. } = message {
                if !state.established && self.fall_back(state, reason, detail) {
                    return None;
                }
            }
            state.pending = None;
            self.explain_message(state, &message);
        }
        Some(match (&state.phase, message) {
            (Phase::Disconnected, TimewaitExit) => Event::new(EventKind::TimewaitExit),
            (Phase::Connection, Unanswered) => Event::failed(EventKind::Unreachable, ETIMEDOUT),
            (Phase::Connection, Accepted(param, ece)) => {
                self.on_reply(state).with_param(&param, ece)
            }
            (Phase::Connection, Established) => {
                state.established = true;
                Event::new(EventKind::Established)
            }
            // The C ib_cm passes a REJ on even now, when consumers wait only for a disconnection.
            (Phase::Connection, Rejected { .. }) if state.established => {
                enter(state, Phase::Disconnected);
                Event::new(EventKind::Disconnected)
            }
            (
                Phase::Connection,
                Rejected {
                    reason,
                    private_data,
                    ..
                },
            ) => {
                if !state.has_disconnected {
                    // The consumer hears of the rejection even if its queue pair is beyond help.
                    let _ = qp::flush(state);
                }
                Event::new(EventKind::Rejected)
                    .with_status(reason.0 as c_int)
                    .with_private_data(private_data)
            }
            (Phase::Connection, Disconnected(result)) => {
                enter(state, Phase::Disconnected);
                Event::with_result(EventKind::Disconnected, result)
            }
            (Phase::Connection, SidrAccepted { param, source }) => {
                match self.datagram_route(state, param.qkey, source) {
                    Ok(found) => Event::new(EventKind::Established).with_destination(
                        route.insert(found),
                        param.qp_num,
                        param.qkey,
                    ),
                    Err(error) => Event::failed(EventKind::AddressError, error),
                }
                .with_private_data(param.private_data)
            }
            (
                Phase::Connection,
                SidrRejected {
                    status,
                    private_data,
                },
            ) => Event::new(EventKind::Unreachable)
                .with_status(status)
                .with_private_data(private_data),
            _ => return None,
        })
    }
}

impl ib::Handler for CmaId {
    fn ib_event(this: &Arc<Self>, message: ib::Event<'_>) {
        let route = &mut None;
        this.report(move |state| this.on_message(state, message, route));
    }
}
