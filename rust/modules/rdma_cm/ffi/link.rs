// SPDX-License-Identifier: GPL-2.0

//! The link-layer side of a connection's addresses.
//!
//! C header: `include/rdma/ib_addr.h`

use core::{
    net::SocketAddr,
    ptr, //
};

use kernel::{
    error::to_result,
    prelude::*,
    sync::aref::ARef, //
};
use net::{
    device::LinkAddress,
    Namespace, //
};
use rdma::Gid;

use crate::ffi::bindings;

/// The interface that a connection uses, and the link-layer addresses of both ends.
///
/// # Invariants
///
/// Both pointers of the inner value are null.
#[derive(Clone, Copy, Default)]
pub struct Link(pub(super) bindings::rdma_dev_addr);

// SAFETY: By the type invariant this is plain data.
unsafe impl Send for Link {}
// SAFETY: By the type invariant this is plain data.
unsafe impl Sync for Link {}

/// Where an InfiniBand link-layer address has its GID. A queue pair number comes first.
const IB_GID_OFFSET: usize = 4;

impl Link {
    pub(super) fn from_raw(raw: bindings::rdma_dev_addr) -> Self {
        // INVARIANT: Both pointers are cleared.
        Self(bindings::rdma_dev_addr {
            net: ptr::null_mut(),
            sgid_attr: ptr::null(),
            ..raw
        })
    }

    /// A link that starts at a network device.
    #[inline]
    pub fn of_device(device: &net::Device) -> Self {
        let mut link = Self::default();
        // SAFETY: Both arguments are alive. The function sets no pointer.
        unsafe { bindings::rdma_copy_src_l2_addr(&mut link.0, device.as_raw()) };
        link
    }

    /// A link that starts at the interface with the index `scope`, or if that is zero, at the
    /// one that owns `address`.
    pub fn of_local_address(
        namespace: &Namespace,
        address: SocketAddr,
        scope: u32,
    ) -> Result<Self> {
        let address = net::address::to_storage(address);
        let mut raw = bindings::rdma_dev_addr {
            net: namespace.as_raw(),
            bound_dev_if: scope as c_int,
            ..Default::default()
        };
        // SAFETY: The address is complete, and the namespace is alive for the call.
        to_result(unsafe { bindings::rdma_translate_ip((&raw const address).cast(), &mut raw) })?;
        Ok(Self::from_raw(raw))
    }

    /// A link without a network device that starts at an InfiniBand port.
    pub fn of_ib_port(gid: Gid, pkey: u16) -> Self {
        Self::of_port(bindings::ARPHRD_INFINIBAND, gid, pkey)
    }

    /// A link without a network device that starts at an Ethernet port.
    pub fn of_ethernet_port(gid: Gid, pkey: u16) -> Self {
        Self::of_port(bindings::ARPHRD_ETHER, gid, pkey)
    }

    fn of_port(hardware: u32, gid: Gid, pkey: u16) -> Self {
        let mut link = Self::default();
        link.0.dev_type = hardware as u16;
        link.0.src_dev_addr = link.encode(gid);
        link.set_pkey(pkey);
        link
    }

    /// The index of the interface, or zero.
    pub fn interface(&self) -> c_int {
        self.0.bound_dev_if
    }

    /// Confines the link to an interface.
    pub fn set_interface(&mut self, index: u32) {
        self.0.bound_dev_if = index as c_int;
    }

    /// The network device of [`Self::interface`].
    #[inline]
    pub fn device(&self, namespace: &Namespace) -> Result<ARef<net::Device>> {
        net::Device::by_index(namespace, self.interface()).ok_or(ENODEV)
    }

    /// Whether the link layer is InfiniBand.
    pub fn is_infiniband(&self) -> bool {
        u32::from(self.0.dev_type) == bindings::ARPHRD_INFINIBAND
    }

    /// Whether the link layer is Ethernet.
    pub fn is_ethernet(&self) -> bool {
        u32::from(self.0.dev_type) == bindings::ARPHRD_ETHER
    }

    /// Whether an IP router is on the way.
    pub fn is_routed(&self) -> bool {
        matches!(
            self.0.network,
            bindings::rdma_network_type_RDMA_NETWORK_IPV4
                | bindings::rdma_network_type_RDMA_NETWORK_IPV6
        )
    }

    /// The hop limit of the route.
    pub fn hop_limit(&self) -> u8 {
        self.0.hoplimit as u8
    }

    /// The partition, on InfiniBand.
    pub fn pkey(&self) -> u16 {
        u16::from_be_bytes([self.0.broadcast[8], self.0.broadcast[9]])
    }

    /// Sets the partition.
    pub fn set_pkey(&mut self, pkey: u16) {
        [self.0.broadcast[8], self.0.broadcast[9]] = pkey.to_be_bytes();
    }

    /// The GID in the local link-layer address.
    pub fn source_gid(&self) -> Gid {
        self.decode(&self.0.src_dev_addr)
    }

    /// The GID in the peer's link-layer address.
    pub fn destination_gid(&self) -> Gid {
        self.decode(&self.0.dst_dev_addr)
    }

    /// Sets the GID in the peer's link-layer address.
    #[inline]
    pub fn set_destination_gid(&mut self, gid: Gid) {
        self.0.dst_dev_addr = self.encode(gid);
    }

    /// The GID of the broadcast group, on InfiniBand.
    pub fn broadcast_gid(&self) -> Gid {
        self.decode(&self.0.broadcast)
    }

    /// The Ethernet address of the next hop.
    pub fn destination_mac(&self) -> [u8; 6] {
        let [a, b, c, d, e, f, ..] = self.0.dst_dev_addr;
        [a, b, c, d, e, f]
    }

    /// Whether `address` is the local link-layer address.
    pub fn starts_at(&self, address: &LinkAddress) -> bool {
        self.0.src_dev_addr.starts_with(address.as_bytes())
    }

    fn gid_offset(&self) -> usize {
        if self.is_infiniband() {
            IB_GID_OFFSET
        } else {
            0
        }
    }

    fn decode(&self, address: &[u8; 32]) -> Gid {
        let gid = address
            .get(self.gid_offset()..)
            .and_then(<[u8]>::first_chunk);
        gid.copied().map(Gid).unwrap_or_default()
    }

    fn encode(&self, gid: Gid) -> [u8; 32] {
        let mut address = [0; 32];
        for (to, from) in address.iter_mut().skip(self.gid_offset()).zip(gid.0) {
            *to = from;
        }
        address
    }
}
