// SPDX-License-Identifier: GPL-2.0

//! What a listener has that is not bound to an adapter.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::Device;

use crate::{
    adapter::{
        Adapter,
        Membership, //
    },
    ffi::Record,
    registry::Subscription, //
};

/// The part of a wildcard listener that listens on one adapter.
pub(crate) struct DeviceListener<T> {
    /// Owns the channel, and shows the listener in the adapter's resource list.
    record: Pin<KBox<Record<()>>>,
    membership: Membership<T>,
}

pub(crate) struct Wildcard<T> {
    _subscription: Subscription<T>,
    listeners: KVec<DeviceListener<T>>,
    pub(crate) backlog: c_int,
}

impl<T> DeviceListener<T> {
    fn is_on(&self, device: &Device) -> bool {
        self.membership.adapter().device() == device
    }
}

impl<T> Wildcard<T> {
    pub(crate) fn new(subscription: Subscription<T>, backlog: c_int) -> Self {
        Self {
            _subscription: subscription,
            listeners: KVec::new(),
            backlog,
        }
    }

    /// The adapter of `device`, if the listener is there.
    pub(crate) fn adapter(&self, device: &Device) -> Option<&Arc<Adapter<T>>> {
        let listener = self
            .listeners
            .iter()
            .find(|listener| listener.is_on(device))?;
        Some(listener.membership.adapter())
    }

    /// Adds a listener with the record that `open` makes.
    ///
    /// Nothing fails after `open`, since its channel cannot be dropped under the listener's lock.
    pub(crate) fn add(
        &mut self,
        membership: Membership<T>,
        open: impl FnOnce() -> Result<Pin<KBox<Record<()>>>>,
    ) -> Result {
        self.listeners.reserve(1, GFP_KERNEL_ACCOUNT)?;
        let record = open()?;
        Ok(self
            .listeners
            .push_within_capacity(DeviceListener { record, membership })?)
    }

    /// Takes out the listener on `device`. Drop that after the wildcard listener's lock.
    pub(crate) fn remove(&mut self, device: &Device) -> Option<DeviceListener<T>> {
        let index = self
            .listeners
            .iter()
            .position(|listener| listener.is_on(device))?;
        self.listeners.remove(index).ok()
    }

    /// Takes the listener off all resource lists.
    pub(crate) fn retire(&self) {
        for listener in &self.listeners {
            listener.record.lock().retire();
        }
    }
}
