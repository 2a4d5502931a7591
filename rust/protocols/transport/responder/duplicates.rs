// SPDX-License-Identifier: GPL-2.0

//! Answering a requester that has gone back, and is sending what has been executed.
//!
//! C rxe cannot cope with an ACK for the end of a message that it is still resending. At the first
//! it stops its timer and waits for another. At the second it completes the request under its own
//! sender, which then takes a full queue for an empty one. So the full ACK waits until the
//! duplicates have caught up, or the requester has fallen silent.
//!
//! An ACK that names just a duplicate keeps the requester's window open meanwhile. But one that has
//! started over from an old PSN would take it for success. So only a requester that has just filled
//! a gap gets such ACKs.

use crate::{
    sequence::Seq,
    Duration,
    Instant, //
};
use core::ops::Range;

/// The silence before the first repeat of the full ACK, which outlasts a preempted sender. It
/// doubles with each repeat.
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// The ACK that a filled gap releases can stop C rxe's timer, and it hangs if all repeats are lost.
/// So they go on for 12.75 s, which bridges a short outage.
const REPEATS: u8 = 8;

/// A series of duplicate requests from a requester that has gone back N.
#[derive(Clone, Copy, Debug)]
pub(super) struct Duplicates {
    /// Just past the latest duplicate.
    end: Seq,
    /// Just past the latest that asked for an ACK, until it has had one.
    ack_requested: Option<Seq>,
    /// The duplicates have followed a packet that was expected, without a pause.
    follows_gap: bool,
    silent_since: Instant,
    repeats: u8,
}

impl Duplicates {
    /// Returns a series that has filled a gap, and whose next packet is `end`.
    pub(super) fn at(end: Seq, now: Instant) -> Self {
        Self {
            end,
            ack_requested: None,
            follows_gap: true,
            silent_since: now,
            repeats: 0,
        }
    }

    /// Returns the state after duplicate `packets` of a SEND or WRITE. `None` says that
    /// they stand alone, as a probe does, and want the full ACK.
    pub(super) fn after(
        previous: Option<Self>,
        packets: Range<Seq>,
        ack_request: bool,
        now: Instant,
    ) -> Option<Self> {
        let continued = previous.filter(|previous| previous.end <= packets.start);
        let ack_requested = if ack_request {
            continued?;
            Some(packets.end)
        } else {
            previous.and_then(|previous| previous.ack_requested)
        };
        Some(Self {
            ack_requested,
            follows_gap: continued
                .is_some_and(|duplicates| duplicates.follows_gap && duplicates.repeats == 0),
            ..Self::at(packets.end, now)
        })
    }

    pub(super) fn follows_gap(&self) -> bool {
        self.follows_gap
    }

    /// Returns the end of the duplicates that are owed an ACK, once.
    pub(super) fn take_ack_request(&mut self) -> Option<Seq> {
        self.ack_requested.take()
    }

    /// Returns whether it is time to repeat the full ACK, and if so starts the next interval.
    pub(super) fn take_repeat(&mut self, now: Instant) -> bool {
        let is_due = self.deadline().is_some_and(|time| time <= now);
        if is_due {
            (self.silent_since, self.repeats) = (now, self.repeats + 1);
        }
        is_due
    }

    #[inline]
    pub(super) fn deadline(&self) -> Option<Instant> {
        (self.repeats < REPEATS).then(|| self.silent_since + FIRST_PAUSE.doubled(self.repeats))
    }
}
