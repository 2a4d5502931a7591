// SPDX-License-Identifier: GPL-2.0

//! Finds out what was lost, and sends or requests it again.
//!
//! RoCE can only name the first missing packet. The requester goes back to that, and resends
//! everything from there.

use super::Requester;
use crate::{
    context::Context,
    sequence::Seq,
    Counter,
    Host, //
};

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
    /// The packet that the requester has gone back to. Until that is acknowledged, reports of a gap
    /// are ignored.
    repair: Option<Seq>,
    /// The packet that the responder last said it misses.
    nak: Option<Seq>,
    /// Something has overtaken the response to packet `unacked`.
    overtaken: bool,
    pub(super) ooo: OooResponses,
    /// The packets before this were outstanding when the requester last went back.
    go_back_point: Seq,
}

impl Recovery {
    #[inline]
    pub(super) fn is_active(&self) -> bool {
        self.repair.is_some() || self.nak.is_some()
    }

    #[inline]
    pub(super) fn note_progress(&mut self) {
        self.overtaken = false;
    }

    #[inline]
    pub(super) fn note_ack(&mut self, overtook: bool) {
        self.overtaken |= overtook;
    }

    pub(super) fn note_nak(&mut self, seq: Seq, overtook: bool) {
        self.nak = Some(seq);
        self.overtaken |= overtook;
    }

    /// Takes note of a response that could not be placed yet.
    pub(super) fn note_queued_response(&mut self, kept: Option<OooResponses>) {
        self.overtaken = true;
        self.ooo = kept.unwrap_or(self.ooo);
    }
}

impl Requester {
    /// Concludes the current repair if it is answered, and starts the next.
    #[cold]
    pub(super) fn recover<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        let unacked = self.unacked;
        self.recovery.nak = self.recovery.nak.filter(|&seq| seq >= self.executed);
        self.recovery.repair.take_if(|seq| unacked > *seq);

        let recovery = &self.recovery;
        if recovery.repair.is_none() && recovery.ooo != OooResponses::Stalled && unacked < self.next
        {
            let misses_request = recovery.nak == Some(unacked);
            let misses_response = self.executed > unacked
                && (recovery.overtaken || unacked >= recovery.go_back_point);
            if misses_request {
                self.recovery.nak = None;
                self.retry(cx);
            } else if misses_response {
                self.go_back_n(cx);
            }
        }
    }

    /// Goes back to the oldest unacknowledged packet.
    pub(super) fn go_back_n<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        cx.count(Counter::GoBackN);
        self.recovery.repair = Some(self.unacked);
        self.rtt.cancel();
        (self.next, self.cursor, self.since_ack_request) = (self.unacked, self.oldest, 0);
        (self.recovery.go_back_point, self.recovery.nak) = (self.sent, None);
    }
}
