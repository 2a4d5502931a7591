// SPDX-License-Identifier: GPL-2.0

//! The callbacks for address handles.

use super::state::state;
use crate::{
    ah::{
        Address,
        AhObject,
        Operations as _, //
    },
    bindings,
    device::Resource,
    Pd,
    Provider,
    UserData, //
};
use kernel::{
    error::from_result,
    prelude::*, //
};

pub(super) fn fill_ops<P: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_ah = AhObject::<P::Ah>::SIZE;
    ops.create_ah = Some(create::<P>);
    ops.create_user_ah = Some(create::<P>);
    ops.modify_ah = Some(modify::<P>);
    ops.query_ah = Some(query::<P>);
    ops.destroy_ah = Some(destroy::<P>);
}

/// # Safety
///
/// Only `ib_core` may call this, as `create_ah` of a device of `P`.
unsafe extern "C" fn create<P: Provider>(
    ah: *mut bindings::ib_ah,
    init: *mut bindings::rdma_ah_init_attr,
    user: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The arguments are valid for the call. The handle is new, has its device and domain
    // set, and has the size that `fill_ops` asked for.
    from_result(|| unsafe {
        let flags = match (*init).flags & bindings::rdma_create_ah_flags_RDMA_CREATE_AH_SLEEPABLE {
            0 => GFP_ATOMIC,
            _ => GFP_KERNEL,
        };
        let (device, pd) = (state::<P>((*ah).device), Pd::of((*ah).pd));
        let (address, user) = (
            Address::from_raw(&*(*init).ah_attr)?,
            UserData::from_raw(user),
        );
        let value = device.admit(Resource::Ah, || {
            P::Ah::create(device.provider.address_handles(), pd, address, user, flags)
        })?;
        AhObject::<P::Ah>::attach(ah, value);
        Ok(0)
    })
}

/// # Safety
///
/// Only `ib_core` may call this, as `modify_ah` of a device of `P`.
unsafe extern "C" fn modify<P: Provider>(
    ah: *mut bindings::ib_ah,
    attr: *mut bindings::rdma_ah_attr,
) -> c_int {
    from_result(|| {
        // SAFETY: The handle is live, and the attributes are valid for the call.
        unsafe { AhObject::<P::Ah>::value(ah).modify(Address::from_raw(&*attr)?) };
        Ok(0)
    })
}

/// # Safety
///
/// Only `ib_core` may call this, as `query_ah` of a device of `P`.
unsafe extern "C" fn query<P: Provider>(
    ah: *mut bindings::ib_ah,
    attr: *mut bindings::rdma_ah_attr,
) -> c_int {
    // SAFETY: The handle is live, and the attributes are writable.
    unsafe { attr.write(AhObject::<P::Ah>::value(ah).address().to_raw()) };
    0
}

/// # Safety
///
/// Only `ib_core` may call this, as `destroy_ah` of a device of `P`.
unsafe extern "C" fn destroy<P: Provider>(ah: *mut bindings::ib_ah, _: u32) -> c_int {
    // SAFETY: This is the last use of a handle that `create` set up.
    unsafe {
        AhObject::<P::Ah>::detach(ah).destroy(state::<P>((*ah).device).provider.address_handles())
    };
    0
}
