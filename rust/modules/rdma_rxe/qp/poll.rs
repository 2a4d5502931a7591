// SPDX-License-Identifier: GPL-2.0

//! When a QP works, and for how long.

use super::{
    attributes::{
        engine_mtu,
        verbs_state, //
    },
    host::Host,
    state::{
        Context,
        Qp,
        QueuePairs,
        FAULT,
        HANDOVER,
        SOFTIRQ,
        WORKER, //
    }, //
};
use crate::{
    clock,
    counter::Counter,
    failure::Side,
    rx::input::Intake,
    tx::{
        local_queue::{
            LocalQueue,
            Obstacle, //
        },
        output::Output, //
    }, //
};
use kernel::{
    cpu::CpuId,
    sync::{
        atomic::Relaxed,
        Arc, //
    },
    workqueue::{
        impl_has_work,
        WorkItem, //
    }, //
};
use net::send_buffer::Wake;
use rdma::QpState;
use roce::Service;
use support::{
    sync::{
        may_disable_bh,
        with_bh_disabled, //
    },
    timer::{
        Expire,
        Timer, //
    }, //
};
use transport::{
    Cause,
    Duration,
    Instant,
    Poll,
    State, //
};
use verbs::event::QpEvent;

/// What a poll may send, in packets and in bytes.
const PACKETS_PER_POLL: u32 = 256;
const BYTES_PER_POLL: u32 = 256 << 10;

/// What it may do even if the queues of this machine are full.
const LEAST_BUDGET: u32 = 8;

/// QPs of one device hand each other so many polls, or for so long, before a worker
/// takes over.
const POLLS_IN_A_ROW: usize = 8;
const TIME_IN_A_ROW: Duration = Duration::from_micros(500);

/// The bounds of the pause between two looks at the receive queue of a QP in error.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Who has started a poll.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Caller {
    /// A consumer, which may hold a lock that its completion handler takes.
    Verb,
    /// A packet, the timer or a worker.
    Device,
}

impl Qp {
    /// Polls the QP, and then the QPs of the same device that it sent to, or leaves that to
    /// a worker. Interrupts must be on.
    pub(crate) fn run(this: &Arc<Self>, caller: Caller) {
        let run = || {
            if let Some(peer) = Self::poll(this, caller) {
                Self::run_peers(peer, caller);
            }
        };
        // Packets must not be lost while a worker is on its way.
        let urgent = this.inbox.is_crowded();
        if !with_bh_disabled(|| this.hca.workers.budget.spend(urgent, run)) {
            Self::run_later(this);
        }
    }

    fn run_peers(mut peer: Arc<Self>, caller: Caller) {
        let until = clock::now() + TIME_IN_A_ROW;
        // The receiver and then the sender always get their polls, however slow the machine.
        for polls in 2..=POLLS_IN_A_ROW {
            let Some(next) = Self::poll(&peer, caller) else {
                return;
            };
            peer = next;
            if polls > 2 && clock::now() > until {
                break;
            }
        }
        Self::run_later(&peer);
    }

    /// Puts the QP into error for `cause`, unless it is not in use, and then raises `event`.
    pub(crate) fn fail(this: &Arc<Self>, cause: Cause, event: Option<QpEvent>) {
        let mut context = this.context.lock();
        if cause == Cause::ParentGone {
            context.resources.link.flow = None;
        }
        if context.engine.state() != State::Reset {
            this.break_down(&mut context, cause);
            event.inspect(|&event| this.events.raise(event));
        }
        drop(context);
        Self::run(this, Caller::Verb);
    }

    /// Answers a doorbell by setting the timer, if its request is part of a stream.
    pub(super) fn hold_requests(this: &Arc<Self>) -> bool {
        let mut guard = this.context.lock();
        let context = &mut *guard;
        if context.engine.state() != State::ReadyToSend || !context.resources.link.batches() {
            return false;
        }
        let (now, sends) = (clock::now(), &mut context.resources.sends);
        sends.resolve_handles(&this.hca);
        let caught_up = || sends.is_idle() && this.send_cq.is_empty();
        let until = context
            .resources
            .cork
            .hold(now, sends.unstarted(), caught_up);
        Self::wake_by(this, context, now, until);
        until.is_some()
    }

    pub(super) fn run_from_anywhere(this: &Arc<Self>) {
        match may_disable_bh() && !this.hca.is_strict() {
            true => Self::run(this, Caller::Verb),
            false => Self::run_later(this),
        }
    }

    /// Takes in what has arrived and sends what is due. Returns the local QP that it sent to.
    fn poll(this: &Arc<Self>, caller: Caller) -> Option<Arc<Self>> {
        let mut guard = this.context.lock();
        let context = &mut *guard;
        if context.destroyed {
            return None;
        }
        let now = clock::now();
        if this.service == Service::Ud {
            context.engine.attributes_mut().mtu = engine_mtu(this.hca.mtu());
        }
        let mut output = Output::new(this, &context.resources);
        let has_more = Intake {
            qp: this,
            context,
            output: &mut output,
            now,
        }
        .take_in_all();
        let lags_until = context.resources.sends.advance(now);

        context
            .resources
            .cork
            .release(now, || context.resources.sends.unstarted());
        let mtu = context.engine.attributes().mtu.bytes();
        let budget = (BYTES_PER_POLL / mtu)
            .min(context.resources.link.room(mtu))
            .clamp(LEAST_BUDGET, PACKETS_PER_POLL);
        let mut host = Host::new(this, &mut context.resources, &mut output);
        let mut again = context.engine.poll(&mut host, now, budget) == Poll::Again;
        again |= this.settle(context, &mut output, now) | has_more;
        context.resources.sends.resolve_handles(&this.hca);
        let deadline = context
            .engine
            .deadline()
            .or_else(|| this.next_flush(context, now));
        let delayed_until = context.resources.out_of_order.next_due();
        Self::wake_by(this, context, now, deadline);
        Self::wake_by(this, context, now, lags_until);
        Self::wake_by(this, context, now, delayed_until);
        let workers = &this.hca.workers;
        if context.resources.keys.paging.is_wanted() {
            let _ = workers.faults.enqueue::<_, FAULT>(this.clone());
        }
        match (output.outcome.obstacle, context.resources.link.queue()) {
            (Some(Obstacle::Full), Some(queue)) => queue.wait(this.clone()),
            (Some(Obstacle::Away(home)), _) => {
                let _ = workers
                    .softirqs
                    .enqueue_on::<_, HANDOVER>(home, this.clone());
            }
            _ => (),
        }
        drop(guard);

        if again {
            Self::run_later(this);
        }
        // A kernel consumer gains more if the completions of several polls gather for a softirq.
        output.notification.take_if(|_| !this.for_program);
        if let (Caller::Device, Some(notification)) = (caller, output.notification.take()) {
            notification.deliver();
        }
        output.into_peer()
    }

    /// A program rings no doorbell for a receive request, so in error its queue has to be watched.
    /// The pause grows with the time for which nothing was there.
    #[inline]
    fn next_flush(&self, context: &Context, now: Instant) -> Option<Instant> {
        let pause = (now - context.flushed_at).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        (self.state() == QpState::Error && self.for_program && self.srq.is_none())
            .then_some(now + pause)
    }

    /// Acts on what came up during a poll, and returns whether that needs another.
    fn settle(&self, context: &mut Context, output: &mut Output<'_>, now: Instant) -> bool {
        output.flush(&mut context.resources.link);
        let outcome = output.outcome;
        if outcome.queue_dropped {
            context
                .engine
                .handle_local_drop(&mut Host::new(self, &mut context.resources, output), now);
        }
        if outcome.completion_lost && context.engine.state() != State::Error {
            self.break_down(context, Cause::CqOverflow);
            self.events.raise(QpEvent::Fatal);
        }
        let state = verbs_state(context.engine.state());
        let changed = state != self.state();
        if changed {
            if state == QpState::Error {
                context.resources.lender.recall();
                self.blame(&mut context.resources, Side::Receive);
            }
            verbs::trace::qp_state(&self.hca.core, self.qpn().get(), || (self.state(), state));
            self.state.store(state as u32, Relaxed);
        }
        let has_failed = changed && state == QpState::Error;
        if has_failed || outcome.receive_flushed {
            context.flushed_at = now;
        }
        // A receive request that was posted before the error showed has yet to be flushed.
        has_failed || outcome.unfinished
    }

    /// A deadline moves with each acknowledgement, so the timer is only ever brought forward.
    #[inline(always)]
    fn wake_by(this: &Arc<Self>, context: &mut Context, now: Instant, deadline: Option<Instant>) {
        let is_needed = |&deadline: &Instant| context.wake_at <= now || deadline < context.wake_at;
        if let Some(deadline) = deadline.filter(is_needed) {
            context.wake_at = deadline;
            Timer::arm(this, clock::to_kernel(deadline));
        }
    }
}

impl QueuePairs {
    /// Puts every QP into error, so that those who wait for completions get them.
    pub(crate) fn lose_parent(&self) {
        self.numbers
            .iter()
            .for_each(|qp| Qp::fail(&qp, Cause::ParentGone, None));
    }
}

impl Expire for Qp {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expired(this: Arc<Self>) {
        Self::run(&this, Caller::Device);
    }
}

impl Wake for Qp {
    fn wake(self: Arc<Self>) {
        Self::run_after_burst(&self);
    }
}

impl_has_work! {
    impl HasWork<Self, WORKER> for Qp { self.work }
    impl HasWork<Self, SOFTIRQ> for Qp { self.softirq_work }
    impl HasWork<Self, FAULT> for Qp { self.fault_work }
    impl HasWork<Self, HANDOVER> for Qp { self.handover_work }
}

impl WorkItem<HANDOVER> for Qp {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let home = this
            .context
            .lock()
            .resources
            .link
            .queue()
            .and_then(LocalQueue::hand_over);
        match home.filter(|&home| home != CpuId::current()) {
            // This item would not leave the CPU on which it is running.
            Some(home) => {
                let _ = this
                    .hca
                    .workers
                    .softirqs
                    .enqueue_on::<_, SOFTIRQ>(home, this.clone());
            }
            None => Qp::run(&this, Caller::Device),
        }
    }
}

impl WorkItem<SOFTIRQ> for Qp {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        Qp::run(&this, Caller::Device);
    }
}

impl WorkItem<WORKER> for Qp {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        Qp::run(&this, Caller::Device);
    }
}

impl WorkItem<FAULT> for Qp {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let mut context = this.context.lock();
        let request = context.resources.keys.paging.take_request();
        let request = request.inspect(|_| this.count(&context.resources, Counter::PageFaults));
        drop(context);
        if let Some(request) = request {
            let outcome = request.fetch();
            this.context.lock().resources.keys.paging.finish(outcome);
        }
        Qp::run(&this, Caller::Device);
    }
}
