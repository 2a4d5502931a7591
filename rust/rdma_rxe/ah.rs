// SPDX-License-Identifier: GPL-2.0

//! Address handles.

use crate::{
    device::Device,
    settings::LIMITS, //
};
use base::{
    new_irq_lock,
    sync::IrqLock, //
};
use kernel::{
    alloc::Flags,
    prelude::*,
    sync::Arc, //
};
use verbs::{
    ah::{
        Address,
        Operations, //
    },
    Destination,
    Pd,
    UserData, //
};

#[pin_data]
pub(crate) struct AddressHandle {
    number: u32,
    pd: Pd,
    #[pin]
    address: IrqLock<Address>,
}

/// Returns the address that a datagram from a QP in `pd` is for.
pub(crate) fn resolve(device: &Device, pd: Pd, destination: Destination) -> Option<Address> {
    match destination {
        Destination::Handle(number) => {
            let handle = device
                .address_handles
                .get(number)
                .filter(|handle| handle.pd == pd)?;
            Some(handle.address())
        }
        Destination::Inline(route) => Address::resolve(&device.core, route).ok(),
    }
}

impl Operations<Device> for AddressHandle {
    fn create(
        device: &Arc<Device>,
        pd: Pd,
        address: Address,
        user: Option<&UserData>,
        flags: Flags,
    ) -> Result<Arc<Self>> {
        let flags = user.map_or(flags, |_| GFP_KERNEL_ACCOUNT);
        let reservation = device
            .address_handles
            .reserve(1..=LIMITS.address_handles, flags)?;
        let number = reservation.id();
        let this = pin_init!(Self {
            number,
            pd,
            address <- new_irq_lock!(address, "AddressHandle::address"),
        });
        let this = Arc::pin_init(this, flags)?;
        user.map_or(Ok(()), |user| user.tell_handle(this.number))?;
        reservation.publish(this.clone());
        Ok(this)
    }

    fn number(&self) -> u32 {
        self.number
    }

    fn address(&self) -> Address {
        *self.address.lock()
    }

    fn modify(&self, address: Address) {
        *self.address.lock() = address;
    }

    fn destroy(&self, device: &Device) {
        device.address_handles.remove(self.number);
    }
}
