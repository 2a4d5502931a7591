// SPDX-License-Identifier: GPL-2.0

//! The kernel's bindings.

pub use kernel::bindings::*;

#[cfg(lacks_kvfree_rcu_head)]
pub use kernel::bindings::callback_head as kvfree_rcu_head;

/// The kernel's struct, with `show` in the place that it has in a union of later kernels.
#[cfg(lacks_show_const)]
#[repr(C)]
#[derive(pin_init::Zeroable)]
#[allow(non_camel_case_types)]
pub struct device_attribute {
    /// The name and the mode.
    pub attr: attribute,
    /// The callback for reading.
    pub __bindgen_anon_1: DeviceAttributeShow,
    store: *const kernel::ffi::c_void,
}

/// A part of [`device_attribute`].
#[cfg(lacks_show_const)]
#[repr(C)]
#[derive(pin_init::Zeroable)]
pub struct DeviceAttributeShow {
    /// Writes the contents to a page.
    pub show: Option<unsafe extern "C" fn(*mut device, *mut device_attribute, *mut u8) -> isize>,
}
