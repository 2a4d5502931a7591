// SPDX-License-Identifier: GPL-2.0

//! The way from an object to its consumer's handlers.
//!
//! A consumer may call a verb under a lock that its handler takes. So no handler runs inside the
//! call that causes its event, as `Documentation/infiniband/core_locking.rst` asks. They run with
//! bottom halves disabled, and those of one object never at the same time.

use crate::{
    bindings,
    device::PORT, //
};
use core::marker::PhantomData;
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Relaxed,
            Release, //
        },
        Arc, //
    },
    workqueue::{
        self,
        impl_has_work,
        new_work,
        Work,
        WorkItem, //
    }, //
};
use support::{
    new_bh_lock,
    sync::BhLock, //
};

/// The events of objects. Those that wait together are delivered in this order, which is the one
/// in which they can happen.
const ORDER: [bindings::ib_event_type; 11] = [
    QpEvent::Established as u32,
    QpEvent::Drained as u32,
    QpEvent::PathMigrated as u32,
    QpEvent::PathMigrationFailed as u32,
    QpEvent::InvalidRequest as u32,
    QpEvent::AccessViolation as u32,
    QpEvent::Fatal as u32,
    QpEvent::LastReceiveReached as u32,
    bindings::ib_event_type_IB_EVENT_CQ_ERR,
    bindings::ib_event_type_IB_EVENT_SRQ_LIMIT_REACHED,
    bindings::ib_event_type_IB_EVENT_SRQ_ERR,
];

/// An object that has handlers.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    Cq(*mut bindings::ib_cq),
    Qp(*mut bindings::ib_qp),
    Srq(*mut bindings::ib_srq),
}

/// What an object's handlers have yet to hear.
///
/// # Invariants
///
/// `target` is valid while `is_alive` holds `true`.
#[pin_data]
struct Pending {
    target: Target,
    /// Held while a handler runs.
    #[pin]
    is_alive: BhLock<bool>,
    completions: Atomic<u32>,
    /// A bit for each type of event.
    events: Atomic<u32>,
    #[pin]
    work: Work<Self>,
}

// SAFETY: The handlers may be called from any thread.
unsafe impl Send for Pending {}
// SAFETY: Only the holder of the lock follows the pointer.
unsafe impl Sync for Pending {}

impl_has_work! {
    impl HasWork<Self> for Pending { self.work }
}

impl Pending {
    #[inline(never)]
    fn new(target: Target) -> Result<Arc<Self>> {
        let this = pin_init!(Self {
            target,
            is_alive <- new_bh_lock!(true, "Events::is_alive"),
            completions: Atomic::new(0),
            events: Atomic::new(0),
            work <- new_work!("Events"),
        });
        Arc::pin_init(this, GFP_KERNEL_ACCOUNT)
    }

    /// # Safety
    ///
    /// The caller must hold `is_alive`, and that be `true`.
    #[inline]
    unsafe fn deliver_completions(&self) {
        let Target::Cq(cq) = self.target else {
            return;
        };
        for _ in 0..self.completions.xchg(0, Acquire) {
            // SAFETY: The CQ is valid by the type invariant, and these are the arguments of its
            // handler.
            unsafe {
                if let Some(handler) = (*cq).comp_handler {
                    handler(cq, (*cq).cq_context);
                }
            }
        }
    }

    /// # Safety
    ///
    /// The caller must hold `is_alive`, and that be `true`.
    unsafe fn deliver(&self, kind: bindings::ib_event_type) {
        let mut event = bindings::ib_event {
            event: kind,
            ..Default::default()
        };
        // SAFETY: The object is valid by the type invariant, and this is how its handler is meant
        // to be called.
        unsafe {
            let (handler, context);
            (event.device, handler, context) = match self.target {
                Target::Cq(cq) => {
                    event.element.cq = cq;
                    ((*cq).device, (*cq).event_handler, (*cq).cq_context)
                }
                Target::Qp(qp) => {
                    event.element.qp = qp;
                    ((*qp).device, (*qp).event_handler, (*qp).qp_context)
                }
                Target::Srq(srq) => {
                    event.element.srq = srq;
                    ((*srq).device, (*srq).event_handler, (*srq).srq_context)
                }
            };
            if let Some(handler) = handler {
                handler(&mut event, context);
            }
        }
    }
}

impl WorkItem for Pending {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let is_alive = this.is_alive.lock();
        if !*is_alive {
            return;
        }
        // SAFETY: The lock is held, and says so.
        unsafe { this.deliver_completions() };
        if this.events.load(Relaxed) != 0 {
            let events = this.events.xchg(0, Relaxed);
            for kind in ORDER.into_iter().filter(|kind| events & (1 << kind) != 0) {
                // SAFETY: Likewise.
                unsafe { this.deliver(kind) };
            }
        }
    }
}

/// Has the handlers of the C object `C` called, until that is destroyed. Works in any context.
pub struct Events<C>(Arc<Pending>, PhantomData<fn(C)>);

/// The handlers of a completion queue.
pub type CqEvents = Events<bindings::ib_cq>;
/// The handler of a queue pair.
pub type QpEvents = Events<bindings::ib_qp>;
/// The handler of a shared receive queue.
pub type SrqEvents = Events<bindings::ib_srq>;

impl<C> Clone for Events<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<C> Events<C> {
    /// Queueing orders what came before it ahead of the run, also if the item is queued already.
    #[inline]
    fn schedule(&self) {
        let _ = workqueue::system_bh().enqueue(self.0.clone());
    }

    fn add(&self, kind: bindings::ib_event_type) {
        let mut old = 0;
        while let Err(current) = self.0.events.cmpxchg(old, old | (1 << kind), Relaxed) {
            old = current;
        }
        self.schedule();
    }
}

/// The C object's end of its [`Events`]. Dropping it waits for a running handler and stops others.
pub(crate) struct Source<C>(Events<C>);

impl<C> Source<C> {
    /// # Safety
    ///
    /// `object` must stay valid until the result is dropped, and `kind` keep it as it is.
    pub(crate) unsafe fn new(object: *mut C, kind: fn(*mut C) -> Target) -> Result<Self> {
        // INVARIANT: `drop` clears `is_alive`.
        Pending::new(kind(object)).map(|pending| Self(Events(pending, PhantomData)))
    }

    pub(crate) fn events(&self) -> Events<C> {
        self.0.clone()
    }
}

impl<C> Drop for Source<C> {
    fn drop(&mut self) {
        let pending = &self.0 .0;
        *pending.is_alive.lock() = false;
        // SAFETY: `self` keeps the work item alive.
        if unsafe { bindings::disable_work_sync(Work::raw_get(&raw const pending.work)) } {
            // SAFETY: Queueing gave up a reference for the run to take, and there will be no run.
            drop(unsafe { Arc::from_raw(Arc::as_ptr(pending)) });
        }
    }
}

/// A call of a CQ's completion handler that is due. Dropping it leaves the call to a softirq.
pub struct Notification(CqEvents);

impl Notification {
    /// Calls the handler now, unless one is running, and so saves the step through the softirq.
    ///
    /// The handler may call any verb. So the caller must not be within one, nor hold a lock that
    /// one takes, and interrupts must be on.
    #[inline]
    pub fn deliver(self) {
        let pending = &self.0 .0;
        if let Some(_guard) = pending.is_alive.try_lock().filter(|is_alive| **is_alive) {
            // SAFETY: The lock is held, and holds `true`.
            unsafe { pending.deliver_completions() };
        }
    }
}

impl Drop for Notification {
    #[inline]
    fn drop(&mut self) {
        if self.0 .0.completions.load(Relaxed) != 0 {
            self.0.schedule();
        }
    }
}

impl CqEvents {
    /// Notes a completion that the consumer asked to hear of.
    #[inline]
    pub fn completed(&self) -> Notification {
        self.0.completions.fetch_add(1, Release);
        Notification(self.clone())
    }

    /// Tells the consumer that a completion found no room.
    pub fn overflowed(&self) {
        self.add(bindings::ib_event_type_IB_EVENT_CQ_ERR);
    }
}

impl SrqEvents {
    /// Tells the consumer that fewer requests are left than its limit.
    pub fn limit_reached(&self) {
        self.add(bindings::ib_event_type_IB_EVENT_SRQ_LIMIT_REACHED);
    }

    /// Tells the consumer that the queue is of no more use.
    pub fn failed(&self) {
        self.add(bindings::ib_event_type_IB_EVENT_SRQ_ERR);
    }
}

/// An asynchronous event of a queue pair.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum QpEvent {
    /// The first request arrived before the QP was ready to send.
    Established = bindings::ib_event_type_IB_EVENT_COMM_EST,
    /// The send queue has drained.
    Drained = bindings::ib_event_type_IB_EVENT_SQ_DRAINED,
    /// The connection has moved to its alternate path.
    PathMigrated = bindings::ib_event_type_IB_EVENT_PATH_MIG,
    /// It could not do so.
    PathMigrationFailed = bindings::ib_event_type_IB_EVENT_PATH_MIG_ERR,
    /// The peer sent an invalid request.
    InvalidRequest = bindings::ib_event_type_IB_EVENT_QP_REQ_ERR,
    /// The peer violated an access right.
    AccessViolation = bindings::ib_event_type_IB_EVENT_QP_ACCESS_ERR,
    /// The QP will take nothing more from its shared receive queue.
    LastReceiveReached = bindings::ib_event_type_IB_EVENT_QP_LAST_WQE_REACHED,
    /// The QP failed for a reason that no completion can tell.
    Fatal = bindings::ib_event_type_IB_EVENT_QP_FATAL,
}

impl QpEvents {
    /// Reports `event` to the consumer.
    pub fn raise(&self, event: QpEvent) {
        self.add(event as bindings::ib_event_type);
    }
}

/// An asynchronous event of a device or its port.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum DeviceEvent {
    /// The device has failed as a whole.
    Fatal = bindings::ib_event_type_IB_EVENT_DEVICE_FATAL,
    /// The link has come up.
    PortActive = bindings::ib_event_type_IB_EVENT_PORT_ACTIVE,
    /// The link has gone down.
    PortError = bindings::ib_event_type_IB_EVENT_PORT_ERR,
    /// The port has another LID.
    LidChange = bindings::ib_event_type_IB_EVENT_LID_CHANGE,
    /// The table of partition keys has changed.
    PkeyChange = bindings::ib_event_type_IB_EVENT_PKEY_CHANGE,
    /// The port has another subnet manager.
    SmChange = bindings::ib_event_type_IB_EVENT_SM_CHANGE,
    /// The subnet manager has forgotten its clients.
    ClientReregister = bindings::ib_event_type_IB_EVENT_CLIENT_REREGISTER,
}

impl DeviceEvent {
    /// Reports it to all consumers of `device`. Fails with `ENODEV` unless that is registered.
    pub fn raise(self, device: &rdma::Device) -> Result {
        let mut event = bindings::ib_event {
            device: device.as_raw(),
            event: self as bindings::ib_event_type,
            ..Default::default()
        };
        event.element.port_num = PORT;
        device.while_registered(|| {
            // SAFETY: The device is registered, and its removal waits for the events in the queue.
            unsafe { bindings::ib_dispatch_event(&event) };
            Ok(())
        })
    }
}
