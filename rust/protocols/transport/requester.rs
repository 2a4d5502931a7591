// SPDX-License-Identifier: GPL-2.0

//! The half of a QP that carries out its own send requests: their life from start to completion.
//!
//! A packet is always derived from a request and a sequence number, so sending one again needs no
//! state to be restored.

mod header;
mod offload;
mod pacer;
mod reads;
mod recovery;
mod response;
mod rtt;
mod timer;
mod transmit;
mod window;

use crate::{
    context::{
        Context,
        Failed, //
    },
    sequence::{
        self,
        Seq, //
    },
    settings::Settings,
    Cause,
    Counter,
    Culprit,
    Host,
    SendOp,
    SendSlot,
    SendWr,
    Snapshot,
    Status,
    Wait,
    MAX_MESSAGE_LEN, //
};
use offload::Offload;
use pacer::Pacer;
use reads::Reads;
use recovery::{
    OooResponses,
    Recovery, //
};
use roce::{
    Psn,
    SendExtra,
    Service, //
};
use rtt::Rtt;
use timer::Timer;
use window::Window;

/// How a request fails if the host denies it the use of its buffers.
const DENIED: (Status, Cause) = (Status::LocalProtection, Cause::MemoryUnavailable);

/// The requests run `oldest <= cursor <= admitted <= started`, with wrapping indices, and the
/// packets `unacked <= next <= sent <= tail` and `unacked <= executed <= sent`.
#[derive(Debug)]
pub(crate) struct Requester {
    /// The first request that is not completed.
    oldest: u32,
    /// The request of packet `next`, or an earlier one.
    cursor: u32,
    /// The first request that has no sequence numbers yet.
    admitted: u32,
    /// The first request that is not taken from the host yet.
    started: u32,

    /// The first packet that is not acknowledged, or whose response has not been placed.
    unacked: Seq,
    /// The responder is known to have executed all packets before this.
    executed: Seq,
    /// The packet to send next.
    next: Seq,
    /// The first packet that was never sent.
    sent: Seq,
    /// Just past the packets of the admitted requests.
    tail: Seq,
    /// The latest admitted request is a READ.
    after_read: bool,
    /// The packets sent since one asked for an acknowledgement.
    since_ack_request: u32,

    /// The first request that is known to fail.
    failure: Option<(u32, Status)>,
    wait: Wait,
    offload: Offload,
    pacer: Pacer,
    reads: Reads,
    recovery: Recovery,
    rtt: Rtt,
    timer: Timer,
    window: Window,
}

impl Requester {
    pub(crate) fn new() -> Self {
        let first = sequence::initial(Psn::default());
        Self {
            oldest: 0,
            cursor: 0,
            admitted: 0,
            started: 0,
            unacked: first,
            executed: first,
            next: first,
            sent: first,
            tail: first,
            after_read: false,
            since_ack_request: 0,
            failure: None,
            wait: Wait::Work,
            offload: Offload::default(),
            pacer: Pacer::default(),
            reads: Reads::default(),
            recovery: Recovery::default(),
            rtt: Rtt::default(),
            timer: Timer::default(),
            window: Window::new(),
        }
    }

    pub(crate) fn set_psn(&mut self, psn: Psn) {
        if self.started() == 0 {
            // Numbers only grow, since other parts remember some.
            self.restart_at(((self.tail >> 24) << 24) + sequence::initial(psn));
        }
    }

    /// Returns the number of requests that are started and not completed.
    #[inline]
    pub(crate) fn started(&self) -> u32 {
        self.started.wrapping_sub(self.oldest)
    }

    pub(crate) fn snapshot(&self, settings: &Settings, receive_psn: Psn) -> Snapshot {
        Snapshot {
            unacked_psn: sequence::psn(self.unacked),
            send_psn: sequence::psn(self.sent),
            receive_psn,
            started: self.started(),
            window: self.window.size(&settings.config),
            rtt: self.rtt.smoothed(),
            min_rtt: self.rtt.min(),
            timeouts: self.timer.timeouts(),
            wait: self.wait,
        }
    }

    /// Runs the timers and sends what is due. New requests are taken only if `may_start`.
    #[inline]
    pub(crate) fn poll<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        may_start: bool,
    ) -> Result<(), Failed> {
        if self.recovery.ooo != OooResponses::Empty {
            self.resume_responses(cx);
        }
        if self
            .expiry(cx.settings)
            .is_some_and(|expiry| cx.now >= expiry)
        {
            self.expire(cx);
        }
        let was_paused = self.wait == Wait::Pacing && self.is_at_rest();
        self.wait = match self.send_due(cx, may_start) {
            Ok(()) => Wait::Work,
            Err(wait) => wait,
        };
        // The pause was not the peer's silence, even if the host now holds the packet up.
        if was_paused && self.wait != Wait::Pacing {
            self.timer.restart(cx.now);
        }
        match self.failure {
            Some((index, status)) if index == self.oldest => {
                self.complete(cx.host, status);
                Err(Failed)
            }
            _ => Ok(()),
        }
    }

    /// Returns whether a request has yet to be sent.
    #[inline]
    pub(crate) fn has_unsent<H: Host>(&mut self, cx: &mut Context<'_, H>) -> bool {
        self.cursor != self.started || self.start(cx)
    }

    #[inline]
    pub(crate) fn is_recovering(&self) -> bool {
        self.recovery.is_active()
    }

    /// Completes requests as flushed, within the budget.
    pub(crate) fn flush<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        while cx.budget > 0 && (self.started() != 0 || self.start(cx)) {
            self.complete(cx.host, Status::Flushed);
            cx.spend(1);
        }
    }

    /// Makes an unreliable QP ready to send again after a failed request.
    pub(crate) fn resume(&mut self, host: &mut impl Host) {
        while self.started() != 0 {
            self.complete(host, Status::Flushed);
        }
        (self.cursor, self.admitted, self.failure) = (self.oldest, self.oldest, None);
        self.restart_at(self.sent);
    }

    fn restart_at(&mut self, seq: Seq) {
        (self.unacked, self.executed, self.next, self.sent, self.tail) = (seq, seq, seq, seq, seq);
    }

    #[inline]
    fn start<H: Host>(&mut self, cx: &mut Context<'_, H>) -> bool {
        let found = cx.host.start_send(self.started);
        self.started = self.started.wrapping_add(found.into());
        found
    }

    /// Gives the next started request its sequence numbers, or executes it if it is local.
    #[inline]
    fn admit<H: Host>(&mut self, cx: &mut Context<'_, H>) -> Result<(), Wait> {
        let (index, mtu) = (self.admitted, cx.mtu());
        let Some(slot) = cx.host.send_slot(index) else {
            return Err(missing_slot(cx.host));
        };
        let wr = &slot.wr;
        let revokes = wr.op == SendOp::Local { revokes: true };
        let is_read = matches!(wr.op, SendOp::Read(_));
        let follows_read = self.after_read && self.unacked < self.tail && !is_read;
        // A fence waits for earlier READs and atomics (IBA 10.8.3.3), and a local invalidation for
        // all earlier requests (IBA 10.6.5.1).
        if (wr.fence && !self.reads.is_empty())
            || (follows_read && cx.settings.config.fence_reads)
            || (revokes && self.oldest != index)
        {
            return Err(Wait::Fence);
        }
        let packets = match (check(cx.settings.service, wr), &wr.op) {
            (Err(failure), _) => return Err(self.fail(cx, index, failure)),
            (_, SendOp::Local { .. }) => 0,
            (_, SendOp::Datagram { .. }) if wr.len <= mtu.bytes() => 1,
            (_, SendOp::Datagram { .. }) if cx.settings.config.strict => {
                return Err(self.fail(cx, index, (Status::LocalLength, Cause::DatagramTooLong)))
            }
            // An oversized datagram vanishes without an error (IBA C10-93.1.1).
            (_, SendOp::Datagram { .. }) => 0,
            (_, SendOp::Send(_) | SendOp::Write(..) | SendOp::Read(_)) => mtu.packets(wr.len),
            _ => 1,
        };
        (slot.first, slot.end) = (self.tail, self.tail + Seq::from(packets));
        (self.tail, self.after_read) = (slot.end, is_read);
        if matches!(slot.wr.op, SendOp::Local { .. }) {
            let outcome = cx.host.execute_local(index);
            outcome.map_err(|failure| self.fail(cx, index, failure))?;
        }
        self.admitted = index.wrapping_add(1);
        if packets == 0 {
            cx.spend(1);
            self.retire(cx);
        }
        Ok(())
    }

    /// Marks request `index` as failed, unless an earlier one is.
    #[cold]
    fn fail<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        index: u32,
        (status, cause): (Status, Cause),
    ) -> Wait {
        let age = |index: u32| index.wrapping_sub(self.oldest);
        if self
            .failure
            .is_none_or(|(known, _)| age(index) < age(known))
        {
            self.failure = Some((index, status));
            cx.host.note_failure(Culprit::Send(index), cause);
        }
        Wait::Failure
    }

    #[inline]
    fn has_failed(&self, index: u32) -> bool {
        matches!(self.failure, Some((failed, _)) if failed == index)
    }

    /// Moves `unacked` over executed packets that have no response, and completes requests.
    #[inline]
    fn retire<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        while self.oldest != self.admitted && !self.has_failed(self.oldest) {
            let Some(slot) = cx.host.send_slot(self.oldest) else {
                missing_slot(cx.host);
                break;
            };
            let has_response = slot.wr.op.has_response();
            if !has_response {
                self.unacked = self.executed.min(slot.end);
            }
            if self.unacked < slot.end {
                break;
            }
            if has_response {
                self.reads.finish_request();
            } else if matches!(slot.wr.op, SendOp::Send(_) | SendOp::Datagram { .. }) {
                cx.count(Counter::Sends);
            }
            self.complete(cx.host, Status::Success);
        }
        self.next = self.next.max(self.unacked);
    }

    #[inline]
    fn complete(&mut self, host: &mut impl Host, status: Status) {
        host.complete_send(self.oldest, status);
        if self.cursor == self.oldest {
            self.cursor = self.cursor.wrapping_add(1);
        }
        self.oldest = self.oldest.wrapping_add(1);
    }

    /// Finds the admitted request that packet `seq` belongs to, searching from request `from`.
    fn find<H: Host>(
        &self,
        cx: &mut Context<'_, H>,
        from: u32,
        seq: Seq,
    ) -> Option<(u32, SendSlot)> {
        (0..self.admitted.wrapping_sub(from).min(self.started()))
            .map(|step| from.wrapping_add(step))
            .find_map(|index| {
                cx.host
                    .send_slot(index)
                    .filter(|slot| seq < slot.end)
                    .map(|slot| (index, *slot))
            })
    }

    /// Finds the request of a packet that has been sent and is not acknowledged.
    fn find_outstanding<H: Host>(
        &self,
        cx: &mut Context<'_, H>,
        seq: Seq,
    ) -> Option<(u32, SendSlot)> {
        let found = self.find(cx, self.oldest, seq);
        if found.is_none() {
            cx.host
                .impossible("an outstanding packet belongs to no request");
        }
        found
    }
}

/// Reports that the host has lost a started request, and returns what the requester then waits for.
#[cold]
fn missing_slot(host: &mut impl Host) -> Wait {
    host.impossible("a started send request has no slot");
    Wait::Host
}

/// Checks that a QP of this service can carry out `wr`.
#[inline]
fn check(service: Service, wr: &SendWr) -> Result<(), (Status, Cause)> {
    let offered = match wr.op {
        SendOp::Invalid(status, cause) => return Err((status, cause)),
        SendOp::Local { .. } => return Ok(()),
        SendOp::Datagram { .. } => service == Service::Ud,
        SendOp::Send(SendExtra::None | SendExtra::Immediate(_)) | SendOp::Write(..) => {
            service != Service::Ud
        }
        _ => service == Service::Rc,
    };
    match wr.op {
        _ if !offered => Err((Status::LocalQpOperation, Cause::WrongQpType)),
        SendOp::Atomic(..) if wr.len < 8 => Err((Status::LocalLength, Cause::AtomicBufferTooShort)),
        SendOp::Atomic(..) | SendOp::Flush(..) => Ok(()),
        _ if wr.len > MAX_MESSAGE_LEN => Err((Status::LocalLength, Cause::RequestTooLong)),
        _ => Ok(()),
    }
}
