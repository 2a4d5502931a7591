// SPDX-License-Identifier: GPL-2.0

//! The queue pair of a kernel consumer.

use core::{
    mem::ManuallyDrop,
    ptr::{
        self,
        NonNull, //
    }, //
};

use kernel::{
    error::from_err_ptr,
    prelude::*, //
};

use super::{
    Locked,
    Record, //
};
use crate::ffi::{
    bindings,
    QpUpdate, //
};

/// A queue pair that no identifier has. Dropping it destroys it.
///
/// # Invariants
///
/// The pointer is a live queue pair that this value owns.
pub struct Qp(NonNull<bindings::ib_qp>);

impl Qp {
    /// Changes the attributes.
    pub fn modify(&mut self, update: QpUpdate<'_>) -> Result {
        // SAFETY: `self` owns the queue pair.
        unsafe { update.apply(self.0.as_ptr()) }
    }
}

impl Drop for Qp {
    fn drop(&mut self) {
        // SAFETY: `self` owns the queue pair.
        unsafe { bindings::ib_destroy_qp_user(self.0.as_ptr(), ptr::null_mut()) };
    }
}

impl<S> Record<S> {
    /// Creates a queue pair on the identifier's port, and hands it to `install`.
    ///
    /// # Safety
    ///
    /// `pd` and `attr` must be valid as `ib_create_qp()` demands.
    pub unsafe fn create_qp(
        &self,
        pd: *mut bindings::ib_pd,
        attr: *mut bindings::ib_qp_init_attr,
        install: impl FnOnce(Qp) -> Result,
    ) -> Result {
        let create = || {
            // SAFETY: The caller vouches for both pointers, and the name is static.
            let qp = unsafe {
                let port = self
                    .port()
                    .filter(|port| port.device().as_raw() == (*pd).device);
                let foreign = || self.fail(EINVAL, fmt!("pd is not on the device of the id"));
                (*attr).port_num = port.ok_or_else(foreign)?.number();
                bindings::ib_create_qp_kernel(pd, attr, c"rdma_cm".as_char_ptr())
            };
            let refused = |error| self.fail(error, fmt!("the device refuses qp_init_attr"));
            // INVARIANT: The queue pair is new.
            NonNull::new(from_err_ptr(qp).map_err(refused)?)
                .map(Qp)
                .ok_or(ENOMEM)
        };
        let result = create().and_then(install);
        let status = result.map_or_else(Error::to_errno, |()| 0);
        // SAFETY: The record is alive, and the caller vouches for the rest.
        unsafe { bindings::cma_trace_qp_create(self.as_raw(), pd, attr, status) };
        result
    }
}

impl<S> Locked<'_, S> {
    /// The consumer may use and replace the queue pair, so the field is read anew each time.
    fn qp(&self) -> Option<NonNull<bindings::ib_qp>> {
        // SAFETY: The field is part of the record.
        NonNull::new(unsafe { field!(self.record, id.qp).read_volatile() })
    }

    /// Whether the identifier has a queue pair. Those of user programs do not.
    pub fn has_qp(&self) -> bool {
        self.qp().is_some()
    }

    /// Hands a queue pair to the consumer, and returns whether it has a shared receive queue.
    pub fn install_qp(&mut self, qp: Qp) -> bool {
        let qp = ManuallyDrop::new(qp).0.as_ptr();
        // SAFETY: The lock is held, and the queue pair is alive.
        unsafe {
            field!(self.record, id.qp).write_volatile(qp);
            self.set_qp_num((*qp).qp_num);
            !(*qp).srq.is_null()
        }
    }

    /// Takes the queue pair back from the consumer.
    ///
    /// # Safety
    ///
    /// The consumer must have given it up.
    pub unsafe fn take_qp(&mut self) -> Option<Qp> {
        let qp = self.qp()?;
        // SAFETY: The lock is held.
        unsafe { field!(self.record, id.qp).write_volatile(ptr::null_mut()) };
        // INVARIANT: The caller vouches that nobody else owns it.
        Some(Qp(qp))
    }

    /// Changes the attributes of the queue pair, if there is one.
    pub fn modify_qp(&self, update: QpUpdate<'_>) -> Result {
        let Some(qp) = self.qp() else {
            return Ok(());
        };
        // SAFETY: A consumer keeps its queue pair alive while the identifier can use it, and
        // `take_qp` needs the lock that is held.
        let result = unsafe { update.apply(qp.as_ptr()) };
        result.map_err(|error| {
            self.record
                .fail(error, fmt!("the device refuses to modify the QP"))
        })
    }

    /// The number of the local queue pair, or zero.
    pub fn qp_num(&self) -> u32 {
        // SAFETY: The lock is held.
        unsafe { *field!(self.record, qp_num) }
    }

    /// Publishes the number of the local queue pair.
    pub fn set_qp_num(&mut self, number: u32) {
        // SAFETY: The lock is held.
        unsafe { field!(self.record, qp_num).write_volatile(number) };
    }
}
