// SPDX-License-Identifier: GPL-2.0

//! The end of an id, and the wait for the handlers that still use it.

use core::ops::Deref;

use cm::{
    machine::State,
    time::{
        Duration,
        Instant, //
    }, //
};
use kernel::{
    pr_warn_once,
    prelude::*,
    sync::Arc,
    time::msecs_to_jiffies, //
};
use support::ratelimited;

use super::{
    CmId,
    Inner, //
};

/// How long to wait between complaints for an id that has no retries to go by.
const DEFAULT_WAIT: Duration = Duration::from_millis(10_000);

/// Keeps [`CmId::destroy`] from returning, so that a handler may be given the id.
pub(crate) struct IdHold(Arc<CmId>);

impl IdHold {
    /// Holds `id`, whose lock guards `inner`, unless it is closed.
    pub(super) fn new(id: &Arc<CmId>, inner: &mut Inner) -> Option<Self> {
        if inner.machine.is_closed() {
            return None;
        }
        inner.holds += 1;
        Some(Self(id.clone()))
    }
}

impl Deref for IdHold {
    type Target = Arc<CmId>;

    fn deref(&self) -> &Arc<CmId> {
        &self.0
    }
}

impl Drop for IdHold {
    fn drop(&mut self) {
        let mut inner = self.0.inner.lock();
        inner.holds -= 1;
        if inner.holds == 0 && inner.machine.is_closed() {
            self.0.released.complete_all();
        }
    }
}

impl CmId {
    /// Gives up the consumer's id, and sleeps until no handler uses it.
    pub(crate) fn destroy(self: &Arc<Self>) {
        let busy = self.step(|inner, now| {
            if let Some(sharers) = inner.sharers.checked_sub(1) {
                inner.sharers = sharers;
                return None;
            }
            let state = inner.machine.state();
            self.close(inner, now);
            (inner.holds > 0).then(|| (state, inner.machine.retry_time()))
        });
        if let Some((state, retry_time)) = busy {
            self.await_handlers(state, retry_time);
        }
    }

    fn await_handlers(&self, state: State, retry_time: Duration) {
        let interval = match (retry_time * 5).split(4) {
            Duration::ZERO => DEFAULT_WAIT.as_millis(),
            interval => interval.as_millis(),
        };
        let timeout = msecs_to_jiffies(interval.try_into().unwrap_or(u32::MAX));
        while !self.released.wait_for_completion_timeout(timeout) {
            ratelimited!(pr_err!(
                "id {} in state {state:?} is still in use after {interval} ms; waiting on\n",
                self.public.local_id()
            ));
        }
    }

    /// Destroys the id because its handler, which is the only one that holds it, returned `error`.
    pub(crate) fn close_for(self: &Arc<Self>, error: Error) {
        self.step(|inner, now| {
            // Silence makes the peer ask again, by when the consumer may have room.
            if error == ENOMEM && inner.machine.state() == State::ReqReceived {
                inner.machine.abandon(now);
            }
            self.close(inner, now);
        });
    }

    /// Destroys an id that no consumer has seen, without a word to the peer.
    pub(crate) fn discard(self: &Arc<Self>) {
        self.step(|inner, now| {
            inner.machine.abandon(now);
            self.close(inner, now);
        });
    }

    pub(super) fn close(&self, inner: &mut Inner, now: Instant) {
        if inner.machine.state() == State::Listening {
            let service = inner.machine.service_id();
            self.manager.remove_listener(self.public.device(), service);
        }
        let state = inner.machine.state();
        if inner.machine.close(now).is_err() {
            pr_warn_once!("BUG: the peer is not told of an id that ends in state {state:?}\n");
        }
    }

    /// Drops what a closed id no longer needs.
    pub(super) fn retire(&self, inner: &mut Inner) {
        while inner.events.pop().is_some() {}
        // Only once: the communication ID may be another's by the next time.
        if inner.machine.is_finished() && core::mem::take(&mut inner.listed) {
            // The GID entries must not wait for the last reference.
            (inner.route, inner.alternate) = (None, None);
            self.manager.remove_id(self.public.local_id());
        }
    }
}
