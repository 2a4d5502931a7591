// SPDX-License-Identifier: GPL-2.0

//! When a QP works, and for how long.

use super::{
    attributes::{
        engine_mtu,
        verbs_state, //
    },
    host::Host,
    output::Output,
    Core,
    Qp,
    FAULT,
    SOFTIRQ,
    WORKER, //
};
use base::{
    sync::{
        may_disable_bh,
        with_bh_disabled, //
    },
    time::now_ns,
    timer::{
        Expire,
        Timer, //
    }, //
};
use kernel::{
    sync::{
        atomic::Relaxed,
        Arc, //
    },
    workqueue::{
        impl_has_work,
        WorkItem, //
    }, //
};
use rdma::QpState;
use transport::{
    Poll,
    State, //
};
use verbs::event::QpEvent;
use wire::Service;

/// What a turn may send, in packets and in bytes.
const PACKETS_PER_TURN: u32 = 256;
const BYTES_PER_TURN: u32 = 256 << 10;

/// The arrivals that a turn takes in.
const ARRIVALS_PER_TURN: usize = 64;

/// The turns that QPs of one device may hand to each other before a worker takes over.
const TURNS_IN_A_ROW: usize = 8;

impl Qp {
    /// Gives the QP a turn, and then the QPs of the same device that it sent to. Interrupts must be
    /// on.
    pub(crate) fn run(this: &Arc<Self>) {
        with_bh_disabled(|| {
            let mut next = Self::turn(this);
            for _ in 1..TURNS_IN_A_ROW {
                next = next.as_ref().and_then(Self::turn);
            }
            next.inspect(Self::run_later);
        });
    }

    pub(super) fn run_later(this: &Arc<Self>) {
        // If it is queued already, that run is yet to start.
        let _ = this
            .device
            .driver
            .workers
            .enqueue::<_, WORKER>(this.clone());
    }

    /// Gives the QP a turn when this CPU has received the frames that are waiting for it.
    pub(crate) fn run_after_burst(this: &Arc<Self>) {
        let _ = this
            .device
            .driver
            .softirqs
            .enqueue::<_, SOFTIRQ>(this.clone());
    }

    /// Answers a doorbell by setting the timer, if its request is part of a stream.
    pub(super) fn hold_requests(this: &Arc<Self>) -> bool {
        let mut guard = this.core.lock();
        let core = &mut *guard;
        if core.engine.state() != State::ReadyToSend || !core.parts.link.batches() {
            return false;
        }
        let (now, sends) = (now_ns(), &core.parts.sends);
        let caught_up = || sends.is_idle() && this.send_cq.is_empty();
        let until = core.parts.cork.hold(now, sends.unstarted(), caught_up);
        Self::wake_by(this, core, now, until);
        until.is_some()
    }

    pub(super) fn run_from_anywhere(this: &Arc<Self>) {
        match may_disable_bh() {
            true => Self::run(this),
            false => Self::run_later(this),
        }
    }

    /// Takes in what has arrived and sends what is due. Returns the local QP that it sent to.
    fn turn(this: &Arc<Self>) -> Option<Arc<Self>> {
        let mut guard = this.core.lock();
        let core = &mut *guard;
        if core.destroyed {
            return None;
        }
        let now = now_ns();
        if this.service == Service::Ud {
            core.engine.attributes_mut().mtu = engine_mtu(this.device.mtu());
        }
        let mut output = Output::new(&this.device);
        let mut taken = 0;
        while taken < ARRIVALS_PER_TURN {
            let Some(arrival) = &this.inbox.pop() else {
                break;
            };
            this.take_in(core, &mut output, now, arrival);
            taken += 1;
        }

        let budget = (BYTES_PER_TURN / core.engine.attributes().mtu.bytes()).min(PACKETS_PER_TURN);
        let mut host = Host::new(this, &mut core.parts, &mut output);
        let mut again = core.engine.poll(&mut host, now, budget) == Poll::Again;
        again |= this.settle(core, &mut output, now) | (taken == ARRIVALS_PER_TURN);
        core.parts.cork.note_turn();
        Self::wake_by(this, core, now, core.engine.deadline());
        if core.parts.keys.paging.is_wanted() {
            let _ = this.device.driver.faults.enqueue::<_, FAULT>(this.clone());
        }
        drop(guard);

        if again {
            Self::run_later(this);
        }
        output.into_peer()
    }

    /// Acts on what came up during a turn, and returns whether that needs another.
    fn settle(&self, core: &mut Core, output: &mut Output<'_>, now: u64) -> bool {
        output.flush(&mut core.parts.link);
        let news = output.news;
        if news.queue_dropped {
            core.engine
                .handle_local_drop(&mut Host::new(self, &mut core.parts, output), now);
        }
        if news.completion_lost && core.engine.state() != State::Error {
            self.set_state(core, State::Error);
            self.events.raise(QpEvent::Fatal);
        }
        let state = verbs_state(core.engine.state());
        let changed = state != self.state();
        if changed {
            self.state.store(state as u32, Relaxed);
        }
        // A receive request that was posted before the error showed has yet to be flushed.
        (changed && state == QpState::Error) || news.peer_busy
    }

    /// A deadline moves with each acknowledgement, so the timer is only ever brought forward.
    fn wake_by(this: &Arc<Self>, core: &mut Core, now: u64, deadline: Option<u64>) {
        core.wake_at = core.wake_at.filter(|&time| time > now);
        if let Some(deadline) = deadline {
            if core.wake_at.is_none_or(|time| deadline < time) {
                core.wake_at = Some(deadline);
                Timer::arm(this, deadline);
            }
        }
    }
}

impl Expire for Qp {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expired(this: Arc<Self>) {
        Self::run(&this);
    }
}

impl_has_work! {
    impl HasWork<Self, WORKER> for Qp { self.work }
    impl HasWork<Self, SOFTIRQ> for Qp { self.softirq_work }
    impl HasWork<Self, FAULT> for Qp { self.fault_work }
}

impl WorkItem<SOFTIRQ> for Qp {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        Qp::run(&this);
    }
}

impl WorkItem<WORKER> for Qp {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        Qp::run(&this);
    }
}
