// SPDX-License-Identifier: GPL-2.0

//! A software RoCE device with one port, on a network device.

mod limits;

pub use limits::Limits;

use crate::bindings;
use kernel::prelude::*;
use rdma::Mtu;

/// The number of the only port.
pub const PORT: u32 = 1;

/// rdma-core picks its provider by this, and `rdma_cm` knows it as a software device.
pub(crate) const DRIVER_ID: bindings::rdma_driver_id = bindings::rdma_driver_id_RDMA_DRIVER_RXE;

/// What a driver knows about its port.
pub struct PortStatus {
    /// The largest MTU that the parent carries.
    pub mtu: Mtu,
    /// The link is down, whatever the parent says.
    pub is_disabled: bool,
    /// Packets dropped for their partition.
    pub pkey_violations: u64,
    /// Datagrams dropped for their key.
    pub qkey_violations: u64,
}

/// What a consumer creates on a device.
#[derive(Clone, Copy)]
pub enum Resource {
    /// A program's context.
    Context,
    /// A protection domain.
    Pd,
    /// A completion queue.
    Cq,
    /// A shared receive queue.
    Srq,
    /// A queue pair.
    Qp,
    /// An address handle.
    Ah,
    /// A memory region.
    Mr,
    /// A memory window.
    Mw,
}

/// The name of a file under `hw_counters`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CounterName(bindings::rdma_stat_desc);

impl CounterName {
    /// Names a counter.
    pub const fn new(name: &'static CStr) -> Self {
        Self(bindings::rdma_stat_desc {
            name: kernel::str::as_char_ptr_in_const_context(name),
            flags: 0,
            priv_: core::ptr::null(),
        })
    }
}

/// What has crossed a port.
pub struct Traffic {
    /// Packets sent.
    pub sent_packets: u64,
    /// Bytes sent.
    pub sent_bytes: u64,
    /// Packets received.
    pub received_packets: u64,
    /// Bytes received.
    pub received_bytes: u64,
    /// Times that the link went down.
    pub link_downs: u64,
}

/// Starts to remove the device on `parent`, if there is one. It may be called under the RTNL lock.
pub fn unregister_later(parent: &net::Device) {
    // SAFETY: The look-up returns null or a registered device with a reference, which is dropped.
    unsafe {
        let device = bindings::ib_device_get_by_netdev(parent.as_raw(), DRIVER_ID);
        if !device.is_null() {
            bindings::ib_unregister_device_queued(device);
            bindings::ib_device_put(device);
        }
    }
}
