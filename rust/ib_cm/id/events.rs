// SPDX-License-Identifier: GPL-2.0

//! Calls an id's handler with its events, one at a time and in order.

use cm::{
    machine,
    message::Lap,
    Message, //
};
use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    },
    workqueue::WorkItem, //
};
use mad::{
    event::{
        Details,
        Event, //
    },
    received::Received, //
};
use rdma::PathRec;

use super::{
    destroy::Hold,
    Id,
    EVENTS, //
};
use crate::{
    path,
    route::Route, //
};

/// With this many events waiting, an id takes no more messages and starts nothing new. One
/// connection has no more than this from the peer.
const BACKED_UP: usize = 5;

/// A machine can then still be established, fail to disconnect and leave timewait.
const CAPACITY: usize = BACKED_UP + 3;

pub(super) enum Queued {
    Received(Received),
    Local(machine::Event),
}

/// The events that wait for the handler. It needs no allocation, so none is ever lost.
#[derive(Default)]
pub(super) struct Queue {
    slots: [Option<Queued>; CAPACITY],
    first: u8,
    len: u8,
    /// Set while the id of a request has yet to be offered to its listener.
    pub(super) paused: bool,
}

impl Queue {
    pub(super) fn push(&mut self, event: Queued) {
        let index = usize::from(self.first + self.len) % CAPACITY;
        if let Some(slot @ None) = self.slots.get_mut(index) {
            *slot = Some(event);
            self.len += 1;
        }
    }

    pub(super) fn pop(&mut self) -> Option<Queued> {
        let event = self.slots.get_mut(usize::from(self.first))?.take()?;
        self.first = (self.first + 1) % CAPACITY as u8;
        self.len -= 1;
        Some(event)
    }

    pub(super) fn is_ready(&self) -> bool {
        self.len > 0 && !self.paused
    }

    pub(super) fn is_backed_up(&self) -> bool {
        usize::from(self.len) >= BACKED_UP
    }
}

impl WorkItem<EVENTS> for Id {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        while let Some((event, _hold)) = this.next_event() {
            if let Err(error) = this.deliver(event) {
                this.close_for(error);
            }
        }
    }
}

impl Id {
    fn next_event(self: &Arc<Self>) -> Option<(Queued, Hold)> {
        let mut inner = self.inner.lock();
        if !inner.events.is_ready() {
            return None;
        }
        let event = inner.events.pop()?;
        Some((event, Hold::new(self, &mut inner)?))
    }

    fn deliver(self: &Arc<Self>, event: Queued) -> Result {
        self.public.deliver(match event {
            Queued::Received(received) => return self.deliver_message(&received),
            Queued::Local(machine::Event::Unanswered(kind)) => Event::Unanswered(kind),
            Queued::Local(machine::Event::Established) => Event::Established,
            Queued::Local(machine::Event::TimewaitOver) => Event::TimewaitOver,
        })
    }

    fn deliver_message(self: &Arc<Self>, received: &Received) -> Result {
        let mut details = Details::default();
        let source;
        match received.mad().parse() {
            Some(Message::Rep(_)) => details.service = self.inner.lock().machine.service(),
            Some(Message::SidrRep(_)) => {
                let inner = self.inner.lock();
                let entry = inner
                    .route
                    .as_ref()
                    .and_then(|route| route.address.source());
                source = entry.map(ARef::from);
                details.source = source.as_deref();
            }
            Some(Message::Lap(lap)) => match self.load_alternate(&lap) {
                Ok(path) => details.alternate = Some(path),
                Err(_) => {
                    self.step(|inner, _| inner.machine.decline_lap());
                    return Ok(());
                }
            },
            _ => {}
        }
        self.public
            .deliver(Event::Received(received.mad(), &mut details))
    }

    /// Makes the path in `lap` the alternate one, and returns it.
    fn load_alternate(self: &Arc<Self>, lap: &Lap) -> Result<PathRec> {
        let (terms, port) = {
            let inner = self.inner.lock();
            let route = inner.route.as_ref().ok_or(EINVAL)?;
            (*inner.machine.terms().ok_or(EINVAL)?, route.port.clone())
        };
        let device = port.device()?;
        let kind = path::kind_with_lids(device.port(port.number).ok_or(EINVAL)?, &lap.path());
        let mut path = path::reverse(&lap.path(), kind, terms.pkey, terms.mtu);
        let alternate = Route::resolve_alternate(&self.manager, port.device_key, Some(&mut path))?;
        self.step(|inner, _| inner.alternate = alternate);
        Ok(path)
    }
}
