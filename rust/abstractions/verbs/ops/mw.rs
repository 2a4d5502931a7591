// SPDX-License-Identifier: GPL-2.0

//! The callbacks for memory windows.

use super::state::state;
use crate::{
    bindings,
    device::Resource,
    mw::{
        Kind,
        Operations as _, //
    },
    object::Object,
    Pd,
    Provider, //
};
use kernel::{
    error::from_result,
    prelude::*,
    sync::Arc, //
};

type MwObject<P> = Object<bindings::ib_mw, Arc<<P as Provider>::Mw>>;

pub(super) fn fill_ops<P: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_mw = MwObject::<P>::SIZE;
    ops.alloc_mw = Some(create::<P>);
    ops.dealloc_mw = Some(destroy::<P>);
}

/// # Safety
///
/// Only `ib_uverbs` may call this, as `alloc_mw` of a device of `P`.
unsafe extern "C" fn create<P: Provider>(
    mw: *mut bindings::ib_mw,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The window is new, has its device, domain and type set, and has the size that
    // `fill_ops` asked for.
    from_result(|| unsafe {
        let kind = match (*mw).type_ {
            bindings::ib_mw_type_IB_MW_TYPE_1 => Kind::PerDomain,
            bindings::ib_mw_type_IB_MW_TYPE_2 => Kind::PerQp,
            _ => return Err(crate::invalid!("a window's type must be 1 or 2")),
        };
        let (device, pd) = (state::<P>((*mw).device), Pd::of((*mw).pd));
        let (value, key) = device.admit(Resource::Mw, || {
            P::Mw::create(device.provider.windows(), pd, kind)
        })?;
        (*mw).rkey = key;
        MwObject::<P>::attach(mw, value);
        Ok(0)
    })
}

/// # Safety
///
/// Only `ib_uverbs` may call this, as `dealloc_mw` of a device of `P`.
unsafe extern "C" fn destroy<P: Provider>(mw: *mut bindings::ib_mw) -> c_int {
    // SAFETY: This is the last use of a window that `create` set up.
    unsafe { MwObject::<P>::detach(mw).destroy(state::<P>((*mw).device).provider.windows()) };
    0
}
