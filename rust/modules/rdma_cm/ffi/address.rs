// SPDX-License-Identifier: GPL-2.0

//! The addresses that an identifier binds and connects to.
//!
//! C headers: `include/rdma/ib.h`, `include/uapi/rdma/rdma_user_cm.h`

use core::net::{
    Ipv4Addr,
    Ipv6Addr,
    SocketAddr, //
};

use kernel::fmt;
use net::address::Storage;
use rdma::Gid;

use crate::ffi::bindings;

/// The kind of an [`Address`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    /// `AF_INET`.
    Ipv4,
    /// `AF_INET6`.
    Ipv6,
    /// `AF_IB`.
    Ib,
}

/// A native InfiniBand address, in host byte order.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct IbAddress {
    /// The port's GID.
    pub gid: Gid,
    /// The partition.
    pub pkey: u16,
    /// The traffic class and the flow label, laid out as in IPv6.
    pub flow_info: u32,
    /// The service ID.
    pub service_id: u64,
    /// The bits of the service ID that count.
    pub service_mask: u64,
    /// Carried along, but never interpreted.
    pub scope_id: u64,
}

/// One end of a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Address {
    /// An IP address and a port.
    Ip(SocketAddr),
    /// A GID and a service ID.
    Ib(IbAddress),
}

/// Shows the host alone.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        core::fmt::Display::fmt(&self.gid().to_ip(), f)
    }
}

impl Address {
    /// The address of a family that is all zeros.
    #[inline]
    pub fn unspecified(family: Family) -> Self {
        match family {
            Family::Ipv4 => Self::Ip((Ipv4Addr::UNSPECIFIED, 0).into()),
            Family::Ipv6 => Self::Ip((Ipv6Addr::UNSPECIFIED, 0).into()),
            Family::Ib => Self::Ib(IbAddress::default()),
        }
    }

    /// Reads a C socket address, unless it is of another family.
    ///
    /// # Safety
    ///
    /// `address` must be readable for as many bytes as its family implies.
    #[inline]
    pub unsafe fn read(address: *const bindings::sockaddr) -> Option<Self> {
        // SAFETY: Every socket address starts with its family.
        if u32::from(unsafe { address.cast::<u16>().read_unaligned() }) != bindings::AF_IB {
            // SAFETY: The requirements are the same.
            return unsafe { net::address::read(address) }.map(Self::Ip);
        }
        // SAFETY: The family says that this is what the caller vouched for.
        let ib = unsafe { address.cast::<bindings::sockaddr_ib>().read_unaligned() };
        Some(Self::Ib(IbAddress {
            // SAFETY: All members of the union are views of the same 16 bytes.
            gid: Gid(unsafe { ib.sib_addr.ib_u.uib_addr8 }),
            pkey: u16::from_be(ib.sib_pkey),
            flow_info: u32::from_be(ib.sib_flowinfo),
            service_id: u64::from_be(ib.sib_sid),
            service_mask: u64::from_be(ib.sib_sid_mask),
            scope_id: ib.sib_scope_id,
        }))
    }

    #[inline]
    pub(super) fn from_storage(storage: &Storage) -> Option<Self> {
        // SAFETY: The storage is large enough for any family.
        unsafe { Self::read(core::ptr::from_ref(storage).cast()) }
    }

    /// Writes the address, and zeros up to the size of the largest.
    ///
    /// # Safety
    ///
    /// `storage` must be writable.
    #[inline]
    pub(super) unsafe fn store(self, storage: *mut Storage) {
        const LEN: usize = size_of::<bindings::sockaddr_ib>();
        let address = self.to_storage();
        // SAFETY: Both are larger than any address, and the caller vouches for the pointer.
        unsafe {
            storage
                .cast::<u8>()
                .copy_from_nonoverlapping((&raw const address).cast(), LEN)
        };
    }

    #[inline(always)]
    pub(super) fn to_storage(self) -> Storage {
        let address = match self {
            Self::Ip(address) => return net::address::to_storage(address),
            Self::Ib(address) => address,
        };
        let mut storage = Storage::default();
        // SAFETY: The storage is zeroed, and large and aligned enough for any address.
        let ib = unsafe { &mut *(&raw mut storage).cast::<bindings::sockaddr_ib>() };
        ib.sib_family = bindings::AF_IB as u16;
        ib.sib_addr.ib_u.uib_addr8 = address.gid.0;
        ib.sib_pkey = address.pkey.to_be();
        ib.sib_flowinfo = address.flow_info.to_be();
        ib.sib_sid = address.service_id.to_be();
        ib.sib_sid_mask = address.service_mask.to_be();
        ib.sib_scope_id = address.scope_id;
        storage
    }

    /// The kind of the address.
    pub fn family(&self) -> Family {
        match self {
            Self::Ip(SocketAddr::V4(_)) => Family::Ipv4,
            Self::Ip(SocketAddr::V6(_)) => Family::Ipv6,
            Self::Ib(_) => Family::Ib,
        }
    }

    /// The port, or zero if none is named.
    #[inline]
    pub fn port(&self) -> u16 {
        match self {
            Self::Ip(address) => address.port(),
            Self::Ib(address) => (address.service_id & address.service_mask) as u16,
        }
    }

    /// The GID, in the form that RoCE gives to an IP address.
    #[inline]
    pub fn gid(&self) -> Gid {
        match self {
            Self::Ip(address) => address.ip().into(),
            Self::Ib(address) => address.gid,
        }
    }

    /// The traffic class and the flow label. IPv4 has neither.
    pub fn flow_info(&self) -> Option<u32> {
        match self {
            Self::Ip(SocketAddr::V4(_)) => None,
            Self::Ip(SocketAddr::V6(address)) => Some(address.flowinfo()),
            Self::Ib(address) => Some(address.flow_info),
        }
    }

    /// The interface of an IPv6 address that has a meaning only on one link; zero if it is
    /// missing.
    #[inline]
    pub fn link_scope(&self) -> Option<u32> {
        let Self::Ip(SocketAddr::V6(address)) = self else {
            return None;
        };
        let multicast = address.ip().segments()[0] & 0xff0f == 0xff02;
        (multicast || address.ip().is_unicast_link_local()).then_some(address.scope_id())
    }

    /// Whether the host part is zero.
    #[inline]
    pub fn is_unspecified(&self) -> bool {
        match self {
            Self::Ip(address) => address.ip().is_unspecified(),
            Self::Ib(address) => address.gid == Gid::default(),
        }
    }

    /// Whether the host part is a loopback address.
    #[inline]
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Ip(address) => address.ip().is_loopback(),
            Self::Ib(address) => Ipv6Addr::from(address.gid.0).is_loopback(),
        }
    }

    /// Whether the address may stand for any device: it is unspecified, or a loopback address.
    #[inline]
    pub fn is_wildcard(&self) -> bool {
        self.is_unspecified() || self.is_loopback()
    }

    /// The same address with the loopback host of its family.
    pub fn on_loopback(mut self) -> Self {
        match &mut self {
            Self::Ip(SocketAddr::V4(address)) => address.set_ip(Ipv4Addr::LOCALHOST),
            Self::Ip(SocketAddr::V6(address)) => address.set_ip(Ipv6Addr::LOCALHOST),
            Self::Ib(address) => address.gid = Gid(Ipv6Addr::LOCALHOST.octets()),
        }
        self
    }
}
