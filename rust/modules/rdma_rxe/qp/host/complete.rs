// SPDX-License-Identifier: GPL-2.0

//! From the engine's verdicts to completions.

use super::Host;
use crate::{
    counter::Counter,
    cq::{
        CompletionQueue,
        Overflow, //
    },
    kind::Kind,
    rx::payload::Payload,
    word::Word, //
};
use roce::{
    ip::Addresses,
    SendExtra, //
};
use transport::{
    Received,
    ReceivedKind,
    Status, //
};
use verbs::{
    Completion,
    Extra,
    Opcode,
    Sender, //
};

#[inline]
fn verbs_status(status: Status) -> verbs::Status {
    match status {
        Status::Success => verbs::Status::Success,
        Status::LocalLength => verbs::Status::LocalLength,
        Status::LocalQpOperation => verbs::Status::LocalQpOperation,
        Status::LocalProtection => verbs::Status::LocalProtection,
        Status::Flushed => verbs::Status::Flushed,
        Status::WindowBind => verbs::Status::WindowBind,
        Status::BadResponse => verbs::Status::BadResponse,
        Status::LocalAccess => verbs::Status::LocalAccess,
        Status::RemoteInvalidRequest => verbs::Status::RemoteInvalidRequest,
        Status::RemoteAccess => verbs::Status::RemoteAccess,
        Status::RemoteOperation => verbs::Status::RemoteOperation,
        Status::RetryExceeded => verbs::Status::RetryExceeded,
        Status::RnrRetryExceeded => verbs::Status::RnrRetryExceeded,
        Status::Fatal => verbs::Status::Fatal,
        Status::General => verbs::Status::General,
    }
}

impl Host<'_, '_, '_> {
    #[inline]
    fn completion(&mut self, id: u64, opcode: Opcode, status: Status) -> Completion {
        Completion {
            id,
            qp: self.qp.identity,
            status: verbs_status(status),
            vendor_error: match status {
                Status::Success => 0,
                _ => self.vendor_error(status, !matches!(opcode, Opcode::Receive)),
            },
            opcode,
            len: 0,
            extra: Extra::None,
            sender: None,
        }
    }

    #[inline]
    fn report(&mut self, cq: &CompletionQueue, completion: &Completion, solicited: bool) {
        verbs::trace::completion(&self.qp.hca.core, self.qp.qpn().get(), || {
            let Completion {
                id,
                opcode,
                len,
                status,
                vendor_error,
                ..
            } = *completion;
            let name = Kind::from(opcode).name();
            (
                self.qp.public_id(id),
                name,
                len,
                status,
                vendor_error.into(),
            )
        });
        match cq.push(completion, solicited) {
            Ok(None) => (),
            Ok(notification) => self.output.notification = notification,
            Err(Overflow) => {
                self.output.count(Counter::CqOverflows, 1);
                self.output.outcome.completion_lost = true;
            }
        }
    }

    #[inline]
    pub(super) fn report_send(&mut self, status: Status) {
        if status != Status::Success {
            self.resources.lender.recall();
        }
        let is_reported = status != Status::Success || self.qp.signal_all;
        let Some((entry, visible)) = self.resources.sends.retire(is_reported) else {
            return;
        };
        let len = entry.len.unwrap_or(0);
        let opcode = entry.operation.opcode();
        let is_answered = !matches!(opcode, Opcode::Send | Opcode::Write);
        self.resources
            .cork
            .note_completion(len, is_answered, visible);
        if visible {
            let completion = Completion {
                len,
                ..self.completion(entry.id, opcode, status)
            };
            self.report(&self.qp.send_cq, &completion, false);
        }
    }

    #[inline]
    pub(super) fn report_receive(&mut self, result: Result<(Received, &Payload<'_>), Status>) {
        let status = result.map_or_else(|status| status, |_| Status::Success);
        let mut completion = self.completion(self.resources.receive.id, Opcode::Receive, status);
        if let Ok((message, payload)) = result {
            completion.len = message.len;
            completion.extra = match message.extra {
                SendExtra::None => Extra::None,
                SendExtra::Immediate(data) => Extra::Immediate(data),
                SendExtra::Invalidate(key) => Extra::Invalidate(key.0),
            };
            match message.kind {
                ReceivedKind::Send => (),
                ReceivedKind::Write => completion.opcode = Opcode::ReceiveWrite,
                ReceivedKind::Datagram(source) => {
                    completion.sender = payload.origin().map(|origin| Sender {
                        qpn: source.get(),
                        ipv6: matches!(origin.envelope.addresses, Addresses::V6(..)),
                        vlan: origin.vlan,
                    });
                }
            }
        }
        self.report(
            &self.qp.receive_cq,
            &completion,
            result.is_ok_and(|(message, _)| message.solicited),
        );
    }
}
