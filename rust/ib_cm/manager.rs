// SPDX-License-Identifier: GPL-2.0

//! The tables that all devices share.

use base::{
    courier::Couriers,
    forest::Forest,
    new_irq_lock,
    singleton::{
        Handle,
        Singleton,
        Slot, //
    },
    sync::IrqLock,
    work::{
        Kind,
        OwnedQueue, //
    }, //
};
use cm::{
    lookup::{
        Key,
        KeyKind,
        Keys, //
    },
    Pacing, //
};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::{
        Entry,
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        Mutex, //
    }, //
};
use mad::id::DeviceKey;

use crate::{
    cluster::{
        self,
        Cluster,
        Place, //
    },
    id::Id,
    port::Port,
    sleepers::Sleepers, //
};

/// The service ID with which a listener asks for a free one. All that begin like it are reserved.
const ASSIGN_SERVICE_ID: u64 = 0x02 << 56;

/// Set in every communication ID, so that none is zero.
const ID_MARK: u32 = 1 << 31;

const ID_TREES: usize = 256;

static MANAGER: Slot<Manager> = Slot::new();

/// Why an id cannot have the keys that it needs.
pub(crate) enum Conflict {
    /// The message is not new, or there is no memory. It is dropped.
    Drop,
    /// This id is connected to the same remote QP.
    Stale(Arc<Id>),
}

/// What a key's number is of: at which peer, and which kind of thing.
type Scope = (u64, KeyKind);

struct Tables {
    listeners: RBTree<(DeviceKey, u64), Arc<Id>>,
    keys: Forest<cluster::Name<Scope>, Cluster, 1024>,
}

impl Tables {
    fn new() -> impl Init<Self> {
        init!(Self {
            listeners: RBTree::new(),
            keys <- Forest::new(),
        })
    }

    fn locate(&mut self, key: Key) -> (Place<Scope>, &mut cluster::Tree<Scope>) {
        let place = Place::new((key.peer, key.kind), key.number.into());
        (place, self.keys.tree(place.hash()))
    }
}

#[pin_data]
pub(crate) struct Manager {
    /// Owns each id until its machine is finished, and so backs the consumer's pointer.
    #[pin]
    ids: IrqLock<Forest<cluster::Name<()>, Cluster, ID_TREES>>,
    /// Makes the communication IDs differ from those before a reboot.
    id_mask: u32,
    ids_made: Atomic<u32>,
    #[pin]
    tables: IrqLock<Tables>,
    services_assigned: Atomic<u64>,
    #[pin]
    pub(crate) ports: Mutex<KVec<Arc<Port>>>,
    pub(crate) queue: OwnedQueue,
    /// They call the handlers of ids.
    pub(crate) couriers: Arc<Couriers<Id>>,
    pub(crate) sleepers: Arc<Sleepers>,
    pub(crate) pacing: Pacing,
}

impl Manager {
    pub(crate) fn start(pacing: Pacing) -> Result<Singleton<Self>> {
        let init = try_pin_init!(Self {
            ids <- new_irq_lock!(Forest::new(), "ib_cm ids"),
            id_mask: base::random_u32() | ID_MARK,
            ids_made: Atomic::new(0),
            tables <- new_irq_lock!(Tables::new(), "ib_cm tables"),
            services_assigned: Atomic::new(0),
            ports <- new_mutex!(KVec::new(), "ib_cm ports"),
            queue: OwnedQueue::new(c"ib_cm", Kind::PerCpu)?,
            couriers: Couriers::new()?,
            sleepers: Sleepers::new()?,
            pacing,
        });
        Singleton::new(&MANAGER, init)
    }

    pub(crate) fn get() -> Result<Handle<Self>> {
        MANAGER.get().ok_or(ENODEV)
    }

    /// Returns the communication IDs in turn, so that a freed one stays unused for long.
    pub(crate) fn next_id(&self) -> u32 {
        (self.ids_made.fetch_add(1, Relaxed) & !ID_MARK) ^ self.id_mask
    }

    fn with_id_tree<R>(
        &self,
        id: u32,
        f: impl FnOnce(Place<()>, &mut cluster::Tree<()>) -> R,
    ) -> R {
        let place = Place::new((), id.into());
        f(place, self.ids.lock().tree(place.hash()))
    }

    /// Keeps `id`, or fails with `EBUSY` if another has its communication ID.
    pub(crate) fn add_id(&self, id: &Arc<Id>) -> Result {
        self.with_id_tree(id.public.local_id(), |place, tree| {
            place.occupy(tree, id)?.map_or(Ok(()), |_| Err(EBUSY))
        })
    }

    pub(crate) fn find_id(&self, id: u32) -> Option<Arc<Id>> {
        self.with_id_tree(id, |place, tree| place.get(tree).cloned())
    }

    pub(crate) fn remove_id(&self, id: u32) {
        self.with_id_tree(id, Place::vacate);
    }

    /// Shows each id to `visit`, with no lock held. Others may come and go meanwhile.
    pub(crate) fn for_each_id(&self, visit: impl Fn(&Arc<Id>)) {
        for tree in 0..ID_TREES as u32 {
            let first_from = |from| cluster::first_from(self.ids.lock().tree(tree), from);
            let mut from = 0;
            while let Some((next, cluster)) = first_from(from) {
                cluster.iter().flatten().for_each(&visit);
                from = next;
            }
        }
    }

    /// Returns the service ID to listen on when a consumer asks for `wanted`.
    pub(crate) fn choose_service(&self, wanted: u64) -> Result<u64> {
        match wanted {
            ASSIGN_SERVICE_ID => Ok(wanted | self.services_assigned.fetch_add(1, Relaxed)),
            _ if wanted >> 56 == ASSIGN_SERVICE_ID >> 56 => Err(EINVAL),
            _ => Ok(wanted),
        }
    }

    pub(crate) fn find_listener(&self, device: DeviceKey, service: u64) -> Option<Arc<Id>> {
        self.tables
            .lock()
            .listeners
            .get(&(device, service))
            .cloned()
    }

    pub(crate) fn add_listener(&self, id: &Arc<Id>, service: u64) -> Result {
        let node = RBTreeNodeReservation::new(GFP_ATOMIC)?;
        match self
            .tables
            .lock()
            .listeners
            .entry((id.public.device(), service))
        {
            Entry::Vacant(place) => place.insert(id.clone(), node),
            Entry::Occupied(_) => return Err(EBUSY),
        };
        Ok(())
    }

    pub(crate) fn remove_listener(&self, device: DeviceKey, service: u64) {
        self.tables.lock().listeners.remove(&(device, service));
    }

    pub(crate) fn find_key(&self, key: &Key) -> Option<Arc<Id>> {
        let mut tables = self.tables.lock();
        let (place, tree) = tables.locate(*key);
        place.get(tree).cloned()
    }

    /// Gives `id` the keys, which it notes in `held`, up to the first that is not free.
    pub(crate) fn claim(&self, id: &Arc<Id>, keys: Keys, held: &mut Keys) -> Result<(), Conflict> {
        let mut tables = self.tables.lock();
        for (key, held) in keys.into_iter().zip(held) {
            let Some(key) = key else { continue };
            let (place, tree) = tables.locate(key);
            match (place.occupy(tree, id), key.kind) {
                (Ok(None), _) => *held = Some(key),
                (Ok(Some(rival)), KeyKind::Qp) => return Err(Conflict::Stale(rival.clone())),
                _ => return Err(Conflict::Drop),
            }
        }
        Ok(())
    }

    /// Frees the keys in `held` that are not in `kept`.
    #[inline]
    pub(crate) fn release(&self, held: &mut Keys, kept: Keys) {
        for (held, kept) in held.iter_mut().zip(kept) {
            if let Some(key) = held.take_if(|held| Some(*held) != kept) {
                self.free(key);
            }
        }
    }

    fn free(&self, key: Key) {
        let mut tables = self.tables.lock();
        let (place, tree) = tables.locate(key);
        place.vacate(tree);
    }
}
