// SPDX-License-Identifier: GPL-2.0

//! The lock under which network devices are configured.
//!
//! C header: [`include/linux/rtnetlink.h`](srctree/include/linux/rtnetlink.h)

use crate::Device;
use core::mem::ManuallyDrop;
use kernel::types::NotThreadSafe;
use rdma_bindings as bindings;

/// Proof that this thread holds the RTNL lock, which keeps device notifiers from running.
///
/// # Examples
///
/// ```
/// use net::rtnl::Rtnl;
/// use net::Device;
///
/// /// Counts the VLANs that are directly on top of `device`.
/// fn vlans(device: &Device) -> usize {
///     let rtnl = Rtnl::lock();
///     rtnl.uppers(device).filter(|upper| upper.is_vlan()).count()
/// }
/// ```
pub struct Rtnl(NotThreadSafe);

impl Rtnl {
    /// Takes the lock. May sleep.
    pub fn lock() -> Self {
        // SAFETY: The function has no requirements.
        unsafe { bindings::rtnl_lock() };
        Self(NotThreadSafe)
    }

    /// Stands for the lock of a C caller.
    ///
    /// # Safety
    ///
    /// This thread must hold the lock for as long as the result lives, and must not drop that.
    pub(crate) unsafe fn assume_held() -> ManuallyDrop<Self> {
        ManuallyDrop::new(Self(NotThreadSafe))
    }

    /// Returns the devices directly on top of `device`, in whichever namespace.
    pub fn uppers<'a>(&'a self, device: &'a Device) -> impl Iterator<Item = &'a Device> {
        // SAFETY: The device is valid.
        let mut position = unsafe { &raw mut (*device.as_raw()).adj_list.upper };
        core::iter::from_fn(move || {
            // SAFETY: The position is in the device's own list, which changes only under the lock,
            // and by no function of this crate. The lock also keeps its members alive.
            unsafe {
                let upper = bindings::netdev_upper_get_next_dev_rcu(device.as_raw(), &mut position);
                (!upper.is_null()).then(|| Device::from_raw(upper))
            }
        })
    }

    /// Returns whether `device` is registered, so that a notifier will learn of its removal.
    pub fn is_registered(&self, device: &Device) -> bool {
        // SAFETY: The device is valid, and its state changes only under the lock.
        unsafe { bindings::netdev_is_registered(device.as_raw()) }
    }
}

impl Drop for Rtnl {
    fn drop(&mut self) {
        // SAFETY: This thread took the lock in `Rtnl::lock`.
        unsafe { bindings::rtnl_unlock() };
    }
}
