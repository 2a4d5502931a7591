// SPDX-License-Identifier: GPL-2.0

//! RNR NAKs for a request that waits for memory, lest the peer take the silence for a dead path.
//!
//! Such a NAK costs the peer an RNR retry, of which it may have none, and a wait that may be long.
//! So it is sent late, and the request goes on as soon as the memory is there.

use super::{
    OooRequests,
    Responder, //
};
use crate::{
    context::Context,
    sequence::Seq,
    Attributes,
    Counter,
    Duration,
    Host,
    Instant, //
};
use roce::Syndrome;

/// What [`rnr_nak_delay`] is for the usual ACK timeout of 14 with seven retries.
const DEFAULT_RNR_NAK_DELAY: Duration = Duration::from_nanos(4 * (4096 << 14));

/// The packet that is overdue, and when to say so.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stall {
    seq: Seq,
    report_at: Instant,
}

impl Stall {
    #[inline]
    pub(super) fn deadline(self) -> Instant {
        self.report_at
    }

    /// Takes note of a request for packet `seq`. If that is a retry, the peer's wait is over, and
    /// its ACK timer runs again.
    #[cold]
    pub(super) fn note_request<H>(&mut self, cx: &Context<'_, H>, seq: Seq) {
        if seq <= self.seq {
            self.report_at = self
                .report_at
                .min(cx.now + rnr_nak_delay(&cx.settings.attributes));
        }
    }
}

/// Returns half of the silence that ends a connection, if the peer's attributes are like these.
fn rnr_nak_delay(attributes: &Attributes) -> Duration {
    attributes
        .all_tries()
        .map_or(DEFAULT_RNR_NAK_DELAY, |all| all / 2)
}

impl Responder {
    /// Times the wait for memory, if there is one, and sends the NAK that is due.
    pub(super) fn watch_stall<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        let is_stalled = matches!(self.ooo, OooRequests::Stalled | OooRequests::Overflowed);
        let overdue = match cx.host.awaits_memory() {
            true => self
                .replies
                .next_due(cx)
                .or(is_stalled.then_some(self.expected)),
            false => None,
        };
        let attributes = &cx.settings.attributes;
        let report_at = cx.now + rnr_nak_delay(attributes);
        self.stall = overdue.map(|seq| match self.stall {
            Some(stall) if stall.seq == seq && cx.now < stall.report_at => stall,
            Some(stall) if stall.seq == seq => {
                if self.send_ack_or_nak(cx, Syndrome::NotReady(attributes.min_rnr_timer), seq) {
                    cx.count(Counter::RnrNakSent);
                }
                let report_at = report_at + Duration::from_nanos(attributes.min_rnr_timer.nanos());
                Stall { seq, report_at }
            }
            _ => Stall { seq, report_at },
        });
    }
}
