// SPDX-License-Identifier: GPL-2.0

//! Who has which port, in each port space of each network namespace.

use core::ops::RangeInclusive;

use base::{
    forest::Forest,
    singleton::Handle, //
};
use cma::{
    Address,
    Family,
    PortSpace, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::{
        new_spinlock,
        Arc,
        SpinLock,
        SpinLockGuard, //
    }, //
};
use net::NamespaceId;
use rdma::Gid;

use crate::{
    id::Id,
    manager::{
        Manager,
        Serial, //
    }, //
};

/// An address without its port.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Host {
    family: Family,
    /// Missing in a wildcard.
    exact: Option<(Gid, u32)>,
}

impl Host {
    fn of(address: &Address) -> Self {
        let scope = address.link_scope().unwrap_or(0);
        Self {
            family: address.family(),
            exact: (!address.is_wildcard()).then(|| (address.gid(), scope)),
        }
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.exact.is_none() || other.exact.is_none() || self == other
    }
}

/// What an identifier does with its port.
#[derive(Clone)]
pub(crate) struct Usage {
    local: Host,
    peer: Host,
    peer_port: u16,
    /// Whether a wildcard covers only its own family.
    only_family: bool,
    listener: Option<Arc<Id>>,
}

impl Usage {
    pub(crate) fn new(local: &Address, peer: &Address, only_family: bool) -> Self {
        Self {
            local: Host::of(local),
            peer: Host::of(peer),
            peer_port: peer.port(),
            only_family,
            listener: None,
        }
    }

    /// Checks that two identifiers can both ask for a port by its number.
    fn check_beside(&self, other: &Self) -> Result {
        if self.only_family && other.only_family && self.local.family != other.local.family {
            Ok(())
        } else if self.local.exact.is_none() || other.local.exact.is_none() {
            Err(EADDRNOTAVAIL)
        } else if self.local == other.local {
            Err(EADDRINUSE)
        } else {
            Ok(())
        }
    }

    /// Whether two connections from one port could be taken for each other.
    fn is_ambiguous_with(&self, other: &Self) -> bool {
        let ports = [self.peer_port, other.peer_port];
        (ports.contains(&0) || self.peer_port == other.peer_port)
            && self.local.overlaps(&other.local)
            && self.peer.overlaps(&other.peer)
    }

    /// Whether a request for this IP address, or without one, is meant for this listener.
    fn hears(&self, asked: Option<&Address>) -> bool {
        let Some(asked) = asked.filter(|_| self.local.family != Family::Ib) else {
            return self.local.family == Family::Ib;
        };
        let same_family = self.local.family == asked.family();
        match self.local.exact {
            Some((gid, _)) => same_family && gid == asked.gid(),
            None => same_family || !self.only_family,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PortName {
    pub(crate) namespace: NamespaceId,
    pub(crate) space: PortSpace,
    pub(crate) number: u16,
}

/// The users of a port are sorted by this, so that no search steps over those who reuse it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sharing {
    Listening,
    Exclusive,
    Reusable,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    port: PortName,
    sharing: Sharing,
    owner: Serial,
}

struct Table {
    users: Forest<Key, Usage, 1024>,
    /// Skipped once, so that a port does not come straight back after it was closed.
    last_chosen: u16,
}

impl Table {
    fn new() -> impl Init<Self> {
        init!(Self {
            users <- Forest::new(),
            last_chosen: 0,
        })
    }

    /// The tree that has all users of a port.
    fn tree(&mut self, port: PortName) -> &mut RBTree<Key, Usage> {
        self.users.tree(port.number.into())
    }

    /// Returns the first result of `probe` for the users of a port that share at most `up_to`.
    fn search<T>(
        &mut self,
        port: PortName,
        up_to: Sharing,
        mut probe: impl FnMut(Serial, &Usage) -> Option<T>,
    ) -> Option<T> {
        let mut cursor = self.tree(port).cursor_lower_bound_mut(&Key {
            port,
            sharing: Sharing::Listening,
            owner: Serial::ZERO,
        })?;
        loop {
            let (key, usage) = cursor.current();
            if key.port != port || key.sharing > up_to {
                return None;
            }
            if let Some(found) = probe(key.owner, usage) {
                return Some(found);
            }
            cursor = cursor.move_next()?;
        }
    }

    fn check(&mut self, key: &Key, usage: &Usage) -> Result {
        let up_to = match key.sharing {
            Sharing::Reusable => Sharing::Exclusive,
            _ => Sharing::Reusable,
        };
        let conflict = self.search(key.port, up_to, |owner, other| {
            usage
                .check_beside(other)
                .err()
                .filter(|_| owner != key.owner)
        });
        conflict.map_or(Ok(()), Err)
    }

    fn change_sharing(&mut self, key: &mut Key, sharing: Sharing, listener: Option<Arc<Id>>) {
        let users = self.tree(key.port);
        let usage = users.get(key).cloned();
        if let Some((usage, node)) = usage.zip(users.remove_node(key)) {
            key.sharing = sharing;
            let usage = Usage { listener, ..usage };
            users.insert(node.into_reservation().into_node(*key, usage));
        }
    }
}

/// Yields each port of a range once, from a random start with a random stride.
///
/// With a stride of one, taken ports would grow into runs that each later search must cross.
fn shuffled(range: RangeInclusive<u16>) -> impl Iterator<Item = u16> {
    let count = (range.len() as u32).max(1);
    let coprime = move |stride: &u32| {
        let (mut a, mut b) = (count, *stride);
        while let Some(rest) = a.checked_rem(b) {
            (a, b) = (b, rest);
        }
        a == 1
    };
    let random = base::random_u32();
    let (first, mut at, mut stride) = (*range.start(), random % count, None);
    (0..range.len()).map(move |tried| {
        if tried > 0 {
            let from = (random >> u16::BITS) % count;
            let stride = stride.get_or_insert_with(|| (from..count).find(coprime).unwrap_or(1));
            at = (at + *stride) % count;
        }
        first + at as u16
    })
}

#[pin_data]
pub(crate) struct Ports {
    /// Not a mutex: while its holder was preempted, each finished lookup would start a thread.
    #[pin]
    table: SpinLock<Table>,
}

impl Ports {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            table <- new_spinlock!(Table::new()),
        })
    }

    /// Returns the locked table, with a number for `port` that suits `usage` in `last_chosen`.
    fn choose(
        &self,
        port: PortName,
        usage: &Usage,
        range: RangeInclusive<u16>,
    ) -> Result<SpinLockGuard<'_, Table>> {
        let has_choice = range.len() > 1;
        let clash = |_, other: &Usage| usage.is_ambiguous_with(other).then_some(());
        for number in shuffled(range) {
            // Taken anew each time, since a full range takes milliseconds to search.
            let mut table = self.table.lock();
            let avoided = has_choice && number == table.last_chosen;
            let port = PortName { number, ..port };
            if !avoided && table.search(port, Sharing::Reusable, clash).is_none() {
                table.last_chosen = number;
                return Ok(table);
            }
        }
        Err(EADDRNOTAVAIL)
    }

    /// Finds the listener for a request to `asked` on a port, among those that `accepts`.
    pub(crate) fn listener(
        &self,
        port: PortName,
        asked: Option<&Address>,
        accepts: impl Fn(&Id) -> bool,
    ) -> Option<Arc<Id>> {
        self.table
            .lock()
            .search(port, Sharing::Listening, |_, usage| {
                let listener = usage.listener.as_ref()?;
                (usage.hears(asked) && accepts(listener)).then(|| listener.clone())
            })
    }
}

/// An identifier's hold on a port.
pub(crate) struct Claim {
    manager: Handle<Manager>,
    key: Key,
}

impl Claim {
    /// Takes the port `number`, or if that is zero, a free one.
    pub(crate) fn new(
        id: &Id,
        space: PortSpace,
        number: u16,
        sharing: Sharing,
        usage: Usage,
    ) -> Result<Self> {
        if number != 0 && !cma::may_bind(number) {
            return Err(EACCES);
        }
        let mut key = Key {
            port: PortName {
                namespace: id.namespace().id(),
                space,
                number,
            },
            sharing,
            owner: id.serial(),
        };
        let node = RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT)?;
        let ports = &id.manager().ports;
        let mut table;
        if number == 0 {
            table = ports.choose(key.port, &usage, id.namespace().local_ports())?;
            key.port.number = table.last_chosen;
        } else {
            table = ports.table.lock();
            table.check(&key, &usage)?;
        }
        table.tree(key.port).insert(node.into_node(key, usage));
        Ok(Self {
            manager: id.manager().clone(),
            key,
        })
    }

    pub(crate) fn number(&self) -> u16 {
        self.key.port.number
    }

    /// Records that the addresses, or the reach of a wildcard, have changed.
    pub(crate) fn set_usage(&self, usage: Usage) {
        if let Some(entry) = self
            .manager
            .ports
            .table
            .lock()
            .tree(self.key.port)
            .get_mut(&self.key)
        {
            *entry = usage;
        }
    }

    /// Stops listening, or allows others to reuse the port.
    pub(crate) fn set_sharing(&mut self, sharing: Sharing) {
        let mut table = self.manager.ports.table.lock();
        table.change_sharing(&mut self.key, sharing, None);
    }

    /// Has requests for the port go to `listener`, who can no longer share it.
    pub(crate) fn listen(&mut self, listener: &Arc<Id>) -> Result {
        let mut table = self.manager.ports.table.lock();
        if self.key.sharing == Sharing::Reusable {
            let usage = table
                .tree(self.key.port)
                .get(&self.key)
                .cloned()
                .ok_or(EINVAL)?;
            let sharing = Sharing::Listening;
            table.check(
                &Key {
                    sharing,
                    ..self.key
                },
                &usage,
            )?;
        }
        table.change_sharing(&mut self.key, Sharing::Listening, Some(listener.clone()));
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _usage = self
            .manager
            .ports
            .table
            .lock()
            .tree(self.key.port)
            .remove_node(&self.key);
    }
}
