// SPDX-License-Identifier: GPL-2.0

//! What the engine asks of its QP.

mod complete;
mod failure;
mod memory;
mod start;
mod transmit;

use super::state::{
    Qp, //
    Resources,
};
use crate::{
    kind,
    memory::key::Claim,
    rx::{
        out_of_order::Queue,
        payload::Payload, //
    },
    tx::output::Output, //
};
use core::{
    marker::PhantomData,
    ops::Range, //
};
use kernel::sync::atomic::Release;
use roce::{
    AtomicOp,
    FlushScope,
    Key,
    Op,
    Psn,
    Qpn,
    Region, //
};
use transport::{
    Cause,
    Culprit,
    Event,
    Fault,
    OooQueue,
    Received,
    Refusal,
    Reply,
    Run,
    SendSlot,
    Source,
    Status, //
};
use verbs::{
    event::QpEvent,
    Access, //
};

/// A QP during a poll, for payloads that live for `'p`.
pub(crate) struct Host<'a, 'b, 'p> {
    qp: &'a Qp,
    resources: &'a mut Resources,
    output: &'a mut Output<'b>,
    _payload: PhantomData<Payload<'p>>,
}

impl<'a, 'b> Host<'a, 'b, '_> {
    #[inline]
    pub(crate) fn new(
        qp: &'a Qp,
        resources: &'a mut Resources,
        output: &'a mut Output<'b>,
    ) -> Self {
        Self {
            qp,
            resources,
            output,
            _payload: PhantomData,
        }
    }
}

impl<'p> transport::Host for Host<'_, '_, 'p> {
    type Payload = Payload<'p>;

    fn set_destination(&mut self, index: u32, dest: Qpn) -> Result<(), Status> {
        self.aim_link(index, dest).ok_or(Status::LocalQpOperation)
    }

    fn transmit(&mut self, run: &Run<Source>) -> Result<(), Fault> {
        self.send(run)?;
        verbs::trace::packet_out(&self.qp.hca.core, self.qp.qpn().get(), || {
            kind::describe(run)
        });
        Ok(())
    }

    #[inline]
    fn batches(&self) -> bool {
        self.resources.link.batches()
    }

    #[inline]
    fn offloads(&mut self) -> bool {
        let flow = self.resources.link.flow.as_mut();
        flow.is_some_and(|flow| flow.offloads(&self.qp.hca))
    }

    #[inline(always)]
    fn start_send(&mut self, index: u32) -> bool {
        self.take_send(index)
    }

    #[inline]
    fn send_slot(&mut self, index: u32) -> Option<&mut SendSlot> {
        self.resources.sends.slot(index)
    }

    fn execute_local(&mut self, index: u32) -> Result<(), (Status, Cause)> {
        self.change_keys(index)
    }

    fn place_response(
        &mut self,
        index: u32,
        offset: u32,
        payload: &Payload<'p>,
        part: Range<u32>,
    ) -> Result<(), Fault> {
        self.fill_send_buffers(index, offset, payload, part)
    }

    fn place_original(&mut self, index: u32, original: u64) -> Result<(), Fault> {
        let bytes = original.to_ne_bytes();
        self.fill_send_buffers(index, 0, &Payload::Plain(&bytes), 0..bytes.len() as u32)
    }

    fn complete_send(&mut self, _: u32, status: Status) {
        self.report_send(status);
    }

    #[inline(always)]
    fn start_receive(&mut self) -> Option<Result<u32, (Status, Cause)>> {
        self.take_receive()
    }

    #[inline]
    fn refusal(&mut self, op: &Op) -> Option<Refusal> {
        self.injected_refusal(op)
    }

    fn place_send(
        &mut self,
        offset: u32,
        payload: &Payload<'p>,
        part: Range<u32>,
    ) -> Result<(), Fault> {
        self.fill_receive_buffers(offset, payload, part)
    }

    fn place_datagram(&mut self, payload: &Payload<'p>, len: u32) -> Result<(), Fault> {
        let origin = payload.origin().ok_or(Fault::Denied)?;
        self.fill_datagram_buffers(
            &origin.envelope.global_route_header(origin.len),
            payload,
            len,
        )
    }

    fn complete_receive(&mut self, result: Result<(Received, &Payload<'p>), Status>) {
        self.report_receive(result);
    }

    fn flush_receive(&mut self) -> bool {
        let taken = self.qp.srq.is_none() && self.start_receive().is_some();
        if taken {
            self.report_receive(Err(Status::Flushed));
            self.output.outcome.receive_flushed = true;
        }
        taken
    }

    fn check_remote(&mut self, region: Region, access: transport::Access) -> bool {
        let claim = Claim::remote(self.qp.pd, region, Access(access.0));
        self.resources
            .keys
            .enter(&self.qp.hca, &claim, |_, _| Ok(()))
            .is_ok()
    }

    fn place_write(
        &mut self,
        target: Region,
        payload: &Payload<'p>,
        skip: u32,
    ) -> Result<(), Fault> {
        let claim = Claim::remote(self.qp.pd, target, Access::REMOTE_WRITE);
        self.resources
            .keys
            .enter(&self.qp.hca, &claim, |memory, offset| {
                payload.cursor(skip).place(memory, offset, target.len)
            })
    }

    fn atomic(&mut self, key: Key, address: u64, op: AtomicOp) -> Result<u64, Fault> {
        self.with_word(key, address, Access::REMOTE_ATOMIC, |word| {
            memory::apply(word, op)
        })
    }

    fn atomic_write(&mut self, key: Key, address: u64, value: [u8; 8]) -> Result<(), Fault> {
        self.with_word(key, address, Access::REMOTE_WRITE, |word| {
            word.store(u64::from_ne_bytes(value), Release)
        })
    }

    fn flush(&mut self, target: Region, scope: FlushScope) -> Result<(), Fault> {
        self.flush_memory(target, scope)
    }

    fn invalidate(&mut self, key: Key) -> bool {
        self.resources
            .keys
            .invalidate(&self.qp.hca, self.qp.pd, key.0)
            .is_ok()
    }

    fn awaits_memory(&self) -> bool {
        self.resources.keys.paging.is_busy() || self.resources.keys.written_back != 0
    }

    #[inline]
    fn replies(&mut self) -> &mut [Reply] {
        &mut self.resources.replies
    }

    fn ooo_enqueue(&mut self, queue: OooQueue, order: u64, run: &Run<Payload<'p>>) -> bool {
        self.resources
            .out_of_order
            .keep(&self.qp.hca, Queue::Engine(queue), order, run)
            .is_some()
    }

    #[inline]
    fn ooo_peek(&mut self, queue: OooQueue) -> Option<u64> {
        self.resources.out_of_order.first(Queue::Engine(queue))
    }

    fn ooo_dequeue(&mut self, queue: OooQueue) -> Option<Run<Payload<'p>>> {
        self.resources.out_of_order.take(Queue::Engine(queue))
    }

    fn note_failure(&mut self, culprit: Culprit, cause: Cause) {
        self.record_failure(culprit, cause);
    }

    fn event(&mut self, event: Event) {
        self.qp.events.raise(match event {
            Event::Established => QpEvent::Established,
            Event::SendQueueDrained => QpEvent::Drained,
            Event::InvalidRequest => QpEvent::InvalidRequest,
            Event::AccessViolation => QpEvent::AccessViolation,
            Event::Fatal => QpEvent::Fatal,
            Event::LastReceiveReached if self.qp.srq.is_some() => QpEvent::LastReceiveReached,
            Event::LastReceiveReached => return,
        });
    }

    #[cold]
    fn impossible(&mut self, what: &'static str) {
        kernel::pr_warn_once!("BUG: QP {}: {what}\n", self.qp.qpn().get());
    }

    #[inline(always)]
    fn count(&mut self, counter: transport::Counter, amount: u32) {
        self.output.count(counter, amount as usize);
    }

    fn note_resent(&mut self, psn: Psn, count: u32) {
        verbs::trace::resend(&self.qp.hca.core, self.qp.qpn().get(), || {
            (psn.get(), count)
        });
        self.count(transport::Counter::Resent, count);
    }
}
