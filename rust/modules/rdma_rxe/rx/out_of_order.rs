// SPDX-License-Identifier: GPL-2.0

//! Copies of runs that came out of order, that wait for a page, or that root has delayed.

use super::payload::{
    CopiedPayload,
    Payload, //
};
use crate::hca::Hca;
use kernel::{
    alloc::Flags,
    prelude::*,
    rbtree::RBTree,
    sync::atomic::Relaxed, //
};
use support::span::SpanMut;
use transport::{
    Instant,
    OooQueue,
    Run, //
};

const MOST_PER_QP: usize = 4 << 20;
const MOST_PER_DEVICE: usize = 64 << 20;

/// What a run costs beside its payload, with room for the tree's node.
const OVERHEAD: usize = 256;

/// What a run counts for at least, so that all can be freed at once in a short time.
const LEAST_COST: usize = 1024;

fn flags() -> Flags {
    GFP_ATOMIC | __GFP_NOWARN
}

fn copy(hca: &Hca, run: &Run<Payload<'_>>, cost: usize) -> Option<CopiedPayload> {
    let total = hca.out_of_order_bytes.fetch_add(cost, Relaxed) + cost;
    let mut this = CopiedPayload {
        bytes: KVec::new(),
        origin: run.payload.origin().copied(),
        cost,
        account: hca.out_of_order_bytes.clone(),
    };
    if total > MOST_PER_DEVICE {
        return None;
    }
    this.bytes = KVec::zeroed(run.len as usize, flags()).ok()?;
    run.payload
        .cursor(0)
        .copy_to(SpanMut::from(&mut *this.bytes))
        .ok()?;
    Some(this)
}

#[derive(Clone, Copy)]
pub(crate) enum Queue {
    Engine(OooQueue),
    /// By the time at which they are due, in nanoseconds.
    Delayed,
}

pub(crate) struct OutOfOrderQueue {
    requests: RBTree<u64, Run<CopiedPayload>>,
    responses: RBTree<u64, Run<CopiedPayload>>,
    delayed: RBTree<u64, Run<CopiedPayload>>,
    cost: usize,
}

impl OutOfOrderQueue {
    pub(crate) fn new() -> Self {
        Self {
            requests: RBTree::new(),
            responses: RBTree::new(),
            delayed: RBTree::new(),
            cost: 0,
        }
    }

    #[inline]
    fn queue(&mut self, queue: Queue) -> &mut RBTree<u64, Run<CopiedPayload>> {
        match queue {
            Queue::Engine(OooQueue::Requests) => &mut self.requests,
            Queue::Engine(OooQueue::Responses) => &mut self.responses,
            Queue::Delayed => &mut self.delayed,
        }
    }

    /// Keeps a copy of `run` under `order`, unless a longer one is there or a bound is reached.
    pub(crate) fn keep(
        &mut self,
        hca: &Hca,
        queue: Queue,
        order: u64,
        run: &Run<Payload<'_>>,
    ) -> Option<()> {
        let replaced = match self.queue(queue).get(&order) {
            Some(present) if present.count >= run.count => return Some(()),
            present => present.map_or(0, |present| present.payload.cost),
        };
        // The allocator rounds up.
        let cost = LEAST_COST.max((run.len as usize).next_power_of_two() + OVERHEAD);
        let total = Some(self.cost - replaced + cost).filter(|&total| total <= MOST_PER_QP)?;
        let copy = run.with_payload(copy(hca, run, cost)?);
        self.queue(queue)
            .try_create_and_insert(order, copy, flags())
            .ok()?;
        self.cost = total;
        Some(())
    }

    /// Keeps a copy of `run` until `due`, unless a bound is reached.
    pub(crate) fn delay(&mut self, hca: &Hca, due: Instant, run: &Run<Payload<'_>>) -> Option<()> {
        let order = (due.as_nanos()..).find(|order| self.delayed.get(order).is_none())?;
        self.keep(hca, Queue::Delayed, order, run)
    }

    /// Returns when the first of the delayed runs is due.
    #[inline]
    pub(crate) fn next_due(&mut self) -> Option<Instant> {
        self.first(Queue::Delayed).map(Instant::from_nanos)
    }

    #[inline]
    pub(crate) fn first(&mut self, queue: Queue) -> Option<u64> {
        if self.cost == 0 {
            return None;
        }
        self.queue(queue).keys().next().copied()
    }

    pub(crate) fn take<'a>(&mut self, queue: Queue) -> Option<Run<Payload<'a>>> {
        let order = self.first(queue)?;
        let Run {
            header,
            count,
            len,
            payload,
        } = self.queue(queue).remove(&order)?;
        self.cost -= payload.cost;
        Some(Run {
            header,
            count,
            len,
            payload: Payload::Copied(payload),
        })
    }
}
