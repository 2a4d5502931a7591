// SPDX-License-Identifier: GPL-2.0

//! How RDMA devices, their GIDs and network devices belong together.
//!
//! C headers: `include/rdma/ib_cache.h`, `drivers/infiniband/core/core_priv.h`

use core::{
    net::SocketAddr,
    ptr, //
};

use kernel::{
    prelude::*,
    sync::aref::ARef, //
};
use net::Namespace;
use rdma::{
    Device,
    Gid,
    GidEntry,
    GidType,
    Mtu,
    PathRec,
    PathType,
    Port, //
};

use crate::ffi::bindings;

/// The kinds of device that an identifier can be restricted to.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum NodeFilter {
    /// All devices.
    #[default]
    Any,
    /// InfiniBand and RoCE adapters.
    ChannelAdapter,
    /// iWARP adapters.
    Rnic,
}

impl NodeFilter {
    /// Converts an `RDMA_NODE_*` value.
    pub fn from_raw(node_type: u8) -> Option<Self> {
        match u32::from(node_type) {
            bindings::RDMA_NODE_UNSPECIFIED => Some(Self::Any),
            bindings::RDMA_NODE_IB_CA => Some(Self::ChannelAdapter),
            bindings::RDMA_NODE_RNIC => Some(Self::Rnic),
            _ => None,
        }
    }

    /// Whether `device` is of this kind.
    pub fn admits(self, device: &Device) -> bool {
        self == Self::Any || Self::from_raw(device.node_type()) == Some(self)
    }
}

/// Whether the programs of a namespace may use the device.
#[inline]
pub fn is_visible(device: &Device, namespace: &Namespace) -> bool {
    // SAFETY: Both are alive.
    unsafe { bindings::rdma_dev_access_netns(device.as_raw(), namespace.as_raw()) }
}

/// Whether the port's GID table can hold entries of this type.
pub fn supports(port: Port<'_>, kind: GidType) -> bool {
    // SAFETY: The port exists.
    let kinds =
        unsafe { bindings::roce_gid_type_mask_support(port.device().as_raw(), port.number()) };
    kinds & (1 << kind as u32) != 0
}

/// Looks for a GID on a port. With a `device`, only among the GIDs of that network device.
#[inline]
pub fn find_gid(
    port: Port<'_>,
    gid: Gid,
    kind: GidType,
    device: Option<&net::Device>,
) -> Result<ARef<GidEntry>> {
    // SAFETY: All arguments are alive, and the result is a new reference or an error pointer.
    unsafe {
        GidEntry::search(port.device(), || {
            bindings::rdma_find_gid_by_port(
                port.device().as_raw(),
                &gid.to_raw(),
                kind as u32,
                port.number(),
                device.map_or(ptr::null_mut(), net::Device::as_raw),
            )
        })
    }
}

fn parent(port: Port<'_>) -> Option<ARef<net::Device>> {
    // SAFETY: The port exists, and the result is null or a new reference.
    unsafe {
        net::Device::from_held(bindings::ib_device_get_netdev(
            port.device().as_raw(),
            port.number(),
        ))
    }
}

/// Whether the port is on `device`, or on a network device beneath that.
pub fn is_beneath(port: Port<'_>, device: &net::Device) -> bool {
    let parent = parent(port);
    let is_parent = |lower: &net::Device| (parent.as_deref() == Some(lower)).then_some(());
    device.find_downwards(is_parent).is_some()
}

/// Whether the packets for the addresses of `device` reach this port of `rdma_rxe`.
///
/// `ib_core` gives those addresses to every port beneath `device`, but only the nearest gets the
/// packets.
pub fn is_nearest(port: Port<'_>, device: &net::Device) -> bool {
    let parent = parent(port);
    let verdict = device.find_downwards(|lower| match parent.as_deref() == Some(lower) {
        true => Some(true),
        false => has_software_roce(lower).then_some(false),
    });
    verdict.unwrap_or(false)
}

fn has_software_roce(parent: &net::Device) -> bool {
    let driver = bindings::rdma_driver_id_RDMA_DRIVER_RXE;
    // SAFETY: The look-up returns null or a reference, which is given up. Neither call sleeps.
    unsafe {
        let device = bindings::ib_device_get_by_netdev(parent.as_raw(), driver);
        if !device.is_null() {
            bindings::ib_device_put(device);
        }
        !device.is_null()
    }
}

/// The IP over InfiniBand device on a port that has this partition, GID and address.
pub fn ipoib_device(
    port: Port<'_>,
    pkey: u16,
    gid: Option<Gid>,
    address: SocketAddr,
) -> Result<ARef<net::Device>> {
    let (gid, address) = (gid.map(Gid::to_raw), net::address::to_storage(address));
    // SAFETY: All arguments are alive, and the result is null or a new reference.
    unsafe {
        net::Device::from_held(bindings::ib_get_net_dev_by_params(
            port.device().as_raw(),
            port.number(),
            pkey,
            gid.as_ref().map_or(ptr::null(), ptr::from_ref),
            (&raw const address).cast(),
        ))
    }
    .ok_or(ENODEV)
}

/// The largest path MTU whose RoCE packets are no longer than `ip_mtu`.
#[inline]
pub fn roce_mtu(ip_mtu: u32) -> Option<Mtu> {
    // SAFETY: The function has no requirements.
    Mtu::from_raw(unsafe { bindings::iboe_get_mtu(ip_mtu.try_into().unwrap_or(c_int::MAX)) })
}

/// Turns any path into a RoCE path to a known next hop.
#[inline]
pub fn to_roce_path(mut path: PathRec, kind: GidType, next_hop: [u8; 6]) -> PathRec {
    // SAFETY: The pointer is to a local variable, whose union is initialised throughout.
    unsafe { (*path.as_raw_mut()).rec_type = PathType::from(kind) as u32 };
    path.set_dmac(next_hop, true);
    path
}
