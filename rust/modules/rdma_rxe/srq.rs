// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use crate::receive_queue::{
    Receive,
    ReceiveQueue, //
};
use kernel::{
    prelude::*,
    sync::{
        new_spinlock_irq,
        Arc,
        SpinLockIrq, //
    }, //
};
use transport::Status;
use verbs::{
    abi::{
        self,
        Migration,
        Offer, //
    },
    event::SrqEvents,
    post::ReceiveList,
    srq::{
        Attributes,
        Operations, //
    },
    Pd,
    UserData, //
};

struct State {
    queue: ReceiveQueue,
    offer: Option<Offer>,
    /// Zero once the event has been raised.
    limit: u32,
}

#[pin_data]
pub(crate) struct SharedQueue {
    /// The domain of the requests' keys, which need not be that of the QP that takes them.
    pub(crate) pd: Pd,
    pub(crate) events: SrqEvents,
    #[pin]
    state: SpinLockIrq<State>,
}

impl SharedQueue {
    /// Like [`ReceiveQueue::take`].
    pub(crate) fn take(&self, receive: &mut Receive) -> Option<Result<u32, Status>> {
        let mut state = self.state.lock();
        let capacity = state.queue.take(receive)?;
        if state.limit > 0 && state.queue.waiting() < state.limit {
            state.limit = 0;
            drop(state);
            self.events.limit_reached();
        }
        Some(capacity)
    }

    /// Acts as if fewer requests were left than the limit.
    pub(crate) fn reach_limit(&self) {
        self.state.lock().limit = 0;
        self.events.limit_reached();
    }
}

impl Operations for SharedQueue {
    fn create(
        pd: Pd,
        size: Attributes,
        events: SrqEvents,
        user: Option<&UserData>,
    ) -> Result<Arc<Self>> {
        let queue = ReceiveQueue::new(size.requests, size.sges, user.is_some())?;
        let state = State {
            offer: user
                .map(|user| user.offer_shared_queue(queue.ring()))
                .transpose()?,
            queue,
            limit: size.limit,
        };
        let this = pin_init!(Self {
            pd,
            events,
            state <- new_spinlock_irq!(state, "SharedQueue::state"),
        });
        Arc::pin_init(this, GFP_KERNEL_ACCOUNT)
    }

    fn query(&self) -> Attributes {
        let state = self.state.lock();
        Attributes {
            requests: state.queue.ring().capacity(),
            sges: state.queue.sges(),
            limit: state.limit,
        }
    }

    fn modify(&self, requests: Option<u32>, limit: Option<u32>, user: Option<&UserData>) -> Result {
        let ring = requests
            .map(|requests| abi::receive_ring(requests, self.query().sges))
            .transpose()?;
        let offer = user
            .zip(ring.as_ref())
            .map(|(user, ring)| user.offer_resized_shared_queue(ring));
        let mut offer = offer.transpose()?;
        let backlog = || Ok(self.state.lock().queue.backlog());
        // This keeps both rings until the lock is released.
        let mut migration = ring
            .map(|ring| Migration::prepare(ring, backlog))
            .transpose()?;

        let mut state = self.state.lock();
        let limit = limit.unwrap_or(state.limit);
        if limit > requests.unwrap_or(state.queue.ring().capacity()) {
            return Err(verbs::invalid!(
                "srq_limit is {limit}, which is more than max_wr"
            ));
        }
        if let Some(migration) = &mut migration {
            state.queue.migrate(migration)?;
            core::mem::swap(&mut state.offer, &mut offer);
        }
        state.limit = limit;
        Ok(())
    }

    fn post(&self, requests: &mut ReceiveList<'_>) -> Result {
        self.state.lock().queue.post(requests)
    }
}
