// SPDX-License-Identifier: GPL-2.0

//! The events of a channel, in the order of their tickets.
//!
//! Those of one id are also chained, so that destroying or migrating an id takes no longer for all
//! the others that a channel may have.

use super::{
    Cause,
    Member, //
};
use base::forest::Forest;
use kernel::rbtree::{
    RBTree,
    RBTreeNodeReservation, //
};
use ucma::reply::Notice;

/// The place of an event in the queue. A queue never gives out the same one twice.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

impl Ticket {
    fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }
}

#[derive(Default)]
pub(crate) struct Queued {
    pub(super) notice: Notice,
    pub(super) cause: Cause,
    pub(super) member: u32,
    /// The next event of the same member.
    pub(super) next: Option<Ticket>,
}

/// The memory for an event.
pub(crate) type Slot = RBTreeNodeReservation<Ticket, Queued>;

pub(super) type Events = RBTree<Ticket, Queued>;

#[derive(Default)]
pub(super) struct Queue {
    events: Forest<Ticket, Queued, 32>,
    /// That of the oldest event, or `next` if there is none.
    first: Ticket,
    next: Ticket,
}

impl Queue {
    #[inline]
    fn tree(&mut self, ticket: Ticket) -> &mut Events {
        self.events.tree(ticket.0 as u32)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.first == self.next
    }

    #[inline]
    pub(super) fn get_mut(&mut self, ticket: Ticket) -> Option<&mut Queued> {
        self.tree(ticket).get_mut(&ticket)
    }

    #[inline]
    pub(super) fn oldest(&mut self) -> Option<(Ticket, &Notice)> {
        let ticket = self.first;
        Some((ticket, &self.get_mut(ticket)?.notice))
    }

    #[inline(always)]
    pub(super) fn append(&mut self, slot: Slot, member: &mut Member, notice: Notice, cause: Cause) {
        let ticket = self.next;
        self.next = ticket.next();

        member.load.add(&cause);
        let newest = member.newest.replace(ticket);
        match newest.and_then(|newest| self.get_mut(newest)) {
            Some(newest) => newest.next = Some(ticket),
            None => member.oldest = Some(ticket),
        }

        let event = Queued {
            notice,
            cause,
            member: member.id.number(),
            next: None,
        };
        self.tree(ticket).insert(slot.into_node(ticket, event));
    }

    /// Shows an event to `last_look`, and drops it. The caller mends its member's chain.
    #[inline]
    pub(super) fn remove<R>(
        &mut self,
        ticket: Ticket,
        last_look: impl FnOnce(&mut Queued) -> R,
    ) -> Option<(Slot, R)> {
        let mut entry = self.tree(ticket).find_mut(&ticket)?;
        let result = last_look(entry.get_mut());
        let slot = entry.remove_node().into_reservation();

        if ticket == self.first {
            self.first = ticket.next();
            if !self.is_empty() && self.oldest().is_none() {
                // The events that were removed out of turn can leave a gap of any length.
                self.first = self.events.least_key().copied().unwrap_or(self.next);
            }
        }
        Some((slot, result))
    }
}
