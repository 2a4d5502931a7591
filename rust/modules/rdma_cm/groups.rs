// SPDX-License-Identifier: GPL-2.0

//! The multicast groups that an identifier is in.

use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::Arc, //
};
use net::igmp::WeakMembership;

use crate::ffi::{
    event::GroupContext,
    sa::multicast::{
        self,
        Member,
        Membership, //
    },
    Address, //
};

/// Orders the groups of an identifier by age. None comes twice.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Serial(u64);

/// How a consumer names a group.
#[derive(Clone, Copy)]
pub(crate) struct GroupName {
    pub(crate) address: Address,
    /// Where the consumer keeps that address, which tells two joins of one group apart.
    pub(crate) kept_at: usize,
}

/// One who joins groups.
pub(crate) trait Joiner: Send + Sync + 'static {
    /// Takes the subnet administrator's word about `group`. May sleep.
    fn joined(this: &Arc<Self>, group: Serial, result: Result<Member>);
}

/// Passes the subnet administrator's word about one group on.
pub(crate) struct Reporter<T> {
    pub(crate) id: Arc<T>,
    pub(crate) group: Serial,
}

impl<T: Joiner> multicast::Handler for Reporter<T> {
    fn joined(&self, result: Result<Member>) {
        T::joined(&self.id, self.group, result);
    }
}

pub(crate) enum Join<T: Joiner> {
    Roce {
        member: Member,
        _igmp: Option<WeakMembership>,
    },
    Ib {
        _membership: Membership<Reporter<T>>,
    },
}

pub(crate) struct Group<T: Joiner> {
    pub(crate) name: GroupName,
    pub(crate) context: GroupContext,
    pub(crate) join: Join<T>,
}

pub(crate) struct Groups<T: Joiner> {
    joined: RBTree<Serial, Group<T>>,
    newest: Serial,
    /// The consumer has been told about the RoCE groups up to this one.
    reported: Serial,
}

impl<T: Joiner> Default for Groups<T> {
    fn default() -> Self {
        Self {
            joined: RBTree::new(),
            newest: Serial::default(),
            reported: Serial::default(),
        }
    }
}

impl<T: Joiner> Groups<T> {
    pub(crate) fn new_serial(&mut self) -> Serial {
        self.newest.0 += 1;
        self.newest
    }

    pub(crate) fn insert(&mut self, group: RBTreeNode<Serial, Group<T>>) {
        self.joined.insert(group);
    }

    pub(crate) fn context(&self, group: Serial) -> Option<GroupContext> {
        Some(self.joined.get(&group)?.context)
    }

    pub(crate) fn next_unreported(&mut self) -> Option<(Serial, Member)> {
        let cursor = self
            .joined
            .cursor_lower_bound(&Serial(self.reported.0 + 1))?;
        let (&serial, group) = cursor.current();
        let Join::Roce { member, .. } = group.join else {
            return None;
        };
        self.reported = serial;
        Some((serial, member))
    }

    pub(crate) fn remove(&mut self, name: &GroupName) -> Option<Group<T>> {
        let namesakes = self
            .joined
            .iter()
            .filter(|(_, group)| group.name.address == name.address);
        let (&serial, _) = namesakes.max_by_key(|(_, group)| group.name.kept_at == name.kept_at)?;
        self.joined.remove(&serial)
    }
}
