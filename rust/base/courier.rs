// SPDX-License-Identifier: GPL-2.0

//! Work for many objects at a time, where a work item for each would cost more than its work.

use crate::sync::IrqLock;
use kernel::{
    list::{
        List,
        ListArc,
        ListItem,
        TryNewListArc, //
    },
    prelude::*,
    static_lock_class,
    sync::{
        Arc,
        LockClassKey, //
    },
    workqueue::{
        impl_has_work,
        Queue,
        Work,
        WorkItem, //
    }, //
};

/// The visits of one work item, after which the workqueue's other items have their turn.
const ROUND: usize = 64;

type Class = (&'static CStr, Pin<&'static LockClassKey>);

/// Lockdep wants one address for a class's name, and generic code has a copy in each module.
#[inline(never)]
fn classes() -> [Class; 2] {
    [
        (c"Couriers::state", static_lock_class!()),
        (c"Couriers::work", static_lock_class!()),
    ]
}

/// An object that [`Couriers`] visit.
pub trait Addressee: ListItem + TryNewListArc + Send + Sync + Sized + 'static {
    /// Returns the workqueue of its couriers, which is the same for all their objects.
    fn queue(&self) -> &Queue;

    /// Does what is due. May sleep.
    ///
    /// Unless the workqueue is ordered, two visits to one object can overlap.
    fn visit(this: &Arc<Self>);
}

struct State<T: Addressee> {
    waiting: List<T>,
    /// The couriers that are visiting.
    busy: usize,
    /// Whether a courier is queued that need not wait for another.
    summoned: bool,
}

/// Visits objects in the order in which they ask for it.
///
/// While objects wait, a fresh work item is pending. The workqueue starts that when a visit sleeps,
/// so an object holds up no other, for as long as there is memory for work items.
#[pin_data]
pub struct Couriers<T: Addressee> {
    #[pin]
    state: IrqLock<State<T>>,
    /// The courier that needs no allocation.
    #[pin]
    work: Work<Self>,
}

/// A courier for one round.
#[pin_data]
struct Helper<T: Addressee> {
    couriers: Arc<Couriers<T>>,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl{T: Addressee} HasWork<Self> for Helper<T> { self.work }
    impl{T: Addressee} HasWork<Self> for Couriers<T> { self.work }
}

impl<T: Addressee> Couriers<T> {
    /// Creates couriers with nothing to do.
    pub fn new() -> Result<Arc<Self>> {
        let state = State {
            waiting: List::new(),
            busy: 0,
            summoned: false,
        };
        let [lock, work] = classes();
        let this = pin_init!(Self {
            state <- IrqLock::new(state, lock.0, lock.1),
            work <- Work::new(work.0, work.1),
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    /// Has `object` visited, unless it is waiting for that already. Works in any context.
    pub fn call(self: &Arc<Self>, object: &Arc<T>) {
        let mut state = self.state.lock();
        if let Some(entry) = ListArc::try_from_arc_borrow(object.as_arc_borrow()) {
            state.waiting.push_back(entry);
        }
        self.summon(&mut state, object.queue());
    }

    #[inline]
    fn summon(self: &Arc<Self>, state: &mut State<T>, queue: &Queue) {
        if state.summoned || state.waiting.is_empty() {
            return;
        }
        let spawned = state.busy > 0 && self.spawn(queue).is_ok();
        if !spawned {
            let _ = queue.enqueue(self.clone());
        }
        state.summoned = spawned || state.busy == 0;
    }

    fn spawn(self: &Arc<Self>, queue: &Queue) -> Result {
        let [_, (name, key)] = classes();
        let helper = pin_init!(Helper {
            couriers: self.clone(),
            work <- Work::new(name, key),
        });
        queue.enqueue(KBox::pin_init(helper, GFP_ATOMIC | __GFP_NOWARN)?);
        Ok(())
    }
}

impl<T: Addressee> WorkItem for Helper<T> {
    type Pointer = Pin<KBox<Self>>;

    fn run(this: Pin<KBox<Self>>) {
        Couriers::run(this.couriers.clone());
    }
}

impl<T: Addressee> WorkItem for Couriers<T> {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let mut state = this.state.lock();
        state.summoned = false;
        state.busy += 1;

        for _ in 0..ROUND {
            let Some(object) = state.waiting.pop_front().map(ListArc::into_arc) else {
                break;
            };
            this.summon(&mut state, object.queue());
            drop(state);
            T::visit(&object);
            drop(object);
            state = this.state.lock();
        }
        state.busy -= 1;
    }
}
