// SPDX-License-Identifier: GPL-2.0

//! From the engine's word on a failure to its particulars, and on to those who ask.

use super::Host;
use crate::{
    counter::Counter,
    failure::{
        Detail,
        Failure,
        Sentence,
        Side,
        Subject, //
    },
    qp::state::{
        Qp,
        Resources, //
    }, //
};
use roce::{
    AtomicOp,
    Op, //
};
use transport::{
    Cause,
    Culprit,
    Status, //
};
use verbs::Operation;

fn own_verb(operation: &Operation) -> &'static str {
    match operation {
        Operation::Send(_) | Operation::Datagram { .. } => "SEND",
        Operation::Write(..) => "WRITE",
        Operation::Read(_) => "READ",
        Operation::CompareSwap(..) => "CMP_SWAP",
        Operation::FetchAdd(..) => "FETCH_ADD",
        Operation::AtomicWrite(..) => "ATOMIC_WRITE",
        Operation::Flush { .. } => "FLUSH",
        Operation::Invalidate(_) => "LOCAL_INV",
        Operation::Bind(_) => "BIND_MW",
        Operation::Register(_) => "REG_MR",
        Operation::Unknown => "a request",
    }
}

fn peer_verb(op: Op) -> &'static str {
    match op {
        Op::Send { .. } | Op::Datagram { .. } => "SEND",
        Op::Write { .. } => "WRITE",
        Op::Read(_) => "READ",
        Op::Atomic {
            op: AtomicOp::CompareSwap { .. },
            ..
        } => "CMP_SWAP",
        Op::Atomic { .. } => "FETCH_ADD",
        Op::AtomicWrite { .. } => "ATOMIC_WRITE",
        Op::Flush { .. } => "FLUSH",
        Op::ReadResponse { .. } | Op::Ack(_) | Op::AtomicAck { .. } | Op::Cnp => "packet",
    }
}

impl Qp {
    /// A kernel consumer's addresses are the kernel's, so nobody sees those.
    pub(in crate::qp) fn sentence<'a>(
        &self,
        failure: &'a Failure,
        is_privileged: bool,
    ) -> Sentence<'a> {
        Sentence {
            failure,
            shows_keys: is_privileged,
            shows_addresses: is_privileged && self.for_program,
        }
    }

    /// Blames the failure of `side` for breaking the QP, unless another has. Returns the cause.
    #[cold]
    pub(in crate::qp) fn blame(&self, resources: &mut Resources, side: Side) -> Option<Cause> {
        let failures = &mut *resources.failures;
        if let (None, Some(failure)) = (failures.first, failures.get(side)) {
            failures.first = Some(side);
            let text = self.sentence(&failure, true);
            let (device, qpn) = (&self.hca.core, self.qpn().get());
            verbs::explain::qp_error(device, qpn, failure.cause as u8, format_args!("{text}"));
            // Programs and kernel consumers end their connections that way.
            if failure.cause != Cause::MovedToError {
                self.count(resources, Counter::QpErrors);
            }
        }
        resources.failures.first().map(|first| first.cause)
    }
}

impl Host<'_, '_, '_> {
    #[cold]
    pub(super) fn record_failure(&mut self, culprit: Culprit, cause: Cause) {
        let resources = &mut *self.resources;
        let subject = match culprit {
            Culprit::Send(index) => resources
                .sends
                .request(index)
                .map_or(Subject::Qp, |(entry, _)| {
                    Subject::Send(own_verb(&entry.operation), entry.len.unwrap_or(0))
                }),
            Culprit::Request(op) => Subject::Peer(peer_verb(op)),
            Culprit::Response => Subject::Peer("READ"),
        };
        let (cause, detail) = match (cause, resources.keys.take_denial(&self.qp.hca)) {
            (Cause::MemoryUnavailable, Some(denial)) => (denial.cause, Detail::Memory(denial)),
            (Cause::ReceiveTooSmall, _) => {
                let lengths = resources
                    .receive
                    .buffers
                    .iter()
                    .map(|sge| u64::from(sge.len));
                (cause, Detail::Room(lengths.sum()))
            }
            _ => (cause, Detail::None),
        };
        let failure = Some(Failure {
            cause,
            subject,
            detail,
        });
        match culprit {
            Culprit::Send(_) => resources.failures.send = failure,
            Culprit::Request(_) | Culprit::Response => resources.failures.receive = failure,
        }
    }

    /// Returns the `vendor_err` of a request that ends with `status`, which is not success.
    #[cold]
    pub(super) fn vendor_error(&mut self, status: Status, is_send: bool) -> u8 {
        let resources = &mut *self.resources;
        let (send, receive) = (resources.failures.send, resources.failures.receive);
        let cause = match status {
            // All other reasons have been blamed by now.
            Status::Flushed => self.qp.blame(resources, Side::Receive),
            _ if is_send => self
                .qp
                .blame(resources, Side::Send)
                .and(send.map(|own| own.cause)),
            // A datagram that is too long fails its receive request, but not the QP.
            _ => receive.map(|own| own.cause),
        };
        cause.map_or(0, |cause| cause as u8)
    }
}
