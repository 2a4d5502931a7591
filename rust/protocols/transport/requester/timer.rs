// SPDX-License-Identifier: GPL-2.0

//! The requester's three timers: the ACK timeout, the tail loss probe and the RNR wait.

use super::{
    rtt::Rtt,
    OooResponses,
    Requester,
    Wait, //
};
use crate::{
    context::{
        earliest,
        Context, //
    },
    sequence::{
        span,
        Seq, //
    },
    settings::Settings,
    Attributes,
    Cause,
    Config,
    Counter,
    Duration,
    Host,
    Instant,
    Status, //
};
use roce::TimerCode;

/// The timer runs for this many nominal ACK timeouts. The specification allows one to four; probes
/// provide the speed, so the margin goes to peers that are slow to be scheduled.
const TIMEOUT_FACTOR: u64 = 2;
/// Until the path is measured, the margin also has to cover a deep queue.
const FIRST_TIMEOUT_FACTOR: u64 = 3;
/// The wait for a probe while the path is unknown, unless the ACK timeout is shorter.
const INITIAL_PROBE_TIMEOUT: Duration = Duration::from_millis(100);
/// The value of `rnr_retry` that means no limit.
const UNLIMITED: u8 = 7;
const MIN_RNR_WAIT: Duration = Duration::from_nanos(TimerCode::new(1).nanos());
/// The wait after repeated RNR NAKs doubles from the shortest code up to this power, 1.28 ms, so
/// that endless retries cost little.
const MAX_RNR_BACKOFF: u8 = 7;
/// What a connection manager sets unless it is told otherwise. It is the longest wait, 655 ms.
const DEFAULT_RNR_TIMER: TimerCode = TimerCode::new(0);

#[derive(Debug, Default)]
pub(super) struct Timer {
    /// The peer has been silent since then.
    silent_since: Instant,
    /// The ACK timeout counts from here.
    since: Instant,
    /// The wait for the next probe counts from here.
    probe_since: Instant,
    /// The end of an RNR wait, which suspends the other timers and all sending.
    rnr_wait_end: Option<Instant>,
    /// The packet that drew the latest RNR NAK. It is tried alone.
    rnr_seq: Seq,
    /// Shortens the wait for a repeated probe, by up to half. QPs that lost their packets together
    /// would otherwise lose their probes together.
    jitter: u8,
    // Since the last progress:
    timeouts: u8,
    rnr_naks: u8,
    probes: u8,
    /// How many more RNR NAKs may be answers to probes, and so use up no retry.
    free_rnr_naks: u8,
}

impl Timer {
    #[inline]
    pub(super) fn restart(&mut self, now: Instant) {
        (self.silent_since, self.since, self.probe_since) = (now, now, now);
    }

    #[inline]
    pub(super) fn note_progress(&mut self, now: Instant, unacked: Seq) {
        self.restart(now);
        // A responder that waited for a page goes on by itself.
        self.rnr_wait_end.take_if(|_| unacked > self.rnr_seq);
        (
            self.timeouts,
            self.rnr_naks,
            self.probes,
            self.free_rnr_naks,
        ) = (0, 0, 0, 0);
    }

    pub(super) fn postpone_probe(&mut self, now: Instant) {
        self.probe_since = now;
    }

    /// Returns how long the peer has been silent, if that has caused packets to be sent again.
    #[inline]
    pub(super) fn long_silence(&self, now: Instant) -> Option<Duration> {
        (self.probes != 0).then(|| now - self.silent_since)
    }

    pub(super) fn timeouts(&self) -> u8 {
        self.timeouts
    }

    #[inline]
    pub(super) fn is_in_rnr_wait(&self) -> bool {
        self.rnr_wait_end.is_some()
    }

    #[inline]
    pub(super) fn is_rnr_retry(&self, unacked: Seq) -> bool {
        self.rnr_seq == unacked
    }

    /// Returns when the next probe is due. The wait doubles up to the `nominal` ACK timeout, so
    /// that a path that drops most packets gets many tries before the retries run out.
    #[inline]
    fn probe_at(&self, rtt: &Rtt, nominal: Duration, attributes: &Attributes) -> Instant {
        let first = rtt.probe_timeout();
        let first = first.unwrap_or(nominal.min(INITIAL_PROBE_TIMEOUT));
        let wait = if self.probes != 0 {
            let wait = first.doubled(self.probes).min(nominal).max(rtt.smoothed());
            wait - wait * self.jitter.into() / 512
        } else if rtt.upper_bound().is_zero() {
            first
        } else {
            let latest = total_timeout(attributes) * 3 / 4;
            first.max(latest.min(rtt.upper_bound() * 5 / 4))
        };
        self.probe_since + wait
    }
}

/// Returns how long the ACK timer runs: as the program asks, unless the path is known to be slower.
#[inline]
fn timeout(rtt: &Rtt, nominal: Duration, config: &Config) -> Duration {
    match rtt.probe_timeout() {
        _ if !config.early_probes => nominal * TIMEOUT_FACTOR,
        Some(measured) => nominal.max(measured) * TIMEOUT_FACTOR,
        None => nominal.max(rtt.upper_bound()) * FIRST_TIMEOUT_FACTOR,
    }
}

/// Returns the silence after which the program wants a connection to fail.
fn total_timeout(attributes: &Attributes) -> Duration {
    attributes.all_tries().unwrap_or_default() * TIMEOUT_FACTOR
}

/// Returns how many timeouts in a row are survived. If each takes longer than the program asks,
/// there are fewer, so that a dead peer is found about as soon.
fn retry_limit(rtt: &Rtt, settings: &Settings) -> u8 {
    let attributes = &settings.attributes;
    let tries = attributes
        .ack_timeout_duration()
        .filter(|_| rtt.probe_timeout().is_some() || rtt.upper_bound() > Duration::ZERO)
        .map_or(u64::MAX, |nominal| {
            let each = timeout(rtt, nominal, &settings.config);
            total_timeout(attributes)
                .as_nanos()
                .div_ceil(each.as_nanos().max(1))
        });
    u64::from(attributes.retry_count).min(tries.max(2) - 1) as u8
}

/// Returns how long to wait after `naks` RNR NAKs in a row, the last of which has `asked`.
fn rnr_wait(asked: TimerCode, naks: u8, settings: &Settings) -> Duration {
    let (repeats, wait) = (naks.saturating_sub(1), Duration::from_nanos(asked.nanos()));
    // The long default is there to make few retries last. Endless ones can be spent early.
    if asked == DEFAULT_RNR_TIMER
        && settings.attributes.rnr_retry >= UNLIMITED
        && settings.config.early_rnr_retries
    {
        return wait.min(MIN_RNR_WAIT.doubled(MAX_RNR_BACKOFF.saturating_add(repeats)));
    }
    wait.max(MIN_RNR_WAIT.doubled(repeats.min(MAX_RNR_BACKOFF)))
}

impl Requester {
    #[inline]
    pub(crate) fn deadline(&self, settings: &Settings) -> Option<Instant> {
        let expiry = self.expiry(settings);
        if self.wait != Wait::Pacing {
            return expiry;
        }
        earliest(Some(self.pacer.resume_at()), expiry)
    }

    /// Whether no answer is awaited: all packets have one, or the pacer holds up their resending.
    #[inline]
    pub(super) fn is_at_rest(&self) -> bool {
        self.unacked == self.sent || (self.unacked == self.next && self.wait == Wait::Pacing)
    }

    /// Returns when the first of the timers expires.
    #[inline]
    pub(super) fn expiry(&self, settings: &Settings) -> Option<Instant> {
        let timer = &self.timer;
        // A response that waits for this side's memory is not the peer's delay.
        if timer.is_in_rnr_wait()
            || self.is_at_rest()
            || self.recovery.ooo == OooResponses::Stalled
            || !settings.is_reliable()
        {
            return timer.rnr_wait_end;
        }
        let nominal = settings.attributes.ack_timeout_duration()?;
        let timeout = || timer.since + timeout(&self.rtt, nominal, &settings.config);
        if !settings.config.early_probes {
            return Some(timeout());
        }
        let probe = timer.probe_at(&self.rtt, nominal, &settings.attributes);
        Some(if timer.probes == 0 {
            probe
        } else {
            timeout().min(probe)
        })
    }

    /// Acts on the timer whose deadline has come.
    #[cold]
    pub(super) fn expire<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        if self.timer.rnr_wait_end.take().is_some() {
            return self.timer.restart(cx.now);
        }
        let Some(nominal) = cx.settings.attributes.ack_timeout_duration() else {
            return;
        };
        if self.timer.probes == 0 && !self.rtt.upper_bound().is_zero() {
            // The wait for a path that may have become slower must not cost the probes their time.
            self.timer.since = cx.now;
        }
        if cx.now >= self.timer.since + timeout(&self.rtt, nominal, &cx.settings.config) {
            cx.count(Counter::Timeouts);
            self.window.note_timeout(self.sent);
            self.retry(cx);
        }
        let timer = &mut self.timer;
        if cx.settings.config.early_probes
            && cx.now >= timer.probe_at(&self.rtt, nominal, &cx.settings.attributes)
        {
            let is_first = timer.probes == 0;
            (timer.probes, timer.jitter) = (timer.probes.saturating_add(1), cx.random_byte());
            timer.postpone_probe(cx.now);
            self.send_loss_probe(cx, is_first);
        }
    }

    /// Uses up a retry, or fails the oldest request if none is left.
    pub(super) fn retry<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        self.note_offload_loss(cx);
        // A probe is not offloaded, so a peer that has answered none is silent for other reasons.
        let is_free = self.timer.probes == 0 && self.offload.take_free_retry(self.executed);
        if !is_free && self.timer.timeouts >= retry_limit(&self.rtt, cx.settings) {
            cx.count(Counter::RetryExceeded);
            let cause = match self.rtt.is_answered() {
                true => Cause::NoProgress,
                false => Cause::NeverAnswered,
            };
            self.fail(cx, self.oldest, (Status::RetryExceeded, cause));
            return;
        }
        self.timer.timeouts += u8::from(!is_free);
        self.timer.since = cx.now;
        // The answer to a probe will tell whether there is a reason to go back.
        if !cx.settings.config.early_probes {
            self.go_back_n(cx);
        }
    }

    /// Starts the wait that an RNR NAK for packet `seq` asks for.
    pub(super) fn handle_rnr_nak<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        seq: Seq,
        wait: TimerCode,
    ) {
        cx.count(Counter::RnrNakReceived);
        let (timer, allowed) = (&mut self.timer, cx.settings.attributes.rnr_retry);
        if timer.free_rnr_naks != 0 {
            timer.free_rnr_naks -= 1;
        } else if timer.is_in_rnr_wait() {
            return;
        } else if allowed >= UNLIMITED || timer.rnr_naks < allowed {
            timer.rnr_naks = timer.rnr_naks.saturating_add(1);
            timer.free_rnr_naks = core::mem::take(&mut timer.probes);
        } else {
            cx.count(Counter::RnrRetryExceeded);
            let index = self
                .find(cx, self.oldest, seq)
                .map_or(self.oldest, |(index, _)| index);
            self.fail(cx, index, (Status::RnrRetryExceeded, Cause::PeerNotReady));
            return;
        }

        if seq != timer.rnr_seq {
            self.window.note_receiver_limit(span(timer.rnr_seq, seq));
        }
        timer.rnr_wait_end = Some(cx.now + rnr_wait(wait, timer.rnr_naks, cx.settings));
        // The peer is alive.
        (timer.rnr_seq, timer.timeouts) = (seq, 0);
        self.go_back_n(cx);
    }
}
