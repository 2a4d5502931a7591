// SPDX-License-Identifier: GPL-2.0

//! The callbacks for protection domains.

use super::state::state;
use crate::{
    bindings,
    device::Resource,
    Provider, //
};
use kernel::{
    error::from_result,
    prelude::*, //
};

pub(super) fn fill_ops<P: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_pd = size_of::<bindings::ib_pd>();
    ops.alloc_pd = Some(create::<P>);
    ops.dealloc_pd = Some(destroy::<P>);
}

/// # Safety
///
/// Only `ib_core` may call this, as `alloc_pd` of a device of `P`.
unsafe extern "C" fn create<P: Provider>(
    pd: *mut bindings::ib_pd,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The domain's device is set, and is one of `P`.
    let device = unsafe { state::<P>((*pd).device) };
    from_result(|| device.admit(Resource::Pd, || Ok(0)))
}

/// # Safety
///
/// Only `ib_core` may call this, as `dealloc_pd` of a device of `P`.
unsafe extern "C" fn destroy<P: Provider>(
    pd: *mut bindings::ib_pd,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The domain's device is one of `P`.
    unsafe { state::<P>((*pd).device) }.release(Resource::Pd);
    0
}
