// SPDX-License-Identifier: GPL-2.0

//! The two ways in which librdmacm finds the device and its ABI version: netlink, then sysfs.

use crate::ffi::bindings;
use core::ptr;
use kernel::{
    device::Device,
    error::to_result,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            Atomic,
            Full,
            Relaxed,
            Release, //
        }, //
    },
    types::{
        Opaque,
        ScopeGuard, //
    }, //
};

/// The device of the one [`Registration`], or null. The netlink callback gets no context.
static DEVICE: Atomic<*mut bindings::device> = Atomic::new(ptr::null_mut());

struct Attribute(Opaque<bindings::device_attribute>);

// SAFETY: Rust only takes the address. C changes nothing but the lockdep key, under its own lock.
unsafe impl Sync for Attribute {}

static ABI_VERSION: Attribute = {
    let mut attribute: bindings::device_attribute = pin_init::zeroed();
    attribute.attr.name = kernel::str::as_char_ptr_in_const_context(c"abi_version");
    attribute.attr.mode = 0o444;
    attribute.__bindgen_anon_1.show = Some(show_version);
    Attribute(Opaque::new(attribute))
};

/// # Safety
///
/// `page` is the buffer of a sysfs read.
unsafe extern "C" fn show_version(
    _: *mut bindings::device,
    _: *mut bindings::device_attribute,
    page: *mut c_char,
) -> isize {
    let version = bindings::RDMA_USER_CM_ABI_VERSION;
    // SAFETY: The caller vouches for `page`, and the argument fits the format.
    unsafe { bindings::sysfs_emit(page, c"%u\n".as_char_ptr(), version) as isize }
}

/// # Safety
///
/// `info` is valid for writes.
unsafe extern "C" fn describe(info: *mut bindings::ib_client_nl_info) -> c_int {
    // SAFETY: The caller vouches for `info`. The device outlives the client, and ib_core takes
    // its own reference before it lets the client go.
    unsafe {
        (*info).abi = bindings::RDMA_USER_CM_ABI_VERSION.into();
        (*info).cdev = DEVICE.load(Relaxed);
    }
    0
}

/// Announces a device as that of the connection manager, until dropped.
///
/// # Invariants
///
/// `client` is registered, and `DEVICE` points to `device`, which has `ABI_VERSION`.
pub struct Registration {
    client: Pin<KBox<Opaque<bindings::ib_client>>>,
    device: ARef<Device>,
}

// SAFETY: Any thread may unregister a client and remove an attribute.
unsafe impl Send for Registration {}
// SAFETY: No method takes `&self`.
unsafe impl Sync for Registration {}

impl Registration {
    /// Announces `device` under the client name `name`. Only one device can be announced.
    pub fn new(name: &'static CStr, device: &Device) -> Result<Self> {
        let client = bindings::ib_client {
            name: name.as_char_ptr(),
            get_global_nl_info: Some(describe),
            ..Default::default()
        };
        let client = KBox::pin(Opaque::new(client), GFP_KERNEL)?;

        // `Device` is a transparent wrapper.
        let raw: *mut bindings::device = ptr::from_ref(device).cast_mut().cast();
        DEVICE
            .cmpxchg(ptr::null_mut(), raw, Full)
            .map_err(|_| EBUSY)?;
        let undo = ScopeGuard::new(|| withdraw(device));

        // SAFETY: The device is valid and the attribute is static.
        to_result(unsafe { bindings::device_create_file(raw, ABI_VERSION.0.get().cast()) })?;
        // SAFETY: The client is pinned, and `drop` unregisters it before it is freed.
        to_result(unsafe { bindings::ib_register_client(client.get()) })?;
        undo.dismiss();

        // INVARIANT: All three steps succeeded.
        Ok(Self {
            client,
            device: device.into(),
        })
    }
}

fn withdraw(device: &Device) {
    let raw = ptr::from_ref(device).cast_mut().cast();
    // SAFETY: The device is valid. Removing an attribute that it lacks does nothing.
    unsafe { bindings::device_remove_file(raw, ABI_VERSION.0.get().cast()) };
    DEVICE.store(ptr::null_mut(), Release);
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: The client is registered by the type invariant.
        unsafe { bindings::ib_unregister_client(self.client.get()) };
        withdraw(&self.device);
    }
}
