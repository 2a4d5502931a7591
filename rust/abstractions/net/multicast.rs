// SPDX-License-Identifier: GPL-2.0

//! Membership of a device in an IP multicast group.

use crate::{
    rtnl::Rtnl,
    Device, //
};
use core::net::IpAddr;
use kernel::{
    error::to_result,
    prelude::*,
    sync::aref::ARef, //
};
use rdma_bindings as bindings;

#[derive(Clone, Copy)]
pub(crate) enum Change {
    Join,
    Leave,
}

/// Makes a device accept a group's packets, and announce that it does, until it is dropped.
///
/// Creating and dropping it sleeps and takes the RTNL lock.
///
/// # Examples
///
/// ```
/// use core::net::Ipv4Addr;
/// use net::multicast::Membership;
/// use net::Device;
///
/// /// Has `device` accept the group's packets for as long as the result is kept.
/// fn subscribe(device: &Device) -> Result<Membership> {
///     Membership::join(device, Ipv4Addr::new(239, 1, 2, 3).into())
/// }
/// ```
pub struct Membership {
    device: ARef<Device>,
    group: IpAddr,
}

impl Membership {
    /// Joins `group` on `device`.
    pub fn join(device: &Device, group: IpAddr) -> Result<Self> {
        Self::change(device, group, Change::Join)?;
        Ok(Self {
            device: device.into(),
            group,
        })
    }

    pub(crate) fn change(device: &Device, group: IpAddr, change: Change) -> Result {
        let rtnl = Rtnl::lock();
        if !rtnl.is_registered(device) {
            return Err(ENODEV);
        }
        match group {
            IpAddr::V4(group) => {
                let group = u32::from_ne_bytes(group.octets());
                // SAFETY: The device is valid and the RTNL lock is held. The IPv4 state is used
                // only if there is one, under a reference. Leaving a group twice does nothing.
                unsafe {
                    let ipv4 = bindings::in_dev_get(device.as_raw());
                    if ipv4.is_null() {
                        return Err(ENODEV);
                    }
                    match change {
                        Change::Join => bindings::ip_mc_inc_group(ipv4, group),
                        Change::Leave => {
                            bindings::__ip_mc_dec_group(ipv4, group, bindings::GFP_KERNEL)
                        }
                    }
                    bindings::in_dev_put(ipv4);
                }
                Ok(())
            }
            IpAddr::V6(group) => {
                let mut address = bindings::in6_addr::default();
                address.in6_u.u6_addr8 = group.octets();
                // SAFETY: The device and the address are valid.
                to_result(unsafe {
                    match change {
                        Change::Join => bindings::ipv6_join(device.as_raw(), &address),
                        Change::Leave => bindings::ipv6_leave(device.as_raw(), &address),
                    }
                })
            }
        }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // A device that is gone has left all of its groups.
        let _ = Self::change(&self.device, self.group, Change::Leave);
    }
}
