// SPDX-License-Identifier: GPL-2.0

//! The order of a channel's events.
//!
//! Each context keeps its own events, and the channel only orders the contexts by their oldest. So
//! a context comes and goes in one step, however many events it has.

use kernel::{
    pr_warn_once,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    }, //
};

/// A moment in the life of a channel. It never comes twice there, nor for any context.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp(u64);

/// Names an event for as long as its context stays in the channel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Position {
    /// When it entered this channel.
    entered: Stamp,
    /// When it was queued, in any channel.
    pub(super) queued: Stamp,
}

/// The events of one context, each an `E`.
pub(super) struct Events<E> {
    pub(super) queued: RBTree<Stamp, E>,
    /// When the context last migrated. The events that it brought along count as of then.
    migrated: Stamp,
    /// Its key in the [`Queue`], if it is there.
    key: Option<Stamp>,
    /// The memory for its entry in the [`Queue`], if it is not there.
    entry: Option<RBTreeNodeReservation<Stamp, u32>>,
}

impl<E> Events<E> {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            queued: RBTree::new(),
            migrated: Stamp::default(),
            key: None,
            entry: Some(RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT)?),
        })
    }

    #[inline]
    pub(super) fn oldest(&self) -> Option<(Position, &E)> {
        let (&queued, event) = self.queued.iter().next()?;
        let entered = queued.max(self.migrated);
        Some((Position { entered, queued }, event))
    }
}

/// The contexts that have events.
#[derive(Default)]
pub(super) struct Queue {
    contexts: RBTree<Stamp, u32>,
    now: Stamp,
}

impl Queue {
    pub(super) fn now(&self) -> Stamp {
        self.now
    }

    fn tick(&mut self) -> Stamp {
        self.now.0 = self.now.0.wrapping_add(1);
        self.now
    }

    /// Returns the context that has the oldest event.
    #[inline]
    pub(super) fn first(&self) -> Option<u32> {
        self.contexts.values().next().copied()
    }

    #[inline(always)]
    pub(super) fn append<E>(
        &mut self,
        context: u32,
        events: &mut Events<E>,
        slot: RBTreeNodeReservation<Stamp, E>,
        event: E,
    ) -> Stamp {
        let stamp = self.tick();
        events.queued.insert(slot.into_node(stamp, event));
        self.enter(context, events);
        stamp
    }

    /// Gives a context its place, unless it has one or needs none.
    #[inline]
    pub(super) fn enter<E>(&mut self, context: u32, events: &mut Events<E>) {
        let Some((Position { entered, .. }, _)) = events.oldest() else {
            return;
        };
        if let Some(entry) = events.entry.take() {
            events.key = Some(entered);
            self.contexts.insert(entry.into_node(entered, context));
        }
    }

    /// Takes a context out, as must be done before its oldest event is removed.
    #[inline]
    pub(super) fn leave<E>(&mut self, events: &mut Events<E>) {
        if let Some(key) = events.key.take() {
            let node = self.contexts.remove_node(&key);
            if node.is_none() {
                pr_warn_once!("BUG: an id with events is missing from its queue\n");
            }
            events.entry = node.map(|node| node.into_reservation());
        }
    }

    /// Puts the events of a context at the end. It left another queue when that was at `left`.
    pub(super) fn receive<E>(&mut self, context: u32, events: &mut Events<E>, left: Stamp) {
        self.now = self.now.max(left);
        events.migrated = self.tick();
        self.enter(context, events);
    }
}
