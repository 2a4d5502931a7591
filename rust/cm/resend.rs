// SPDX-License-Identifier: GPL-2.0

//! When a message that awaits a reply is sent, sent again and given up on.

use crate::time::{
    Millis,
    DEADLINE, //
};

/// The gap before the first early resend. Each further one waits twice as long.
const FIRST_EARLY_GAP: Millis = 125;

/// How long an unanswered message counts as being on its way to the peer's consumer.
const FLIGHT_TIME: Millis = 100;

/// How the resends of a message are spaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pacing {
    /// One nominal interval apart, as the specification says.
    Nominal,
    /// A third of them come early and back off, and the rest are spread over the time that is left.
    Early,
}

/// Whether a message has been sent before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    /// It has not.
    First,
    /// It has, and the peer seems to have missed it.
    Repeat,
}

/// The nominal timing of a connection's messages.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timing {
    pub(crate) interval: Millis,
    pub(crate) retries: u8,
}

#[derive(Clone, Copy, Debug)]
enum Gap {
    Fixed(Millis),
    BackingOff { next: Millis, times: u8 },
    Even,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Due(Attempt),
    InFlight { until: Millis, resend_at: Millis },
    Waiting { resend_at: Millis },
}

/// The schedule of one message.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    give_up_at: Millis,
    resends_left: u8,
    gap: Gap,
    phase: Phase,
}

impl Schedule {
    pub(crate) fn new(now: Millis, timing: Timing, pacing: Pacing) -> Self {
        let attempts = Millis::from(timing.retries) + 1;
        let gap = match (pacing, timing.retries / 3) {
            (Pacing::Nominal, _) => Gap::Fixed(timing.interval),
            (Pacing::Early, 0) => Gap::Even,
            (Pacing::Early, times) => Gap::BackingOff {
                next: FIRST_EARLY_GAP,
                times,
            },
        };
        Self {
            give_up_at: now + timing.interval.saturating_mul(attempts).min(DEADLINE),
            resends_left: timing.retries,
            gap,
            phase: Phase::Due(Attempt::First),
        }
    }

    pub(crate) fn due(&self) -> Option<Attempt> {
        match self.phase {
            Phase::Due(attempt) => Some(attempt),
            _ => None,
        }
    }

    pub(crate) fn is_in_flight(&self) -> bool {
        matches!(self.phase, Phase::InFlight { .. })
    }

    /// Notes that the message is being sent, if it is due.
    pub(crate) fn send(&mut self, now: Millis) -> Option<Attempt> {
        let attempt = self.due()?;
        if attempt == Attempt::Repeat {
            self.resends_left = self.resends_left.saturating_sub(1);
        }
        let resend_at = self.next_resend(now);
        self.phase = Phase::InFlight {
            until: resend_at.min(now + FLIGHT_TIME),
            resend_at,
        };
        Some(attempt)
    }

    fn next_resend(&mut self, now: Millis) -> Millis {
        if self.resends_left == 0 {
            return self.give_up_at;
        }
        let even = self.give_up_at.saturating_sub(now) / (Millis::from(self.resends_left) + 1);
        let gap = match self.gap {
            Gap::Fixed(interval) => interval,
            Gap::Even | Gap::BackingOff { times: 0, .. } => even,
            Gap::BackingOff { next, times } => {
                self.gap = Gap::BackingOff {
                    next: next.saturating_mul(2),
                    times: times - 1,
                };
                next.min(even)
            }
        };
        now.saturating_add(gap.max(1))
    }

    /// The peer has the message and asks for `time` more to answer it.
    pub(crate) fn extend(&mut self, now: Millis, time: Millis) {
        self.give_up_at += time;
        self.gap = match self.gap {
            Gap::Fixed(_) => Gap::Fixed(time),
            _ => Gap::Even,
        };
        self.phase = Phase::Waiting {
            resend_at: self.next_resend(now),
        };
    }

    pub(crate) fn give_up_by(&mut self, time: Millis) {
        self.give_up_at = self.give_up_at.min(time);
    }

    #[inline]
    pub(crate) fn wake_at(&self) -> Millis {
        match self.phase {
            Phase::Due(_) => self.give_up_at,
            Phase::InFlight { until: at, .. } | Phase::Waiting { resend_at: at } => {
                at.min(self.give_up_at)
            }
        }
    }

    pub(crate) fn has_expired(&self, now: Millis) -> bool {
        now >= self.give_up_at
    }

    pub(crate) fn advance(&mut self, now: Millis) {
        self.phase = match self.phase {
            Phase::InFlight { resend_at, .. } | Phase::Waiting { resend_at }
                if now >= resend_at && self.resends_left > 0 =>
            {
                Phase::Due(Attempt::Repeat)
            }
            Phase::InFlight { until, resend_at } if now >= until => Phase::Waiting { resend_at },
            phase => phase,
        };
    }
}
