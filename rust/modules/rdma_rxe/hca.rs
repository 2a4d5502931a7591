// SPDX-License-Identifier: GPL-2.0

//! A device as its QPs see it: its port, its counters and the tables that keys and handles lead to.

use crate::{
    ah::AddressHandle,
    counter::{
        Counter,
        Counters,
        Index, //
    },
    fault::Faults,
    interfaces::Interfaces,
    memory::{
        region::Region,
        window::Window, //
    },
    settings::{
        Mode,
        Settings, //
    },
    workers::Workers, //
};
use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            Atomic,
            AtomicFlag,
            Relaxed, //
        },
        new_spinlock_irq,
        Arc,
        SpinLockIrq, //
    }, //
};
use rdma::{
    Gid,
    GidEntry,
    GidType,
    Mtu, //
};
use support::id_table::IdTable;
use verbs::device::{
    PortStatus,
    PORT, //
};

/// What a packet has around its payload, at most: IPv6, UDP, BTH, RETH, immediate data and ICRC.
pub(crate) const OVERHEAD: u32 = 80;

/// The host channel adapter, as InfiniBand calls a device.
#[pin_data]
pub(crate) struct Hca {
    pub(crate) workers: Arc<Workers>,
    pub(crate) core: ARef<rdma::Device>,
    pub(crate) parent: ARef<net::Device>,
    #[pin]
    pub(crate) interfaces: Interfaces,
    /// Those of the QPs that are bound to no set of their own, and of all the others together.
    pub(crate) counters: Counters,
    bound_counters: Counters,
    #[pin]
    settings: SpinLockIrq<Settings>,
    is_strict: AtomicFlag,
    /// Apart, since the folder of a fault in configfs must not keep the parent.
    pub(crate) faults: Arc<Faults>,
    #[pin]
    pub(crate) address_handles: IdTable<AddressHandle>,
    #[pin]
    pub(crate) regions: IdTable<Region>,
    #[pin]
    pub(crate) windows: IdTable<Window>,
    /// The memory in the out-of-order queues of all QPs.
    pub(crate) out_of_order_bytes: Arc<Atomic<usize>>,
    link_up: AtomicFlag,
    qkey_violations_at_reset: Atomic<u64>,
}

fn has_link(parent: &net::Device) -> bool {
    parent.is_running() && parent.has_carrier()
}

impl Hca {
    pub(crate) fn new(
        workers: Arc<Workers>,
        core: &rdma::Device,
        parent: &net::Device,
    ) -> Result<Arc<Self>> {
        let this = try_pin_init!(Self {
            workers,
            core: core.into(),
            parent: parent.into(),
            interfaces <- Interfaces::new(parent),
            counters: Counters::new()?,
            bound_counters: Counters::new()?,
            settings <- new_spinlock_irq!(Settings::of(Mode::Default), "Hca::settings"),
            is_strict: AtomicFlag::new(false),
            faults: Faults::new()?,
            address_handles <- IdTable::new(),
            regions <- IdTable::new(),
            windows <- IdTable::new(),
            out_of_order_bytes: Arc::new(Atomic::new(0), GFP_KERNEL)?,
            link_up: AtomicFlag::new(has_link(parent)),
            qkey_violations_at_reset: Atomic::new(0),
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    #[inline]
    pub(crate) fn mtu(&self) -> Mtu {
        Mtu::fitting(self.parent.mtu().saturating_sub(OVERHEAD)).unwrap_or(Mtu::B256)
    }

    pub(crate) fn settings(&self) -> Settings {
        *self.settings.lock()
    }

    #[inline]
    pub(crate) fn is_strict(&self) -> bool {
        self.is_strict.load(Relaxed)
    }

    /// Changes the settings for what is created or connected from now on.
    pub(crate) fn configure(&self, change: impl FnOnce(&mut Settings)) -> Result {
        let mut settings = self.settings.lock();
        change(&mut settings);
        self.is_strict.store(settings.is_strict(), Relaxed);
        settings.limits().publish(&self.core)
    }

    /// Counts for QP number `qpn`, in the `set` that it is bound to.
    #[inline(always)]
    pub(crate) fn count(
        &self,
        qpn: u32,
        set: Option<&Counters>,
        counter: impl Into<Index>,
        amount: usize,
    ) {
        let index = counter.into();
        if index.is_drop() {
            self.trace_drop(qpn, index, amount);
        }
        match set {
            None => self.counters.add(index, amount),
            Some(set) => self.count_bound(set, index, amount),
        }
    }

    #[cold]
    fn trace_drop(&self, qpn: u32, index: Index, amount: usize) {
        verbs::trace::drop(&self.core, qpn, || (index.name(), amount as u32));
    }

    #[cold]
    fn count_bound(&self, set: &Counters, index: Index, amount: usize) {
        set.add(index, amount);
        self.bound_counters.add(index, amount);
    }

    /// Returns a counter of the whole port.
    pub(crate) fn total(&self, counter: impl Into<Index>) -> u64 {
        let index = counter.into();
        self.counters
            .get(index)
            .wrapping_add(self.bound_counters.get(index))
    }

    /// Only objects of the device may ask.
    fn find_gid(&self, gid: Gid) -> Option<ARef<GidEntry>> {
        self.core.port(PORT)?.find_gid(&gid, GidType::RoceV2).ok()
    }

    /// Returns whether `gid` is one of the port's.
    pub(crate) fn has_gid(&self, gid: Gid) -> bool {
        self.find_gid(gid).is_some()
    }

    /// Returns the interface that has `gid`, if the device serves it and no namespace or VRF
    /// separates it from `source`.
    pub(crate) fn owner_beside(&self, source: &net::Device, gid: Gid) -> Option<ARef<net::Device>> {
        let owner = self.find_gid(gid)?.net_device().ok()?;
        let is_beside =
            owner.namespace_id() == source.namespace_id() && owner.vrf() == source.vrf();
        self.interfaces.get(owner.id()).filter(|_| is_beside)
    }

    pub(crate) fn note_link(&self) {
        let up = has_link(&self.parent);
        if self.link_up.xchg(up, Relaxed) && !up {
            self.counters.add(Counter::LinkDowns, 1);
        }
    }

    pub(crate) fn port(&self) -> PortStatus {
        let qkey_violations = self.total(transport::Counter::DropQkey);
        PortStatus {
            mtu: self.mtu(),
            is_disabled: self.faults.is_port_down(),
            pkey_violations: self.total(Counter::DropPkey),
            qkey_violations: qkey_violations
                .saturating_sub(self.qkey_violations_at_reset.load(Relaxed)),
        }
    }

    pub(crate) fn reset_qkey_violations(&self) {
        self.qkey_violations_at_reset
            .store(self.total(transport::Counter::DropQkey), Relaxed);
    }
}
