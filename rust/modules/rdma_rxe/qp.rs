// SPDX-License-Identifier: GPL-2.0

//! Queue pairs: the transport engine, with the queues, memory and link around it.
//!
//! All of a QP's work is done in polls, under one lock, by whoever has a reason: a doorbell, a
//! packet, the timer or a worker.

mod attributes;
pub(crate) mod host;
pub(crate) mod poll;
pub(crate) mod state;

use crate::{
    ah::AddressHandle,
    counter::Counters,
    cq::CompletionQueue,
    receive_queue::ReceiveQueue,
    rx::inbox::Inbox,
    settings::{
        FIRST_QPN,
        LAST_QPN, //
    },
    srq::SharedQueue,
    tx::{
        lag::Lag,
        send_queue::SendQueue, //
    }, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::Atomic,
        new_spinlock_irq,
        Arc, //
    },
    workqueue::new_work, //
};
use poll::Caller;
use rdma::{
    Gid,
    QpState,
    QpType, //
};
use roce::{
    Qpn,
    Service, //
};
use state::{
    Context,
    Qp,
    QueuePairs,
    FAULT,
    HANDOVER,
    SOFTIRQ,
    WORKER, //
};
use support::{
    new_bh_lock,
    timer::Timer, //
};
use transport::Duration;
use verbs::{
    abi::{
        self,
        Geometry,
        Producer, //
    },
    post::{
        ReceiveList,
        SendList, //
    },
    qp::{
        Attributes,
        Capacity,
        Init,
        Modification,
        Operations, //
    },
    srq::Operations as _,
    Report, //
};

/// In error, requests are taken too, so that they are flushed.
#[inline]
fn check_sending(state: QpState) -> Result {
    match state {
        QpState::Reset | QpState::Init | QpState::Rtr => Err(verbs::invalid!(
            "send requests need a QP that has reached RTS"
        )),
        _ => Ok(()),
    }
}

impl Qp {
    /// Fails unless the QP has just become ready to send. A program has put its requests into the
    /// ring by then, and they must not run later.
    #[cold]
    fn refuse_requests(&self) -> Result {
        let mut context = self.context.lock();
        check_sending(attributes::verbs_state(context.engine.state()))
            .inspect_err(|_| context.resources.sends.clear())
    }

    fn geometry(&self) -> Geometry {
        Geometry::new(self.capacity.send_sges, self.capacity.inline_len)
    }
}

impl Operations for Qp {
    type Table = Arc<QueuePairs>;
    type Ah = AddressHandle;
    type Counters = Counters;
    type Cq = CompletionQueue;
    type Srq = SharedQueue;

    fn create(table: &Arc<QueuePairs>, init: Init<'_, Self>) -> Result<Arc<Self>> {
        let ordinary = FIRST_QPN..=LAST_QPN;
        let (service, numbers) = match init.kind {
            QpType::Rc => (Service::Rc, ordinary),
            QpType::Uc => (Service::Uc, ordinary),
            QpType::Gsi => (Service::Ud, Qpn::GSI.get()..=Qpn::GSI.get()),
            _ => (Service::Ud, ordinary),
        };
        let (asked, for_program) = (init.capacity, init.user.is_some());
        let geometry = Geometry::new(asked.send_sges, asked.inline_len);
        let send_ring = abi::send_ring(asked.sends, geometry)?;
        let receives = init
            .srq
            .is_none()
            .then(|| ReceiveQueue::new(asked.receives, asked.receive_sges, for_program));
        let receives = receives.transpose()?;
        let receive_ring = receives.as_ref().map(ReceiveQueue::ring);
        let settings = table.hca.settings();
        let capacity = Capacity {
            sends: send_ring.capacity(),
            send_sges: geometry.sges().min(settings.sges.max(asked.send_sges)),
            inline_len: geometry
                .inline_len()
                .min(settings.inline_len.max(asked.inline_len)),
            receives: receive_ring.map_or(0, |ring| ring.capacity()),
            ..asked
        };
        let offers = init
            .user
            .map(|user| user.offer_queue_pair(&send_ring, receive_ring))
            .transpose()?;

        let reservation = table.numbers.reserve(numbers, GFP_KERNEL_ACCOUNT)?;
        let qpn = Qpn::new(reservation.id());
        let receive_sges = init.srq.map_or(asked.receive_sges, |srq| srq.query().sges);
        let poster = (!for_program).then(|| Producer::new(send_ring.clone()));
        let delay = Duration::from_micros(settings.post_delay.into());
        let lag = settings.is_strict().then(|| Lag::new(delay));
        let sends = SendQueue::new(send_ring, geometry, service, init.pd, lag)?;
        let context = Context::new(service, qpn, sends, receive_sges, settings.transport(true))?;
        let this = try_pin_init!(Self {
            hca: table.hca.clone(),
            siblings: table.clone(),
            identity: init.identity(qpn.get()),
            service,
            pd: init.pd,
            send_cq: init.send_cq.clone(),
            receive_cq: init.receive_cq.clone(),
            srq: init.srq.cloned(),
            events: init.events.clone(),
            capacity,
            signal_all: init.signal_all,
            for_program,
            state: Atomic::new(QpState::Reset as u32),
            _offers: offers.unwrap_or_default(),
            poster <- new_spinlock_irq!(poster, "Qp::poster"),
            receives <- new_spinlock_irq!(receives, "Qp::receives"),
            inbox <- Inbox::new(),
            context <- new_bh_lock!(context, "Qp::context"),
            timer <- Timer::new(),
            work <- new_work!("Qp::work"),
            softirq_work <- new_work!("Qp::softirq_work"),
            fault_work <- new_work!("Qp::fault_work"),
            handover_work <- new_work!("Qp::handover_work"),
        });
        let this = Arc::pin_init(this, GFP_KERNEL_ACCOUNT)?;
        reservation.publish(this.clone());
        Ok(this)
    }

    fn number(&self) -> u32 {
        self.identity.number()
    }

    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn signals_all(&self) -> bool {
        self.signal_all
    }

    fn query(&self) -> Attributes {
        self.context.lock().attributes()
    }

    fn modify(this: &Arc<Self>, change: &Modification<'_>) -> Result {
        // What was posted before the change starts before it.
        Self::run(this, Caller::Verb);
        this.change_attributes(change)?;
        Self::run(this, Caller::Verb);
        Ok(())
    }

    fn doorbell(this: &Arc<Self>) -> Result {
        if check_sending(this.state()).is_err() {
            this.refuse_requests()?;
        }
        if this.hca.is_strict() {
            Self::run_later(this);
        } else if !Self::hold_requests(this) {
            Self::run(this, Caller::Verb);
        }
        Ok(())
    }

    fn post_send(this: &Arc<Self>, requests: &mut SendList<'_, Self::Ah>) -> Result {
        check_sending(this.state())?;
        let mut poster = this.poster.lock();
        let ring = (*poster).as_mut().ok_or(EINVAL)?;
        // Whoever posts before its last request is done tends to post more. If a worker sends
        // them, they can leave together.
        let is_busy = ring.waiting() > 0;
        let result = requests.move_to(ring, this.geometry());
        drop(poster);
        match is_busy {
            true => Self::run_later(this),
            false => Self::run_from_anywhere(this),
        }
        result
    }

    fn post_receive(this: &Arc<Self>, requests: &mut ReceiveList<'_>) -> Result {
        let result = match &mut *this.receives.lock() {
            Some(queue) if this.state() != QpState::Reset => queue.post(requests),
            Some(_) => Err(verbs::invalid!(
                "receive requests need a QP that has left RESET"
            )),
            None => Err(verbs::invalid!(
                "the QP takes its receive requests from an SRQ"
            )),
        };
        if this.state() == QpState::Error {
            Self::run_from_anywhere(this);
        }
        result
    }

    fn attach(this: &Arc<Self>, group: Gid) -> Result {
        this.siblings.groups.join(&this.hca, group, this)
    }

    fn detach(this: &Arc<Self>, group: Gid) -> Result {
        this.siblings.groups.leave(group, this)
    }

    fn bind_counters(&self, mut counters: Option<Arc<Counters>>) {
        core::mem::swap(&mut self.context.lock().resources.counters, &mut counters);
    }

    fn describe(&self, report: &mut Report<'_>) -> Result {
        self.report(report)
    }

    fn destroy(this: &Arc<Self>) {
        // A program may send and exit without waiting.
        Self::run(this, Caller::Verb);
        // A QP that still has a route must be there for the device to find.
        this.stop();
        this.siblings.numbers.remove(this.identity.number());
        this.timer.shut_down();
        support::work::cancel_sync::<_, FAULT>(this);
        support::work::cancel_sync::<_, WORKER>(this);
        support::work::cancel_sync::<_, HANDOVER>(this);
        support::work::cancel_sync::<_, SOFTIRQ>(this);
    }
}
