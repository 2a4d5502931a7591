// SPDX-License-Identifier: GPL-2.0

//! The ids whose timers are yet to be set.
//!
//! Nearly every message is answered long before it would be repeated, and then its timer would only
//! be started and cancelled.

use base::{
    new_irq_lock,
    singleton::Handle,
    sync::IrqLock, //
};
use cm::time::Millis;
use kernel::{
    prelude::*,
    sync::Arc,
    time::msecs_to_jiffies,
    workqueue::{
        impl_has_delayed_work,
        new_delayed_work,
        DelayedWork,
        WorkItem, //
    }, //
};

use crate::{
    cluster::{
        self,
        Place, //
    },
    id::Id,
    manager::Manager, //
};

/// How long an id waits here at most, in milliseconds, but for the timer wheel's rounding.
const WAIT: u32 = 40;

/// An alarm that is at least this far away can wait.
pub(crate) const FAR: Millis = 2 * WAIT as Millis;

#[derive(Default)]
struct State {
    ids: cluster::Tree<()>,
    /// Set while the work is pending, to keep its queue.
    manager: Option<Handle<Manager>>,
}

#[pin_data]
pub(crate) struct Sleepers {
    #[pin]
    state: IrqLock<State>,
    #[pin]
    work: DelayedWork<Self>,
}

impl_has_delayed_work! {
    impl HasDelayedWork<Self> for Sleepers { self.work }
}

fn place(id: &Id) -> Place<()> {
    Place::new((), id.public.local_id().into())
}

impl Sleepers {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let init = pin_init!(Self {
            state <- new_irq_lock!(State::default(), "ib_cm sleepers"),
            work <- new_delayed_work!("ib_cm sleepers"),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Arranges a call of [`Id::set_timer`], unless there is no memory.
    pub(crate) fn add(manager: &Handle<Manager>, id: &Arc<Id>) -> Result {
        let this = &manager.sleepers;
        let mut state = this.state.lock();
        place(id).occupy(&mut state.ids, id)?;

        if state.manager.is_none() {
            state.manager = Some(manager.clone());
            let _ = manager
                .queue
                .enqueue_delayed(this.clone(), msecs_to_jiffies(WAIT));
        }
        Ok(())
    }

    pub(crate) fn remove(&self, id: &Id) {
        place(id).vacate(&mut self.state.lock().ids);
    }
}

impl WorkItem for Sleepers {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let state = core::mem::take(&mut *this.state.lock());
        state
            .ids
            .values()
            .flatten()
            .flatten()
            .for_each(Id::set_timer);
    }
}
