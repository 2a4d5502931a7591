// SPDX-License-Identifier: GPL-2.0

//! Limits how many of a port's messages are on their way to a reply at once.

use base::{
    new_irq_lock,
    sync::IrqLock, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};

use crate::{
    cluster::{
        self,
        Place, //
    },
    id::Id, //
};

/// A quarter of the default receive queue of the peer's MAD layer.
const PLACES: i32 = 128;

struct Line {
    free: i32,
    next_ticket: u64,
    waiting: cluster::Tree<()>,
}

#[pin_data]
pub(crate) struct Window {
    #[pin]
    line: IrqLock<Line>,
}

/// A place in a window, or in the line for one.
pub(crate) struct Seat {
    window: Arc<Window>,
    /// Set while the id waits.
    ticket: Option<u64>,
}

impl Window {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let line = Line {
            free: PLACES,
            next_ticket: 0,
            waiting: cluster::Tree::new(),
        };
        let init = pin_init!(Self { line <- new_irq_lock!(line, "ib_cm window") });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Takes a place for `id`, or puts it in line for a call of [`Id::take_place`].
    pub(crate) fn join(self: &Arc<Self>, id: &Arc<Id>) -> Seat {
        let mut line = self.line.lock();
        let ticket = line.next_ticket;
        let must_wait = line.free <= 0 || !line.waiting.is_empty();
        // Without memory to wait in, the id overdraws the window.
        let waits = must_wait && Place::new((), ticket).occupy(&mut line.waiting, id).is_ok();
        match waits {
            true => line.next_ticket += 1,
            false => line.free -= 1,
        }
        Seat {
            window: self.clone(),
            ticket: waits.then_some(ticket),
        }
    }

    /// Hands the free places to those that wait. No id's lock may be held.
    pub(crate) fn serve(self: &Arc<Self>) {
        while let Some((ticket, id)) = self.next_in_line() {
            if !id.take_place(self, ticket) {
                self.line.lock().free += 1;
            }
        }
    }

    fn next_in_line(&self) -> Option<(u64, Arc<Id>)> {
        let mut line = self.line.lock();
        if line.free <= 0 {
            return None;
        }
        let first = cluster::take_first(&mut line.waiting)?;
        line.free -= 1;
        Some(first)
    }
}

impl Seat {
    pub(crate) fn is_in(&self, window: &Arc<Window>) -> bool {
        Arc::ptr_eq(&self.window, window)
    }

    pub(crate) fn has_place(&self) -> bool {
        self.ticket.is_none()
    }

    /// Turns the wait into a place, if it is the wait that [`Window::serve`] means.
    pub(crate) fn redeem(&mut self, window: &Arc<Window>, ticket: u64) -> bool {
        self.is_in(window) && self.ticket.take_if(|own| *own == ticket).is_some()
    }

    /// Leaves, and returns the window if it now has someone to [serve](Window::serve).
    #[must_use]
    pub(crate) fn leave(self) -> Option<Arc<Window>> {
        let mut line = self.window.line.lock();
        match self.ticket {
            Some(ticket) => drop(Place::new((), ticket).vacate(&mut line.waiting)),
            None => line.free += 1,
        }
        let can_serve = line.free > 0 && !line.waiting.is_empty();
        drop(line);
        can_serve.then_some(self.window)
    }
}
