// SPDX-License-Identifier: GPL-2.0

//! Spreads a window over half a round trip on long paths, where it would not fit a queue at once.

/// Paths with a shorter round trip than this are not paced, in nanoseconds.
const LONG_PATH: u64 = 4_000_000;
/// How far sending may run ahead of its schedule. This spares most timers.
const LEAD: u64 = 2_000_000;
/// The longest run on a paced path.
const BURST: u32 = 64;

#[derive(Debug, Default)]
pub(super) struct Pacer {
    /// When the packets sent so far would have left at the paced rate.
    schedule: u64,
}

impl Pacer {
    /// Returns how many packets may leave now.
    #[inline]
    pub(super) fn allowance(&self, now: u64, min_rtt: u64) -> u32 {
        match min_rtt {
            ..LONG_PATH => u32::MAX,
            _ if now < self.resume_at() => 0,
            _ => BURST,
        }
    }

    #[inline]
    pub(super) fn resume_at(&self) -> u64 {
        self.schedule.saturating_sub(LEAD)
    }

    #[inline]
    pub(super) fn sent(&mut self, now: u64, min_rtt: u64, count: u32, window: u32) {
        if min_rtt >= LONG_PATH {
            let time = (min_rtt * u64::from(count.min(window))).checked_div(2 * u64::from(window));
            self.schedule = self.schedule.max(now).saturating_add(time.unwrap_or(0));
        }
    }
}
