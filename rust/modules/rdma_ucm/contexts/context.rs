// SPDX-License-Identifier: GPL-2.0

//! A context: what a channel records about one id, as `struct ucma_context` does in C.

use super::{
    group::Group,
    queue::{
        Events,
        Queue,
        Stamp, //
    }, //
};
use crate::ffi::{
    id::{
        Handler,
        RdmaCmId, //
    },
    reply::Notice, //
};
use core::mem;
use kernel::{
    pr_warn_once,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode,
        RBTreeNodeReservation, //
    },
    sync::Arc, //
};

/// With this many of the kernel's events unfetched, an id refuses commands that ask for more.
const ANSWER_LIMIT: u32 = 32;
/// With this many of the kernel's events unfetched, an id hears no more of the network.
const NETWORK_LIMIT: u32 = 64;
/// The most events that a program may have written to an id and not fetched.
const WRITTEN_LIMIT: u32 = 4096;

/// Why an event is queued, which decides what it counts against.
#[derive(Default)]
pub(crate) enum Cause<T> {
    /// The id made progress.
    #[default]
    Progress,
    /// The network changed.
    Network,
    /// The program wrote the event.
    Program,
    /// The join of this group has an outcome.
    Group(u32),
    /// A peer asks for a connection. The new id enters the channel that hands the event over.
    Request(ContextNode<T>),
}

pub(crate) struct Queued<T> {
    pub(super) notice: Notice,
    pub(super) cause: Cause<T>,
    /// The event before this one of the same multicast group.
    pub(super) earlier: Option<Stamp>,
}

/// The memory for an event.
pub(crate) type Slot<T> = RBTreeNodeReservation<Stamp, Queued<T>>;

/// How many events of an id are queued.
#[derive(Default)]
struct Load {
    kernel: u32,
    written: u32,
    requests: u32,
}

impl Load {
    /// Events of groups go when their group does, and need no count.
    fn counter<T>(&mut self, cause: &Cause<T>) -> Option<&mut u32> {
        match cause {
            Cause::Progress | Cause::Network => Some(&mut self.kernel),
            Cause::Program => Some(&mut self.written),
            Cause::Request(_) => Some(&mut self.requests),
            Cause::Group(_) => None,
        }
    }

    fn add<T>(&mut self, cause: &Cause<T>) {
        if let Some(count) = self.counter(cause) {
            *count = count.saturating_add(1);
        }
    }

    fn remove<T>(&mut self, cause: &Cause<T>) {
        if let Some(count) = self.counter(cause) {
            match count.checked_sub(1) {
                Some(left) => *count = left,
                None => pr_warn_once!("BUG: an event is fetched that was not counted\n"),
            }
        }
    }
}

pub(crate) struct Context<T> {
    pub(super) id: Arc<RdmaCmId<T>>,
    number: u32,
    pub(super) events: Events<Queued<T>>,
    load: Load,
    pub(super) groups: RBTree<u32, Group>,
    /// How many of the id's events were fetched. librdmacm waits until it has seen as many.
    pub(super) reported: u32,
    /// How many requests may be queued.
    pub(crate) backlog: u32,
}

impl<T: Handler> Context<T> {
    pub(crate) fn id(&self) -> Arc<RdmaCmId<T>> {
        self.id.clone()
    }

    /// Queues an event. `earlier` is the one before it of the same multicast group.
    pub(super) fn append(
        &mut self,
        queue: &mut Queue,
        slot: Slot<T>,
        notice: Notice,
        cause: Cause<T>,
        earlier: Option<Stamp>,
    ) -> Stamp {
        self.load.add(&cause);
        let event = Queued {
            notice,
            cause,
            earlier,
        };
        queue.append(self.number, &mut self.events, slot, event)
    }

    /// Notes that one of its events has been fetched.
    #[inline]
    pub(super) fn note_fetched(&mut self, cause: &Cause<T>) {
        self.load.remove(cause);
        self.reported = self.reported.wrapping_add(1);
        if let Cause::Group(group) = cause {
            if let Some(group) = self.groups.get_mut(group) {
                group.reported = group.reported.wrapping_add(1);
            }
        }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.load.kernel < ANSWER_LIMIT
    }

    pub(super) fn has_room_for_request(&self) -> bool {
        self.load.requests < self.backlog
    }

    pub(super) fn has_room_for(&self, cause: &Cause<T>) -> bool {
        match cause {
            Cause::Progress | Cause::Group(_) => true,
            Cause::Network => self.load.kernel < NETWORK_LIMIT,
            Cause::Program => self.load.written < WRITTEN_LIMIT,
            Cause::Request(_) => self.has_room_for_request(),
        }
    }
}

/// The memory for a context, taken before the id exists so that nothing can fail afterwards.
pub(crate) struct ContextReservation<T> {
    node: RBTreeNodeReservation<u32, Context<T>>,
    events: Events<Queued<T>>,
}

impl<T: Handler> ContextReservation<T> {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            node: RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT)?,
            events: Events::new()?,
        })
    }

    pub(crate) fn fill(self, number: u32, id: Arc<RdmaCmId<T>>) -> ContextNode<T> {
        let context = Context {
            id,
            number,
            events: self.events,
            load: Load::default(),
            groups: RBTree::new(),
            reported: 0,
            backlog: 0,
        };
        ContextNode {
            number,
            node: self.node.into_node(number, context),
        }
    }
}

/// An id that is in no channel yet.
pub(crate) struct ContextNode<T> {
    pub(super) number: u32,
    pub(super) node: RBTreeNode<u32, Context<T>>,
}

impl<T: Handler> ContextNode<T> {
    /// Destroys the id, and those of its requests that were never fetched. No lock may be held.
    pub(super) fn destroy(self) {
        let (_, mut context) = self.node.to_key_value();
        context.id.destroy();
        for event in context.events.queued.values_mut() {
            if let Cause::Request(node) = mem::take(&mut event.cause) {
                node.destroy();
            }
        }
    }
}
