// SPDX-License-Identifier: GPL-2.0

//! The ids, multicast groups and queued events of a channel.
//!
//! A spinlock guards it, so callers bring the memory for what they add, and nothing here walks
//! through the ids, the groups or the events. `T` is the handler of the ids, which it never calls.

mod context;
mod group;
mod queue;

pub(crate) use context::{
    Cause,
    Context,
    ContextNode,
    ContextReservation,
    Slot, //
};
pub(crate) use group::{
    Directory,
    Group, //
    GroupNode,
};

use crate::ffi::{
    id::Handler,
    reply::Notice, //
};
use core::mem;
use kernel::{
    pr_warn_once,
    prelude::*,
    rbtree::RBTree, //
};
use queue::{
    Position,
    Queue,
    Stamp, //
};

/// A context that has left its table, with all that belongs to it.
///
/// It must end in [`Contexts::receive`] or in [`RemovedContext::destroy`].
pub(crate) struct RemovedContext<T> {
    context: ContextNode<T>,
    left: Stamp,
    /// How many of its events were fetched.
    pub(crate) reported: u32,
}

impl<T: Handler> RemovedContext<T> {
    /// Destroys the id, and those of its requests that were never fetched. No lock may be held.
    pub(crate) fn destroy(self) {
        self.context.destroy();
    }
}

/// Unwraps the context or the event that the queue has just named.
fn queued<T>(entry: Option<T>) -> Option<T> {
    if entry.is_none() {
        pr_warn_once!("BUG: the queue names an event that is gone\n");
    }
    entry
}

/// A table must not be dropped while it has contexts.
pub(crate) struct Contexts<T> {
    by_number: RBTree<u32, Context<T>>,
    queue: Queue,
}

impl<T: Handler> Contexts<T> {
    pub(crate) fn new() -> Self {
        Self {
            by_number: RBTree::new(),
            queue: Queue::default(),
        }
    }

    pub(crate) fn admit(&mut self, context: ContextNode<T>) {
        self.by_number.insert(context.node);
    }

    #[inline]
    pub(crate) fn get(&mut self, number: u32) -> Option<&mut Context<T>> {
        self.by_number.get_mut(&number)
    }

    pub(crate) fn has_events(&self) -> bool {
        self.queue.first().is_some()
    }

    /// Queues an event of the context `number`.
    pub(crate) fn post(
        &mut self,
        number: u32,
        slot: Slot<T>,
        mut notice: Notice,
        cause: Cause<T>,
    ) -> Result {
        let context = self.by_number.get_mut(&number).ok_or(ENOENT)?;
        if !context.has_room_for(&cause) {
            return Err(ENOBUFS);
        }
        let Cause::Group(group) = cause else {
            context.append(&mut self.queue, slot, notice, cause, None);
            return Ok(());
        };
        let Group { tag, newest, .. } = *context.groups.get(&group).ok_or(ENOENT)?;
        (notice.number, notice.tag) = (group, tag);
        let stamp = context.append(&mut self.queue, slot, notice, cause, newest);
        context.groups.get_mut(&group).ok_or(ENOENT)?.newest = Some(stamp);
        Ok(())
    }

    /// Queues a request to the listener `number`. Nothing fails once `adopt` has taken the new id.
    pub(crate) fn post_request(
        &mut self,
        number: u32,
        slot: Slot<T>,
        notice: Notice,
        adopt: impl FnOnce() -> ContextNode<T>,
    ) -> Result {
        let context = self.by_number.get_mut(&number).ok_or(ENOENT)?;
        if !context.has_room_for_request() {
            // No reject is sent for this error, so the peer asks again.
            return Err(ENOMEM);
        }
        context.append(&mut self.queue, slot, notice, Cause::Request(adopt()), None);
        Ok(())
    }

    /// Returns the oldest event.
    #[inline]
    pub(crate) fn peek(&mut self) -> Option<(Position, &Notice)> {
        let context = queued(self.by_number.get_mut(&self.queue.first()?))?;
        let (position, event) = queued(context.events.oldest())?;
        Some((position, &event.notice))
    }

    /// Counts an event from [`Self::peek`] as fetched, unless it is gone. Returns its memory.
    #[inline]
    pub(crate) fn hand_over(&mut self, position: Position) -> Option<Slot<T>> {
        let number = self.queue.first()?;
        let context = queued(self.by_number.get_mut(&number))?;
        if queued(context.events.oldest())?.0 != position {
            return None;
        }

        self.queue.leave(&mut context.events);
        let mut entry = queued(context.events.queued.find_mut(&position.queued))?;
        let cause = mem::take(&mut entry.get_mut().cause);
        let slot = entry.remove_node().into_reservation();
        self.queue.enter(number, &mut context.events);
        context.note_fetched(&cause);

        if let Cause::Request(node) = cause {
            self.admit(node);
        }
        Some(slot)
    }

    /// Records that a context is in a group.
    pub(crate) fn add_group(&mut self, node: GroupNode) -> Result {
        let context = self.by_number.get_mut(&node.context).ok_or(ENOENT)?;
        context.groups.insert(node.group);
        Ok(())
    }

    /// Forgets that the context `number` is in the group `key`, and drops the group's events.
    pub(crate) fn remove_group(&mut self, number: u32, key: u32) -> Option<Group> {
        let context = self.by_number.get_mut(&number)?;
        let group = context.groups.remove(&key)?;

        self.queue.leave(&mut context.events);
        let mut next = group.newest;
        while let Some(event) = next.and_then(|stamp| context.events.queued.remove(&stamp)) {
            next = event.earlier;
        }
        self.queue.enter(number, &mut context.events);
        Some(group)
    }

    /// Takes the context `number` out.
    pub(crate) fn remove(&mut self, number: u32) -> Option<RemovedContext<T>> {
        let mut entry = self.by_number.find_mut(&number)?;
        self.queue.leave(&mut entry.get_mut().events);
        Some(RemovedContext {
            reported: entry.get_mut().reported,
            left: self.queue.now(),
            context: ContextNode {
                number,
                node: entry.remove_node(),
            },
        })
    }

    /// Takes one of the contexts out, if there are any.
    pub(crate) fn remove_any(&mut self) -> Option<RemovedContext<T>> {
        let number = *self.by_number.keys().next()?;
        self.remove(number)
    }

    /// Takes in a context of another table. Its events go to the end of the queue.
    pub(crate) fn receive(&mut self, removed: RemovedContext<T>) {
        let number = removed.context.number;
        self.admit(removed.context);
        if let Some(context) = self.by_number.get_mut(&number) {
            self.queue
                .receive(number, &mut context.events, removed.left);
        }
    }
}
