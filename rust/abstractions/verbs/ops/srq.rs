// SPDX-License-Identifier: GPL-2.0

//! The callbacks for shared receive queues.

use super::state::state;
use crate::{
    bindings,
    device::{
        Limits,
        Resource, //
    },
    event::{
        Source,
        Target, //
    },
    explain,
    object::Object,
    post::ReceiveList,
    srq::{
        Attributes,
        Operations as _, //
    },
    Pd,
    Provider,
    UserData, //
};
use kernel::{
    error::from_result,
    prelude::*,
    sync::Arc, //
};

pub(super) struct Srq<P: Provider> {
    pub(super) value: Arc<P::Srq>,
    _events: Source<bindings::ib_srq>,
}

pub(super) type SrqObject<P> = Object<bindings::ib_srq, Srq<P>>;

pub(super) fn fill_ops<P: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_srq = SrqObject::<P>::SIZE;
    ops.create_srq = Some(create::<P>);
    ops.modify_srq = Some(modify::<P>);
    ops.query_srq = Some(query::<P>);
    ops.post_srq_recv = Some(post::<P>);
    ops.destroy_srq = Some(destroy::<P>);
}

/// # Safety
///
/// `srq` must have its device set, which must be one of `P`.
unsafe fn limits<P: Provider>(srq: *mut bindings::ib_srq) -> Limits {
    // SAFETY: The caller guarantees it.
    unsafe { state::<P>((*srq).device) }.provider.limits()
}

fn check_size(requests: u32, limits: &Limits) -> Result<u32> {
    explain::from_one_to("max_wr", requests, limits.requests)
}

fn to_raw(attributes: Attributes) -> bindings::ib_srq_attr {
    bindings::ib_srq_attr {
        max_wr: attributes.requests,
        max_sge: attributes.sges,
        srq_limit: attributes.limit,
    }
}

/// # Safety
///
/// Only `ib_core` may call this, as `create_srq` of a device of `P`.
unsafe extern "C" fn create<P: Provider>(
    srq: *mut bindings::ib_srq,
    init: *mut bindings::ib_srq_init_attr,
    user: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The arguments are valid for the call. The queue is new, has the size that `fill_ops`
    // asked for, and outlives what is attached to it.
    from_result(|| unsafe {
        if (*init).srq_type != bindings::ib_srq_type_IB_SRQT_BASIC {
            return Err(EOPNOTSUPP);
        }
        let (asked, limits) = (&mut (*init).attr, limits::<P>(srq));
        explain::at_most("max_sge", asked.max_sge, limits.srq_sges)?;
        let size = Attributes {
            requests: check_size(asked.max_wr, &limits)?,
            sges: asked.max_sge.max(1),
            limit: asked.srq_limit,
        };
        let (events, user) = (Source::new(srq, Target::Srq)?, UserData::from_raw(user));
        let value = state::<P>((*srq).device).admit(Resource::Srq, || {
            P::Srq::create(Pd::of((*srq).pd), size, events.events(), user)
        })?;
        *asked = to_raw(value.query());
        SrqObject::<P>::attach(
            srq,
            Srq {
                value,
                _events: events,
            },
        );
        Ok(0)
    })
}

/// # Safety
///
/// Only `ib_core` may call this, as `modify_srq` of a device of `P`.
unsafe extern "C" fn modify<P: Provider>(
    srq: *mut bindings::ib_srq,
    attr: *mut bindings::ib_srq_attr,
    mask: bindings::ib_srq_attr_mask,
    user: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The queue is live, and the other arguments are valid for the call.
    let (limits, srq, attr, user) = unsafe {
        (
            limits::<P>(srq),
            SrqObject::<P>::value(srq),
            &mut *attr,
            UserData::from_raw(user),
        )
    };
    from_result(|| {
        let requests =
            (mask & bindings::ib_srq_attr_mask_IB_SRQ_MAX_WR != 0).then_some(attr.max_wr);
        let limit = (mask & bindings::ib_srq_attr_mask_IB_SRQ_LIMIT != 0).then_some(attr.srq_limit);
        let requests = requests.map(|requests| check_size(requests, &limits));
        srq.value.modify(requests.transpose()?, limit, user)?;
        attr.max_wr = srq.value.query().requests;
        Ok(0)
    })
}

/// # Safety
///
/// Only `ib_core` may call this, as `query_srq` of a device of `P`.
unsafe extern "C" fn query<P: Provider>(
    srq: *mut bindings::ib_srq,
    attr: *mut bindings::ib_srq_attr,
) -> c_int {
    // SAFETY: The queue is live, and the attributes are writable.
    unsafe { attr.write(to_raw(SrqObject::<P>::value(srq).value.query())) };
    0
}

/// # Safety
///
/// Only a consumer may call this, as `post_srq_recv` of a device of `P`.
unsafe extern "C" fn post<P: Provider>(
    srq: *mut bindings::ib_srq,
    first: *const bindings::ib_recv_wr,
    failed: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: The queue is live, and the list is valid for the call.
    unsafe {
        ReceiveList::post(first, failed, |list| {
            SrqObject::<P>::value(srq).value.post(list)
        })
    }
}

/// # Safety
///
/// Only `ib_core` may call this, as `destroy_srq` of a device of `P`.
unsafe extern "C" fn destroy<P: Provider>(
    srq: *mut bindings::ib_srq,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: This is the last use of a queue that `create` set up.
    unsafe {
        drop(SrqObject::<P>::detach(srq));
        state::<P>((*srq).device).release(Resource::Srq);
    }
    0
}
