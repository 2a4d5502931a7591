// SPDX-License-Identifier: GPL-2.0

//! The callbacks for the sets of counters that QPs are bound to.

use super::{
    performance,
    qp,
    state::state, //
};
use crate::{
    bindings,
    counter::Operations as _,
    object::Object,
    qp::Operations as _,
    Provider, //
};
use kernel::{
    error::from_result,
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    }, //
};

/// It gets its value with its first QP, and an id that is not zero to say so. Until then `ib_core`
/// may free it without a callback.
type CounterObject<P> = Object<bindings::rdma_counter, Arc<<P as Provider>::Counters>>;

pub(super) fn fill_ops<P: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.size_rdma_counter = CounterObject::<P>::SIZE;
    ops.counter_init = Some(initialize);
    ops.counter_alloc_stats = Some(allocate::<P>);
    ops.counter_bind_qp = Some(bind::<P>);
    ops.counter_unbind_qp = Some(unbind::<P>);
    ops.counter_update_stats = Some(update::<P>);
    ops.counter_dealloc = Some(destroy::<P>);
}

extern "C" fn initialize(_: *mut bindings::rdma_counter) {}

extern "C" fn allocate<P: Provider>(
    _: *mut bindings::rdma_counter,
) -> *mut bindings::rdma_hw_stats {
    performance::allocate::<P>(core::ptr::null_mut(), 0)
}

/// # Safety
///
/// Only `ib_core` may call this, as `counter_bind_qp` of a device of `P`.
unsafe extern "C" fn bind<P: Provider>(
    counter: *mut bindings::rdma_counter,
    qp: *mut bindings::ib_qp,
    _: u32,
) -> c_int {
    // SAFETY: Both are live, and the counter is locked. It was zeroed, and has the size that
    // `fill_ops` asked for. The QP's reference to it passes to the field.
    from_result(|| unsafe {
        if (*counter).id == 0 {
            CounterObject::<P>::attach(counter, P::Counters::create()?);
            let latest = state::<P>((*qp).device).counter_id.fetch_add(1, Relaxed);
            (*counter).id = latest.wrapping_add(1).max(1);
        }
        qp::value::<P>(qp).bind_counters(Some(CounterObject::<P>::value(counter).clone()));
        (*qp).counter = counter;
        Ok(0)
    })
}

/// # Safety
///
/// Only `ib_core` may call this, as `counter_unbind_qp` of a device of `P`.
unsafe extern "C" fn unbind<P: Provider>(qp: *mut bindings::ib_qp, _: u32) -> c_int {
    // SAFETY: The QP is live: `ib_core` unbinds one before it destroys it.
    unsafe {
        qp::value::<P>(qp).bind_counters(None);
        (*qp).counter = core::ptr::null_mut();
    }
    0
}

/// # Safety
///
/// Only `ib_core` may call this, as `counter_update_stats` of a device of `P`.
unsafe extern "C" fn update<P: Provider>(counter: *mut bindings::rdma_counter) -> c_int {
    // SAFETY: `ib_core` shows a counter only once it has been bound, and has locked it.
    unsafe {
        let value = CounterObject::<P>::value(counter);
        performance::fill::<P>((*counter).stats, |index| value.read(index));
    }
    0
}

/// # Safety
///
/// Only `ib_core` may call this, as `counter_dealloc` of a device of `P`.
unsafe extern "C" fn destroy<P: Provider>(counter: *mut bindings::rdma_counter) -> c_int {
    // SAFETY: This is the last use of a counter that has been bound.
    drop(unsafe { CounterObject::<P>::detach(counter) });
    0
}
