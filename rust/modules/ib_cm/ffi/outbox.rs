// SPDX-License-Identifier: GPL-2.0

//! The messages that an agent has posted, and their address handles.
//!
//! Messages in a row to one address share a handle. It goes when the last has been sent, so that an
//! idle port holds no GID.

use core::ptr;

use kernel::{
    error::from_err_ptr,
    pr_warn_once,
    prelude::*,
    sync::{
        new_spinlock_irq,
        Arc,
        SpinLockIrq, //
    }, //
};
use rdma::Gid;

use crate::ffi::bindings;

/// The most messages that may wait for a port's send queue.
const MAX_QUEUED: u32 = 8192;

/// All that tells two addresses on one port apart.
#[derive(PartialEq)]
struct Identity {
    destination: Gid,
    /// The address of the GID's entry, which is not reused while a handle holds that.
    source: usize,
    source_index: u8,
    /// The MAC address, or the LID and what goes with it.
    next_hop: [u8; 6],
    flow_label: u32,
    hop_limit: u8,
    traffic_class: u8,
    service_level: u8,
    rate: u8,
    flags: u8,
}

impl Identity {
    /// # Safety
    ///
    /// The union in `address` must be initialised throughout.
    unsafe fn of(address: &bindings::rdma_ah_attr) -> Self {
        Self {
            destination: Gid::from_raw(&address.grh.dgid),
            source: address.grh.sgid_attr.addr(),
            source_index: address.grh.sgid_index,
            // SAFETY: The caller guarantees it. These bytes cover the fields of all members.
            next_hop: unsafe { address.__bindgen_anon_1.roce.dmac },
            flow_label: address.grh.flow_label,
            hop_limit: address.grh.hop_limit,
            traffic_class: address.grh.traffic_class,
            service_level: address.sl,
            rate: address.static_rate,
            flags: address.ah_flags,
        }
    }
}

/// # Invariants
///
/// `raw` is an address handle that this value owns, and whose PD outlives it.
pub(super) struct Handle {
    raw: *mut bindings::ib_ah,
    identity: Identity,
}

// SAFETY: Any thread may post with a handle, or destroy it.
unsafe impl Send for Handle {}
// SAFETY: A handle is never changed.
unsafe impl Sync for Handle {}

impl Handle {
    pub(super) fn as_raw(&self) -> *mut bindings::ib_ah {
        self.raw
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: By the invariants it is ours, and its PD is alive.
        unsafe { bindings::rdma_destroy_ah_user(self.raw, 0, ptr::null_mut()) };
    }
}

#[derive(Default)]
struct State {
    queued: u32,
    latest: Option<Arc<Handle>>,
}

#[pin_data]
pub(super) struct Outbox {
    #[pin]
    state: SpinLockIrq<State>,
}

impl Outbox {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { state <- new_spinlock_irq!(State::default(), "ib_cm outbox") })
    }

    /// Counts a message to `address` until [`Self::leave`], and returns a handle for it.
    ///
    /// # Safety
    ///
    /// `address` must be a copy of a live [`rdma::AhAttr`]. `pd` must be the same in each call, and
    /// outlive both the handle and the call of [`Self::leave`].
    #[inline]
    pub(super) unsafe fn enter(
        &self,
        pd: *mut bindings::ib_pd,
        mut address: bindings::rdma_ah_attr,
    ) -> Result<Arc<Handle>> {
        // SAFETY: All bytes of an `AhAttr` are initialised.
        let identity = unsafe { Identity::of(&address) };
        let mut state = self.state.lock();
        if state.queued >= MAX_QUEUED {
            return Err(ENOBUFS);
        }
        let latest = state.latest.as_ref();
        let handle = match latest.filter(|latest| latest.identity == identity) {
            Some(latest) => latest.clone(),
            None => {
                // SAFETY: The PD and the source GID are alive. The callee writes to the attributes,
                // and leaves their reference as it found it.
                let raw = from_err_ptr(unsafe { bindings::rdma_create_ah(pd, &mut address, 0) })?;
                // INVARIANT: The handle is new, and the caller vouches for the PD.
                let handle = Arc::new(Handle { raw, identity }, GFP_ATOMIC)?;
                state.latest.insert(handle).clone()
            }
        };
        state.queued += 1;
        Ok(handle)
    }

    /// Notes that a message has been sent, or never will be.
    #[inline]
    pub(super) fn leave(&self) {
        let mut state = self.state.lock();
        match state.queued.checked_sub(1) {
            Some(queued) => state.queued = queued,
            None => pr_warn_once!("BUG: a send has completed that was not posted\n"),
        }
        let idle = state.queued == 0;
        let unused = state.latest.take_if(|_| idle);
        drop(state);
        drop(unused);
    }
}
