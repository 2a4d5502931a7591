// SPDX-License-Identifier: GPL-2.0

//! The callbacks for memory regions.

use super::state::state;
use crate::{
    bindings,
    device::Resource,
    memory::{
        Memory,
        ScatterList, //
    },
    mr::{
        Change,
        Mapping,
        Operations, //
    },
    object::Object,
    Access,
    Pd,
    Provider,
    Report,
    Sge, //
};
use core::{
    mem::MaybeUninit,
    ptr,
    slice, //
};
use kernel::{
    error::from_result,
    prelude::*,
    sync::Arc, //
};

type MrObject<P> = Object<bindings::ib_mr, Arc<<P as Provider>::Mr>>;

pub(super) fn fill_ops<P: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.get_dma_mr = Some(register_dma::<P>);
    ops.reg_user_mr = Some(register_user::<P>);
    ops.rereg_user_mr = Some(change::<P>);
    ops.alloc_mr = Some(allocate::<P>);
    ops.map_mr_sg = Some(map::<P>);
    ops.advise_mr = Some(advise::<P>);
    ops.fill_res_mr_entry = Some(describe::<P>);
    ops.dereg_mr = Some(destroy::<P>);
}

/// Allocates the C half of a region, which is the driver's job, and attaches what `create` makes.
///
/// # Safety
///
/// `pd` must be a live domain of a device of `P`.
unsafe fn create<P: Provider>(
    pd: *mut bindings::ib_pd,
    create: impl FnOnce(&<P::Mr as Operations>::Table, Pd) -> Result<Arc<P::Mr>>,
) -> *mut bindings::ib_mr {
    let build = || {
        let object = KBox::<MrObject<P>>::new_uninit(GFP_KERNEL_ACCOUNT | __GFP_ZERO)?;
        // SAFETY: The caller guarantees the domain.
        let device = unsafe { state::<P>((*pd).device) };
        let value = device.admit(Resource::Mr, || {
            create(device.provider.regions(), Pd::of(pd))
        })?;
        let mr = KBox::into_raw(object).cast::<bindings::ib_mr>();
        // SAFETY: The object is zeroed, has the right size, and is not shared yet.
        unsafe {
            ((*mr).lkey, (*mr).rkey) = (value.key(), value.key());
            MrObject::<P>::attach(mr, value);
        }
        Ok(mr)
    };
    build().unwrap_or_else(Error::to_ptr)
}

fn check_access<P: Provider>(flags: c_int) -> Result<Access> {
    let access = Access(flags as u32);
    P::LIMITS
        .access
        .contains(access)
        .then_some(access)
        .ok_or_else(|| {
            crate::explain::refusal(
                EOPNOTSUPP,
                format_args!("access {flags:#x} has an unsupported flag"),
            )
        })
}

/// # Safety
///
/// Only `ib_core` may call this, as `get_dma_mr` of a device of `P`.
unsafe extern "C" fn register_dma<P: Provider>(
    pd: *mut bindings::ib_pd,
    access: c_int,
) -> *mut bindings::ib_mr {
    // SAFETY: The domain is live, and is a kernel consumer's, who answers for the addresses.
    unsafe {
        let mapping = Mapping {
            memory: Memory::all_of_the_kernel(),
            address: 0,
        };
        create::<P>(pd, |table, pd| {
            P::Mr::register(table, pd, mapping, Access(access as u32))
        })
    }
}

/// # Safety
///
/// Only `ib_core` may call this, as `reg_user_mr` of a device of `P`.
unsafe extern "C" fn register_user<P: Provider>(
    pd: *mut bindings::ib_pd,
    start: u64,
    len: u64,
    address: u64,
    access: c_int,
    handle: *mut bindings::ib_dmah,
    _: *mut bindings::ib_udata,
) -> *mut bindings::ib_mr {
    if !handle.is_null() {
        return EOPNOTSUPP.to_ptr();
    }
    // SAFETY: The domain is live, and so is its device.
    unsafe {
        let owner = rdma::Device::from_raw((*pd).device);
        create::<P>(pd, |table, pd| {
            let access = check_access::<P>(access)?;
            let memory = Memory::of_program(owner, start, len, access)?;
            P::Mr::register(table, pd, Mapping { memory, address }, access)
        })
    }
}

/// # Safety
///
/// Only `ib_uverbs` may call this, as `rereg_user_mr` of a device of `P`.
unsafe extern "C" fn change<P: Provider>(
    mr: *mut bindings::ib_mr,
    flags: c_int,
    start: u64,
    len: u64,
    address: u64,
    access: c_int,
    pd: *mut bindings::ib_pd,
    _: *mut bindings::ib_udata,
) -> *mut bindings::ib_mr {
    // SAFETY: The region is live, and so is its device.
    let (value, owner) = unsafe {
        (
            MrObject::<P>::value(mr),
            rdma::Device::from_raw((*mr).device),
        )
    };
    let changes = |what| flags as u32 & what != 0;
    let run = || {
        let access = changes(bindings::ib_mr_rereg_flags_IB_MR_REREG_ACCESS)
            .then(|| check_access::<P>(access))
            .transpose()?;
        let memory = changes(bindings::ib_mr_rereg_flags_IB_MR_REREG_TRANS)
            .then(|| Memory::of_program(owner, start, len, access.unwrap_or(value.access())))
            .transpose()?;
        value.change(Change {
            pd: changes(bindings::ib_mr_rereg_flags_IB_MR_REREG_PD).then(|| Pd::of(pd)),
            access,
            mapping: memory.map(|memory| Mapping { memory, address }),
        })
    };
    // Null says that the region was changed in place.
    run().map_or_else(Error::to_ptr, |()| ptr::null_mut())
}

/// # Safety
///
/// Only `ib_core` may call this, as `alloc_mr` of a device of `P`.
unsafe extern "C" fn allocate<P: Provider>(
    pd: *mut bindings::ib_pd,
    kind: bindings::ib_mr_type,
    pages: u32,
) -> *mut bindings::ib_mr {
    if kind != bindings::ib_mr_type_IB_MR_TYPE_MEM_REG {
        return crate::invalid!("mr_type must be IB_MR_TYPE_MEM_REG").to_ptr();
    }
    // SAFETY: The domain is live.
    unsafe {
        create::<P>(pd, |table, pd| {
            P::Mr::allocate(table, pd, Memory::page_list(pages)?)
        })
    }
}

/// # Safety
///
/// Only `ib_core` may call this, as `map_mr_sg` of a device of `P`.
unsafe extern "C" fn map<P: Provider>(
    mr: *mut bindings::ib_mr,
    list: *mut bindings::scatterlist,
    count: c_int,
    offset: *mut c_uint,
) -> c_int {
    // SAFETY: The region is live. The list is mapped for this device, and its consumer keeps the
    // pages for as long as the region's key is valid.
    from_result(|| unsafe {
        let list = ScatterList {
            list,
            count,
            offset,
        };
        MrObject::<P>::value(mr).with_memory(|memory| memory.map(mr, list))
    })
}

/// Fetches pages ahead of their use. It does so at once, even if the program would not wait.
///
/// # Safety
///
/// Only `ib_core` may call this, as `advise_mr` of a device of `P`.
unsafe extern "C" fn advise<P: Provider>(
    pd: *mut bindings::ib_pd,
    advice: bindings::ib_uverbs_advise_mr_advice,
    flags: u32,
    list: *mut bindings::ib_sge,
    count: u32,
    _: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    let (access, fetch) = match advice {
        bindings::ib_uverbs_advise_mr_advice_IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH => {
            (Access::NONE, true)
        }
        bindings::ib_uverbs_advise_mr_advice_IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE => {
            (Access::LOCAL_WRITE, true)
        }
        bindings::ib_uverbs_advise_mr_advice_IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT => {
            (Access::NONE, false)
        }
        _ => return EOPNOTSUPP.to_errno(),
    };
    let waits = flags & bindings::ib_uverbs_advise_mr_flag_IB_UVERBS_ADVISE_MR_FLAG_FLUSH != 0;
    // SAFETY: The domain is live, and the list has `count` elements, which is not zero.
    let (device, list) = unsafe {
        (
            state::<P>((*pd).device),
            slice::from_raw_parts(list, count as usize),
        )
    };
    from_result(|| {
        for sge in list {
            let range = Sge {
                address: sge.addr,
                len: sge.length,
                key: sge.lkey,
            };
            let (pager, offset) =
                P::Mr::find_pager(device.provider.regions(), Pd::of(pd), range, access)?;
            let result = match fetch {
                true => pager.fetch(offset, range.len, access == Access::LOCAL_WRITE),
                false => pager.adopt_present(offset, range.len),
            };
            if waits {
                result?;
            }
        }
        Ok(0)
    })
}

/// # Safety
///
/// Only `ib_core` may call this, as `dereg_mr` of a device of `P`.
unsafe extern "C" fn destroy<P: Provider>(
    mr: *mut bindings::ib_mr,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The region is live and came from `create`. If this succeeds, it was its last use.
    from_result(|| unsafe {
        MrObject::<P>::value(mr).destroy(state::<P>((*mr).device).provider.regions())?;
        drop(MrObject::<P>::detach(mr));
        drop(KBox::from_raw(mr.cast::<MaybeUninit<MrObject<P>>>()));
        Ok(0)
    })
}

/// # Safety
///
/// Only `ib_core` may call this, as `fill_res_mr_entry` of a device of `P`.
unsafe extern "C" fn describe<P: Provider>(
    message: *mut bindings::sk_buff,
    mr: *mut bindings::ib_mr,
) -> c_int {
    // SAFETY: The region is live, and the message is being built by the caller.
    from_result(|| unsafe {
        Report::fill(message, |report| MrObject::<P>::value(mr).describe(report)).map(|()| 0)
    })
}
