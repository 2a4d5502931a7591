// SPDX-License-Identifier: GPL-2.0

//! Finds out what was lost, and sends or requests it again.
//!
//! RoCE can only name the first missing packet, so gaps are repaired one at a time, at `unacked`.
//! A responder that holds what came after a gap answers the repair by acknowledging past it, or by
//! naming the next gap. One that discards acknowledges just the repair, and the requester then goes
//! back to resend everything. New packets keep flowing meanwhile.

use super::{
    transmit::run_end,
    Requester,
    Wait, //
};
use crate::{
    context::Context,
    sequence::{
        span,
        Seq, //
    },
    Counter,
    Host,
    Lane, //
};

/// At most two to this power gaps pass before a peer that discards is tried again.
const MAX_DISTRUST: u8 = 6;

/// Why packets are being sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    /// The responder misses packets of a SEND or WRITE.
    Data,
    /// The responder misses a request that has a response.
    Question,
    /// Responses are missing.
    Response,
    /// Nothing has been heard for a while.
    Probe,
    /// The requester has gone back, and the ordinary path resends.
    Rewind,
}

/// The packets `start..end`, which are being sent again. Until they are acknowledged, news of a gap
/// among them is old news.
#[derive(Clone, Copy, Debug)]
struct Repair {
    cause: Cause,
    start: Seq,
    /// The first that has yet to leave.
    next: Seq,
    end: Seq,
    /// The packets before this left ahead of the repair.
    mark: Seq,
    time: u64,
}

#[derive(Debug, Default)]
pub(super) struct Recovery {
    repair: Option<Repair>,
    /// The packet that the responder last said it misses.
    nak: Option<Seq>,
    /// Something has overtaken the response to packet `unacked`.
    overtaken: bool,
    /// The host holds responses.
    holding: bool,
    /// The first of them is not ahead of a gap, but waits for a page fault or a poll.
    stalled: bool,
    /// The packets before this are thought to have left the network.
    departed: Seq,
    /// The packets before this were outstanding when the requester last went back.
    rewound: Seq,
    /// How many packets the last ACK covered.
    stride: u32,
    /// How many gaps in a row began where the previous repair ended.
    streak: u8,
    /// How often in a row the peer has turned out to discard.
    distrust: u8,
    /// How many more gaps are answered by going back at once.
    rewinds_left: u8,
}

impl Recovery {
    #[inline]
    pub(super) fn is_active(&self) -> bool {
        self.repair.is_some() || self.nak.is_some()
    }

    #[inline]
    pub(super) fn is_holding(&self) -> bool {
        self.holding
    }

    #[inline]
    pub(super) fn is_stalled(&self) -> bool {
        self.stalled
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
            self.stride = packets;
        }
    }

    /// The responder repeats its ACK for each request for one that it holds beyond a gap.
    pub(super) fn note_repeated_ack(&mut self, unacked: Seq, next: Seq) {
        if self
            .repair
            .is_some_and(|repair| repair.cause == Cause::Data)
        {
            self.departed = next.min(self.departed.max(unacked) + Seq::from(self.stride.max(1)));
        }
    }

    pub(super) fn note_nak(&mut self, seq: Seq, overtook: bool) {
        self.nak = Some(seq);
        self.overtaken |= overtook;
    }

    pub(super) fn note_early_response(&mut self, end: Seq, kept: bool, stalled: bool) {
        self.overtaken = true;
        if kept {
            self.note_held(true, stalled);
            if !stalled {
                self.departed = self.departed.max(end);
            }
        }
    }

    pub(super) fn note_held(&mut self, holding: bool, stalled: bool) {
        (self.holding, self.stalled) = (holding, stalled);
    }

    fn distrust_peer(&mut self) {
        self.distrust = MAX_DISTRUST.min(self.distrust + 1);
        self.rewinds_left = (1 << self.distrust) - 2;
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
            self.conclude(cx, &repair);
        }

        let recovery = &self.recovery;
        if recovery.repair.is_none() && !recovery.stalled && unacked < self.next {
            if recovery.nak == Some(unacked) {
                self.repair_requests(cx, answered.filter(|repair| repair.end == unacked));
            } else if self.executed > unacked && (recovery.overtaken || unacked >= recovery.rewound)
            {
                self.repair_responses(cx);
            }
        }
        self.send_repair(cx)
    }

    fn conclude<H: Host>(&mut self, cx: &mut Context<'_, H>, repair: &Repair) {
        if matches!(repair.cause, Cause::Probe | Cause::Rewind) {
            return;
        }
        self.rtt.note_repair(cx.now.saturating_sub(repair.time));
        self.timer.reset_backoff();
        if repair.cause != Cause::Data {
            return;
        }
        if self.executed > repair.end {
            self.recovery.distrust = 0;
        } else if self.recovery.nak.is_none() && repair.end < repair.mark {
            // The responder has nothing beyond the repair. After a single packet that is no chance:
            // a later one had told it of the gap.
            if repair.end == repair.start + 1 {
                self.recovery.distrust_peer();
            }
            return self.rewind(cx);
        }
        self.recovery.departed = self.recovery.departed.max(repair.mark);
    }

    /// Answers a NAK for packet `unacked`, which may directly follow the `previous` repair.
    fn repair_requests<H: Host>(&mut self, cx: &mut Context<'_, H>, previous: Option<Repair>) {
        let Some((_, slot)) = self.find(cx, self.oldest, self.unacked) else {
            return;
        };
        let previous =
            previous.filter(|repair| matches!(repair.cause, Cause::Data | Cause::Question));
        let recovery = &mut self.recovery;
        recovery.streak = previous.map_or(0, |_| recovery.streak.saturating_add(1));
        // Only a run of NAKs shows that a peer discards requests that have responses.
        if recovery.streak >= 2 && previous.is_some_and(|repair| repair.cause == Cause::Question) {
            recovery.distrust_peer();
            recovery.rewinds_left += 1;
        }
        // The length of a burst of losses is found by doubling.
        let length = 1 << recovery.streak.min(10);
        self.note_loss(cx, length);

        if !cx.settings.config.selective_repeat || self.recovery.rewinds_left != 0 {
            self.recovery.rewinds_left = self.recovery.rewinds_left.saturating_sub(1);
            self.rewind(cx);
        } else if slot.wr.op.has_response() {
            self.start_repair(
                cx,
                Cause::Question,
                self.reads.part(&slot, self.unacked).end,
            );
        } else {
            let length = length.min(self.window.size(&cx.settings.config));
            self.start_repair(
                cx,
                Cause::Data,
                self.next.min(self.unacked + Seq::from(length)),
            );
        }
    }

    fn repair_responses<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        let end = cx.host.first_held(Lane::Responses).unwrap_or(self.executed);
        let lost = span(self.unacked, end);
        if cx.settings.config.selective_repeat {
            self.note_loss(cx, lost);
            let length = lost.clamp(1, self.window.size(&cx.settings.config));
            self.start_repair(cx, Cause::Response, self.unacked + Seq::from(length));
        } else {
            self.note_loss(cx, 1);
            self.rewind(cx);
        }
    }

    fn start_repair<H: Host>(&mut self, cx: &mut Context<'_, H>, cause: Cause, end: Seq) {
        let start = self.unacked;
        let next = if cause == Cause::Rewind { end } else { start };
        self.recovery.repair = Some(Repair {
            cause,
            start,
            next,
            end,
            mark: self.next,
            time: cx.now,
        });
        self.rtt.cancel();
        self.timer.postpone_probe(cx.now);
        if !matches!(cause, Cause::Probe | Cause::Rewind) {
            cx.count(Counter::Repairs);
        }
    }

    /// Goes back to the oldest unacknowledged packet.
    pub(super) fn rewind<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        cx.count(Counter::WentBack);
        self.start_repair(cx, Cause::Rewind, self.unacked + 1);
        (self.next, self.cursor, self.unrequested) = (self.unacked, self.oldest, 0);
        (
            self.recovery.departed,
            self.recovery.rewound,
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
        self.emit(cx, found, &slot, from..to, to >= end || to == slot.end)?;
        cx.host.count(Counter::Resent, packets);
        Ok(to)
    }

    /// Sends the oldest and the newest outstanding packet again.
    ///
    /// The first fills a gap whose NAK or repair was lost. The second draws an ACK if that is all
    /// that was lost, and a NAK if the tail was.
    pub(super) fn probe<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        let Some((mut index, slot)) = self.find(cx, self.oldest, self.unacked) else {
            return;
        };
        if self.next == self.unacked || self.recovery.stalled {
            return;
        }
        cx.count(Counter::Probes);
        let mut end = self.unacked + 1;
        if slot.wr.op.has_response() {
            let part = self.reads.part(&slot, self.unacked);
            end = cx
                .host
                .first_held(Lane::Responses)
                .map_or(part.end, |held| held.clamp(end, part.end.max(end)));
            if part.start < self.unacked {
                self.note_loss(cx, span(self.unacked, end));
            }
        }
        self.start_repair(cx, Cause::Probe, end);
        if self.send_repair(cx).is_err() || self.executed >= self.next {
            return;
        }

        let newest = match self.find(cx, index, self.next - 1) {
            Some((_, slot)) if slot.wr.op.has_response() => {
                self.reads.part(&slot, self.next - 1).start
            }
            _ => self.next - 1,
        };
        if newest >= end {
            // If it cannot leave now, the next probe will do.
            let _ = self.resend(cx, &mut index, newest, self.next);
        }
    }

    fn note_loss<H: Host>(&mut self, cx: &mut Context<'_, H>, packets: u32) {
        if self
            .window
            .note_loss(packets, self.unacked..self.sent, &self.rtt)
        {
            self.count_cut(cx);
        }
    }

    /// Reacts to a sure sign of congestion.
    pub(crate) fn slow_down<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        if self.unacked < self.sent && self.window.note_congestion(self.unacked..self.sent) {
            self.count_cut(cx);
        }
    }

    fn count_cut<H: Host>(&self, cx: &mut Context<'_, H>) {
        if cx.settings.config.congestion_control {
            cx.count(Counter::WindowCuts);
        }
    }
}
