// SPDX-License-Identifier: GPL-2.0

//! The port's counters, for sysfs, netlink and performance management.
//!
//! C header: [`include/rdma/ib_pma.h`](srctree/include/rdma/ib_pma.h)

use super::state::state;
use crate::{
    bindings,
    device::{
        Traffic,
        PORT, //
    },
    Provider, //
};
use kernel::prelude::*;

/// How long `ib_core` may answer from its last reading, in milliseconds.
const LIFESPAN: c_ulong = bindings::RDMA_HW_STATS_DEFAULT_LIFESPAN as c_ulong;

/// The reserved bytes between a performance MAD's header and its attribute.
const ATTRIBUTE_OFFSET: usize = 40;

pub(super) fn fill_ops<P: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.alloc_hw_port_stats = Some(allocate::<P>);
    ops.get_hw_stats = Some(read::<P>);
    ops.process_mad = Some(answer::<P>);
}

pub(super) extern "C" fn allocate<P: Provider>(
    _: *mut bindings::ib_device,
    _: u32,
) -> *mut bindings::rdma_hw_stats {
    // SAFETY: The names are static, and their type is transparent.
    unsafe {
        bindings::rdma_alloc_hw_stats_struct(
            P::COUNTERS.as_ptr().cast(),
            P::COUNTERS.len() as c_int,
            LIFESPAN,
        )
    }
}

/// # Safety
///
/// Only `ib_core` may call this, as `get_hw_stats` of a device of `P`.
unsafe extern "C" fn read<P: Provider>(
    device: *mut bindings::ib_device,
    stats: *mut bindings::rdma_hw_stats,
    _: u32,
    _: c_int,
) -> c_int {
    // SAFETY: The device is live, and the structure comes from `allocate`.
    unsafe {
        let provider = &state::<P>(device).provider;
        fill::<P>(stats, |index| provider.counter(index));
    }
    P::COUNTERS.len() as c_int
}

/// # Safety
///
/// `stats` must come from [`allocate`], and be the caller's to write.
pub(super) unsafe fn fill<P: Provider>(
    stats: *mut bindings::rdma_hw_stats,
    read: impl Fn(usize) -> u64,
) {
    for index in 0..P::COUNTERS.len() {
        let value = read(index);
        // SAFETY: The structure has room for every counter.
        unsafe {
            (&raw mut (*stats).value)
                .cast::<u64>()
                .add(index)
                .write(value)
        };
    }
}

/// Data counters count words of four bytes, and all counters stick at their largest value.
fn short_counters(traffic: &Traffic) -> bindings::ib_pma_portcounters {
    let word = |count| u32::try_from(count).unwrap_or(u32::MAX).to_be();
    bindings::ib_pma_portcounters {
        port_select: PORT as u8,
        link_downed_counter: u8::try_from(traffic.link_downs).unwrap_or(u8::MAX),
        port_xmit_data: word(traffic.sent_bytes / 4),
        port_rcv_data: word(traffic.received_bytes / 4),
        port_xmit_packets: word(traffic.sent_packets),
        port_rcv_packets: word(traffic.received_packets),
        ..Default::default()
    }
}

fn long_counters(traffic: &Traffic) -> bindings::ib_pma_portcounters_ext {
    bindings::ib_pma_portcounters_ext {
        port_select: PORT as u8,
        port_xmit_data: (traffic.sent_bytes / 4).to_be(),
        port_rcv_data: (traffic.received_bytes / 4).to_be(),
        port_xmit_packets: traffic.sent_packets.to_be(),
        port_rcv_packets: traffic.received_packets.to_be(),
        ..Default::default()
    }
}

/// Answers the performance manager's queries, and leaves all other MADs to their agents.
///
/// # Safety
///
/// Only `ib_core` may call this, as `process_mad` of a device of `P`.
unsafe extern "C" fn answer<P: Provider>(
    device: *mut bindings::ib_device,
    _: c_int,
    _: u32,
    _: *const bindings::ib_wc,
    _: *const bindings::ib_grh,
    query: *const bindings::ib_mad,
    reply: *mut bindings::ib_mad,
    _: *mut usize,
    _: *mut u16,
) -> c_int {
    // SAFETY: The query is valid for the call.
    let mut header = unsafe { (*query).mad_hdr };
    if u32::from(header.mgmt_class) != bindings::IB_MGMT_CLASS_PERF_MGMT
        || u32::from(header.method) != bindings::IB_MGMT_METHOD_GET
    {
        return bindings::ib_mad_result_IB_MAD_RESULT_SUCCESS as c_int;
    }
    header.method = bindings::IB_MGMT_METHOD_GET_RESP as u8;
    // SAFETY: The device is live. The reply is writable, and each attribute fits behind the offset.
    unsafe {
        let traffic = state::<P>(device).provider.traffic();
        reply.write_bytes(0, 1);
        let attribute = (&raw mut (*reply).data).cast::<u8>().add(ATTRIBUTE_OFFSET);
        match u16::from_be(header.attr_id) {
            bindings::PMA_CLASS_PORT_INFO => {
                let info = bindings::ib_class_port_info {
                    base_version: header.base_version,
                    class_version: header.class_version,
                    capability_mask: bindings::PMA_CLASS_CAP_EXT_WIDTH,
                    ..Default::default()
                };
                attribute
                    .cast::<bindings::ib_class_port_info>()
                    .write_unaligned(info);
            }
            bindings::PMA_PORT_COUNTERS => attribute
                .cast::<bindings::ib_pma_portcounters>()
                .write_unaligned(short_counters(&traffic)),
            bindings::PMA_PORT_COUNTERS_EXT => attribute
                .cast::<bindings::ib_pma_portcounters_ext>()
                .write_unaligned(long_counters(&traffic)),
            _ => {
                header.status =
                    (bindings::IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB as u16).to_be()
            }
        }
        (*reply).mad_hdr = header;
    }
    (bindings::ib_mad_result_IB_MAD_RESULT_SUCCESS | bindings::ib_mad_result_IB_MAD_RESULT_REPLY)
        as c_int
}
