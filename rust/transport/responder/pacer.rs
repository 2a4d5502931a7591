// SPDX-License-Identifier: GPL-2.0

//! Spaces out READ responses, which no acknowledgement holds back.
//!
//! They leave at full speed until there is a sign of congestion. Each sign doubles the time per
//! packet, and each burst that passes without one shortens it a little.

/// The packets that leave together while paced.
const BURST: u32 = 8;
/// Nanoseconds per packet: after the first sign, at most, and below which pacing ends.
const FIRST_SPACING: u32 = 8_000;
const MAX_SPACING: u32 = 1_000_000;
const MIN_SPACING: u32 = 1_000;
/// How long after a response a sign of congestion may still be due to it.
const MEMORY: u64 = 200_000_000;

#[derive(Debug, Default)]
pub(super) struct Pacer {
    /// Nanoseconds per packet, or zero.
    spacing: u32,
    /// The packets sent in the current burst.
    burst: u32,
    /// When the next burst may start.
    next_burst: u64,
    /// When a response last left, unless a sign of congestion has come since.
    last_sent: Option<u64>,
}

impl Pacer {
    /// Returns how many packets may leave now, or else when to ask again.
    #[inline]
    pub(super) fn allowance(&self, now: u64) -> Result<u32, u64> {
        match self.spacing {
            0 => Ok(u32::MAX),
            _ if now < self.next_burst => Err(self.next_burst),
            _ => Ok(BURST - self.burst),
        }
    }

    #[inline]
    pub(super) fn sent(&mut self, now: u64, count: u32) {
        self.last_sent = Some(now);
        if self.spacing == 0 {
            return;
        }
        self.burst += count;
        if self.burst >= BURST {
            self.burst = 0;
            self.next_burst = now.saturating_add(u64::from(self.spacing * BURST));
            self.spacing -= self.spacing / 32;
            if self.spacing < MIN_SPACING {
                self.spacing = 0;
            }
        }
    }

    pub(super) fn slow_down(&mut self, now: u64) {
        if self
            .last_sent
            .take()
            .is_some_and(|sent| now.saturating_sub(sent) < MEMORY)
        {
            self.spacing = (self.spacing * 2).clamp(FIRST_SPACING, MAX_SPACING);
        }
    }
}
