// SPDX-License-Identifier: GPL-2.0

//! The callbacks for completion queues.

use super::state::state;
use crate::{
    bindings,
    cq::{
        Notify,
        Operations as _, //
    },
    device::Resource,
    event::{
        Source,
        Target, //
    },
    explain,
    object::Object,
    Provider,
    UserData, //
};
use kernel::{
    error::from_result,
    prelude::*,
    sync::Arc, //
};

pub(super) struct Cq<P: Provider> {
    pub(super) value: Arc<P::Cq>,
    _events: Source<bindings::ib_cq>,
}

pub(super) type CqObject<P> = Object<bindings::ib_cq, Cq<P>>;

pub(super) fn fill_ops<P: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_cq = CqObject::<P>::SIZE;
    ops.create_cq = Some(create::<P>);
    ops.resize_user_cq = Some(resize::<P>);
    ops.poll_cq = Some(poll::<P>);
    ops.req_notify_cq = Some(arm::<P>);
    ops.destroy_cq = Some(destroy::<P>);
}

fn check_size<P: Provider>(entries: u32) -> Result<u32> {
    explain::from_one_to("cqe", entries, P::LIMITS.cq_entries)
}

/// # Safety
///
/// Only `ib_core` may call this, as `create_cq` of a device of `P`.
unsafe extern "C" fn create<P: Provider>(
    cq: *mut bindings::ib_cq,
    attr: *const bindings::ib_cq_init_attr,
    bundle: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The arguments are valid for the call; the bundle is null for a kernel consumer. The
    // CQ is new, has the size that `fill_ops` asked for, and outlives what is attached to it.
    from_result(|| unsafe {
        if (*attr).flags != 0 {
            return Err(EOPNOTSUPP);
        }
        let entries = check_size::<P>((*attr).cqe)?;
        let user = match bundle.is_null() {
            true => None,
            false => UserData::from_raw(&raw mut (*bundle).__bindgen_anon_1.hdr.driver_udata),
        };
        let events = Source::new(cq, Target::Cq)?;
        let value = state::<P>((*cq).device).admit(Resource::Cq, || {
            P::Cq::create(entries, events.events(), user)
        })?;
        (*cq).cqe = value.capacity() as c_int;
        CqObject::<P>::attach(
            cq,
            Cq {
                value,
                _events: events,
            },
        );
        Ok(0)
    })
}

/// # Safety
///
/// Only `ib_uverbs` may call this, as `resize_user_cq` of a device of `P`.
unsafe extern "C" fn resize<P: Provider>(
    cq: *mut bindings::ib_cq,
    entries: c_uint,
    user: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The CQ is live, and the user data are valid for the call.
    from_result(|| unsafe {
        let value = &CqObject::<P>::value(cq).value;
        value.resize(
            check_size::<P>(entries)?,
            UserData::from_raw(user).ok_or(EINVAL)?,
        )?;
        (*cq).cqe = value.capacity() as c_int;
        Ok(0)
    })
}

/// # Safety
///
/// Only `ib_core` may call this, as `poll_cq` of a device of `P`.
unsafe extern "C" fn poll<P: Provider>(
    cq: *mut bindings::ib_cq,
    most: c_int,
    out: *mut bindings::ib_wc,
) -> c_int {
    let (most, mut taken) = (usize::try_from(most).unwrap_or(0), 0);
    // SAFETY: The CQ is live.
    let cq = unsafe { CqObject::<P>::value(cq) };
    cq.value.poll(most, |completion| {
        if taken < most {
            // SAFETY: The caller has room for `most` entries.
            unsafe { out.add(taken).write(completion.for_kernel()) };
            taken += 1;
        }
    });
    taken as c_int
}

/// # Safety
///
/// Only `ib_core` may call this, as `req_notify_cq` of a device of `P`.
unsafe extern "C" fn arm<P: Provider>(
    cq: *mut bindings::ib_cq,
    flags: bindings::ib_cq_notify_flags,
) -> c_int {
    let notify = match flags & bindings::ib_cq_notify_flags_IB_CQ_SOLICITED_MASK {
        0 => Notify::Never,
        bindings::ib_cq_notify_flags_IB_CQ_SOLICITED => Notify::Solicited,
        _ => Notify::Next,
    };
    // SAFETY: The CQ is live.
    let waiting = unsafe { CqObject::<P>::value(cq) }.value.arm(notify);
    c_int::from(waiting > 0 && flags & bindings::ib_cq_notify_flags_IB_CQ_REPORT_MISSED_EVENTS != 0)
}

/// # Safety
///
/// Only `ib_core` may call this, as `destroy_cq` of a device of `P`.
unsafe extern "C" fn destroy<P: Provider>(
    cq: *mut bindings::ib_cq,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: This is the last use of a CQ that `create` set up.
    unsafe {
        drop(CqObject::<P>::detach(cq));
        state::<P>((*cq).device).release(Resource::Cq);
    }
    0
}
