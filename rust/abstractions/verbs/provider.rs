// SPDX-License-Identifier: GPL-2.0

//! What a driver implements for its device.

use crate::{
    ah,
    counter,
    cq,
    device::{
        CounterName,
        Limits,
        PortStatus,
        Resource,
        Traffic, //
    },
    mr,
    mw,
    qp,
    srq, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// A driver to which kernel consumers may entrust their pointers, as they do to hardware.
///
/// Only a [`Provider`] gets a kernel consumer's requests, completion queues and memory.
///
/// # Safety
///
/// - A consumer follows the id of a [`Completion`] as a pointer. So each completion must have the
///   id of a request that was posted to its QP and has not completed, and go to that QP's queue.
/// - A DMA region is all of the kernel's memory. So a [`Memory`] may be read or written only where
///   a request names it with the region's key, through a QP of its protection domain, and as far
///   as its rights allow.
/// - A consumer may set up the completion handler of a queue until it first arms that. So the
///   handler may be called only for a queue that has been armed.
/// - The device that [`Provider::add`] gets has no tables yet, and may never get any. So its port
///   and its GIDs may be looked up only on behalf of an object that was created on it.
///
/// [`Completion`]: crate::Completion
/// [`Memory`]: crate::memory::Memory
pub unsafe trait Trusted {}

/// A driver's device.
pub trait Provider: Trusted + Send + Sync + Sized + 'static {
    /// The link type, and the devices' description.
    const NAME: &'static CStr;
    /// The most that any device offers.
    const LIMITS: Limits;
    /// The names under `hw_counters`.
    const COUNTERS: &'static [CounterName];

    /// What all of the driver's devices share.
    type Driver: Send + Sync + 'static;
    /// Its address handles.
    type Ah: ah::Operations;
    /// Its sets of counters.
    type Counters: counter::Operations;
    /// Its completion queues.
    type Cq: cq::Operations;
    /// Its memory regions.
    type Mr: mr::Operations;
    /// Its memory windows.
    type Mw: mw::Operations;
    /// Its queue pairs.
    type Qp: qp::Operations<
        Ah = Self::Ah,
        Counters = Self::Counters,
        Cq = Self::Cq,
        Srq = Self::Srq,
    >;
    /// Its shared receive queues.
    type Srq: srq::Operations;

    /// Returns the driver's module.
    fn module() -> &'static ThisModule;

    /// Returns how many entries a GID table has. The answer must never change.
    fn gid_table_len() -> u16;

    /// Creates a device on `parent`. See [`Trusted`] for when the tables of `device` exist.
    fn add(
        driver: Arc<Self::Driver>,
        device: &rdma::Device,
        parent: &net::Device,
    ) -> Result<Arc<Self>>;

    /// Returns whether the parent is still there. Asked once, when [`unregister_later`] has begun
    /// to find the device.
    ///
    /// [`unregister_later`]: crate::device::unregister_later
    fn has_parent(&self) -> bool;

    /// Undoes [`Provider::add`]. All objects are destroyed by now.
    fn remove(&self);

    /// Returns what this device offers at present, which is within [`Provider::LIMITS`]. After a
    /// change, call [`Limits::publish`].
    fn limits(&self) -> Limits;

    /// Asked before each creation, which fails if this does. Works in any context.
    fn may_create(&self, resource: Resource) -> Result;

    /// Returns its table of address handles.
    fn address_handles(&self) -> &<Self::Ah as ah::Operations>::Table;

    /// Returns its table of regions.
    fn regions(&self) -> &<Self::Mr as mr::Operations>::Table;

    /// Returns its table of windows.
    fn windows(&self) -> &<Self::Mw as mw::Operations>::Table;

    /// Returns its table of QPs.
    fn queue_pairs(&self) -> &<Self::Qp as qp::Operations>::Table;

    /// Returns the state of the port.
    fn port(&self) -> PortStatus;

    /// Sets the count of Q_Key violations to zero.
    fn reset_qkey_violations(&self);

    /// Returns the counter at `index` of [`Provider::COUNTERS`].
    fn counter(&self, index: usize) -> u64;

    /// Returns what performance management reports.
    fn traffic(&self) -> Traffic;
}
