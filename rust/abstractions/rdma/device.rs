// SPDX-License-Identifier: GPL-2.0

//! RDMA devices and their ports.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

use core::ptr::{
    self,
    NonNull, //
};

use kernel::{
    error::to_result,
    prelude::*,
    sync::aref::AlwaysRefCounted,
    types::Opaque, //
};

use crate::bindings;

/// An RDMA device.
///
/// An [`ARef<Device>`] keeps the memory of the device and of its caches, not its registration.
/// Dropping one may sleep.
///
/// [`ARef<Device>`]: kernel::sync::aref::ARef
///
/// # Invariants
///
/// The inner value is an allocated `struct ib_device`. If it has ports, its registration has come
/// so far that their data and caches exist and its identity no longer changes.
///
/// # Examples
///
/// ```
/// use core::net::IpAddr;
/// use rdma::{Device, Gid, GidType, Port};
///
/// /// Returns the active RoCEv2 port that has `address`.
/// fn port_with(device: &Device, address: IpAddr) -> Option<Port<'_>> {
///     device
///         .ports()
///         .filter(|port| port.is_roce_v2() && port.is_active())
///         .find(|port| port.find_gid(&Gid::from(address), GidType::RoceV2).is_ok())
/// }
/// ```
#[repr(transparent)]
pub struct Device(Opaque<bindings::ib_device>);

// SAFETY: `ib_core` lets any thread use a device and drop its last reference.
unsafe impl Send for Device {}
// SAFETY: The methods read fields that no longer change or call functions that lock.
unsafe impl Sync for Device {}

// SAFETY: The embedded `struct device` counts the references to the whole `ib_device`.
unsafe impl AlwaysRefCounted for Device {
    #[inline]
    fn inc_ref(&self) {
        // SAFETY: `self` shows that the count is not zero.
        unsafe { bindings::get_device(Self::base(self.as_raw())) };
    }

    #[inline]
    unsafe fn dec_ref(this: NonNull<Self>) {
        // SAFETY: The caller gives up a reference that it owns.
        unsafe { bindings::put_device(Self::base(this.as_ptr().cast())) };
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self, other)
    }
}

impl Eq for Device {}

impl Device {
    /// Borrows a device from C.
    ///
    /// # Safety
    ///
    /// `device` must meet the type's invariants for `'a`.
    #[inline]
    pub unsafe fn from_raw<'a>(device: *const bindings::ib_device) -> &'a Self {
        // SAFETY: `Self` is transparent, and the caller vouches for the pointee.
        unsafe { &*device.cast() }
    }

    /// Returns the pointer that C functions take.
    #[inline]
    pub fn as_raw(&self) -> *mut bindings::ib_device {
        self.0.get()
    }

    fn base(device: *mut bindings::ib_device) -> *mut bindings::device {
        let offset = core::mem::offset_of!(bindings::ib_device, __bindgen_anon_1);
        device.wrapping_byte_add(offset).cast()
    }

    /// Returns the number that netlink knows the device by.
    #[inline]
    pub fn index(&self) -> u32 {
        // SAFETY: By the invariants the field is valid and constant.
        unsafe { (*self.as_raw()).index }
    }

    /// Returns the node GUID.
    #[inline]
    pub fn node_guid(&self) -> u64 {
        // SAFETY: By the invariants the field is valid and constant.
        u64::from_be(unsafe { (*self.as_raw()).node_guid })
    }

    /// Returns the node type, one of `RDMA_NODE_*`.
    #[inline]
    pub fn node_type(&self) -> u8 {
        // SAFETY: By the invariants the field is valid and constant.
        unsafe { (*self.as_raw()).node_type }
    }

    /// Returns the longest time that the device takes to acknowledge, as x in 4.096 µs × 2^x.
    #[inline]
    pub fn ack_delay(&self) -> u8 {
        // SAFETY: By the invariants the field is valid and constant.
        unsafe { (*self.as_raw()).attrs.local_ca_ack_delay }
    }

    /// Tells whether the device carries out any kind of FLUSH request.
    pub fn supports_flush(&self) -> bool {
        // SAFETY: By the invariants the field is valid and constant.
        let flags = unsafe { (*self.as_raw()).attrs.device_cap_flags };
        let flush = bindings::ib_device_cap_flags_IB_DEVICE_FLUSH_GLOBAL
            | bindings::ib_device_cap_flags_IB_DEVICE_FLUSH_PERSISTENT;
        flags & flush as u64 != 0
    }

    /// Tells whether the driver is `rdma_rxe`, in Rust or in C.
    #[inline]
    pub fn is_software_roce(&self) -> bool {
        // SAFETY: By the invariants the field is valid and constant.
        unsafe { (*self.as_raw()).ops.driver_id == bindings::rdma_driver_id_RDMA_DRIVER_RXE }
    }

    /// Returns whether the device has this name at present.
    pub fn is_named(&self, name: &CStr) -> bool {
        // SAFETY: The device is alive. A rename may tear the array, but cannot free it.
        let own = unsafe { (&raw const (*self.as_raw()).name).read_volatile() };
        CStr::from_bytes_until_nul(&own) == Ok(name)
    }

    /// Runs `f` while the device cannot finish being unregistered. Fails if it has.
    #[inline]
    pub fn while_registered<T>(&self, f: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: By the invariants the device is allocated.
        if !unsafe { bindings::ib_device_try_get(self.as_raw()) } {
            return Err(ENODEV);
        }
        let result = f();
        // SAFETY: This drops the reference that was taken above.
        unsafe { bindings::ib_device_put(self.as_raw()) };
        result
    }

    #[inline]
    fn port_numbers(&self) -> core::ops::RangeInclusive<u32> {
        // SAFETY: By the invariants the device is valid.
        unsafe { bindings::rdma_start_port(self.as_raw())..=bindings::rdma_end_port(self.as_raw()) }
    }

    /// Returns the port with this number, if the device has it.
    #[inline]
    pub fn port(&self, number: u32) -> Option<Port<'_>> {
        // SAFETY: By the invariants the device is valid.
        // INVARIANT: The number is checked here.
        unsafe { bindings::rdma_is_port_valid(self.as_raw(), number) }.then_some(Port {
            device: self,
            number,
        })
    }

    /// Returns a port whose number has been checked before.
    ///
    /// # Safety
    ///
    /// The device must have a port with this number.
    #[inline]
    pub unsafe fn known_port(&self, number: u32) -> Port<'_> {
        // INVARIANT: The caller guarantees it.
        Port {
            device: self,
            number,
        }
    }

    /// Returns every port, in the order of their numbers.
    #[inline]
    pub fn ports(&self) -> impl Iterator<Item = Port<'_>> {
        // INVARIANT: The numbers are those of the device.
        self.port_numbers().map(|number| Port {
            device: self,
            number,
        })
    }
}

/// One port of a [`Device`].
///
/// # Invariants
///
/// `device` has a port with this `number`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Port<'a> {
    device: &'a Device,
    number: u32,
}

macro_rules! capabilities {
    ($($(#[$doc:meta])* $name:ident = $($flag:ident)|+;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name(self) -> bool {
            self.immutable().core_cap_flags & ($(bindings::$flag)|+) != 0
        }
    )*};
}

impl<'a> Port<'a> {
    /// Returns the device.
    #[inline]
    pub fn device(self) -> &'a Device {
        self.device
    }

    /// Returns the port's number.
    #[inline]
    pub fn number(self) -> u32 {
        self.number
    }

    #[inline]
    fn immutable(self) -> &'a bindings::ib_port_immutable {
        // SAFETY: `port_data` is indexed by port number, which is valid by the invariants, and
        // this part of an entry never changes.
        unsafe { &(*(*self.device.as_raw()).port_data.add(self.number as usize)).immutable }
    }

    capabilities! {
        /// Tells whether the link layer is InfiniBand or Omni-Path.
        is_ib = RDMA_CORE_CAP_PROT_IB;
        /// Tells whether the port speaks either version of RoCE.
        is_roce = RDMA_CORE_CAP_PROT_ROCE | RDMA_CORE_CAP_PROT_ROCE_UDP_ENCAP;
        /// Tells whether the port speaks RoCEv1.
        is_roce_v1 = RDMA_CORE_CAP_PROT_ROCE;
        /// Tells whether the port speaks RoCEv2.
        is_roce_v2 = RDMA_CORE_CAP_PROT_ROCE_UDP_ENCAP;
        /// Tells whether the port speaks iWARP.
        is_iwarp = RDMA_CORE_CAP_PROT_IWARP;
        /// Tells whether connections are made by the InfiniBand connection manager.
        has_ib_cm = RDMA_CORE_CAP_IB_CM;
        /// Tells whether connections are made by the iWARP connection manager.
        has_iw_cm = RDMA_CORE_CAP_IW_CM;
        /// Tells whether a subnet administrator answers path and multicast queries.
        has_sa = RDMA_CORE_CAP_IB_SA;
        /// Tells whether `AF_IB` addresses work.
        has_af_ib = RDMA_CORE_CAP_AF_IB;
        /// Tells whether address handles hold Ethernet addresses.
        has_eth_ah = RDMA_CORE_CAP_ETH_AH;
        /// Tells whether address handles hold 32-bit Omni-Path LIDs.
        has_opa_ah = RDMA_CORE_CAP_OPA_AH;
    }

    /// Returns the number of slots in the GID table.
    #[inline]
    pub fn gid_table_len(self) -> u32 {
        self.immutable().gid_tbl_len.try_into().unwrap_or(0)
    }

    /// Tells whether the cached state of the port is ACTIVE.
    pub fn is_active(self) -> bool {
        let mut state = 0;
        // SAFETY: The device is valid, and `state` is writable.
        let status = unsafe {
            bindings::ib_get_cached_port_state(self.device.as_raw(), self.number, &mut state)
        };
        status == 0 && state == bindings::ib_port_state_IB_PORT_ACTIVE
    }

    /// Returns the P_Key in a slot of the port's table.
    #[inline]
    pub fn pkey(self, index: u16) -> Result<u16> {
        let mut pkey = 0;
        // SAFETY: The device is valid, `pkey` is writable, and the callee checks the index.
        to_result(unsafe {
            bindings::ib_get_cached_pkey(self.device.as_raw(), self.number, index.into(), &mut pkey)
        })?;
        Ok(pkey)
    }

    /// Returns the slot that holds a P_Key, preferring full membership.
    #[inline]
    pub fn find_pkey(self, pkey: u16) -> Result<u16> {
        let mut index = 0;
        // SAFETY: The device is valid, and `index` is writable.
        to_result(unsafe {
            bindings::ib_find_cached_pkey(self.device.as_raw(), self.number, pkey, &mut index)
        })?;
        Ok(index)
    }
}
