// SPDX-License-Identifier: GPL-2.0

//! What a channel records about one id.

use super::queue::{
    Slot,
    Ticket, //
};
use crate::endpoint::Id;
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode,
        RBTreeNodeReservation, //
    },
    sync::Arc, //
};
use ucma::{
    address::Address,
    ida::Number, //
};

/// With this many of the kernel's events unfetched, an id refuses commands that ask for more.
const ANSWER_LIMIT: u32 = 32;
/// With this many of the kernel's events unfetched, an id hears no more of the network.
const NETWORK_LIMIT: u32 = 64;
/// The most events that a program may have written to an id and not fetched.
const WRITTEN_LIMIT: u32 = 4096;

/// Why an event is queued, which decides what it counts against.
#[derive(Default)]
pub(crate) enum Cause {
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
    Request(Newcomer),
}

/// A multicast group that an id is in.
pub(crate) struct Group {
    pub(crate) number: Number,
    /// The program's name for the group.
    pub(crate) tag: u64,
    pub(crate) address: Address,
    /// How many of the group's events were fetched.
    pub(crate) reported: u32,
}

/// A group and its member, in the memory that a ledger needs for them.
pub(crate) struct Enrolment {
    pub(super) member: u32,
    pub(super) group: RBTreeNode<u32, Group>,
    pub(super) index: RBTreeNode<u32, u32>,
}

impl Enrolment {
    pub(crate) fn new(member: u32, group: Group) -> Result<Self> {
        let key = group.number.get();
        Ok(Self {
            member,
            group: RBTreeNode::new(key, group, GFP_KERNEL_ACCOUNT)?,
            index: RBTreeNode::new(key, member, GFP_KERNEL_ACCOUNT)?,
        })
    }
}

/// How many events of an id are queued.
#[derive(Default)]
pub(super) struct Load {
    kernel: u32,
    written: u32,
    requests: u32,
}

impl Load {
    /// Events of groups go when their group does, and need no count.
    fn counter(&mut self, cause: &Cause) -> Option<&mut u32> {
        match cause {
            Cause::Progress | Cause::Network => Some(&mut self.kernel),
            Cause::Program => Some(&mut self.written),
            Cause::Request(_) => Some(&mut self.requests),
            Cause::Group(_) => None,
        }
    }

    pub(super) fn add(&mut self, cause: &Cause) {
        if let Some(count) = self.counter(cause) {
            *count = count.saturating_add(1);
        }
    }

    fn remove(&mut self, cause: &Cause) {
        if let Some(count) = self.counter(cause) {
            *count = count.saturating_sub(1);
        }
    }
}

pub(crate) struct Member {
    pub(super) id: Arc<Id>,
    /// The ends of the chain of this id's queued events.
    pub(super) oldest: Option<Ticket>,
    pub(super) newest: Option<Ticket>,
    pub(super) load: Load,
    /// The memory of the last event that was fetched, which serves the next.
    pub(super) spare: Option<Slot>,
    pub(super) groups: RBTree<u32, Group>,
    /// How many of the id's events were fetched. librdmacm waits until it has seen as many.
    pub(super) reported: u32,
    /// How many requests may be queued.
    pub(crate) backlog: u32,
}

impl Member {
    pub(crate) fn id(&self) -> Arc<Id> {
        self.id.clone()
    }

    /// Notes that the oldest of its events has been fetched, and `next` is the oldest now.
    #[inline]
    pub(super) fn note_fetched(&mut self, cause: &Cause, next: Option<Ticket>) {
        self.oldest = next;
        self.newest = next.and(self.newest);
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

    pub(super) fn has_room_for(&self, cause: &Cause) -> bool {
        match cause {
            Cause::Progress | Cause::Group(_) => true,
            Cause::Network => self.load.kernel < NETWORK_LIMIT,
            Cause::Program => self.load.written < WRITTEN_LIMIT,
            Cause::Request(_) => self.has_room_for_request(),
        }
    }
}

/// The memory for a member, taken before the id exists so that nothing can fail afterwards.
pub(crate) struct Vacancy(RBTreeNodeReservation<u32, Member>);

impl Vacancy {
    pub(crate) fn new() -> Result<Self> {
        RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT).map(Self)
    }

    pub(crate) fn fill(self, id: Arc<Id>) -> Newcomer {
        let number = id.number();
        let member = Member {
            id,
            oldest: None,
            newest: None,
            load: Load::default(),
            spare: None,
            groups: RBTree::new(),
            reported: 0,
            backlog: 0,
        };
        Newcomer {
            number,
            node: self.0.into_node(number, member),
        }
    }
}

/// An id that is in no channel yet.
pub(crate) struct Newcomer {
    pub(super) number: u32,
    pub(super) node: RBTreeNode<u32, Member>,
}

impl Newcomer {
    pub(crate) fn destroy(self) {
        let (_, member) = self.node.to_key_value();
        member.id.destroy();
    }
}
