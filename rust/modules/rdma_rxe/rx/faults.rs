// SPDX-License-Identifier: GPL-2.0

//! The faults that root injects into packets. They strike on arrival, where all paths meet.

use super::{
    input::Intake,
    out_of_order::Queue,
    payload::Payload, //
};
use crate::{
    clock,
    counter::Counter,
    fault::{
        self,
        rule::Action, //
    },
    kind::Kind, //
};
use roce::{
    Header,
    Qpn, //
};
use support::span::SpanMut;
use transport::{
    Duration,
    Run, //
};

const ACTIONS: &[Action] = &[
    Action::DropPacket,
    Action::DelayPacket,
    Action::DuplicatePacket,
];

impl Intake<'_, '_> {
    /// Like [`Intake::deliver`], but one packet at a time, so that a rule can pick any.
    #[cold]
    pub(super) fn handle_with_faults(&mut self, run: &Run<Payload<'_>>) {
        if self.qp.hca.faults.is_port_down() {
            return self.output.count(Counter::DropInjected, run.count as usize);
        }
        let Some(kind) = self.kind_of(run) else {
            return self.deliver(run);
        };
        let len = run.len.checked_div(run.count).unwrap_or(0);
        for index in 0..run.count {
            let header = Header {
                psn: run.header.psn.after(index),
                ack_request: run.header.ack_request && index + 1 == run.count,
                ..run.header
            };
            let payload = run.payload.after(index, len);
            self.handle_packet(
                kind,
                &Run {
                    header,
                    count: 1,
                    len,
                    payload,
                },
            );
        }
    }

    /// Of the datagrams for QP 1, rules know only those of the connection manager.
    fn kind_of(&self, run: &Run<Payload<'_>>) -> Option<Kind> {
        if self.qp.qpn() != Qpn::GSI {
            return Some(Kind::from(&run.header.op));
        }
        let mut mad = [0; Kind::MAD_PREFIX];
        let start = mad.get_mut(..Kind::MAD_PREFIX.min(run.len as usize))?;
        run.payload.cursor(0).copy_to(SpanMut::from(start)).ok()?;
        Kind::of_mad(mad)
    }

    fn handle_packet(&mut self, kind: Kind, packet: &Run<Payload<'_>>) {
        let hca = &self.qp.hca;
        let Some(rule) = fault::strike(hca, ACTIONS, self.qp.qpn().get(), kind) else {
            return self.deliver(packet);
        };
        match rule.action {
            Action::DuplicatePacket => (0..2).for_each(|_| self.deliver(packet)),
            Action::DelayPacket => {
                let due = clock::now() + Duration::from_micros(rule.delay.into());
                let queue = &mut self.context.resources.out_of_order;
                if queue.delay(hca, due, packet).is_none() {
                    self.output.count(transport::Counter::DropNotHeld, 1);
                }
            }
            _ => self.output.count(Counter::DropInjected, 1),
        }
    }

    /// Delivers the first of the delayed packets if it is due, and returns whether it was.
    #[inline]
    pub(crate) fn take_in_delayed(&mut self) -> bool {
        let queue = &mut self.context.resources.out_of_order;
        let is_due = queue.next_due().is_some_and(|due| due <= self.now);
        let packet = is_due.then(|| queue.take(Queue::Delayed)).flatten();
        packet.inspect(|packet| self.deliver(packet)).is_some()
    }
}
