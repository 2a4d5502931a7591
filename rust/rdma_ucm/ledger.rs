// SPDX-License-Identifier: GPL-2.0

//! The ids, multicast groups and queued events of a channel.
//!
//! Events are fetched in the order of their tickets. Those of one id are also chained, so that
//! destroying or migrating an id takes no longer for all the others that a channel may have.

mod member;

pub(crate) use member::{
    Cause,
    Group,
    Member,
    Newcomer,
    Vacancy, //
};

use core::mem;
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    }, //
};
use ucma::{
    reply::Report,
    uapi::Bytes, //
};

/// The place of an event in the queue. A ledger never gives out the same one twice.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

struct Queued {
    report: Bytes<Report>,
    cause: Cause,
    member: u32,
    /// The next event of the same member.
    next: Option<Ticket>,
}

type Slot = RBTreeNodeReservation<Ticket, Queued>;

/// A ledger that has ids must end in [`Ledger::destroy_ids`].
#[derive(Default)]
pub(crate) struct Ledger {
    members: RBTree<u32, Member>,
    /// The member that is in each group.
    groups: RBTree<u32, u32>,
    events: RBTree<Ticket, Queued>,
    last_ticket: Ticket,
}

impl Ledger {
    pub(crate) fn admit(&mut self, newcomer: Newcomer) {
        self.members.insert(newcomer.0);
    }

    pub(crate) fn member(&mut self, number: u32) -> Option<&mut Member> {
        self.members.get_mut(&number)
    }

    pub(crate) fn member_by_group(&mut self, group: u32) -> Option<&mut Member> {
        self.members.get_mut(self.groups.get(&group)?)
    }

    pub(crate) fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    /// Queues an event of the member `number`.
    pub(crate) fn post(&mut self, number: u32, report: &mut Bytes<Report>, cause: Cause) -> Result {
        let member = self.members.get_mut(&number).ok_or(ENOENT)?;
        if !member.has_room_for(&cause) {
            return Err(ENOBUFS);
        }
        if let Cause::Group(group) = cause {
            report.set_subject(group, member.groups.get(&group).ok_or(ENOENT)?.tag);
        }
        self.append(Slot::new(GFP_KERNEL_ACCOUNT)?, number, report, cause);
        Ok(())
    }

    /// Queues a request to `listener`. Nothing fails once `adopt` has taken the new id.
    pub(crate) fn post_request(
        &mut self,
        listener: u32,
        report: &Bytes<Report>,
        adopt: impl FnOnce() -> Result<Newcomer>,
    ) -> Result {
        let member = self.member(listener).ok_or(ECONNABORTED)?;
        if !member.has_room_for_request() {
            // No reject is sent for this error, so the peer asks again.
            return Err(ENOMEM);
        }
        let slot = Slot::new(GFP_KERNEL_ACCOUNT)?;
        self.append(slot, listener, report, Cause::Request(adopt()?));
        Ok(())
    }

    fn append(&mut self, slot: Slot, number: u32, report: &Bytes<Report>, cause: Cause) {
        let ticket = Ticket(self.last_ticket.0.wrapping_add(1));
        self.last_ticket = ticket;
        if let Some(member) = self.members.get_mut(&number) {
            member.load.add(&cause);
            let newest = member.newest.replace(ticket);
            match newest.and_then(|newest| self.events.get_mut(&newest)) {
                Some(newest) => newest.next = Some(ticket),
                None => member.oldest = Some(ticket),
            }
        }
        let event = Queued {
            report: report.clone(),
            cause,
            member: number,
            next: None,
        };
        self.events.insert(slot.into_node(ticket, event));
    }

    /// Returns the oldest event.
    pub(crate) fn peek(&self) -> Option<(Ticket, &Bytes<Report>)> {
        let (ticket, event) = self.events.iter().next()?;
        Some((*ticket, &event.report))
    }

    /// Counts an event from [`Self::peek`] as fetched, and tells whether it was still there.
    pub(crate) fn hand_over(&mut self, ticket: Ticket) -> bool {
        let Some(mut entry) = self.events.find_mut(&ticket) else {
            return false;
        };
        let event = entry.get_mut();
        if let Some(member) = self.members.get_mut(&event.member) {
            member.oldest = event.next;
            member.newest = event.next.and(member.newest);
            member.load.remove(&event.cause);
            member.reported = member.reported.wrapping_add(1);
            if let Cause::Group(group) = event.cause {
                if let Some(group) = member.groups.get_mut(&group) {
                    group.reported = group.reported.wrapping_add(1);
                }
            }
        }
        let cause = mem::take(&mut event.cause);
        drop(entry.remove_node());
        if let Cause::Request(newcomer) = cause {
            self.admit(newcomer);
        }
        true
    }

    /// Records that the member `number` is in `group`.
    pub(crate) fn add_group(&mut self, number: u32, group: Group) -> Result {
        let member = self.members.get_mut(&number).ok_or(ENOENT)?;
        let key = group.number.get();
        let index = RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT)?;
        member
            .groups
            .try_create_and_insert(key, group, GFP_KERNEL_ACCOUNT)?;
        self.groups.insert(index.into_node(key, number));
        Ok(())
    }

    /// Forgets that the member `number` is in the group `key`, and drops the group's events.
    pub(crate) fn remove_group(&mut self, number: u32, key: u32) -> Option<Group> {
        let member = self.members.get_mut(&number)?;
        let group = member.groups.remove(&key)?;
        self.groups.remove(&key);

        let mut kept = None;
        let mut cursor = member.oldest;
        while let Some(ticket) = cursor {
            let event = self.events.get(&ticket)?;
            cursor = event.next;
            if !matches!(event.cause, Cause::Group(group) if group == key) {
                kept = Some(ticket);
                continue;
            }
            self.events.remove(&ticket);
            match kept.and_then(|kept| self.events.get_mut(&kept)) {
                Some(kept) => kept.next = cursor,
                None => member.oldest = cursor,
            }
        }
        member.newest = kept;
        Some(group)
    }

    /// Moves the member `number` and all that belongs to it, without allocating. Its events go to
    /// the end of the other queue. Returns how many of its events were fetched.
    pub(crate) fn transfer(&mut self, number: u32, to: &mut Self) -> Result<u32> {
        let member = self.members.get_mut(&number).ok_or(ENOENT)?;
        let reported = member.reported;
        let mut cursor = member.oldest.take();
        member.newest = None;
        member.load = Default::default();

        for key in member.groups.keys() {
            if let Some(node) = self.groups.remove_node(key) {
                to.groups.insert(node);
            }
        }
        if let Some(node) = self.members.remove_node(&number) {
            to.members.insert(node);
        }
        while let Some(mut entry) = cursor.and_then(|ticket| self.events.find_mut(&ticket)) {
            let event = entry.get_mut();
            cursor = event.next;
            let (report, cause) = (event.report.clone(), mem::take(&mut event.cause));
            to.append(
                entry.remove_node().into_reservation(),
                number,
                &report,
                cause,
            );
        }
        Ok(reported)
    }

    /// Destroys all ids, also those of requests that were never fetched. No lock may be held.
    pub(crate) fn destroy_ids(mut self) {
        for member in self.members.values() {
            member.id().destroy();
        }
        for event in self.events.values_mut() {
            if let Cause::Request(newcomer) = mem::take(&mut event.cause) {
                newcomer.destroy();
            }
        }
    }
}
