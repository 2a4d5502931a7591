// SPDX-License-Identifier: GPL-2.0

//! What the callbacks keep behind each `struct ib_device`.

use crate::{
    bindings,
    device::Resource,
    object::Object,
    Provider, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    }, //
};

pub(super) struct State<P> {
    pub(super) provider: Arc<P>,
    contexts: Atomic<u32>,
    pds: Atomic<u32>,
    cqs: Atomic<u32>,
    srqs: Atomic<u32>,
    /// The id of the latest set of counters.
    pub(super) counter_id: Atomic<u32>,
    pub(super) system_guid: Atomic<u64>,
    pub(super) port_capabilities: Atomic<u32>,
}

impl<P: Provider> State<P> {
    pub(super) fn new(provider: Arc<P>, guid: u64) -> Self {
        Self {
            provider,
            contexts: Atomic::new(0),
            pds: Atomic::new(0),
            cqs: Atomic::new(0),
            srqs: Atomic::new(0),
            counter_id: Atomic::new(0),
            system_guid: Atomic::new(guid),
            port_capabilities: Atomic::new(bindings::ib_port_capability_mask_bits_IB_PORT_CM_SUP),
        }
    }

    /// Returns how many objects of a kind there are, unless the driver's table limits their number.
    fn population(&self, kind: Resource) -> Option<&Atomic<u32>> {
        match kind {
            Resource::Context => Some(&self.contexts),
            Resource::Pd => Some(&self.pds),
            Resource::Cq => Some(&self.cqs),
            Resource::Srq => Some(&self.srqs),
            Resource::Qp | Resource::Ah | Resource::Mr | Resource::Mw => None,
        }
    }

    /// Runs `create` if there may be one more object, and counts it if that succeeds.
    pub(super) fn admit<T>(&self, kind: Resource, create: impl FnOnce() -> Result<T>) -> Result<T> {
        self.provider.may_create(kind)?;
        let has_room = |count: &Atomic<u32>| count.fetch_add(1, Relaxed) < P::LIMITS.objects;
        let result = match self.population(kind).is_none_or(has_room) {
            true => create(),
            false => Err(ENOMEM),
        };
        result.inspect_err(|_| self.release(kind))
    }

    pub(super) fn release(&self, kind: Resource) {
        if let Some(count) = self.population(kind) {
            count.fetch_sub(1, Relaxed);
        }
    }
}

pub(super) type DeviceObject<P> = Object<bindings::ib_device, State<P>>;

/// # Safety
///
/// `device` must be a device of `P` that is not deallocated during `'a`.
#[inline]
pub(super) unsafe fn state<'a, P: Provider>(device: *const bindings::ib_device) -> &'a State<P> {
    // SAFETY: The caller guarantees it.
    unsafe { DeviceObject::<P>::value(device) }
}
