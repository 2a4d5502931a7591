// SPDX-License-Identifier: GPL-2.0

//! Finds out what was lost, and sends or requests it again.
//!
//! RoCE can only name the first missing packet, so gaps are found one at a time, at `unacked`.
//! A responder that holds what came after a gap answers the repair by acknowledging past it, or by
//! naming the next gap. One that discards acknowledges just the repair, and the requester then goes
//! back to resend everything. New packets keep flowing meanwhile.
//!
//! Going back N is what the specification has; selective repeat and probes are additions. There is
//! no reordering window as in RACK (RFC 8985): on a path that reorders, a gap waits for the probe.

mod backlog;
mod probe;

use super::{
    transmit::{
        run_end,
        TxFlags, //
    },
    Requester,
    Wait, //
};
use crate::{
    context::Context,
    sequence::{
        self,
        span,
        Seq, //
    },
    Counter,
    Host,
    Instant,
    OooQueue, //
};

/// At most two to this power gaps pass before selective repeat is tried again on a peer that
/// discards what is out of order.
const MAX_SELECTIVE_BACKOFF: u8 = 6;

/// How many gaps must turn out to be losses before a path no longer counts as one that reorders.
const REORDER_PERSIST: u8 = 3;

/// From this window on, a burst of losses is too long to be found by doubling.
const LARGE_WINDOW: u32 = 256;

/// Why packets are being sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    /// The responder misses packets of a SEND or WRITE.
    Data,
    /// The responder misses a READ, atomic or FLUSH request.
    RdAtomic,
    /// Responses are missing.
    Response,
    /// A tail loss probe: nothing has been heard for a while.
    Probe,
    /// The requester has gone back, and the ordinary path resends.
    GoBackN,
    /// The path reorders, so nothing is sent: the gap closes by itself, or a probe closes it.
    Reordering,
}

impl Cause {
    /// Whether this repairs a known gap, and just that.
    fn is_selective(self) -> bool {
        matches!(self, Self::Data | Self::RdAtomic | Self::Response)
    }
}

/// The packets `start..end`, which are being sent again. Until they are acknowledged, a report of a
/// gap among them is ignored.
#[derive(Clone, Copy, Debug)]
struct Repair {
    cause: Cause,
    start: Seq,
    /// The first that has yet to leave.
    next: Seq,
    end: Seq,
    /// The packets before this left ahead of the repair.
    recovery_point: Seq,
    time: Instant,
}

/// The state of the responses' out-of-order queue, which the host stores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum OooResponses {
    #[default]
    Empty,
    /// The responses wait for a missing one.
    BeyondGap,
    /// The first of them is next in line, but waits for a page fault or a poll.
    Stalled,
}

#[derive(Debug, Default)]
pub(super) struct Recovery {
    repair: Option<Repair>,
    /// The packet that the responder last said it misses.
    nak: Option<Seq>,
    /// Something has overtaken the response to packet `unacked`.
    overtaken: bool,
    pub(super) ooo: OooResponses,
    /// The packets before this are thought to have left the network.
    departed: Seq,
    /// The packets before this were outstanding when the requester last went back.
    go_back_point: Seq,
    /// Just past the oldest packets, which the last probe sent again.
    probed: Seq,
    /// Nothing had arrived before this silence but what the probes of the last one sent again.
    lives_on_probes: bool,
    /// The packets before the first of these have waited beyond a gap since the second.
    backlog: (Seq, Instant),
    /// How many packets the last ACK covered.
    last_acked: u32,
    /// How many gaps in a row began where the previous repair ended.
    adjacent_gaps: u8,
    /// While not zero, a gap is taken for reordering.
    reorder_persist: u8,
    /// How often in a row the peer has turned out to discard.
    selective_backoff: u8,
    /// How many more gaps are answered by going back at once.
    go_backs_left: u8,
    /// The last repair was of a request with a response, and the peer has not been seen to discard.
    testing_peer: bool,
}

impl Recovery {
    #[inline]
    pub(super) fn is_active(&self) -> bool {
        self.repair.is_some() || self.nak.is_some()
    }

    /// Whether packet `seq` was asked for before the repair, whose answer must then be behind it.
    pub(super) fn is_ahead_of_repair(&self, seq: Seq) -> bool {
        self.repair
            .is_some_and(|repair| repair.cause != Cause::Reordering && seq < repair.recovery_point)
    }

    pub(super) fn lives_on_probes(&self) -> bool {
        self.lives_on_probes
    }

    #[inline]
    pub(super) fn departed(&self) -> Seq {
        self.departed
    }

    #[inline]
    pub(super) fn note_progress(&mut self) {
        self.overtaken = false;
    }

    #[inline]
    pub(super) fn note_ack(&mut self, packets: u32, overtook: bool) {
        self.overtaken |= overtook;
        if self.repair.is_none() {
            self.last_acked = packets;
        }
    }

    /// The responder repeats its ACK for each request for one that it holds beyond a gap.
    pub(super) fn note_repeated_ack(&mut self, unacked: Seq, next: Seq) {
        if self
            .repair
            .is_some_and(|repair| repair.cause == Cause::Data)
        {
            self.departed =
                next.min(self.departed.max(unacked) + Seq::from(self.last_acked.max(1)));
        }
    }

    pub(super) fn note_nak(&mut self, seq: Seq, overtook: bool) {
        self.nak = Some(seq);
        self.overtaken |= overtook;
    }

    /// Takes note of a response that ends before `end` and could not be placed yet.
    pub(super) fn note_queued_response(&mut self, end: Seq, kept: Option<OooResponses>) {
        self.overtaken = true;
        self.ooo = kept.unwrap_or(self.ooo);
        if kept == Some(OooResponses::BeyondGap) {
            self.departed = self.departed.max(end);
        }
    }

    fn note_peer_discards(&mut self) {
        self.selective_backoff = MAX_SELECTIVE_BACKOFF.min(self.selective_backoff + 1);
        self.go_backs_left = (1 << self.selective_backoff) - 2;
        self.testing_peer = false;
    }
}

impl Requester {
    /// Concludes the current repair if it is answered, starts the next, and sends what is due.
    #[cold]
    pub(super) fn recover<H: Host>(&mut self, cx: &mut Context<'_, H>) -> Result<(), Wait> {
        let unacked = self.unacked;
        self.recovery.nak = self.recovery.nak.filter(|&seq| seq >= self.executed);
        let answered = self.recovery.repair.take_if(|repair| unacked >= repair.end);
        if let Some(repair) = answered {
            self.finish_repair(cx, &repair);
        }

        let recovery = &self.recovery;
        if recovery.repair.is_none() && recovery.ooo != OooResponses::Stalled && unacked < self.next
        {
            let misses_request = recovery.nak == Some(unacked);
            let misses_response = self.executed > unacked
                && (recovery.overtaken || unacked >= recovery.go_back_point);
            let will_probe =
                cx.settings.config.early_probes && cx.settings.attributes.ack_timeout != 0;
            let previous = answered.filter(|repair| repair.cause.is_selective());
            let misses = misses_request || misses_response;
            if misses && self.window.may_undo() {
                // The timeout was right, and all that followed is likely lost too.
                self.go_back_n_over(cx, self.next);
            } else if misses && recovery.reorder_persist != 0 && will_probe {
                self.start_repair(cx, Cause::Reordering, unacked + 1);
            } else if misses_request {
                self.repair_requests(cx, previous);
            } else if misses_response {
                self.repair_responses(cx);
            }
        }
        self.send_repair(cx)
    }

    fn finish_repair<H: Host>(&mut self, cx: &mut Context<'_, H>, repair: &Repair) {
        let took = cx.now - repair.time;
        // An answer that comes sooner than a round trip is not to the repair.
        let was_late = repair.cause.is_selective() && took < self.rtt.min() / 2;
        if (was_late || repair.cause == Cause::Reordering) && self.executed > repair.end {
            self.recovery.reorder_persist = REORDER_PERSIST;
            return cx.count(Counter::Reordered);
        }
        if !repair.cause.is_selective() {
            return;
        }
        self.rtt.note_repair(took);
        if repair.cause != Cause::Data {
            return;
        }
        if self.executed > repair.end {
            self.recovery.selective_backoff = 0;
        } else if self.recovery.nak.is_none() && repair.end < repair.recovery_point {
            // The responder has nothing beyond the repair. After a single packet that proves that
            // it discards, since it learnt of the gap from a later one.
            if repair.end == repair.start + 1 {
                self.recovery.note_peer_discards();
            }
            return self.go_back_n(cx);
        }
        self.recovery.departed = self.recovery.departed.max(repair.recovery_point);
    }

    /// Answers a NAK for packet `unacked`, which may be the answer to the `previous` repair.
    fn repair_requests<H: Host>(&mut self, cx: &mut Context<'_, H>, previous: Option<Repair>) {
        let Some((_, slot)) = self.find_outstanding(cx, self.unacked) else {
            return;
        };
        let (config, unacked) = (&cx.settings.config, self.unacked);
        let is_first = previous.is_none() && self.recovery.backlog.0 <= unacked;
        let recovery = &mut self.recovery;
        let adjacent = previous.filter(|repair| repair.end == unacked);
        recovery.adjacent_gaps = adjacent.map_or(0, |_| recovery.adjacent_gaps.saturating_add(1));
        if adjacent.is_some_and(|repair| repair.cause == Cause::RdAtomic) {
            recovery.note_peer_discards();
            return self.go_back_n(cx);
        }
        if core::mem::take(&mut recovery.testing_peer) {
            recovery.selective_backoff = 0;
        }

        // The length of a burst of losses is found by doubling.
        let (length, window) = (
            1 << recovery.adjacent_gaps.min(12),
            self.window.size(config),
        );
        self.note_loss(cx, length);
        if !config.selective_repeat && !config.early_probes {
            self.recovery.nak = None;
            self.retry(cx);
        } else if !config.selective_repeat || self.recovery.go_backs_left != 0 {
            self.recovery.go_backs_left = self.recovery.go_backs_left.saturating_sub(1);
            self.go_back_n(cx);
        } else if self.recovery.adjacent_gaps >= 2 && window >= LARGE_WINDOW {
            self.go_back_n_over(cx, self.next);
            self.slow_down(cx);
        } else if self.backlog_will_expire(cx, is_first) {
            // The responder will name each further gap just before it is filled.
            self.go_back_n_over(cx, self.next);
        } else if slot.wr.op.has_response() {
            let end = self.reads.part(&slot, unacked).end;
            self.start_repair(cx, Cause::RdAtomic, end);
            self.recovery.testing_peer = true;
            // A responder that discards gives itself away only by another NAK.
            self.resend_with_newest(cx, end);
        } else {
            let burst = if self.has_few_repairs(cx) {
                window / 4
            } else {
                0
            };
            let length = length.max(burst);
            self.start_repair(
                cx,
                Cause::Data,
                self.next.min(unacked + Seq::from(length.min(window))),
            );
        }
    }

    fn repair_responses<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        let end = cx
            .host
            .ooo_peek(OooQueue::Responses)
            .unwrap_or(self.executed);
        let lost = span(self.unacked, end);
        if cx.settings.config.selective_repeat {
            self.note_loss(cx, lost);
            let length = lost.clamp(1, self.window.size(&cx.settings.config));
            self.start_repair(cx, Cause::Response, self.unacked + Seq::from(length));
        } else {
            self.note_loss(cx, 1);
            self.go_back_n(cx);
        }
    }

    fn start_repair<H: Host>(&mut self, cx: &mut Context<'_, H>, cause: Cause, end: Seq) {
        let start = self.unacked;
        // An acknowledgement no longer tells which copy has arrived.
        if self.offload.is_outstanding(self.executed) {
            self.offload.revalidate(self.sent);
        }
        let next = if matches!(cause, Cause::GoBackN | Cause::Reordering) {
            end
        } else {
            start
        };
        self.recovery.repair = Some(Repair {
            cause,
            start,
            next,
            end,
            recovery_point: self.next,
            time: cx.now,
        });
        if cause != Cause::Reordering {
            self.timer.postpone_probe(cx.now);
            self.rtt.cancel();
        }
        if cause.is_selective() {
            cx.count(Counter::Repairs);
        }
    }

    /// Goes back to the oldest unacknowledged packet.
    pub(super) fn go_back_n<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        self.go_back_n_over(cx, self.unacked + 1);
    }

    /// Goes back, and ignores the gaps before `end`.
    fn go_back_n_over<H: Host>(&mut self, cx: &mut Context<'_, H>, end: Seq) {
        cx.count(Counter::GoBackN);
        self.recovery.backlog.0 = 0;
        self.window.note_go_back();
        self.start_repair(cx, Cause::GoBackN, end);
        (self.next, self.cursor, self.since_ack_request) = (self.unacked, self.oldest, 0);
        (
            self.recovery.departed,
            self.recovery.go_back_point,
            self.recovery.nak,
        ) = (self.unacked, self.sent, None);
    }

    fn send_repair<H: Host>(&mut self, cx: &mut Context<'_, H>) -> Result<(), Wait> {
        let mut index = self.oldest;
        while let Some(repair) = self.recovery.repair {
            let from = repair.next.max(self.unacked);
            if from >= repair.end {
                break;
            }
            if cx.budget == 0 {
                return Err(Wait::Budget);
            }
            let next = self.resend(cx, &mut index, from, repair.end)?;
            self.recovery.repair = Some(Repair { next, ..repair });
        }
        Ok(())
    }

    /// Sends one run of `from..end` again and returns where it ends. The search for its request
    /// starts at `index`, and leaves it there.
    fn resend<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        index: &mut u32,
        from: Seq,
        end: Seq,
    ) -> Result<Seq, Wait> {
        let Some((found, slot)) = self
            .find(cx, *index, from)
            .filter(|(found, _)| !self.has_failed(*found))
        else {
            return Ok(end);
        };
        *index = found;
        let (to, packets) = if slot.wr.op.has_response() {
            // A request that the responder may not have seen must be repeated exactly.
            let part = self.reads.part(&slot, from);
            (
                if part.start < self.executed {
                    part.end.min(end)
                } else {
                    part.end
                },
                1,
            )
        } else if slot.end <= self.executed {
            return Ok(slot.end);
        } else {
            let to = run_end(&slot, from, span(from, end).min(cx.budget.max(1)));
            (to, span(from, to))
        };
        self.emit(
            cx,
            found,
            &slot,
            from..to,
            TxFlags::with_ack_request(to >= end || to == slot.end),
        )?;
        cx.host.note_resent(sequence::psn(from), packets);
        Ok(to)
    }

    /// Sends the repair, which ends at `end`, and then the newest request packet once more.
    fn resend_with_newest<H: Host>(&mut self, cx: &mut Context<'_, H>, end: Seq) {
        if self.send_repair(cx).is_err() || self.executed >= self.next {
            return;
        }
        let Some((mut index, slot)) = self.find_outstanding(cx, self.next - 1) else {
            return;
        };
        let mut newest = self.next - 1;
        if slot.wr.op.has_response() {
            newest = self.reads.part(&slot, newest).start;
        }
        if newest >= end {
            // If it cannot leave now, the next probe will do.
            let _ = self.resend(cx, &mut index, newest, self.next);
        }
    }

    fn note_loss<H: Host>(&mut self, cx: &mut Context<'_, H>, packets: u32) {
        self.note_offload_loss(cx);
        // A trial that fails says nothing about congestion.
        if !self.offload.was_tried_with(self.unacked)
            && self
                .window
                .note_loss(packets, self.unacked..self.next, &self.rtt)
        {
            self.count_cut(cx);
        }
    }

    pub(super) fn note_offload_loss<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        if let Some(counter) = self.offload.note_loss(self.executed, self.sent) {
            cx.count(counter);
        }
    }

    /// Reacts to a sure sign of congestion.
    pub(crate) fn slow_down<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        if self.unacked < self.sent && self.window.note_congestion(self.unacked..self.next) {
            self.count_cut(cx);
        }
    }

    fn count_cut<H: Host>(&self, cx: &mut Context<'_, H>) {
        if cx.settings.config.congestion_control {
            cx.count(Counter::WindowCuts);
        }
    }
}
