// SPDX-License-Identifier: GPL-2.0

//! The send queue, and the copies of the requests that are under way.

use super::lag::Lag;
use crate::{
    ah::{
        self,
        AddressHandle, //
    },
    deque::Deque,
    hca::Hca, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use roce::{
    AtomicOp,
    FlushScope,
    Key,
    QKey,
    Qpn,
    SendExtra,
    Service, //
};
use support::cgroup::MemoryCgroup;
use transport::{
    Cause,
    Instant,
    SendOp,
    SendSlot,
    SendWr,
    Status, //
};
use verbs::{
    abi::{
        Consumer,
        Data,
        Geometry,
        Ring,
        SendEntry, //
    },
    ah::{
        Address,
        Operations as _, //
    },
    Destination,
    Extra,
    Operation,
    Pd, //
};

/// The room for requests under way. It grows with use, so that an idle QP is small.
const FIRST_CAPACITY: usize = 2;
const MOST: usize = 512;

const MALFORMED: SendOp = SendOp::Invalid(Status::LocalQpOperation, Cause::MalformedRequest);

/// A request as it was when it was taken from the ring.
struct Request {
    slot: SendSlot,
    entry: SendEntry,
    /// That of a datagram.
    handle: Option<Arc<AddressHandle>>,
}

/// A request keeps its place in the ring until it completes. On a strict device, as on hardware,
/// it does so until a completion tells the consumer.
pub(crate) struct SendQueue {
    ring: Consumer,
    geometry: Geometry,
    datagram: bool,
    pd: Pd,
    cgroup: MemoryCgroup,
    handles: ah::Recent,
    copies: Deque<Request>,
    /// The engine's index of the oldest.
    first: u32,
    /// How many of them the engine has.
    started: u32,
    /// The requests before them that have completed and still have their places.
    unreported: u32,
    /// Only a strict device has it.
    lag: Option<KBox<Lag>>,
}

impl SendQueue {
    pub(crate) fn new(
        ring: Arc<Ring>,
        geometry: Geometry,
        service: Service,
        pd: Pd,
        lag: Option<Lag>,
    ) -> Result<Self> {
        Ok(Self {
            ring: Consumer::new(ring),
            geometry,
            datagram: service == Service::Ud,
            pd,
            cgroup: MemoryCgroup::of_task(current!()),
            handles: ah::Recent::default(),
            copies: Deque::with_capacity(FIRST_CAPACITY, GFP_KERNEL_ACCOUNT)?,
            first: 0,
            started: 0,
            unreported: 0,
            lag: lag
                .map(|lag| KBox::new(lag, GFP_KERNEL_ACCOUNT))
                .transpose()?,
        })
    }

    /// Returns whether no request is under way.
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.started == 0
    }

    /// Returns how many requests the engine has not seen.
    #[inline]
    pub(crate) fn unstarted(&self) -> u32 {
        self.ring.waiting().saturating_sub(self.started)
    }

    /// Lets time pass for the requests that lag. Returns when to call again.
    #[inline]
    pub(crate) fn advance(&mut self, now: Instant) -> Option<Instant> {
        let lag = self.lag.as_mut()?;
        let waiting = self.ring.waiting().saturating_sub(self.unreported);
        lag.advance(now, self.first.wrapping_add(waiting))
    }

    /// Gives the engine the next request, if there is one and room for it.
    #[inline]
    pub(crate) fn start(&mut self, hca: &Hca) -> bool {
        let found = (self.started as usize) < self.copies.len() || self.copy_next(hca);
        self.started += u32::from(found);
        found
    }

    /// Ties the datagrams that have to wait to their address handles, which a program may destroy
    /// as soon as it has posted them.
    #[inline]
    pub(crate) fn resolve_handles(&mut self, hca: &Hca) {
        while self.datagram && self.copy_next(hca) {}
    }

    /// Copies the next request out of the ring, if there is one and room for it.
    #[inline]
    fn copy_next(&mut self, hca: &Hca) -> bool {
        let position = self.copies.len() as u32;
        let place = position + self.unreported;
        let lags = |lag: &KBox<Lag>| lag.allowed(self.first) <= position;
        if self.ring.waiting() <= place
            || self.lag.as_ref().is_some_and(lags)
            || !self.copies.make_room(MOST, &self.cgroup)
        {
            return false;
        }
        let entry = SendEntry::read(self.ring.entry(place), self.geometry, self.datagram);
        let handle = match entry.operation {
            Operation::Datagram {
                to: Destination::Handle(number),
                ..
            } => self.handles.get(&hca.address_handles, self.pd, number),
            _ => None,
        };
        let slot = SendSlot::new(for_engine(&entry));
        self.copies
            .push(Request {
                slot,
                entry,
                handle,
            })
            .is_ok()
    }

    /// Returns the address that the datagram `index` is for.
    #[inline]
    pub(crate) fn address(&self, hca: &Hca, index: u32) -> Option<Address> {
        let request = self.copies.get(index.wrapping_sub(self.first) as usize)?;
        match request.entry.operation {
            Operation::Datagram {
                to: Destination::Inline(route),
                ..
            } => Address::resolve(&hca.core, route).ok(),
            _ => request.handle.as_ref().map(|handle| handle.address()),
        }
    }

    #[inline]
    pub(crate) fn slot(&mut self, index: u32) -> Option<&mut SendSlot> {
        Some(
            &mut self
                .copies
                .get_mut(index.wrapping_sub(self.first) as usize)?
                .slot,
        )
    }

    #[inline]
    pub(crate) fn operation(&self, index: u32) -> Option<&Operation> {
        Some(
            &self
                .copies
                .get(index.wrapping_sub(self.first) as usize)?
                .entry
                .operation,
        )
    }

    #[inline]
    pub(crate) fn request(&self, index: u32) -> Option<(&SendEntry, Data<'_>)> {
        let position = index.wrapping_sub(self.first);
        let entry = &self.copies.get(position as usize)?.entry;
        Some((
            entry,
            entry.data(self.ring.entry(position + self.unreported)),
        ))
    }

    /// Makes the request `index`, which has just been started, fail with `status`.
    pub(crate) fn spoil(&mut self, index: u32, status: Status) {
        if let Some(slot) = self.slot(index) {
            *slot = SendSlot::new(SendWr {
                op: SendOp::Invalid(status, Cause::Injected),
                len: 0,
                fence: false,
                solicited: false,
            });
        }
    }

    /// Removes the oldest request, and returns it and whether it gets a completion. It does if it
    /// is signalled, or `is_reported` anyway.
    #[inline]
    pub(crate) fn retire(&mut self, is_reported: bool) -> Option<(SendEntry, bool)> {
        let entry = self.copies.pop()?.entry;
        let is_reported = is_reported || entry.flags.signaled();
        (self.first, self.started) = (self.first.wrapping_add(1), self.started.saturating_sub(1));
        self.unreported += 1;
        if is_reported || self.lag.is_none() {
            self.ring.release(core::mem::take(&mut self.unreported));
        }
        Some((entry, is_reported))
    }

    pub(crate) fn clear(&mut self) {
        self.copies.clear();
        (self.first, self.started, self.unreported) = (0, 0, 0);
        self.ring.release(self.ring.waiting());
        if let Some(lag) = &mut self.lag {
            lag.clear();
        }
    }
}

#[inline]
fn for_engine(entry: &SendEntry) -> SendWr {
    let op = match entry.len {
        Ok(_) => operation(&entry.operation),
        Err(verbs::Status::LocalLength) => {
            SendOp::Invalid(Status::LocalLength, Cause::RequestTooLong)
        }
        Err(_) => MALFORMED,
    };
    SendWr {
        op,
        len: entry.len.unwrap_or(0),
        fence: entry.flags.fence(),
        solicited: entry.flags.solicited(),
    }
}

#[inline]
fn operation(operation: &Operation) -> SendOp {
    let at = |remote: verbs::Remote| transport::Remote {
        address: remote.address,
        key: Key(remote.key),
    };
    match *operation {
        Operation::Send(Extra::None) => SendOp::Send(SendExtra::None),
        Operation::Send(Extra::Immediate(data)) => SendOp::Send(SendExtra::Immediate(data)),
        Operation::Send(Extra::Invalidate(key)) => SendOp::Send(SendExtra::Invalidate(Key(key))),
        Operation::Datagram {
            qpn,
            qkey,
            immediate,
            ..
        } => SendOp::Datagram {
            dest: Qpn::new(qpn),
            qkey: QKey(qkey),
            immediate,
        },
        Operation::Write(remote, immediate) => SendOp::Write(at(remote), immediate),
        Operation::Read(remote) => SendOp::Read(at(remote)),
        Operation::CompareSwap(remote, compare, swap) => {
            SendOp::Atomic(at(remote), AtomicOp::CompareSwap { compare, swap })
        }
        Operation::FetchAdd(remote, addend) => {
            SendOp::Atomic(at(remote), AtomicOp::FetchAdd(addend))
        }
        Operation::AtomicWrite(remote, value) => SendOp::AtomicWrite(at(remote), value),
        Operation::Flush {
            remote,
            placement,
            selectivity,
        } => SendOp::Flush(
            at(remote),
            FlushScope {
                placement,
                selectivity,
            },
        ),
        Operation::Invalidate(_) => SendOp::Local { revokes: true },
        Operation::Bind(_) | Operation::Register(_) => SendOp::Local { revokes: false },
        Operation::Unknown => MALFORMED,
    }
}
