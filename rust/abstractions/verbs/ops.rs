// SPDX-License-Identifier: GPL-2.0

//! The callbacks of `struct ib_device_ops`, and the registration of a device that has them.
//!
//! Each checks and converts its arguments, and calls the driver. Those of the device itself are
//! here, and there is a submodule for each kind of object.

mod ah;
mod context;
mod counter;
mod cq;
mod mr;
mod mw;
mod pd;
mod performance;
mod port;
mod qp;
mod srq;
mod state;
mod sysfs;

use crate::{
    abi,
    bindings,
    device::{
        DRIVER_ID,
        PORT, //
    },
    explain,
    Provider, //
};
use kernel::{
    error::{
        from_result,
        to_result, //
    },
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    },
    types::ScopeGuard, //
};
use state::{
    state,
    DeviceObject,
    State, //
};

/// Returns the EUI-64 of the parent's Ethernet address, or of a random one if it has none of its
/// own.
///
/// Devices with one GUID would end each other's connections as stale.
fn guid(parent: &net::Device) -> u64 {
    let [a, b, c, d, e, f] = match parent.address().as_bytes() {
        &[a, b, c, d, e, f] if parent.mac() != [0; 6] && !parent.shares_address() => {
            [a, b, c, d, e, f]
        }
        _ => {
            let ([a, b, c, d], [e, f, ..]) = (
                support::random_u32().to_ne_bytes(),
                support::random_u32().to_ne_bytes(),
            );
            [(a & !1) | 2, b, c, d, e, f]
        }
    };
    u64::from_be_bytes([a ^ 2, b, c, 0xff, 0xfe, d, e, f])
}

fn operations<P: Provider>() -> Result<KBox<bindings::ib_device_ops>> {
    let mut ops: KBox<bindings::ib_device_ops> = KBox::init(pin_init::init_zeroed(), GFP_KERNEL)?;
    ops.owner = P::module().as_ptr();
    ops.driver_id = DRIVER_ID;
    ops.uverbs_abi_ver = abi::VERSION;
    ops.device_group = sysfs::group();
    ops.query_device = Some(query::<P>);
    ops.modify_device = Some(modify::<P>);
    ops.enable_driver = Some(enable::<P>);
    ops.dealloc_driver = Some(deallocate::<P>);
    let parts = [
        ah::fill_ops::<P>,
        context::fill_ops::<P>,
        counter::fill_ops::<P>,
        cq::fill_ops::<P>,
        mr::fill_ops::<P>,
        mw::fill_ops::<P>,
        pd::fill_ops::<P>,
        performance::fill_ops::<P>,
        port::fill_ops::<P>,
        qp::fill_ops::<P>,
        srq::fill_ops::<P>,
    ];
    parts.into_iter().for_each(|fill| fill(&mut ops));
    Ok(ops)
}

pub(crate) fn register<P: Provider>(
    driver: Arc<P::Driver>,
    name: &CStr,
    parent: &net::Device,
) -> Result {
    let ops = operations::<P>()?;
    // `ib_core` heeds this only in exclusive mode.
    let namespace = parent.namespace().ok_or(ENODEV)?;
    // SAFETY: The size covers the C structure. The namespace is held until the device is
    // registered, and from then on `ib_core` takes the device out of a namespace that ends.
    let device = unsafe { bindings::_ib_alloc_device(DeviceObject::<P>::SIZE, namespace.as_raw()) };
    if device.is_null() {
        return Err(ENOMEM);
    }
    // SAFETY: The device is allocated and not registered. This calls `deallocate` exactly if the
    // operations are set, which happens together with attaching the state.
    let allocation = ScopeGuard::new(move || unsafe { bindings::ib_dealloc_device(device) });

    let guid = guid(parent);
    // SAFETY: The device is allocated and has no port yet. The provider's next call comes from the
    // registration, when the port has its data.
    let provider = P::add(driver, unsafe { rdma::Device::from_raw(device) }, parent)?;
    // SAFETY: Nobody else uses these fields before the registration, and all pointers are valid.
    unsafe {
        DeviceObject::<P>::attach(device, State::new(provider, guid));
        bindings::ib_set_device_ops(device, &*ops);
        bindings::ib_mark_name_assigned_by_user(device);
        (*device)
            .node_desc
            .iter_mut()
            .zip(P::NAME.to_bytes())
            .for_each(|(to, &from)| *to = from);
        (*device).node_type = bindings::RDMA_NODE_IB_CA as u8;
        (*device).node_guid = guid.to_be();
        (*device).phys_port_cnt = PORT;
        (*device).num_comp_vectors = kernel::cpu::nr_cpu_ids() as c_int;
        (*device).uverbs_cmd_mask |= (1
            << bindings::ib_uverbs_write_cmds_IB_USER_VERBS_CMD_POST_SEND)
            | (1 << bindings::ib_uverbs_write_cmds_IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
        to_result(bindings::ib_device_set_netdev(
            device,
            parent.as_raw(),
            PORT,
        ))?;
        // Without a DMA device, consumers' DMA addresses are kernel addresses.
        to_result(bindings::ib_register_device(
            device,
            name.as_char_ptr(),
            core::ptr::null_mut(),
        ))
        .map_err(|error| match error {
            ENFILE | EEXIST => explain::refusal(error, format_args!("the name {name:?} is taken")),
            _ => explain::refusal(error, format_args!("ib_core cannot register {name:?}")),
        })?;
    }
    allocation.dismiss();
    Ok(())
}

/// # Safety
///
/// Only `ib_core` may call this, as `query_device` of a device of `P`.
unsafe extern "C" fn query<P: Provider>(
    device: *mut bindings::ib_device,
    attr: *mut bindings::ib_device_attr,
    user: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The device is live, the user data are null or valid, and the result is writable.
    from_result(|| unsafe {
        to_result(bindings::ib_no_udata_io(user))?;
        let state = state::<P>(device);
        attr.write(
            state
                .provider
                .limits()
                .to_raw(state.system_guid.load(Relaxed)),
        );
        Ok(0)
    })
}

/// # Safety
///
/// Only `ib_core` may call this, as `modify_device` of a device of `P`.
unsafe extern "C" fn modify<P: Provider>(
    device: *mut bindings::ib_device,
    mask: c_int,
    change: *mut bindings::ib_device_modify,
) -> c_int {
    const GUID: u32 = bindings::ib_device_modify_flags_IB_DEVICE_MODIFY_SYS_IMAGE_GUID;
    const DESCRIPTION: u32 = bindings::ib_device_modify_flags_IB_DEVICE_MODIFY_NODE_DESC;
    let mask = mask as u32;
    if mask & !(GUID | DESCRIPTION) != 0 {
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: The device is live, and the change is valid for the call. Readers of the description
    // bound its length, so a torn one is harmless.
    unsafe {
        if mask & GUID != 0 {
            state::<P>(device)
                .system_guid
                .store((*change).sys_image_guid, Relaxed);
        }
        if mask & DESCRIPTION != 0 {
            (&raw mut (*device).node_desc).write_volatile((*change).node_desc);
        }
    }
    0
}

/// # Safety
///
/// Only `ib_core` may call this, as `enable_driver` of a device of `P`.
unsafe extern "C" fn enable<P: Provider>(device: *mut bindings::ib_device) -> c_int {
    // SAFETY: The device is being registered.
    match unsafe { state::<P>(device) }.provider.has_parent() {
        true => 0,
        false => ENODEV.to_errno(),
    }
}

/// # Safety
///
/// Only `ib_core` may call this, as `dealloc_driver` of a device of `P`.
unsafe extern "C" fn deallocate<P: Provider>(device: *mut bindings::ib_device) {
    // SAFETY: This is the last callback of a device that `register` set up.
    unsafe { DeviceObject::<P>::detach(device) }
        .provider
        .remove();
}
