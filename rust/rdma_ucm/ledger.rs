// SPDX-License-Identifier: GPL-2.0

//! The ids, multicast groups and queued events of a channel.
//!
//! A spinlock guards it, so callers bring the memory for what they add.

mod member;
mod queue;

pub(crate) use member::{
    Cause,
    Enrolment,
    Group,
    Member,
    Newcomer,
    Vacancy, //
};
pub(crate) use queue::Slot;

use base::forest::Forest;
use core::mem;
use kernel::{
    prelude::*,
    rbtree::RBTree, //
};
use queue::{
    Events,
    Queue,
    Queued,
    Ticket, //
};
use ucma::reply::Notice;

/// It has as many trees as let a channel fit in 2 KiB.
#[derive(Default)]
struct Members(Forest<u32, Member, 192>);

impl Members {
    #[inline]
    fn get_mut(&mut self, number: u32) -> Option<&mut Member> {
        self.0.tree(number).get_mut(&number)
    }
}

/// A member that has left its ledger, with all that belongs to it.
///
/// It must end in [`Ledger::receive`] or in [`Departure::destroy`].
pub(crate) struct Departure {
    member: Newcomer,
    groups: RBTree<u32, u32>,
    events: Events,
    /// How many of its events were fetched.
    pub(crate) reported: u32,
}

impl Departure {
    /// Destroys the id, and those of its requests that were never fetched. No lock may be held.
    pub(crate) fn destroy(mut self) {
        self.member.destroy();
        for event in self.events.values_mut() {
            if let Cause::Request(newcomer) = mem::take(&mut event.cause) {
                newcomer.destroy();
            }
        }
    }
}

/// A member and the queue that its events go to.
pub(crate) struct Desk<'a> {
    member: &'a mut Member,
    queue: &'a mut Queue,
}

impl Desk<'_> {
    /// Takes the memory that the member has left from an earlier event.
    pub(crate) fn spare(&mut self) -> Option<Slot> {
        self.member.spare.take()
    }

    #[inline]
    pub(crate) fn post(self, slot: Slot, mut notice: Notice, cause: Cause) -> Result {
        if !self.member.has_room_for(&cause) {
            return Err(ENOBUFS);
        }
        if let Cause::Group(group) = cause {
            let tag = self.member.groups.get(&group).ok_or(ENOENT)?.tag;
            (notice.number, notice.tag) = (group, tag);
        }
        self.queue.append(slot, self.member, notice, cause);
        Ok(())
    }

    /// Queues a request to a listener. Nothing fails once `adopt` has taken the new id.
    pub(crate) fn post_request(
        self,
        slot: Slot,
        notice: Notice,
        adopt: impl FnOnce() -> Newcomer,
    ) -> Result {
        if !self.member.has_room_for_request() {
            // No reject is sent for this error, so the peer asks again.
            return Err(ENOMEM);
        }
        self.queue
            .append(slot, self.member, notice, Cause::Request(adopt()));
        Ok(())
    }
}

/// A ledger must not be dropped while it has members.
#[derive(Default)]
pub(crate) struct Ledger {
    members: Members,
    /// The member that is in each group.
    groups: RBTree<u32, u32>,
    queue: Queue,
}

impl Ledger {
    pub(crate) fn admit(&mut self, newcomer: Newcomer) {
        self.members.0.tree(newcomer.number).insert(newcomer.node);
    }

    #[inline]
    pub(crate) fn member(&mut self, number: u32) -> Option<&mut Member> {
        self.members.get_mut(number)
    }

    pub(crate) fn member_by_group(&mut self, group: u32) -> Option<&mut Member> {
        self.members.get_mut(*self.groups.get(&group)?)
    }

    pub(crate) fn has_events(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Returns the means to queue an event of the member `number`.
    #[inline]
    pub(crate) fn desk(&mut self, number: u32) -> Option<Desk<'_>> {
        Some(Desk {
            member: self.members.get_mut(number)?,
            queue: &mut self.queue,
        })
    }

    /// Returns the oldest event.
    #[inline]
    pub(crate) fn peek(&mut self) -> Option<(Ticket, &Notice)> {
        self.queue.oldest()
    }

    /// Counts an event from [`Self::peek`] as fetched, and tells whether it was still there.
    #[inline]
    pub(crate) fn hand_over(&mut self, ticket: Ticket) -> bool {
        let essentials =
            |event: &mut Queued| (event.member, event.next, mem::take(&mut event.cause));
        let Some((slot, (number, next, cause))) = self.queue.remove(ticket, essentials) else {
            return false;
        };

        let mut member = self.members.get_mut(number);
        if let Some(member) = &mut member {
            member.note_fetched(&cause, next);
        }
        if let Cause::Request(newcomer) = cause {
            let number = newcomer.number;
            self.admit(newcomer);
            member = self.members.get_mut(number);
        }
        if let Some(member) = member {
            member.spare = Some(slot);
        }
        true
    }

    /// Records that a member is in a group.
    pub(crate) fn add_group(&mut self, enrolment: Enrolment) -> Result {
        let member = self.members.get_mut(enrolment.member).ok_or(ENOENT)?;
        member.groups.insert(enrolment.group);
        self.groups.insert(enrolment.index);
        Ok(())
    }

    /// Forgets that the member `number` is in the group `key`, and drops the group's events.
    pub(crate) fn remove_group(&mut self, number: u32, key: u32) -> Option<Group> {
        let member = self.members.get_mut(number)?;
        let group = member.groups.remove(&key)?;
        self.groups.remove(&key);

        let mut kept = None;
        let mut cursor = member.oldest;
        while let Some(ticket) = cursor {
            let event = self.queue.get_mut(ticket)?;
            cursor = event.next;
            if !matches!(event.cause, Cause::Group(group) if group == key) {
                kept = Some(ticket);
                continue;
            }

            self.queue.remove(ticket, |_| ());
            match kept.and_then(|kept| self.queue.get_mut(kept)) {
                Some(kept) => kept.next = cursor,
                None => member.oldest = cursor,
            }
        }
        member.newest = kept;
        Some(group)
    }

    /// Takes the member `number` out.
    pub(crate) fn remove(&mut self, number: u32) -> Option<Departure> {
        let member = self.members.get_mut(number)?;
        let (mut cursor, reported) = (member.oldest.take(), member.reported);
        member.newest = None;
        member.load = Default::default();

        let (mut groups, mut events) = (RBTree::new(), Events::new());
        for key in member.groups.keys() {
            if let Some(node) = self.groups.remove_node(key) {
                groups.insert(node);
            }
        }
        while let Some(ticket) = cursor {
            let (slot, event) = self.queue.remove(ticket, mem::take)?;
            cursor = event.next;
            events.insert(slot.into_node(ticket, event));
        }

        let node = self.members.0.tree(number).remove_node(&number)?;
        Some(Departure {
            member: Newcomer { number, node },
            groups,
            events,
            reported,
        })
    }

    /// Takes one of the members out, if there are any.
    pub(crate) fn remove_any(&mut self) -> Option<Departure> {
        let number = *self.members.0.any_key()?;
        self.remove(number)
    }

    /// Takes in a member of another ledger. Its events go to the end of the queue.
    pub(crate) fn receive(&mut self, mut departure: Departure) {
        let number = departure.member.number;
        self.admit(departure.member);
        let Some(member) = self.members.get_mut(number) else {
            return;
        };

        for key in member.groups.keys() {
            if let Some(node) = departure.groups.remove_node(key) {
                self.groups.insert(node);
            }
        }
        let mut cursor = departure.events.keys().next().copied();
        while let Some(mut entry) = cursor.and_then(|ticket| departure.events.find_mut(&ticket)) {
            let event = mem::take(entry.get_mut());
            let slot = entry.remove_node().into_reservation();
            cursor = event.next;
            self.queue.append(slot, member, event.notice, event.cause);
        }
    }
}
