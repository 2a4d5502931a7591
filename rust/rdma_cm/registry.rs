// SPDX-License-Identifier: GPL-2.0

//! All adapters, and the listeners that want to hear on each of them.

use base::singleton::Handle;
use kernel::{
    prelude::*,
    sync::{
        new_mutex,
        Arc,
        Mutex, //
    }, //
};

use crate::{
    adapter::Adapter,
    id::Id,
    id_set::{
        walk,
        IdSet,
        Place, //
    },
    manager::Manager, //
};

#[derive(Default)]
struct Lists {
    adapters: KVec<Arc<Adapter>>,
    wildcard_listeners: IdSet,
}

#[pin_data]
pub(crate) struct Registry {
    #[pin]
    lists: Mutex<Lists>,
}

impl Registry {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            lists <- new_mutex!(Lists::default()),
        })
    }

    pub(crate) fn add(&self, adapter: Arc<Adapter>) -> Result {
        Ok(self.lists.lock().adapters.push(adapter, GFP_KERNEL)?)
    }

    pub(crate) fn remove(&self, adapter: &Arc<Adapter>) {
        self.lists
            .lock()
            .adapters
            .retain(|other| !Arc::ptr_eq(other, adapter));
    }

    /// Returns the first result that `probe` has for an adapter. No adapter is removed meanwhile.
    pub(crate) fn find<T>(&self, probe: impl FnMut(&Arc<Adapter>) -> Option<T>) -> Option<T> {
        self.lists.lock().adapters.iter().find_map(probe)
    }

    pub(crate) fn adapters(&self) -> impl Iterator<Item = Arc<Adapter>> + '_ {
        walk(|from| {
            let lists = self.lists.lock();
            let later = lists
                .adapters
                .iter()
                .filter(|adapter| adapter.serial().get() >= from);
            let first = later.min_by_key(|adapter| adapter.serial())?;
            Some((first.serial().get(), first.clone()))
        })
    }

    pub(crate) fn wildcard_listeners(&self) -> impl Iterator<Item = Arc<Id>> + '_ {
        walk(|from| self.lists.lock().wildcard_listeners.first_from(from))
    }
}

/// Has a listener told of each new adapter, until it is dropped.
pub(crate) struct Subscription {
    manager: Handle<Manager>,
    place: Place,
}

impl Subscription {
    pub(crate) fn new(listener: &Arc<Id>) -> Result<Self> {
        let manager = listener.manager().clone();
        let place = manager
            .registry
            .lists
            .lock()
            .wildcard_listeners
            .insert(listener)?;
        Ok(Self { manager, place })
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let lists = &self.manager.registry.lists;
        let _listener = lists.lock().wildcard_listeners.remove(self.place);
    }
}
