// SPDX-License-Identifier: GPL-2.0

//! The events that wait for an id's handler.

use cm::machine;
use kernel::pr_warn_once;

use crate::ffi::received::Received;

/// With this many events waiting, an id takes no more messages and starts nothing new. One
/// connection has no more than this from the peer.
const BACKED_UP: usize = 5;

/// A machine can then still be established, fail to disconnect and leave timewait.
const CAPACITY: usize = BACKED_UP + 3;

pub(crate) enum Queued {
    Received(Received),
    Local(machine::Event),
}

/// A ring of events. It needs no allocation, so none is ever lost.
#[derive(Default)]
pub(crate) struct EventQueue {
    /// One of the two arrays has each event. Apart, they let an id fit in a kilobyte.
    messages: [Option<Received>; CAPACITY],
    local: [Option<machine::Event>; CAPACITY],
    first: u8,
    len: u8,
    /// Set while the id of a request has yet to be offered to its listener.
    pub(crate) paused: bool,
}

impl EventQueue {
    fn slot(
        &mut self,
        index: usize,
    ) -> Option<(&mut Option<Received>, &mut Option<machine::Event>)> {
        self.messages.get_mut(index).zip(self.local.get_mut(index))
    }

    pub(crate) fn push(&mut self, event: Queued) {
        let index = usize::from(self.first + self.len) % CAPACITY;
        if let Some((message @ None, local @ None)) = self.slot(index) {
            match event {
                Queued::Received(received) => *message = Some(received),
                Queued::Local(event) => *local = Some(event),
            }
            self.len += 1;
        } else {
            pr_warn_once!("BUG: an event is lost because its queue is full\n");
        }
    }

    pub(crate) fn pop(&mut self) -> Option<Queued> {
        let (message, local) = self.slot(self.first.into())?;
        let event = message
            .take()
            .map(Queued::Received)
            .or_else(|| local.take().map(Queued::Local))?;
        self.first = (self.first + 1) % CAPACITY as u8;
        self.len -= 1;
        Some(event)
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.len > 0 && !self.paused
    }

    pub(crate) fn is_backed_up(&self) -> bool {
        usize::from(self.len) >= BACKED_UP
    }
}
