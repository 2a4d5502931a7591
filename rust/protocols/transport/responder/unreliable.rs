// SPDX-License-Identifier: GPL-2.0

//! The receiving side of UC and UD, which answer nothing and drop what they cannot use.

use super::{
    execute::{
        ensure,
        Message,
        Reject,
        BAD_OPCODE,
        BAD_ORDER, //
    },
    Failure,
    OooRequests,
    Responder, //
};
use crate::{
    context::Context,
    sequence,
    Cause,
    Counter,
    Host,
    OooQueue,
    ReceivedKind,
    Run,
    Status,
    GRH_LEN, //
};
use roce::{
    Nak,
    Op, //
};

impl Responder {
    pub(super) fn handle_unreliable<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        run: &Run<H::Payload>,
    ) {
        // Behind a page fault, packets queue up in the order of their arrival.
        if self.ooo != OooRequests::Empty || !self.consume(cx, run) {
            self.arrivals += 1;
            if !self.stall(cx, run, self.arrivals) {
                cx.host.count(Counter::DropNotHeld, run.count);
            }
        }
    }

    pub(super) fn resume_unreliable<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        while cx.budget > 0 && self.failure.is_none() {
            let order = cx.host.ooo_peek(OooQueue::Requests);
            let Some((order, run)) = order.zip(cx.host.ooo_dequeue(OooQueue::Requests)) else {
                self.ooo = OooRequests::Empty;
                return;
            };
            if !self.consume(cx, &run) {
                if self.stall(cx, &run, order) {
                    return;
                }
                cx.host.count(Counter::DropNotHeld, run.count);
            }
            cx.spend(run.count);
        }
    }

    /// Executes or drops a run. Returns `false` if it has to wait for the host.
    fn consume<H: Host>(&mut self, cx: &mut Context<'_, H>, run: &Run<H::Payload>) -> bool {
        let counter = match self.execute_unreliable(cx, run) {
            Ok(()) => return true,
            Err(Reject::Later) => return false,
            Err(reject @ Reject::BadReceive(status, _)) => {
                reject.explain(cx.host, run.header.op);
                self.fail_receive(cx, status);
                self.failure = Some(Failure {
                    nak: Nak::RemoteOperation,
                    seq: self.expected,
                    event: None,
                });
                return true;
            }
            Err(Reject::NoReceive) => Counter::DropNoReceive,
            Err(Reject::Invalid(counter, _)) => counter,
            Err(Reject::TooLong) => {
                // The other QPs of a shared queue would miss the request.
                if cx.settings.attributes.shares_receives {
                    Reject::TooLong.explain(cx.host, run.header.op);
                    self.fail_receive(cx, Status::RemoteInvalidRequest);
                }
                Counter::DropLength
            }
            Err(Reject::Denied | Reject::BadInvalidation | Reject::Forced(_)) => {
                Counter::DropAccess
            }
        };
        // The receive request, if one was taken, serves the next message.
        self.message = Message::None;
        cx.host.count(counter, run.count);
        true
    }

    fn execute_unreliable<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        run: &Run<H::Payload>,
    ) -> Result<(), Reject> {
        match run.header.op {
            Op::Datagram {
                qkey,
                source,
                immediate,
            } => {
                // IBA 9.6.1.4.1.
                ensure(
                    qkey == cx.settings.qkey(),
                    Reject::Invalid(Counter::DropQkey, Cause::BadOpcode),
                )?;
                let len = run.len.saturating_add(GRH_LEN);
                ensure(len <= self.receive_capacity(cx)?, Reject::TooLong)?;
                cx.host
                    .place_datagram(&run.payload, run.len)
                    .map_err(Reject::local)?;
                self.deliver(
                    cx,
                    run,
                    ReceivedKind::Datagram(source),
                    len,
                    immediate.into(),
                );
                Ok(())
            }
            Op::Send { position, .. } | Op::Write { position, .. } => {
                if position.starts() {
                    self.message = Message::None;
                    self.expected = sequence::initial(run.header.psn);
                }
                ensure(run.header.psn == self.psn(), BAD_ORDER)?;
                self.execute(cx, run, 0)
            }
            _ => Err(BAD_OPCODE),
        }
    }
}
