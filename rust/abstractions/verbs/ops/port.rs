// SPDX-License-Identifier: GPL-2.0

//! The port, whose link is that of the parent device.

use super::state::state;
use crate::{
    bindings,
    device::PORT,
    Provider, //
};
use kernel::{
    error::{
        from_result,
        to_result, //
    },
    prelude::*,
    sync::atomic::Relaxed, //
};
use rdma::Mtu;

/// The only partition, with full membership.
const DEFAULT_PKEY: u16 = 0xffff;

/// The prefix of link-local GIDs.
const SUBNET_PREFIX: u64 = 0xfe80 << 48;

pub(super) fn fill_ops<P: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.query_port = Some(query::<P>);
    ops.modify_port = Some(modify::<P>);
    ops.get_port_immutable = Some(immutable::<P>);
    ops.get_link_layer = Some(link_layer);
    ops.query_pkey = Some(query_pkey);
}

/// Returns the logical and the physical state of a port on `parent`.
fn link_state(
    parent: &net::Device,
    is_disabled: bool,
) -> (bindings::ib_port_state, bindings::ib_port_phys_state) {
    let physical = match (parent.is_running(), parent.has_carrier() && !is_disabled) {
        (true, true) => {
            return (
                bindings::ib_port_state_IB_PORT_ACTIVE,
                bindings::ib_port_phys_state_IB_PORT_PHYS_STATE_LINK_UP,
            )
        }
        (true, false) => bindings::ib_port_phys_state_IB_PORT_PHYS_STATE_POLLING,
        (false, _) => bindings::ib_port_phys_state_IB_PORT_PHYS_STATE_DISABLED,
    };
    (bindings::ib_port_state_IB_PORT_DOWN, physical)
}

/// # Safety
///
/// Only `ib_core` may call this, as `query_port` of a device of `P`.
unsafe extern "C" fn query<P: Provider>(
    device: *mut bindings::ib_device,
    _: u32,
    out: *mut bindings::ib_port_attr,
) -> c_int {
    from_result(|| {
        // SAFETY: The device is live, and the look-up returns null or a reference.
        let (device_state, parent) = unsafe {
            (
                state::<P>(device),
                net::Device::from_held(bindings::ib_device_get_netdev(device, PORT)),
            )
        };
        let parent = parent.ok_or(ENODEV)?;
        let status = device_state.provider.port();
        let (logical, physical) = link_state(&parent, status.is_disabled);
        let saturated = |count: u64| count.min(u16::MAX.into()) as u32;
        let mut attr = bindings::ib_port_attr {
            state: logical,
            phys_state: physical as u8,
            subnet_prefix: SUBNET_PREFIX,
            max_mtu: Mtu::B4096 as u32,
            active_mtu: status.mtu as u32,
            gid_tbl_len: P::gid_table_len().into(),
            pkey_tbl_len: 1,
            max_vl_num: 1,
            active_speed: bindings::ib_port_speed_IB_SPEED_SDR as u16,
            active_width: bindings::ib_port_width_IB_WIDTH_1X as u8,
            max_msg_sz: P::LIMITS.message_len,
            port_cap_flags: device_state.port_capabilities.load(Relaxed),
            bad_pkey_cntr: saturated(status.pkey_violations),
            qkey_viol_cntr: saturated(status.qkey_violations),
            ..Default::default()
        };
        // SAFETY: The device is live, and the results are writable.
        unsafe {
            // For a parent that has no speed to tell, `ib_core` would log a line each time.
            if bindings::netdev_tells_speed(parent.as_raw()) {
                let (speed, width) = (&mut attr.active_speed, &mut attr.active_width);
                to_result(bindings::ib_get_eth_speed(device, PORT, speed, width))?;
            }
            out.write(attr);
        }
        Ok(0)
    })
}

/// # Safety
///
/// Only `ib_core` may call this, as `modify_port` of a device of `P`.
unsafe extern "C" fn modify<P: Provider>(
    device: *mut bindings::ib_device,
    _: u32,
    mask: c_int,
    change: *mut bindings::ib_port_modify,
) -> c_int {
    // SAFETY: The device is live, and the change is valid for the call.
    let (device, change) = unsafe { (state::<P>(device), &*change) };
    match mask as u32 {
        0 => (),
        bindings::ib_port_modify_flags_IB_PORT_RESET_QKEY_CNTR => {
            device.provider.reset_qkey_violations()
        }
        _ => return EOPNOTSUPP.to_errno(),
    }
    let changed = |old: u32| (old | change.set_port_cap_mask) & !change.clr_port_cap_mask;
    let mut old = device.port_capabilities.load(Relaxed);
    while let Err(current) = device.port_capabilities.cmpxchg(old, changed(old), Relaxed) {
        old = current;
    }
    0
}

/// # Safety
///
/// Only `ib_core` may call this, as `get_port_immutable`.
unsafe extern "C" fn immutable<P: Provider>(
    _: *mut bindings::ib_device,
    _: u32,
    out: *mut bindings::ib_port_immutable,
) -> c_int {
    let immutable = bindings::ib_port_immutable {
        pkey_tbl_len: 1,
        gid_tbl_len: P::gid_table_len().into(),
        core_cap_flags: bindings::RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP,
        max_mad_size: bindings::IB_MGMT_MAD_SIZE,
    };
    // SAFETY: The result is writable.
    unsafe { out.write(immutable) };
    0
}

extern "C" fn link_layer(_: *mut bindings::ib_device, _: u32) -> bindings::rdma_link_layer {
    bindings::rdma_link_layer_IB_LINK_LAYER_ETHERNET
}

/// # Safety
///
/// Only `ib_core` may call this, as `query_pkey`.
unsafe extern "C" fn query_pkey(
    _: *mut bindings::ib_device,
    _: u32,
    index: u16,
    out: *mut u16,
) -> c_int {
    if index != 0 {
        return crate::invalid!("the index of the P_Key is {index}, but there is only 0")
            .to_errno();
    }
    // SAFETY: The result is writable.
    unsafe { out.write(DEFAULT_PKEY) };
    0
}
