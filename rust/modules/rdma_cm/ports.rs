// SPDX-License-Identifier: GPL-2.0

//! Who has which port, in each port space of each network namespace.

use core::{
    ops::RangeInclusive,
    task::Poll, //
};

use kernel::{
    pr_warn_once,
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
    },
    task::might_sleep, //
};
use net::{
    Namespace,
    NamespaceId, //
};
use rdma::{
    Gid,
    PortSpace, //
};

use crate::ffi::{
    self,
    Address,
    Family, //
};

/// How many users of a port a search looks at before it lets go of the table.
const SEARCH_STRIDE: usize = 64;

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

/// What an identifier of the type `T` does with its port.
pub(crate) struct Usage<T> {
    local: Host,
    peer: Host,
    peer_port: u16,
    /// Whether a wildcard covers only its own family.
    only_family: bool,
    listener: Option<Arc<T>>,
}

impl<T> Clone for Usage<T> {
    fn clone(&self) -> Self {
        Self {
            listener: self.listener.clone(),
            ..*self
        }
    }
}

impl<T> Usage<T> {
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
    /// Grows with each insertion, so a search that has paused misses nobody who came meanwhile.
    stamp: u64,
}

/// How far a search has got: for each kind of [`Sharing`], the first stamp that it has not seen.
#[derive(Default)]
struct Progress {
    listening: u64,
    exclusive: u64,
    reusable: u64,
}

impl Progress {
    fn unseen(&mut self, sharing: Sharing) -> &mut u64 {
        match sharing {
            Sharing::Listening => &mut self.listening,
            Sharing::Exclusive => &mut self.exclusive,
            Sharing::Reusable => &mut self.reusable,
        }
    }
}

/// Unwraps the entry of a [`Claim`], which only dropping that removes.
fn claimed<T>(entry: Option<T>) -> Result<T> {
    entry.ok_or_else(|| {
        pr_warn_once!("BUG: a port in use is missing from the table\n");
        EINVAL
    })
}

struct Table<T> {
    users: RBTree<Key, Usage<T>>,
    /// Skipped once, so that a port does not come straight back after it was closed.
    last_chosen: u16,
    last_stamp: u64,
}

impl<T> Table<T> {
    /// Takes a search one stride further.
    fn search<R>(
        &mut self,
        port: PortName,
        up_to: Sharing,
        progress: &mut Progress,
        probe: &mut impl FnMut(&Key, &Usage<T>) -> Option<R>,
    ) -> Poll<Option<R>> {
        let mut sharing = Sharing::Listening;
        for _ in 0..SEARCH_STRIDE {
            let stamp = *progress.unseen(sharing);
            let cursor = self.users.cursor_lower_bound(&Key {
                port,
                sharing,
                stamp,
            });
            let next = cursor.as_ref().map(|cursor| cursor.current());
            let Some((key, usage)) =
                next.filter(|(key, _)| key.port == port && key.sharing <= up_to)
            else {
                return Poll::Ready(None);
            };
            sharing = key.sharing;
            let unseen = progress.unseen(sharing);
            if key.stamp >= *unseen {
                *unseen = key.stamp + 1;
                if let Some(found) = probe(key, usage) {
                    return Poll::Ready(Some(found));
                }
            }
        }
        Poll::Pending
    }

    fn insert(
        &mut self,
        port: PortName,
        sharing: Sharing,
        usage: Usage<T>,
        node: RBTreeNodeReservation<Key, Usage<T>>,
    ) -> Key {
        self.last_stamp += 1;
        let key = Key {
            port,
            sharing,
            stamp: self.last_stamp,
        };
        self.users.insert(node.into_node(key, usage));
        key
    }

    fn change_sharing(&mut self, key: &mut Key, sharing: Sharing, listener: Option<Arc<T>>) {
        let usage = self.users.get(key).cloned();
        if let Ok((usage, node)) = claimed(usage.zip(self.users.remove_node(key))) {
            let usage = Usage { listener, ..usage };
            *key = self.insert(key.port, sharing, usage, node.into_reservation());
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
    let random = support::random_u32();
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
pub(crate) struct Ports<T> {
    /// Not a mutex: while its holder was preempted, each finished lookup would start a thread.
    #[pin]
    table: SpinLock<Table<T>>,
}

impl<T> Ports<T> {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let table = Table {
            users: RBTree::new(),
            last_chosen: 0,
            last_stamp: 0,
        };
        Arc::pin_init(
            pin_init!(Self { table <- new_spinlock!(table) }),
            GFP_KERNEL,
        )
    }

    /// Returns the first result of `probe` for the users of a port that share at most `up_to`.
    ///
    /// If there is none, that holds for as long as the table stays locked.
    fn search<R>(
        &self,
        port: PortName,
        up_to: Sharing,
        mut probe: impl FnMut(&Key, &Usage<T>) -> Option<R>,
    ) -> (SpinLockGuard<'_, Table<T>>, Option<R>) {
        let mut progress = Progress::default();
        loop {
            let mut table = self.table.lock();
            if let Poll::Ready(found) = table.search(port, up_to, &mut progress, &mut probe) {
                return (table, found);
            }
            drop(table);
            might_sleep();
        }
    }

    /// Returns the locked table, if `usage` can have `port` beside all its users but `own`.
    fn check(
        &self,
        port: PortName,
        sharing: Sharing,
        usage: &Usage<T>,
        own: Option<Key>,
    ) -> Result<SpinLockGuard<'_, Table<T>>> {
        let up_to = match sharing {
            Sharing::Reusable => Sharing::Exclusive,
            _ => Sharing::Reusable,
        };
        let (table, conflict) = self.search(port, up_to, |key, other| {
            usage
                .check_beside(other)
                .err()
                .filter(|_| own != Some(*key))
        });
        conflict.map_or(Ok(table), Err)
    }

    /// Returns the locked table, with a number for `port` that suits `usage` in `last_chosen`.
    fn choose(
        &self,
        port: PortName,
        usage: &Usage<T>,
        range: RangeInclusive<u16>,
    ) -> Result<SpinLockGuard<'_, Table<T>>> {
        let has_choice = range.len() > 1;
        let clash = |_: &Key, other: &Usage<T>| usage.is_ambiguous_with(other).then_some(());
        for number in shuffled(range) {
            let port = PortName { number, ..port };
            let (mut table, clash) = self.search(port, Sharing::Reusable, clash);
            if clash.is_none() && !(has_choice && number == table.last_chosen) {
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
        accepts: impl Fn(&T) -> bool,
    ) -> Option<Arc<T>> {
        let fits = |_: &Key, usage: &Usage<T>| {
            let listener = usage.listener.as_ref()?;
            (usage.hears(asked) && accepts(listener)).then(|| listener.clone())
        };
        self.search(port, Sharing::Listening, fits).1
    }
}

/// An identifier's hold on a port.
pub(crate) struct Claim<T> {
    ports: Arc<Ports<T>>,
    key: Key,
}

impl<T> Claim<T> {
    /// Takes the port `number`, or if that is zero, a free one.
    pub(crate) fn new(
        ports: &Arc<Ports<T>>,
        namespace: &Namespace,
        space: PortSpace,
        number: u16,
        sharing: Sharing,
        usage: Usage<T>,
    ) -> Result<Self> {
        if number != 0 && !ffi::may_bind(number) {
            return Err(EACCES);
        }
        let mut port = PortName {
            namespace: namespace.id(),
            space,
            number,
        };
        let node = RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT)?;
        let mut table;
        if number == 0 {
            table = ports.choose(port, &usage, namespace.local_ports())?;
            port.number = table.last_chosen;
        } else {
            table = ports.check(port, sharing, &usage, None)?;
        }
        let key = table.insert(port, sharing, usage, node);
        Ok(Self {
            ports: ports.clone(),
            key,
        })
    }

    pub(crate) fn number(&self) -> u16 {
        self.key.port.number
    }

    /// Records that the addresses, or the reach of a wildcard, have changed.
    pub(crate) fn set_usage(&self, usage: Usage<T>) {
        let mut table = self.ports.table.lock();
        if let Ok(entry) = claimed(table.users.get_mut(&self.key)) {
            *entry = usage;
        }
    }

    /// Stops listening, or allows others to reuse the port.
    pub(crate) fn set_sharing(&mut self, sharing: Sharing) {
        let mut table = self.ports.table.lock();
        table.change_sharing(&mut self.key, sharing, None);
    }

    /// Has requests for the port go to `listener`, who can no longer share it.
    pub(crate) fn listen(&mut self, listener: &Arc<T>) -> Result {
        let (ports, key) = (&self.ports, self.key);
        let mut table = ports.table.lock();
        if key.sharing == Sharing::Reusable {
            let usage = claimed(table.users.get(&key))?.clone();
            drop(table);
            table = ports.check(key.port, Sharing::Listening, &usage, Some(key))?;
        }
        table.change_sharing(&mut self.key, Sharing::Listening, Some(listener.clone()));
        Ok(())
    }
}

impl<T> Drop for Claim<T> {
    fn drop(&mut self) {
        let _freed_after_the_lock = self.ports.table.lock().users.remove_node(&self.key);
    }
}
