// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::deque::Deque;
use kernel::{
    alloc::allocator::KVmalloc,
    prelude::*,
    sync::{
        new_spinlock_irq,
        Arc,
        SpinLockIrq, //
    }, //
};
use verbs::{
    abi::{
        self,
        Migration,
        Offer,
        Producer, //
    },
    cq::{
        Notify,
        Operations, //
    },
    event::{
        CqEvents,
        Notification, //
    },
    Completion,
    Status,
    UserData, //
};

enum Entries {
    User(Producer, Offer),
    Kernel(Deque<Completion, KVmalloc>),
}

impl Entries {
    fn waiting(&self) -> u32 {
        match self {
            Self::User(ring, _) => ring.waiting(),
            Self::Kernel(entries) => entries.len() as u32,
        }
    }
}

struct State {
    entries: Entries,
    notify: Notify,
    /// The last completion was lost, and the consumer has been told.
    overflowing: bool,
}

/// A completion found no room.
pub(crate) struct Overflow;

#[pin_data]
pub(crate) struct CompletionQueue {
    pub(crate) events: CqEvents,
    #[pin]
    state: SpinLockIrq<State>,
}

impl CompletionQueue {
    pub(crate) fn is_empty(&self) -> bool {
        self.state.lock().entries.waiting() == 0
    }

    /// Adds `completion`. Returns a notification if the consumer asked for one.
    pub(crate) fn push(
        &self,
        completion: &Completion,
        solicited: bool,
    ) -> Result<Option<Notification>, Overflow> {
        let mut state = self.state.lock();
        let stored = match &mut state.entries {
            Entries::User(ring, _) => ring.push_completion(completion).is_ok(),
            Entries::Kernel(entries) => entries.push(*completion).is_ok(),
        };
        let overflowed_before = core::mem::replace(&mut state.overflowing, !stored);
        if !stored {
            drop(state);
            if !overflowed_before {
                self.events.overflowed();
            }
            return Err(Overflow);
        }
        let least = match solicited || completion.status != Status::Success {
            true => Notify::Solicited,
            false => Notify::Next,
        };
        if state.notify < least {
            return Ok(None);
        }
        state.notify = Notify::Never;
        Ok(Some(self.events.completed()))
    }
}

impl Operations for CompletionQueue {
    fn create(capacity: u32, events: CqEvents, user: Option<&UserData>) -> Result<Arc<Self>> {
        let entries = match user {
            Some(user) => {
                let ring = abi::completion_ring(capacity)?;
                Entries::User(
                    Producer::new(ring.clone()),
                    user.offer_completion_queue(&ring)?,
                )
            }
            None => Entries::Kernel(Deque::with_capacity(capacity as usize, GFP_KERNEL)?),
        };
        let state = State {
            entries,
            notify: Notify::Never,
            overflowing: false,
        };
        let this = pin_init!(Self {
            events,
            state <- new_spinlock_irq!(state, "CompletionQueue::state"),
        });
        Arc::pin_init(this, GFP_KERNEL_ACCOUNT)
    }

    fn capacity(&self) -> u32 {
        match &self.state.lock().entries {
            Entries::User(ring, _) => ring.ring().capacity(),
            Entries::Kernel(entries) => entries.capacity() as u32,
        }
    }

    fn resize(&self, capacity: u32, user: &UserData) -> Result {
        let ring = abi::completion_ring(capacity)?;
        let mut offer = user.offer_completion_queue(&ring)?;
        let mut migration = Migration::prepare(ring, || match &self.state.lock().entries {
            Entries::User(producer, _) => Ok(producer.backlog()),
            Entries::Kernel(_) => Err(EINVAL),
        })?;
        // The migration keeps both rings until the lock is released.
        let mut state = self.state.lock();
        match &mut state.entries {
            Entries::User(producer, offered) if producer.waiting() <= capacity => {
                producer.migrate(&mut migration)?;
                core::mem::swap(offered, &mut offer);
                Ok(())
            }
            _ => Err(verbs::invalid!(
                "cqe is {capacity}, but the CQ holds more completions"
            )),
        }
    }

    fn poll(&self, most: usize, mut take: impl FnMut(&Completion)) {
        if let Entries::Kernel(entries) = &mut self.state.lock().entries {
            core::iter::from_fn(|| entries.pop())
                .take(most)
                .for_each(|completion| take(&completion));
        }
    }

    fn arm(&self, notify: Notify) -> u32 {
        let mut state = self.state.lock();
        state.notify = state.notify.max(notify);
        state.entries.waiting()
    }
}
