// SPDX-License-Identifier: GPL-2.0

//! Where work begins: it is traced, and may meet an injected fault.

use super::Host;
use crate::{
    fault::{
        self,
        rule::{
            Action,
            Outcome, //
        }, //
    },
    kind::Kind,
    word::Word, //
};
use rdma::QpState;
use roce::{
    Op,
    Qpn, //
};
use transport::{
    Cause,
    Refusal,
    Status, //
};

impl Host<'_, '_, '_> {
    /// Starts the send request `index`, if there is one.
    #[inline]
    pub(super) fn take_send(&mut self, index: u32) -> bool {
        let qp = self.qp;
        if !self.resources.sends.start(&qp.hca) {
            return false;
        }
        verbs::trace::post(&qp.hca.core, qp.qpn().get(), || {
            let (id, kind, len) = self.describe_send(index);
            (qp.public_id(id), kind.name(), len)
        });
        if self.output.has_faults {
            self.spoil_send(index);
        }
        true
    }

    #[cold]
    fn describe_send(&self, index: u32) -> (u64, Kind, u32) {
        let request = self.resources.sends.request(index);
        request.map_or((0, Kind::Any, 0), |(entry, _)| {
            (
                entry.id,
                entry.operation.opcode().into(),
                entry.len.unwrap_or(0),
            )
        })
    }

    #[cold]
    fn spoil_send(&mut self, index: u32) {
        let (_, kind, _) = self.describe_send(index);
        if let Some(status) = self
            .injected(Action::FailRequest, kind)
            .and_then(Outcome::status)
        {
            self.resources.sends.spoil(index, status);
        }
    }

    /// Makes the next receive request the current one, and returns its room or how it fails.
    #[inline]
    pub(super) fn take_receive(&mut self) -> Option<Result<u32, (Status, Cause)>> {
        let (qp, receive) = (self.qp, &mut self.resources.receive);
        let taken = match &qp.srq {
            Some(srq) => srq.take(receive),
            None => (*qp.receives.lock()).as_mut()?.take(receive),
        }?;
        verbs::trace::post(&qp.hca.core, qp.qpn().get(), || {
            (
                qp.public_id(receive.id),
                Kind::Receive.name(),
                taken.unwrap_or(0),
            )
        });
        if self.output.has_faults {
            let outcome = self.injected(Action::FailRequest, Kind::Receive);
            if let Some(status) = outcome.and_then(Outcome::status) {
                return Some(Err((status, Cause::Injected)));
            }
        }
        Some(taken.map_err(|status| (status, Cause::MalformedReceive)))
    }

    /// A request of the peer counts once each time that its first packet is next in line.
    #[inline]
    pub(super) fn injected_refusal(&self, op: &Op) -> Option<Refusal> {
        match op {
            _ if !self.output.has_faults => None,
            Op::Send { position, .. } | Op::Write { position, .. } if !position.starts() => None,
            _ => self.injected(Action::RefuseRequest, op.into())?.refusal(),
        }
    }

    /// What is being flushed does not count. `ib_core` never brings back a QP 1 that has failed.
    #[cold]
    fn injected(&self, action: Action, kind: Kind) -> Option<Outcome> {
        let qp = self.qp;
        let is_working = self.resources.failures.first.is_none() && qp.state() != QpState::Error;
        if !is_working || qp.qpn() == Qpn::GSI {
            return None;
        }
        fault::strike(&qp.hca, &[action], qp.qpn().get(), kind).map(|rule| rule.outcome)
    }
}
