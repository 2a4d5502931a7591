// SPDX-License-Identifier: GPL-2.0

//! Letting a stream of small requests gather, so that they share a buffer and an acknowledgement.
//!
//! A program that waits for a completion or for its peer between two doorbells is never held up.

/// Doorbells in a row that make a stream.
const STREAK: u8 = 8;

/// Requests up to this length gain from travelling together.
const SMALL: u32 = 1024;

/// So many requests are sent at once.
const ENOUGH: u32 = 32;

/// The longest that a request is held, and the longest pause within a stream, in nanoseconds.
const LONGEST: u64 = 100_000;

/// The longest pause after a full load has left, which the same CPU may have had to receive.
const AFTER_A_LOAD: u64 = 1_000_000;

/// A timer costs too much to be set for less.
const SHORTEST: u64 = 5_000;

#[derive(Default)]
pub(super) struct Cork {
    streak: u8,
    /// When the last doorbell was answered, and whether its request was held.
    rung_at: u64,
    held: bool,
    /// That doorbell let a full load go.
    was_full: bool,
    /// The time between doorbells that do no work, which makes the wait suit the machine.
    pace: u64,
    /// The last request to complete did so visibly.
    signaled: bool,
}

impl Cork {
    /// Ends the stream: the peer has sent a request, which the program may be answering.
    #[inline]
    pub(super) fn note_request(&mut self) {
        self.streak = 0;
    }

    #[inline]
    pub(super) fn note_completion(&mut self, len: u32, signaled: bool) {
        self.signaled = signaled;
        if len > SMALL {
            self.streak = 0;
        }
    }

    /// Returns the time until which `waiting` requests may be held, if they are part of a stream.
    ///
    /// `caught_up` says that no request is under way and the program has taken every completion.
    #[inline]
    pub(super) fn hold(
        &mut self,
        now: u64,
        waiting: u32,
        caught_up: impl FnOnce() -> bool,
    ) -> Option<u64> {
        let pause = now.saturating_sub(core::mem::replace(&mut self.rung_at, now));
        if self.held || self.streak < STREAK {
            self.pace = pause;
        }
        let waited = !self.held && self.signaled && self.streak > 0 && caught_up();
        let allowed = if self.was_full { AFTER_A_LOAD } else { LONGEST };
        self.was_full = waiting >= ENOUGH;
        self.streak = if pause > allowed || waited {
            0
        } else {
            self.streak.saturating_add(1)
        };
        self.held = self.streak > STREAK && waiting < ENOUGH;
        let wait = || {
            self.pace
                .saturating_mul(ENOUGH.into())
                .clamp(SHORTEST, LONGEST)
        };
        self.held.then(|| now.saturating_add(wait()))
    }

    /// Notes that a turn has sent what was held.
    #[inline]
    pub(super) fn note_turn(&mut self) {
        self.held = false;
    }
}
