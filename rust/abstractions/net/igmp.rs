// SPDX-License-Identifier: GPL-2.0

//! Membership in an IPv4 multicast group that does not keep its device from being removed.

use core::net::Ipv4Addr;

use kernel::{
    prelude::*,
    sync::aref::ARef, //
};

use crate::{
    multicast::{
        Change,
        Membership, //
    },
    Device,
    Namespace, //
};

/// Like a [`Membership`], for an owner that does not learn when the device goes away.
///
/// Creating and dropping it sleeps and takes the RTNL lock.
///
/// # Examples
///
/// ```
/// use core::net::Ipv4Addr;
/// use net::igmp::WeakMembership;
/// use net::Namespace;
///
/// /// The result may be kept for any time, even if the interface is removed.
/// fn subscribe(namespace: &Namespace, interface: c_int) -> Result<WeakMembership> {
///     WeakMembership::join(namespace, interface, Ipv4Addr::new(239, 1, 2, 3))
/// }
/// ```
pub struct WeakMembership {
    namespace: ARef<Namespace>,
    interface: c_int,
    group: Ipv4Addr,
}

impl WeakMembership {
    /// Joins `group` on the device with the index `interface`.
    pub fn join(namespace: &Namespace, interface: c_int, group: Ipv4Addr) -> Result<Self> {
        let device = Device::by_index(namespace, interface).ok_or(ENODEV)?;
        Membership::change(&device, group.into(), Change::Join)?;
        Ok(Self {
            namespace: namespace.into(),
            interface,
            group,
        })
    }
}

impl Drop for WeakMembership {
    fn drop(&mut self) {
        if let Some(device) = Device::by_index(&self.namespace, self.interface) {
            // A device that is going has left all of its groups.
            let _ = Membership::change(&device, self.group.into(), Change::Leave);
        }
    }
}
