// SPDX-License-Identifier: GPL-2.0

//! A connection identifier: its state, its events and its end.
//!
//! The submodules hold the operations, in the order of an identifier's life: [`options`],
//! [`bind`], then [`listen`] and [`request`] or [`resolve`], [`route`] and [`connect`], and
//! finally [`connection`]. [`placement`] chooses the device and [`qp`] drives the queue pair.
//! [`loopback`], [`iwarp`], [`service`] and [`multicast`] are for those who need them, and
//! [`explain`] says why something has failed.

mod bind;
mod connect;
mod connection;
mod explain;
mod iwarp;
mod listen;
mod loopback;
mod multicast;
mod options;
mod placement;
mod qp;
mod request;
mod resolve;
mod route;
mod service;
pub(crate) mod tasks;

use core::{
    cell::Cell,
    mem, //
};

use kernel::{
    pr_warn_once,
    prelude::*,
    static_lock_class,
    sync::{
        aref::ARef,
        atomic::Atomic,
        Arc, //
    },
    workqueue::{
        impl_has_work,
        new_work,
        Work, //
    }, //
};
use net::Namespace;
use rdma::{
    Port,
    QpType, //
};
use support::singleton::{
    Handle,
    Slot, //
};

use crate::{
    adapter::{
        Adapter,
        Attachment, //
    },
    ffi::{
        lookup::Lookup,
        record::{
            self,
            Consumer,
            Status, //
        },
        sa::Query,
        trace::{
            self,
            Step, //
        },
        Ece,
        Event,
        EventKind,
        Link,
        Record, //
    },
    groups::Groups,
    manager,
    mtu::SavedRequest,
    neighbours::Watch,
    options::Options,
    pending::Pending,
    ports::Claim,
    wildcard::Wildcard, //
};

pub(crate) type Manager = manager::Manager<CmaId>;

pub(crate) static MANAGER: Slot<Manager> = Slot::new();

/// Returns what all identifiers share.
pub(crate) fn manager() -> Result<Handle<Manager>> {
    MANAGER.get().ok_or(ENODEV)
}

type Locked<'a> = record::Locked<'a, State>;
pub(crate) type HandlerGuard<'a> = record::HandlerGuard<'a, State>;

/// How far a question about an address, a service or a route has got.
enum Progress {
    /// `ib_core` is looking for the next hop.
    Looking,
    /// The subnet administrator has been asked.
    Asking(Query),
    /// The consumer is about to be told.
    Done(Result),
}

enum Phase {
    Idle,
    Bound,
    Listening,
    ResolvingAddress(Progress),
    AddressResolved,
    ResolvingService(Progress),
    ServiceResolved,
    ResolvingRoute(Progress),
    RouteResolved,
    /// From the first message of a connection to its last.
    Connection,
    Disconnected,
    DeviceRemoved,
    Destroyed,
}

impl Phase {
    fn status(&self) -> Status {
        match self {
            Self::Idle => Status::Idle,
            Self::Bound => Status::Bound,
            Self::Listening => Status::Listen,
            Self::ResolvingAddress(_) => Status::AddressQuery,
            Self::AddressResolved => Status::AddressResolved,
            Self::ResolvingService(_) => Status::ServiceQuery,
            Self::ServiceResolved => Status::ServiceResolved,
            Self::ResolvingRoute(_) => Status::RouteQuery,
            Self::RouteResolved => Status::RouteResolved,
            Self::Connection => Status::Connect,
            Self::Disconnected => Status::Disconnect,
            Self::DeviceRemoved => Status::DeviceRemoval,
            Self::Destroyed => Status::Destroying,
        }
    }

    /// Whether the consumer has had its last event.
    fn is_over(&self) -> bool {
        matches!(self, Self::DeviceRemoved | Self::Destroyed)
    }
}

/// Moves to a phase, and cancels any query of the last one.
fn enter(state: &mut Locked<'_>, phase: Phase) {
    state.set_status(phase.status());
    if let Phase::ResolvingService(Progress::Asking(query))
    | Phase::ResolvingRoute(Progress::Asking(query)) = mem::replace(&mut state.phase, phase)
    {
        query.cancel();
    }
}

/// Unwraps a part of an identifier that its phase guarantees.
fn guaranteed<T>(part: Option<T>, name: &str) -> Result<T> {
    part.ok_or_else(|| {
        pr_warn_once!("BUG: an id lacks its {name}\n");
        EINVAL
    })
}

/// What can call back into an identifier. Dropping it waits for such calls.
#[derive(Default)]
struct Callers {
    groups: Groups<CmaId>,
    lookup: Option<Lookup<CmaId>>,
    wildcard: Option<KBox<Wildcard<CmaId>>>,
    watch: Option<Watch<CmaId>>,
}

pub(crate) struct State {
    phase: Phase,
    options: Options,
    /// The first PSN that the peer is to send.
    psn: u32,
    /// Zero until it is first needed.
    qkey: Cell<u32>,
    /// Whether the queue pair has a shared receive queue.
    srq: bool,
    /// The consumer has disconnected, and may have destroyed its queue pair behind our back.
    has_disconnected: bool,
    /// The consumer knows the connection to stand.
    established: bool,
    ece: Ece,
    /// What it takes to repeat a request on RoCE, until that is answered.
    request: Option<SavedRequest>,
    /// Lets a listener on a loopback address recognise the request, until that is answered.
    pending: Option<Pending>,
    callers: Callers,
    attachment: Option<Attachment<CmaId>>,
    claim: Option<Claim<CmaId>>,
    /// The reference that the consumer's C pointer stands for.
    consumer: Option<Arc<CmaId>>,
}

impl State {
    /// Only for an identifier that has a device.
    fn attachment(&self) -> Result<&Attachment<CmaId>> {
        guaranteed(self.attachment.as_ref(), "device")
    }
}

#[pin_data]
pub(crate) struct CmaId {
    #[pin]
    pub(crate) record: Record<State>,
    manager: Handle<Manager>,
    /// The [tasks](tasks::Task) that `task_work` has yet to do.
    tasks: Atomic<u32>,
    #[pin]
    task_work: Work<Self, TASK_WORK>,
    #[pin]
    teardown_work: Work<Self, TEARDOWN_WORK>,
}

const TASK_WORK: u64 = 0;
const TEARDOWN_WORK: u64 = 1;

impl_has_work! {
    impl HasWork<Self, TASK_WORK> for CmaId { self.task_work }
    impl HasWork<Self, TEARDOWN_WORK> for CmaId { self.teardown_work }
}

impl CmaId {
    /// Creates an identifier, which lives until it is destroyed.
    pub(crate) fn create(consumer: Consumer<'_>) -> Result<Arc<Self>> {
        let id = Self::new(manager()?, consumer, Default::default())?;
        id.record.lock().consumer = Some(id.clone());
        Ok(id)
    }

    fn new(
        manager: Handle<Manager>,
        consumer: Consumer<'_>,
        options: Options,
    ) -> Result<Arc<Self>> {
        const PSN_MASK: u32 = (1 << 24) - 1;
        let state = init!(State {
            phase: Phase::Idle,
            options,
            psn: support::random_u32() & PSN_MASK,
            qkey: Cell::new(0),
            srq: false,
            has_disconnected: false,
            established: false,
            ece: Ece::default(),
            request: None,
            pending: None,
            callers: Callers::default(),
            attachment: None,
            claim: None,
            consumer: None,
        });
        let id = try_pin_init!(Self {
            record <- Record::new(consumer, state, static_lock_class!()),
            manager,
            tasks: Atomic::new(0),
            task_work <- new_work!("rdma_cm_tasks"),
            teardown_work <- new_work!("rdma_cm_teardown"),
        });
        Arc::pin_init(id, GFP_KERNEL_ACCOUNT)
    }

    pub(crate) fn namespace(&self) -> &Namespace {
        self.record.namespace()
    }

    pub(crate) fn uses_interface(&self, device: &net::Device) -> bool {
        device.is_in(self.namespace()) && device.index() == self.record.interface()
    }

    fn port(&self) -> Result<Port<'_>> {
        let unplaced = || self.invalid(fmt!("the id has no device; bind it or resolve an address"));
        self.record.port().ok_or_else(unplaced)
    }

    /// The network device that `link` starts at.
    fn interface(&self, link: &Link) -> Result<ARef<net::Device>> {
        link.device(self.namespace()).map_err(|error| {
            self.fail(
                error,
                fmt!("the id has no network interface, or that has gone"),
            )
        })
    }

    fn is_datagram(&self) -> bool {
        self.record.qp_type() == Some(QpType::Ud)
    }

    fn trace(&self, step: Step) {
        trace::step(&self.record, step);
    }

    /// Gives the consumer the event that `decide` makes of the state, unless it has had its last.
    fn report<'a>(self: &Arc<Self>, decide: impl FnOnce(&mut Locked<'_>) -> Option<Event<'a>>) {
        let handler = self.record.lock_handler();
        let mut state = self.record.lock();
        if state.phase.is_over() {
            return;
        }
        if let Some(event) = decide(&mut state) {
            let cgroup = state.owner_cgroup();
            drop(state);
            cgroup.charge(|| self.deliver(&handler, event));
        }
    }

    /// Gives the consumer an event, and destroys the identifier if the consumer asks for that.
    fn deliver(self: &Arc<Self>, handler: &HandlerGuard<'_>, event: Event<'_>) {
        if handler.call(event).is_err() {
            self.close(handler);
            // Teardown waits for callbacks, and this may be one of them.
            self.tear_down_later();
        }
    }

    /// Ends an identifier. Afterwards its handler is not running, and is never called again.
    pub(crate) fn destroy(&self) {
        self.close(&self.record.lock_handler());
        self.tear_down();
    }

    /// Cuts all ties to the consumer, whose module may be unloaded next.
    fn close(&self, handler: &HandlerGuard<'_>) {
        self.trace(Step::Destroy);
        handler.dismiss();
        let mut state = self.record.lock();
        enter(&mut state, Phase::Destroyed);
        state.retire();
        if let Some(wildcard) = &state.callers.wildcard {
            wildcard.retire();
        }
    }

    /// Releases all that a closed identifier holds. No lock may be held.
    fn tear_down(&self) {
        let mut state = self.record.lock();
        let callers = (mem::take(&mut state.callers), state.replace_channel(None));
        let holdings = (
            state.attachment.take(),
            state.claim.take(),
            state.consumer.take(),
        );
        state.pending = None;
        state.release_source_gid();
        drop(state);
        drop(callers);
        drop(holdings);
    }

    /// Tells the consumer that its device goes away. A wildcard listener just carries on without.
    pub(crate) fn adapter_removed(self: &Arc<Self>, adapter: &Adapter<CmaId>) {
        self.stop_listening_on(adapter);
        let handler = self.record.lock_handler();
        let mut state = self.record.lock();
        if self.record.device() == Some(adapter.device()) && !state.phase.is_over() {
            enter(&mut state, Phase::DeviceRemoved);
            drop(state);
            self.deliver(&handler, Event::new(EventKind::DeviceRemoval));
        }
    }
}
