// SPDX-License-Identifier: GPL-2.0

//! A strict device takes up a send request only some time after it has been posted.
//!
//! So a program that does not wait for the completion loses the race each time, and not just on a
//! busy card. Requests wait in groups: each for at least one delay, and less than two.

use transport::{
    Duration,
    Instant, //
};

pub(crate) struct Lag {
    delay: Duration,
    /// The index of the first request that has not waited long enough.
    due: u32,
    /// When those before another index will have.
    next: Option<(Instant, u32)>,
}

impl Lag {
    pub(crate) fn new(delay: Duration) -> Self {
        Self {
            delay,
            due: 0,
            next: None,
        }
    }

    /// Returns how many requests from the index `first` on may be taken up.
    pub(crate) fn allowed(&self, first: u32) -> u32 {
        self.due.wrapping_sub(first)
    }

    /// Takes note that all requests before `posted` are there. Returns when to call again.
    #[cold]
    pub(crate) fn advance(&mut self, now: Instant, posted: u32) -> Option<Instant> {
        if let Some((_, end)) = self.next.take_if(|(time, _)| *time <= now) {
            self.due = end;
        }
        if posted != self.due {
            self.next.get_or_insert((now + self.delay, posted));
        }
        self.next.map(|(time, _)| time)
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::new(self.delay);
    }
}
