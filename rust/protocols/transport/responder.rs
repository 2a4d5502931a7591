// SPDX-License-Identifier: GPL-2.0

//! The half of a QP that executes the peer's requests: their order, and their acknowledgement.

mod delay;
mod duplicates;
mod execute;
mod out_of_order;
mod pacer;
mod reply;
mod rnr;
mod unreliable;

use crate::{
    context::{
        earliest,
        Context,
        Failed, //
    },
    sequence::{
        self,
        Seq, //
    },
    Cause,
    Counter,
    Culprit,
    Event,
    Fault,
    Host,
    Instant,
    Refusal,
    Run,
    Source,
    Status, //
};
use delay::DelayedAck;
use duplicates::Duplicates;
use execute::{
    Message,
    Reject, //
};
use out_of_order::{
    GapTimer,
    OooRequests, //
};
use reply::ReplyQueue;
use rnr::Stall;
use roce::{
    Aeth,
    Nak,
    Op,
    Psn,
    Syndrome, //
};

/// What the requester knows about the packet that is expected next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Gap {
    /// Nothing is amiss.
    None,
    /// A later packet came first.
    Seen,
    /// A sequence NAK has said so.
    Reported,
    /// The packet came but could not be taken.
    NotReady,
    /// An RNR NAK has said so.
    NotReadyReported,
}

/// An error that ends the connection once the responses before it have left.
#[derive(Clone, Copy, Debug)]
struct Failure {
    nak: Nak,
    seq: Seq,
    event: Option<Event>,
}

#[derive(Debug)]
pub(crate) struct Responder {
    expected: Seq,
    msn: u32,
    message: Message,
    /// The capacity of the current receive request.
    receive: Option<u32>,
    /// Just past the latest SEND or WRITE packet. An ACK never names a packet that has a response
    /// of its own: C rxe would complete that request without its data.
    ack_end: Option<Seq>,
    ack_due: bool,
    delay: DelayedAck,
    duplicates: Option<Duplicates>,
    gap: Gap,
    ooo: OooRequests,
    gap_timer: GapTimer,
    stall: Option<Stall>,
    /// The key of the next unreliable packet to be held.
    arrivals: u64,
    failure: Option<Failure>,
    replies: ReplyQueue,
}

impl Responder {
    pub(crate) fn new() -> Self {
        Self {
            expected: sequence::initial(Psn::default()),
            msn: 0,
            message: Message::None,
            receive: None,
            ack_end: None,
            ack_due: false,
            delay: DelayedAck::default(),
            duplicates: None,
            gap: Gap::None,
            ooo: OooRequests::Empty,
            gap_timer: GapTimer::default(),
            stall: None,
            arrivals: 0,
            failure: None,
            replies: ReplyQueue::default(),
        }
    }

    pub(crate) fn set_psn(&mut self, psn: Psn) {
        self.expected = sequence::initial(psn);
    }

    pub(crate) fn psn(&self) -> Psn {
        sequence::psn(self.expected)
    }

    pub(crate) fn forget_replies(&mut self) {
        self.replies = ReplyQueue::default();
    }

    pub(crate) fn slow_down<H: Host>(&mut self, cx: &Context<'_, H>) {
        if cx.settings.config.pace_responses {
            self.replies.pacer.slow_down(cx.now);
        }
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let soon = self.replies.resume_at.or(self.delay.deadline());
        soon.or_else(|| {
            let late = earliest(self.gap_deadline(), self.stall.map(Stall::deadline));
            earliest(
                late,
                self.duplicates.as_ref().and_then(Duplicates::deadline),
            )
        })
    }

    #[inline]
    pub(crate) fn handle_request<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        run: &Run<H::Payload>,
    ) {
        if self.failure.is_some() {
            return cx.host.count(Counter::DropState, run.count);
        }
        if !cx.settings.is_reliable() {
            return self.handle_unreliable(cx, run);
        }
        self.delay.note_request();
        let seq = sequence::extend(run.header.psn, self.expected);
        if let Some(stall) = &mut self.stall {
            stall.note_request(cx, seq);
        }
        if seq > self.expected {
            self.handle_out_of_order(cx, run, seq);
        } else if seq + Seq::from(run.count) <= self.expected {
            self.handle_duplicate(cx, run, seq);
        } else {
            if let Some(duplicates) = &mut self.duplicates {
                self.ack_due |= duplicates.take_ack_request().is_some();
            }
            // A lone repair would ask for an ACK, so more packets are likely to follow.
            let expects_duplicates = self.ooo == OooRequests::BeyondGap && !run.header.ack_request;
            self.duplicates =
                expects_duplicates.then(|| Duplicates::at(seq + Seq::from(run.count), cx.now));
            self.accept(cx, run, seq);
        }
    }

    /// Sends responses, executes held requests and acknowledges.
    #[inline]
    pub(crate) fn poll<H: Host>(&mut self, cx: &mut Context<'_, H>) -> Result<(), Failed> {
        if self.duplicates.is_some() {
            self.ack_duplicates(cx);
        }
        if self.ooo != OooRequests::Empty || !self.replies.is_idle() || self.stall.is_some() {
            self.catch_up(cx);
            // Whatever acknowledges a later packet would make the responses seem lost.
            if !self.replies.is_idle() {
                return Ok(());
            }
        }
        if let Some(failure) = self.failure {
            return self.report_failure(cx, failure);
        }
        match self.gap {
            Gap::Seen if self.ooo == OooRequests::Empty || !self.can_resume(cx) => {
                self.report_gap(
                    cx,
                    Syndrome::Nak(Nak::Sequence),
                    Gap::Reported,
                    Counter::SequenceNakSent,
                );
            }
            Gap::NotReady => {
                let syndrome = Syndrome::NotReady(cx.settings.attributes.min_rnr_timer);
                self.report_gap(cx, syndrome, Gap::NotReadyReported, Counter::RnrNakSent);
            }
            _ => {}
        }
        if self.ack_due && !(self.may_delay(cx) && self.delay.should_delay(cx.now)) {
            self.acknowledge(cx, Source::None);
        }
        Ok(())
    }

    /// Notes that this side has sent a request, for the first time or as a repair.
    #[inline]
    pub(crate) fn note_answer<H: Host>(&mut self, cx: &mut Context<'_, H>, is_repair: bool) {
        self.send_delayed_ack(cx, Source::None);
        self.delay.note_answer(cx.now);
        if is_repair {
            self.delay.note_repair();
        }
    }

    #[inline]
    pub(crate) fn has_delayed_ack(&self) -> bool {
        self.delay.deadline().is_some()
    }

    /// Sends the ACK that is being held back, if any.
    #[inline]
    pub(crate) fn send_delayed_ack<H: Host>(&mut self, cx: &mut Context<'_, H>, source: Source) {
        if self.delay.release() {
            self.acknowledge(cx, source);
        }
    }

    #[inline]
    fn may_delay<H: Host>(&self, cx: &Context<'_, H>) -> bool {
        cx.settings.config.delay_acks
            && cx.settings.config.early_probes
            && cx.host.batches()
            && DelayedAck::suits(cx.settings.attributes.ack_timeout)
            && matches!(self.message, Message::None)
            && (self.gap, self.ooo) == (Gap::None, OooRequests::Empty)
    }

    #[inline]
    fn acknowledge<H: Host>(&mut self, cx: &mut Context<'_, H>, source: Source) {
        self.delay.release();
        if let Some(end) = self.ack_end {
            let ack = self.ack(Syndrome::Ack);
            self.ack_due = cx
                .transmit_bare(ack, sequence::psn(end - 1), source)
                .is_err();
        }
    }

    #[cold]
    fn ack_duplicates<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        let Some(duplicates) = &mut self.duplicates else {
            return;
        };
        let mut wants_full_ack = duplicates.take_repeat(cx.now);
        match duplicates.take_ack_request() {
            // C rxe fails on an ACK for an earlier packet while it misses part of a response.
            Some(end) if self.replies.has_any_from(cx, end) => wants_full_ack = true,
            Some(end) if duplicates.follows_gap() || self.ack_end == Some(end) => {
                self.ack_due = self.ack_due
                    || !self.replies.is_idle()
                    || !self.send_ack_or_nak(cx, Syndrome::Ack, end - 1);
            }
            _ => {}
        }
        // If the newest request has a response, the requester will come to it and ask again.
        self.ack_due |= wants_full_ack && self.ack_end == Some(self.expected);
    }

    /// Completes receive requests as flushed, within the budget.
    pub(crate) fn flush<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        self.fail_receive(cx, Status::Flushed);
        while cx.budget > 0 && cx.host.flush_receive() {
            cx.spend(1);
        }
    }

    /// Executes a run that starts at or before the expected packet and includes it.
    #[inline]
    fn accept<H: Host>(&mut self, cx: &mut Context<'_, H>, run: &Run<H::Payload>, seq: Seq) {
        // A READ takes effect when its response leaves, and nothing later should overtake it.
        if self.replies.has_unread()
            && !matches!(run.header.op, Op::Read(_))
            && self.stall(cx, run, seq)
        {
            return;
        }
        let outcome = match cx.host.refusal(&run.header.op) {
            None => self.execute(cx, run, sequence::span(seq, self.expected)),
            Some(refusal) => Err(Reject::Forced(refusal)),
        };
        match outcome {
            Ok(()) => self.gap = Gap::None,
            Err(reject) => self.refuse(cx, run, seq, reject),
        }
    }

    /// Moves past `count` packets of a SEND or WRITE.
    #[inline]
    fn advance<H: Host>(&mut self, cx: &mut Context<'_, H>, count: u32, ack_request: bool) {
        self.expected += Seq::from(count);
        if cx.settings.is_reliable() {
            self.ack_end = Some(self.expected);
            if ack_request && self.ack_due {
                cx.count(Counter::AckCoalesced);
            }
            self.ack_due |= ack_request;
        }
    }

    #[cold]
    fn refuse<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        run: &Run<H::Payload>,
        seq: Seq,
        reject: Reject,
    ) {
        let (nak, status, event) = match reject {
            Reject::Later if self.stall(cx, run, seq) => return,
            Reject::Later | Reject::NoReceive | Reject::Forced(Refusal::NotReady) => {
                // The requester starts over from this packet.
                self.purge_ooo(cx);
                self.gap = Gap::NotReady;
                return;
            }
            Reject::Invalid(..) | Reject::Forced(Refusal::Invalid) => (
                Nak::InvalidRequest,
                Status::RemoteInvalidRequest,
                Event::InvalidRequest,
            ),
            Reject::TooLong | Reject::BadReceive(Status::LocalLength, _) => (
                Nak::InvalidRequest,
                Status::LocalLength,
                Event::InvalidRequest,
            ),
            Reject::Denied | Reject::Forced(Refusal::Access) => (
                Nak::RemoteAccess,
                Status::LocalAccess,
                Event::AccessViolation,
            ),
            Reject::BadInvalidation => (
                Nak::RemoteAccess,
                Status::RemoteInvalidRequest,
                Event::AccessViolation,
            ),
            Reject::BadReceive(status, _) => (Nak::RemoteOperation, status, Event::Fatal),
            Reject::Forced(Refusal::Operation) => {
                (Nak::RemoteOperation, Status::General, Event::Fatal)
            }
        };
        reject.explain(cx.host, run.header.op);
        // An event reports the error only if no receive request can (IBA C9-222.1).
        let event = (!self.fail_receive(cx, status)).then_some(event);
        self.failure = Some(Failure {
            nak,
            seq: self.expected,
            event,
        });
        self.purge_ooo(cx);
    }

    /// Completes the current receive request in error, if there is one.
    fn fail_receive<H: Host>(&mut self, cx: &mut Context<'_, H>, status: Status) -> bool {
        self.receive
            .take()
            .inspect(|_| cx.host.complete_receive(Err(status)))
            .is_some()
    }

    #[cold]
    fn handle_duplicate<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        run: &Run<H::Payload>,
        seq: Seq,
    ) {
        cx.host.count(Counter::DuplicateRequest, run.count);
        if matches!(run.header.op, Op::Send { .. } | Op::Write { .. }) {
            let packets = seq..seq + Seq::from(run.count);
            // A duplicate is acknowledged again, and not executed (IBA C9-105).
            // Within a message the full ACK is harmless, and lets the requester skip ahead.
            self.duplicates =
                Duplicates::after(self.duplicates, packets, run.header.ack_request, cx.now)
                    .filter(|_| matches!(self.message, Message::None));
            self.ack_due |= self.duplicates.is_none();
            return;
        }
        self.duplicates = None;
        if !self.replies.replay(cx, &run.header.op, seq) {
            cx.count(Counter::DropStale);
        } else if self.ack_end.is_some_and(|end| end <= seq) {
            // The response implies the ACK, which must not follow it: see `ack_end`.
            self.ack_due = false;
        }
    }

    /// Alternates between responses and held requests until neither gets further.
    fn catch_up<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        if !cx.settings.is_reliable() {
            return self.resume_unreliable(cx);
        }
        self.expire_gap(cx);
        loop {
            if let Err((seq, fault)) = self.replies.transmit(cx) {
                self.forget_replies();
                self.purge_ooo(cx);
                let (nak, event, cause) = match fault {
                    Fault::Oversized => (Nak::RemoteOperation, None, Cause::OverRouteMtu),
                    _ => (
                        Nak::RemoteAccess,
                        Some(Event::AccessViolation),
                        Cause::MemoryUnavailable,
                    ),
                };
                cx.host.note_failure(Culprit::Response, cause);
                self.failure = Some(Failure { nak, seq, event });
            }
            if self.ooo == OooRequests::Empty || !self.resume(cx) {
                return self.watch_stall(cx);
            }
        }
    }

    #[cold]
    fn report_gap<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        syndrome: Syndrome,
        reported: Gap,
        counter: Counter,
    ) {
        if self.send_ack_or_nak(cx, syndrome, self.expected) {
            cx.count(counter);
            self.gap = reported;
            self.ack_due = false;
        }
    }

    #[cold]
    fn report_failure<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        failure: Failure,
    ) -> Result<(), Failed> {
        // While the link is busy the NAK waits for the next poll.
        if cx.settings.is_reliable()
            && !self.send_ack_or_nak(cx, Syndrome::Nak(failure.nak), failure.seq)
        {
            return Ok(());
        }
        if let Some(event) = failure.event {
            cx.host.event(event);
        }
        Err(Failed)
    }

    /// Sends an ACK or NAK. Returns `false` if the link is busy.
    #[inline]
    fn send_ack_or_nak<H: Host>(
        &self,
        cx: &mut Context<'_, H>,
        syndrome: Syndrome,
        seq: Seq,
    ) -> bool {
        cx.transmit_bare(self.ack(syndrome), sequence::psn(seq), Source::None)
            .is_ok()
    }

    #[inline]
    fn ack(&self, syndrome: Syndrome) -> Op {
        Op::Ack(Aeth {
            syndrome,
            msn: self.msn,
        })
    }
}
