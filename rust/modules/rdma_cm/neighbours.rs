// SPDX-License-Identifier: GPL-2.0

//! Noticing that a RoCE peer no longer has the Ethernet address that a route was resolved to.

use core::net::IpAddr;
use support::work::OwnedQueue;

use kernel::{
    prelude::*,
    rbtree::{
        Entry,
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::{
        new_mutex,
        new_spinlock_irq,
        Arc,
        Mutex,
        SpinLockIrq, //
    },
    workqueue::{
        impl_has_work,
        new_work,
        Work,
        WorkItem, //
    }, //
};
use net::{
    device::LinkAddress,
    Namespace,
    NamespaceId, //
};

use crate::{
    ffi::Link,
    ordered_set::{
        walk,
        OrderedSet,
        Place,
        Reservation, //
    }, //
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Neighbour {
    namespace: NamespaceId,
    interface: c_int,
    ip: IpAddr,
}

/// A neighbour, and the Ethernet address that it was seen with.
type NeighbourEntry = (Neighbour, [u8; 6]);

/// One who relies on the Ethernet address of a neighbour.
pub(crate) trait Watcher: Send + Sync + 'static {
    /// Called when the neighbour has another address. It must not wait for a consumer.
    fn neighbour_changed(this: &Arc<Self>);
}

/// Those who rely on one entry. Its work tells them that it is out of date.
#[pin_data]
struct Watchers<T: Watcher> {
    #[pin]
    set: Mutex<OrderedSet<T>>,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl{T: Watcher} HasWork<Self> for Watchers<T> { self.work }
}

impl<T: Watcher> WorkItem for Watchers<T> {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        for watcher in walk(|place| this.set.lock().after(place)) {
            T::neighbour_changed(&watcher);
        }
    }
}

/// An entry's watchers, and the number of [`Watch`]es that keep them in the table.
struct Watched<T: Watcher>(Arc<Watchers<T>>, usize);

impl<T: Watcher> Watched<T> {
    fn hold(&mut self) -> Arc<Watchers<T>> {
        self.1 += 1;
        self.0.clone()
    }
}

#[pin_data]
pub(crate) struct Neighbours<T: Watcher> {
    #[pin]
    table: SpinLockIrq<RBTree<NeighbourEntry, Watched<T>>>,
}

impl<T: Watcher> Neighbours<T> {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let table = new_spinlock_irq!(RBTree::new(), "rdma_cm_neighbours");
        Arc::pin_init(pin_init!(Self { table <- table }), GFP_KERNEL)
    }

    /// Has work on `queue` tell those who rely on another address for `ip` than this one.
    pub(crate) fn updated(
        &self,
        queue: &OwnedQueue,
        device: &net::Device,
        ip: IpAddr,
        address: &LinkAddress,
    ) {
        let Some(mac) = address.as_bytes().first_chunk() else {
            return;
        };
        let neighbour = Neighbour {
            namespace: device.namespace_id(),
            interface: device.index(),
            ip,
        };

        let mut table = self.table.lock();
        let mut cursor = table.cursor_lower_bound_mut(&(neighbour, [0; 6]));
        while let Some(position) = cursor.filter(|position| position.current().0 .0 == neighbour) {
            let ((_, seen), Watched(watchers, _)) = position.current();
            if seen != mac {
                // Work that is pending already will tell the same.
                let _ = queue.enqueue(watchers.clone());
            }
            cursor = position.move_next();
        }
    }

    /// Returns the watchers of `entry`, which stay in the table until [`Self::release`].
    fn hold(&self, entry: NeighbourEntry) -> Result<Arc<Watchers<T>>> {
        if let Some(watched) = self.table.lock().get_mut(&entry) {
            return Ok(watched.hold());
        }

        let watchers = pin_init!(Watchers {
            set <- new_mutex!(OrderedSet::new(), "rdma_cm_watchers"),
            work <- new_work!("rdma_cm_watchers"),
        });
        let watchers = Arc::pin_init(watchers, GFP_KERNEL_ACCOUNT)?;
        let node = RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT)?;
        let mut table = self.table.lock();
        Ok(match table.entry(entry) {
            Entry::Vacant(place) => place.insert(Watched(watchers.clone(), 0), node).hold(),
            Entry::Occupied(place) => place.into_mut().hold(),
        })
    }

    fn release(&self, entry: &NeighbourEntry) {
        let mut table = self.table.lock();
        if let Some(mut entry) = table.find_mut(entry) {
            entry.get_mut().1 -= 1;
            if entry.get().1 == 0 {
                entry.remove_node();
            }
        }
    }
}

/// Has a watcher told when its peer moves, until it is dropped.
pub(crate) struct Watch<T: Watcher> {
    neighbours: Arc<Neighbours<T>>,
    entry: NeighbourEntry,
    watchers: Arc<Watchers<T>>,
    place: Place,
}

impl<T: Watcher> Watch<T> {
    pub(crate) fn new(
        neighbours: &Arc<Neighbours<T>>,
        watcher: &Arc<T>,
        namespace: &Namespace,
        link: &Link,
        peer: IpAddr,
    ) -> Result<Self> {
        let neighbour = Neighbour {
            namespace: namespace.id(),
            interface: link.interface(),
            ip: peer,
        };
        let entry = (neighbour, link.destination_mac());
        let node = Reservation::new(GFP_KERNEL_ACCOUNT)?;
        let watchers = neighbours.hold(entry)?;
        let place = watchers.set.lock().insert(node, watcher);
        Ok(Self {
            neighbours: neighbours.clone(),
            entry,
            watchers,
            place,
        })
    }
}

impl<T: Watcher> Drop for Watch<T> {
    fn drop(&mut self) {
        let _watcher = self.watchers.set.lock().remove(self.place);
        self.neighbours.release(&self.entry);
    }
}
