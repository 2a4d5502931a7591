// SPDX-License-Identifier: GPL-2.0

//! The round-trip time, measured on one packet at a time. All times are in nanoseconds.

use crate::sequence::Seq;

/// The wait for a probe while the path is unknown.
const FIRST_PROBE_INTERVAL: u64 = 100_000_000;
/// Added to every such wait, for the peer's scheduling.
const PROBE_MARGIN: u64 = 1_000_000;
/// Longer samples say nothing about the path.
const MAX_SAMPLE: u64 = 4_000_000_000;

#[derive(Debug, Default)]
pub(super) struct Rtt {
    /// The packet being timed, and when it left.
    timed: Option<(Seq, u64)>,
    // All zero before the first sample.
    latest: u64,
    min: u64,
    smoothed: u64,
    deviation: u64,
}

impl Rtt {
    /// Times a packet that is sent for the first time and will be answered at once.
    #[inline]
    pub(super) fn start(&mut self, seq: Seq, now: u64) {
        self.timed.get_or_insert((seq, now));
    }

    /// Takes the first answer of any kind for a sample, since a gap may hold the timed packet up.
    #[inline]
    pub(super) fn note_answer(&mut self, now: u64) {
        if self.min == 0 {
            self.finish(Seq::MAX, now);
        }
    }

    /// Gives up the measurement, since the answer will wait for a repair.
    pub(super) fn cancel(&mut self) {
        self.timed = None;
    }

    /// Takes a sample if the timed packet is among those before `unacked`.
    #[inline]
    pub(super) fn finish(&mut self, unacked: Seq, now: u64) {
        let Some((_, time)) = self.timed.take_if(|(seq, _)| *seq < unacked) else {
            return;
        };
        let sample = now.saturating_sub(time).clamp(1, MAX_SAMPLE);
        if self.min == 0 {
            (self.min, self.smoothed, self.deviation) = (sample, sample, sample / 2);
        }
        self.min = self.min.min(sample);
        self.add(sample);
    }

    /// Takes in the time that a repair took. Under steady loss there is no other sample.
    pub(super) fn note_repair(&mut self, sample: u64) {
        // The original packet may have been merely late, which makes a repair look too quick.
        if self.min != 0 {
            self.add(sample.clamp(self.min, MAX_SAMPLE));
        }
    }

    #[inline]
    fn add(&mut self, sample: u64) {
        self.latest = sample;
        self.deviation = (3 * self.deviation + self.smoothed.abs_diff(sample)) / 4;
        self.smoothed = (7 * self.smoothed + sample) / 8;
    }

    #[inline]
    pub(super) fn min(&self) -> u64 {
        self.min
    }

    pub(super) fn smoothed(&self) -> u64 {
        self.smoothed
    }

    /// Returns how long the latest timed packet waited in queues.
    #[inline]
    pub(super) fn queueing(&self) -> u64 {
        self.latest.saturating_sub(self.min)
    }

    /// Returns the part of that wait that is no jitter, such as a busy peer's scheduling adds.
    pub(super) fn standing_queue(&self) -> u64 {
        let least_likely = self.smoothed.saturating_sub(2 * self.deviation);
        self.latest.min(least_likely).saturating_sub(self.min)
    }

    /// Returns how long a silence has to last to be worth a probe.
    #[inline]
    pub(super) fn probe_interval(&self) -> u64 {
        match self.min {
            0 => FIRST_PROBE_INTERVAL,
            _ => self.smoothed + (4 * self.deviation).max(self.smoothed / 2) + PROBE_MARGIN,
        }
    }
}
