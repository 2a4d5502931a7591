// SPDX-License-Identifier: GPL-2.0

//! The callbacks for user contexts.

use super::state::state;
use crate::{
    abi::Mappings,
    bindings,
    device::Resource,
    user_data::ContextObject,
    Provider, //
};
use kernel::{
    error::from_result,
    prelude::*, //
};

pub(super) fn fill_ops<P: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_ucontext = ContextObject::SIZE;
    ops.alloc_ucontext = Some(create::<P>);
    ops.dealloc_ucontext = Some(destroy::<P>);
    ops.disassociate_ucontext = Some(disassociate);
    ops.mmap = Some(mmap);
}

/// # Safety
///
/// Only `ib_core` may call this, as `alloc_ucontext` of a device of `P`.
unsafe extern "C" fn create<P: Provider>(
    context: *mut bindings::ib_ucontext,
    _: *mut bindings::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: The context's device is set, and is one of `P`.
        let device = unsafe { state::<P>((*context).device) };
        let mappings = device.admit(Resource::Context, Mappings::new)?;
        // SAFETY: The context is new, and has the size that `fill_ops` asked for.
        unsafe { ContextObject::attach(context, mappings) };
        Ok(0)
    })
}

/// # Safety
///
/// Only `ib_core` may call this, as `dealloc_ucontext` of a device of `P`.
unsafe extern "C" fn destroy<P: Provider>(context: *mut bindings::ib_ucontext) {
    // SAFETY: This is the last use of a context that `create` set up.
    unsafe {
        drop(ContextObject::detach(context));
        state::<P>((*context).device).release(Resource::Context);
    }
}

/// Its presence lets a device go while programs have it open. Their mappings own their pages.
extern "C" fn disassociate(_: *mut bindings::ib_ucontext) {}

/// # Safety
///
/// Only `ib_uverbs` may call this, as `mmap`.
unsafe extern "C" fn mmap(
    context: *mut bindings::ib_ucontext,
    vma: *mut bindings::vm_area_struct,
) -> c_int {
    // SAFETY: The context is live, and the area is being set up by this `mmap` call.
    from_result(|| unsafe { ContextObject::value(context).map(vma) }.map(|()| 0))
}
