// SPDX-License-Identifier: GPL-2.0

//! News of the ARP and neighbour discovery tables, in all namespaces.
//!
//! C header: `include/net/netevent.h`

use core::net::IpAddr;

use kernel::{
    container_of,
    error::to_result,
    prelude::*,
    types::Opaque, //
};
use rdma_bindings as bindings;

use crate::{
    device::{
        LinkAddress,
        MAX_ADDRESS_LEN, //
    },
    Device, //
};

/// Receives changes of neighbours.
pub trait Handler: Send + Sync + 'static {
    /// The entry for `ip` on `device` changed, and now holds `address`. Must not sleep: the call
    /// may come from a softirq.
    fn neighbour_updated(&self, device: &Device, ip: IpAddr, address: &LinkAddress);
}

/// Calls a [`Handler`] until it is dropped.
///
/// # Invariants
///
/// `block` is on the notifier chain, and calls `Self::notify`.
///
/// # Examples
///
/// ```
/// use core::net::IpAddr;
/// use net::device::LinkAddress;
/// use net::neighbour::{Handler, Registration};
/// use net::Device;
///
/// struct Watcher;
///
/// impl Handler for Watcher {
///     fn neighbour_updated(&self, device: &Device, _: IpAddr, address: &LinkAddress) {
///         pr_debug!("a neighbour on {} is at {:x?}\n", device.name(), address.as_bytes());
///     }
/// }
///
/// let _registration = KBox::pin_init(Registration::new(Watcher), GFP_KERNEL)?;
/// # Ok::<(), Error>(())
/// ```
#[pin_data(PinnedDrop)]
pub struct Registration<T: Handler> {
    handler: T,
    #[pin]
    block: Opaque<bindings::notifier_block>,
}

// SAFETY: Any thread may unregister the block, and `T` is `Send`.
unsafe impl<T: Handler> Send for Registration<T> {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl<T: Handler> Sync for Registration<T> {}

impl<T: Handler> Registration<T> {
    /// Registers `handler`.
    pub fn new(handler: T) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            handler,
            block <- Opaque::try_ffi_init(|block: *mut bindings::notifier_block| {
                // SAFETY: `block` is writable and pinned, `handler` is initialised already, and
                // `drop` takes the block off the chain.
                to_result(unsafe {
                    block.write(bindings::notifier_block {
                        notifier_call: Some(Self::notify),
                        ..Default::default()
                    });
                    bindings::register_netevent_notifier(block)
                })
            }),
        })
    }

    /// # Safety
    ///
    /// Only the netevent notifier chain may call this, for the `block` of a `Self`.
    unsafe extern "C" fn notify(
        block: *mut bindings::notifier_block,
        event: c_ulong,
        entry: *mut c_void,
    ) -> c_int {
        if event == bindings::netevent_notif_type_NETEVENT_NEIGH_UPDATE as c_ulong {
            // SAFETY: `block` is part of a `Self`, whose handler outlives the registration.
            let handler =
                unsafe { &(*container_of!(Opaque::cast_from(block), Self, block)).handler };
            // SAFETY: This event comes with a neighbour that is alive for the call.
            unsafe { report(handler, entry.cast()) };
        }
        bindings::NOTIFY_DONE as c_int
    }
}

/// # Safety
///
/// `entry` must be alive for the call.
unsafe fn report(handler: &impl Handler, entry: *mut bindings::neighbour) {
    // SAFETY: The entry is alive and holds its device. It ends in a key of its table's family.
    let (device, ip) = unsafe {
        let key = bindings::neigh_key(entry);
        let ip = match bindings::neigh_family(entry) as u32 {
            bindings::AF_INET => IpAddr::from(key.cast::<[u8; 4]>().read()),
            bindings::AF_INET6 => IpAddr::from(key.cast::<[u8; 16]>().read()),
            _ => return,
        };
        (Device::from_raw(bindings::neigh_device(entry)), ip)
    };
    let mut address = LinkAddress {
        bytes: [0; MAX_ADDRESS_LEN],
        len: device.address().len,
    };
    // SAFETY: The entry and its device are alive, and `bytes` has room for any address.
    unsafe { bindings::neigh_ha_snapshot(address.bytes.as_mut_ptr(), entry, device.as_raw()) };
    handler.neighbour_updated(device, ip, &address);
}

#[pinned_drop]
impl<T: Handler> PinnedDrop for Registration<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: By the type invariant the block is registered. No call runs after this returns.
        unsafe { bindings::unregister_netevent_notifier(self.block.get()) };
    }
}
