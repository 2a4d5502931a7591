// SPDX-License-Identifier: GPL-2.0

//! What a QP consists of, and the table of all those of a device.

use crate::{
    counter::{
        Counter,
        Counters, //
    },
    cq::CompletionQueue,
    failure::Failures,
    group::Groups,
    hca::Hca,
    memory::{
        access::Keys,
        loan::Lender, //
    },
    receive_queue::{
        Receive,
        ReceiveQueue, //
    },
    rx::{
        inbox::Inbox,
        out_of_order::OutOfOrderQueue, //
    },
    srq::SharedQueue,
    tx::{
        cork::Cork,
        link::Link,
        send_queue::SendQueue, //
    }, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        SpinLockIrq, //
    },
    workqueue::Work, //
};
use rdma::QpState;
use roce::{
    Qpn,
    Service, //
};
use support::{
    id_table::IdTable,
    sync::BhLock,
    timer::Timer, //
};
use transport::Instant;
use verbs::{
    abi::{
        Offer,
        Producer, //
    },
    event::QpEvents,
    qp::{
        Attributes,
        Capacity,
        QpIdentity, //
    },
    Pd, //
};

/// The ids of the work items.
pub(crate) const WORKER: u64 = 0;
pub(crate) const SOFTIRQ: u64 = 1;
pub(crate) const FAULT: u64 = 2;
pub(crate) const HANDOVER: u64 = 3;

/// What the engine works with.
pub(crate) struct Resources {
    pub(crate) sends: SendQueue,
    pub(crate) receive: Receive,
    pub(crate) replies: KVec<transport::Reply>,
    pub(crate) out_of_order: OutOfOrderQueue,
    /// Apart, so that the QP fits an allocation of 2 KiB.
    pub(crate) keys: KBox<Keys>,
    pub(crate) failures: KBox<Failures>,
    /// The set that the QP is bound to.
    pub(crate) counters: Option<Arc<Counters>>,
    pub(crate) link: Link,
    pub(crate) cork: Cork,
    pub(crate) lender: Arc<Lender>,
}

/// What only a poll, or a change of attributes, may touch.
pub(crate) struct Context {
    pub(crate) engine: transport::Qp,
    pub(crate) resources: Resources,
    /// Apart, like the keys.
    pub(crate) attributes: KBox<Attributes>,
    /// When the timer will expire, if that is in the future.
    pub(crate) wake_at: Instant,
    /// When the QP last entered the error state or flushed a receive request.
    pub(crate) flushed_at: Instant,
    pub(crate) destroyed: bool,
}

#[pin_data]
pub(crate) struct Qp {
    pub(crate) hca: Arc<Hca>,
    pub(crate) siblings: Arc<QueuePairs>,
    pub(crate) identity: QpIdentity,
    pub(crate) service: Service,
    pub(crate) pd: Pd,
    pub(crate) send_cq: Arc<CompletionQueue>,
    pub(crate) receive_cq: Arc<CompletionQueue>,
    pub(crate) srq: Option<Arc<SharedQueue>>,
    pub(crate) events: QpEvents,
    pub(crate) capacity: Capacity,
    pub(crate) signal_all: bool,
    pub(crate) for_program: bool,
    /// The engine's state as of the last poll, for those who cannot take `context`.
    pub(crate) state: Atomic<u32>,
    pub(crate) _offers: [Option<Offer>; 2],
    /// A kernel consumer's end of the send queue.
    #[pin]
    pub(crate) poster: SpinLockIrq<Option<Producer>>,
    #[pin]
    pub(crate) receives: SpinLockIrq<Option<ReceiveQueue>>,
    #[pin]
    pub(crate) inbox: Inbox,
    #[pin]
    pub(crate) context: BhLock<Context>,
    #[pin]
    pub(crate) timer: Timer<Self>,
    #[pin]
    pub(crate) work: Work<Self, WORKER>,
    #[pin]
    pub(crate) softirq_work: Work<Self, SOFTIRQ>,
    #[pin]
    pub(crate) fault_work: Work<Self, FAULT>,
    #[pin]
    pub(crate) handover_work: Work<Self, HANDOVER>,
}

/// The QPs of a device.
#[pin_data]
pub(crate) struct QueuePairs {
    pub(crate) hca: Arc<Hca>,
    #[pin]
    pub(crate) numbers: IdTable<Qp>,
    #[pin]
    pub(crate) groups: Groups<Qp>,
}

impl QueuePairs {
    pub(crate) fn new(hca: Arc<Hca>) -> Result<Arc<Self>> {
        let this = pin_init!(Self {
            hca,
            numbers <- IdTable::new(),
            groups <- Groups::new(),
        });
        Arc::pin_init(this, GFP_KERNEL)
    }
}

impl Qp {
    #[inline]
    pub(crate) fn qpn(&self) -> Qpn {
        Qpn::new(self.identity.number())
    }

    #[inline]
    pub(crate) fn state(&self) -> QpState {
        QpState::from_raw(self.state.load(Relaxed)).unwrap_or(QpState::Error)
    }

    /// Returns what a tracepoint may show of a request's id. A kernel consumer's is an address.
    pub(crate) fn public_id(&self, id: u64) -> u64 {
        if self.for_program {
            id
        } else {
            0
        }
    }

    /// Counts one event outside of a poll's output.
    pub(crate) fn count(&self, resources: &Resources, counter: Counter) {
        self.hca
            .count(self.qpn().get(), resources.counters.as_deref(), counter, 1);
    }

    /// Has a worker poll the QP.
    pub(crate) fn run_later(this: &Arc<Self>) {
        // If it is queued already, that run is yet to start.
        let _ = this.hca.workers.threads.enqueue::<_, WORKER>(this.clone());
    }

    /// Polls the QP when this CPU has received the frames that are waiting for it.
    pub(crate) fn run_after_burst(this: &Arc<Self>) {
        let _ = this
            .hca
            .workers
            .softirqs
            .enqueue::<_, SOFTIRQ>(this.clone());
    }
}

impl Context {
    pub(crate) fn new(
        service: Service,
        qpn: Qpn,
        sends: SendQueue,
        receive_sges: u32,
        config: transport::Config,
    ) -> Result<Self> {
        Ok(Self {
            engine: transport::Qp::new(service, qpn, config),
            resources: Resources {
                sends,
                receive: Receive::with_room(receive_sges)?,
                replies: KVec::new(),
                out_of_order: OutOfOrderQueue::new(),
                keys: KBox::new(Keys::new(qpn), GFP_KERNEL_ACCOUNT)?,
                failures: KBox::new(Failures::default(), GFP_KERNEL_ACCOUNT)?,
                counters: None,
                link: Link::default(),
                cork: Cork::default(),
                lender: Lender::new()?,
            },
            attributes: KBox::new(Attributes::RESET, GFP_KERNEL_ACCOUNT)?,
            wake_at: Instant::ZERO,
            flushed_at: Instant::ZERO,
            destroyed: false,
        })
    }
}
