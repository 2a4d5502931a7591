// SPDX-License-Identifier: GPL-2.0

//! Congestion control: how many packets may be in the network.
//!
//! The window grows by half each round trip until a queue builds up, and slowly from then on. A
//! loss takes away only the part of the window that sits in queues, at most 30%. So random loss on
//! an idle path costs nothing, and on a full one the QP backs off as TCP does. Queues too short to
//! be measured give themselves away by losses that come close together. Jitter is no queue, and a
//! window of moderate size is what rides it out.

use super::rtt::Rtt;
use crate::{
    sequence::{
        span,
        Seq, //
    },
    Config, //
};
use core::ops::Range;

const INITIAL: u32 = 32;
const MIN: u32 = 4;
/// Queueing beyond this and a quarter of the least round trip ends the fast growth, in ns.
const GROWTH_QUEUEING: u64 = 4_000_000;
/// Queueing below this is noise, and leaves a loss unexplained.
const NOISE: u64 = 500_000;
/// A wait that comes and goes, as a busy peer's does, cuts the window no further than this.
const JITTER_ROOM: u32 = 64;
/// Losses that are on average fewer packets apart than this mean congestion.
const DENSE: u32 = 12;
/// The most that one distance between losses weighs in that average.
const SPARSE: u32 = 128;

#[derive(Debug)]
pub(super) struct Window {
    size: u32,
    /// From this size on, growth is slow.
    threshold: u32,
    /// Acknowledged packets that have not been turned into growth yet.
    credit: u32,
    /// The average number of packets between losses.
    loss_spacing: u32,
    last_loss: Seq,
    /// The packets before this were sent while the window was the limit. Only they earn growth.
    full_until: Seq,
    /// The packets before this were sent before the last cut, and cause no further one.
    cut_until: Seq,
}

impl Window {
    pub(super) fn new() -> Self {
        Self {
            size: INITIAL,
            threshold: u32::MAX,
            credit: 0,
            loss_spacing: SPARSE,
            last_loss: 0,
            full_until: 0,
            cut_until: 0,
        }
    }

    /// Returns the window in packets, at least one.
    #[inline]
    pub(super) fn size(&self, config: &Config) -> u32 {
        let size = if config.congestion_control {
            self.size
        } else {
            u32::MAX
        };
        size.min(config.max_window).max(1)
    }

    #[inline]
    pub(super) fn note_full(&mut self, until: Seq) {
        self.full_until = self.full_until.max(until);
    }

    /// Takes note that the packets `from..to` have arrived.
    #[inline]
    pub(super) fn grow(&mut self, from: Seq, to: Seq, rtt: &Rtt, config: &Config) {
        if from >= self.full_until || to <= self.cut_until || self.size >= config.max_window {
            return;
        }
        // How many acknowledged packets buy one more.
        let price = if rtt.min() == 0 || rtt.queueing() >= GROWTH_QUEUEING + rtt.min() / 4 {
            self.size
        } else if self.size >= self.threshold {
            self.size.min(64)
        } else {
            2
        };
        self.credit = self.credit.saturating_add(span(from, to).min(self.size));
        self.size = self.size.saturating_add(self.credit / price.max(1));
        self.credit %= price.max(1);
    }

    /// Takes note that the first `lost` of the `outstanding` packets are missing. Returns whether
    /// the window was cut.
    pub(super) fn note_loss(&mut self, lost: u32, outstanding: Range<Seq>, rtt: &Rtt) -> bool {
        let distance = outstanding
            .start
            .saturating_sub(self.last_loss)
            .min(SPARSE.into()) as u32;
        self.last_loss = outstanding.start + Seq::from(lost);
        self.loss_spacing = (3 * self.loss_spacing + distance) / 4;
        for _ in 1..lost.min(16) {
            self.loss_spacing = 3 * self.loss_spacing / 4;
        }
        if self.loss_spacing < DENSE {
            return self.note_congestion(outstanding);
        }
        let share = |queueing: u64| {
            let queued = u64::from(self.size) * queueing.saturating_sub(NOISE);
            queued.checked_div(rtt.min() + rtt.queueing()).unwrap_or(0) as u32
        };
        let excess = share(rtt.queueing()).min(self.size.saturating_sub(JITTER_ROOM));
        self.cut(excess.max(share(rtt.standing_queue())), outstanding)
    }

    /// Takes note of a sure sign of congestion. Returns whether the window was cut.
    pub(super) fn note_congestion(&mut self, outstanding: Range<Seq>) -> bool {
        self.cut(u32::MAX, outstanding)
    }

    pub(super) fn note_timeout(&mut self, sent: Seq) {
        if self.cut_until != sent {
            self.threshold = (self.size - self.largest_cut()).max(MIN);
        }
        (self.size, self.credit, self.cut_until) = (MIN, 0, sent);
    }

    fn cut(&mut self, packets: u32, outstanding: Range<Seq>) -> bool {
        let size = (self.size - packets.min(self.largest_cut())).max(MIN);
        if outstanding.start < self.cut_until || size == self.size {
            return false;
        }
        (self.size, self.threshold, self.credit, self.cut_until) = (size, size, 0, outstanding.end);
        true
    }

    fn largest_cut(&self) -> u32 {
        (u64::from(self.size) * 3).div_ceil(10) as u32
    }
}
