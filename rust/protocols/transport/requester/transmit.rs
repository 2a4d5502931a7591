// SPDX-License-Identifier: GPL-2.0

//! Turns requests into packets, as far as the window and the budget allow.

use super::{
    missing_slot,
    offload::TRIAL,
    reads,
    Requester,
    Wait,
    DENIED, //
};
use crate::{
    context::Context,
    sequence::{
        self,
        span,
        Seq, //
    },
    Cause,
    Fault,
    Host,
    Run,
    SendOp,
    SendSlot,
    Source,
    Status, //
};
use core::ops::Range;
use roce::Psn;

/// How many windows may be outstanding while a gap is repaired.
const WINDOWS_PAST_A_GAP: u32 = 4;

/// How a run of request packets leaves.
#[derive(Clone, Copy)]
pub(super) struct TxFlags {
    ack_request: bool,
    offload: bool,
}

impl TxFlags {
    pub(super) const fn with_ack_request(ack_request: bool) -> Self {
        Self {
            ack_request,
            offload: false,
        }
    }
}

impl Requester {
    /// Sends repairs, then packets in order, until something stands in the way.
    #[inline]
    pub(super) fn send_due<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        may_start: bool,
    ) -> Result<(), Wait> {
        if self.timer.is_in_rnr_wait() {
            return Err(Wait::Receiver);
        }
        if self.recovery.is_active() || self.executed > self.unacked {
            self.recover(cx)?;
        }
        loop {
            if self.has_failed(self.cursor) || self.has_failed(self.oldest) {
                return Err(Wait::Failure);
            }
            if cx.budget == 0 {
                return Err(Wait::Budget);
            }
            if self.cursor == self.admitted {
                if self.failure.is_some() {
                    return Err(Wait::Failure);
                }
                if self.admitted == self.started && !(may_start && self.start(cx)) {
                    return Ok(());
                }
                self.admit(cx)?;
                continue;
            }

            let Some(&mut slot) = cx.host.send_slot(self.cursor) else {
                return Err(missing_slot(cx.host));
            };
            if self.next < slot.end {
                self.send_next(cx, &slot)?;
            }
            if self.next >= slot.end {
                self.cursor = self.cursor.wrapping_add(1);
            }
            if !cx.settings.is_reliable() {
                self.executed = self.next;
                self.retire(cx);
            }
        }
    }

    /// Sends one run from packet `next` on.
    #[inline]
    fn send_next<H: Host>(&mut self, cx: &mut Context<'_, H>, slot: &SendSlot) -> Result<(), Wait> {
        let from = self.next;
        let (end, timed) = if !cx.settings.is_reliable() {
            let end = run_end(slot, from, cx.budget);
            self.emit(
                cx,
                self.cursor,
                slot,
                from..end,
                TxFlags::with_ack_request(false),
            )?;
            (end, None)
        } else if slot.wr.op.has_response() {
            (self.send_rd_atomic(cx, slot)?, Some(from))
        } else {
            let end = self.send_data(cx, slot)?;
            (end, (self.since_ack_request == 0).then_some(end - 1))
        };

        if self.is_at_rest() {
            self.timer.restart(cx.now);
        }
        if from < self.sent {
            let packets = if slot.wr.op.has_response() {
                1
            } else {
                span(from, end.min(self.sent))
            };
            cx.host.note_resent(sequence::psn(from), packets);
        } else if let Some(seq) = timed {
            let is_known = self.recovery.departed() <= self.unacked && !self.recovery.is_active();
            let flight = span(self.unacked, seq) * u32::from(is_known);
            self.rtt.start(seq, cx.now, flight);
        }
        let window = self.window.size(&cx.settings.config);
        self.pacer
            .sent(cx.now, self.rtt.min(), span(from, end), window);
        if let Some(interval) = self.window.packet_interval(&self.rtt) {
            self.pacer.pause_until(cx.now + interval);
        }
        self.next = end;
        self.sent = self.sent.max(end);
        Ok(())
    }

    /// Sends packets of a reliable SEND or WRITE and returns where they end.
    #[inline]
    fn send_data<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        slot: &SendSlot,
    ) -> Result<Seq, Wait> {
        let (from, window) = (self.next, self.window.size(&cx.settings.config));
        let allowance = self.allowance(cx)?;
        let mut room = self.room(cx, window);
        if self.since_ack_request != 0 {
            // Stopping here could leave no acknowledgement to wait for.
            room = room.max(1);
        } else if room == 0 || (from > self.unacked && room < span(from, slot.end).min(window / 8))
        {
            // Slivers of window would never grow together into long runs again.
            return Err(self.window_is_full());
        }

        let limit = room
            .min(cx.budget)
            .min(allowance)
            .min((window / 4).saturating_sub(self.since_ack_request).max(1));
        let (offload, end) = self.choose_offload(cx, from..run_end(slot, from, limit));
        let count = span(from, end);
        let ack_request = end == slot.end || count == limit;
        let flags = TxFlags {
            ack_request,
            offload,
        };
        self.emit(cx, self.cursor, slot, from..end, flags)?;
        if offload {
            self.offload.note_sent(count, end);
        }
        self.since_ack_request = if ack_request {
            0
        } else {
            self.since_ack_request + count
        };
        Ok(end)
    }

    /// Returns whether `packets` may be offloaded, and where they then end.
    #[inline]
    fn choose_offload<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        packets: Range<Seq>,
    ) -> (bool, Seq) {
        let trial_end = packets.start + Seq::from(TRIAL);
        let is_trial = trial_end <= packets.end && self.offload.is_trial_due(packets.start);
        if !is_trial && !self.offload.is_trusted(self.executed) {
            return (false, packets.end);
        }
        // Without an ACK timeout, nothing would bring a loss at the end to light.
        if cx.settings.attributes.ack_timeout == 0 || !cx.host.offloads() {
            self.offload.revalidate(self.sent);
            return (false, packets.end);
        }
        (true, if is_trial { trial_end } else { packets.end })
    }

    /// Sends a request that has a response, and returns where that will end.
    fn send_rd_atomic<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        slot: &SendSlot,
    ) -> Result<Seq, Wait> {
        let (from, config) = (self.next, &cx.settings.config);
        let window = self.window.size(config);
        let depth = cx.settings.attributes.max_rd_atomic.max(1).into();
        let is_new = from >= self.sent;
        let count = if !is_new {
            span(from, self.reads.part(slot, from).end)
        } else if !self.reads.has_room(depth) {
            return Err(Wait::ReadDepth);
        } else if config.split_reads {
            reads::part_size(from, slot.end, window, depth)
        } else {
            span(from, slot.end)
        };

        self.allowance(cx)?;
        let end = from + Seq::from(count);
        let needed = if config.split_reads { count } else { 1 };
        if from > self.unacked
            && (self.room(cx, window) < needed || span(self.unacked, end) > Psn::HALF)
        {
            return Err(self.window_is_full());
        }
        self.emit(
            cx,
            self.cursor,
            slot,
            from..end,
            TxFlags::with_ack_request(true),
        )?;
        if is_new {
            self.reads.add(slot, end);
        }
        if end < slot.end {
            self.window.note_full(end);
        }
        self.since_ack_request = 0;
        Ok(end)
    }

    /// Returns how many packets the pacer lets go now.
    #[inline]
    fn allowance<H>(&self, cx: &Context<'_, H>) -> Result<u32, Wait> {
        match self.pacer.allowance(cx.now, self.rtt.min()) {
            _ if !cx.settings.config.congestion_control => Ok(u32::MAX),
            0 => Err(Wait::Pacing),
            packets => Ok(packets),
        }
    }

    /// Returns how many more packets the path may be given.
    #[inline]
    fn room<H>(&self, cx: &Context<'_, H>, window: u32) -> u32 {
        let outstanding = span(self.unacked, self.next);
        if self.timer.is_rnr_retry(self.unacked) {
            return 1u32.saturating_sub(outstanding);
        }
        let in_flight = span(self.unacked.max(self.recovery.departed()), self.next);
        let windows = match self.recovery.is_active() && self.has_few_repairs(cx) {
            true => 1,
            false => WINDOWS_PAST_A_GAP,
        };
        let bound = window
            .saturating_mul(windows)
            .min(cx.settings.config.max_window.max(1));
        window
            .saturating_sub(in_flight)
            .min(bound.saturating_sub(outstanding))
    }

    #[inline]
    fn window_is_full(&mut self) -> Wait {
        self.window.note_full(self.next);
        Wait::Window
    }

    /// Hands the host the packets of request `index`, or the request for those of its response.
    #[inline]
    pub(super) fn emit<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        index: u32,
        slot: &SendSlot,
        packets: Range<Seq>,
        flags: TxFlags,
    ) -> Result<(), Wait> {
        let wr = &slot.wr;
        let (offset, bytes) = slot.bytes(cx.mtu(), packets.start, packets.end);
        let Some(mut header) = slot.header(cx.settings, &packets, (offset, bytes)) else {
            cx.host
                .impossible("a request that sends nothing has packets");
            return Ok(());
        };
        header.ack_request = flags.ack_request;
        if let SendOp::Datagram { dest, .. } = wr.op {
            let outcome = cx.host.set_destination(index, dest);
            outcome.map_err(|status| self.fail(cx, index, (status, Cause::NoAddressHandle)))?;
        }
        let (count, len) = if wr.op.has_response() {
            (1, 0)
        } else {
            (span(packets.start, packets.end), bytes)
        };
        let payload = Source::Send {
            index,
            offset,
            offload: flags.offload,
        };
        match cx.host.transmit(&Run {
            header,
            count,
            len,
            payload,
        }) {
            Ok(()) => {
                cx.spend(count);
                Ok(())
            }
            Err(Fault::Later) => Err(Wait::Host),
            Err(Fault::Denied) => Err(self.fail(cx, index, DENIED)),
            Err(Fault::Oversized) => {
                Err(self.fail(cx, index, (Status::LocalLength, Cause::OverRouteMtu)))
            }
        }
    }
}

/// Returns the end of the longest run of a message's packets from `from`, of at most `limit`.
#[inline]
pub(super) fn run_end(slot: &SendSlot, from: Seq, limit: u32) -> Seq {
    if from == slot.first || from + 1 == slot.end {
        from + 1
    } else {
        (from + Seq::from(limit)).min(slot.end - 1)
    }
}
