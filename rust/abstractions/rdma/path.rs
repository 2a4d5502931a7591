// SPDX-License-Identifier: GPL-2.0

//! Path records.
//!
//! C header: [`include/rdma/ib_sa.h`](srctree/include/rdma/ib_sa.h)

use crate::{
    bindings,
    Gid,
    GidType, //
};

/// The link layer that a path is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum PathType {
    /// InfiniBand, with 16-bit LIDs.
    Ib = bindings::sa_path_rec_type_SA_PATH_REC_TYPE_IB,
    /// RoCE directly over Ethernet.
    RoceV1 = bindings::sa_path_rec_type_SA_PATH_REC_TYPE_ROCE_V1,
    /// RoCE over UDP.
    RoceV2 = bindings::sa_path_rec_type_SA_PATH_REC_TYPE_ROCE_V2,
    /// Omni-Path, with 32-bit LIDs.
    Opa = bindings::sa_path_rec_type_SA_PATH_REC_TYPE_OPA,
}

impl PathType {
    /// Tells whether this is either version of RoCE.
    #[inline]
    pub fn is_roce(self) -> bool {
        matches!(self, Self::RoceV1 | Self::RoceV2)
    }

    /// Returns the type of the GIDs at the ends of such a path.
    #[inline]
    pub fn gid_type(self) -> GidType {
        match self {
            Self::Ib | Self::Opa => GidType::Ib,
            Self::RoceV1 => GidType::RoceV1,
            Self::RoceV2 => GidType::RoceV2,
        }
    }
}

impl From<GidType> for PathType {
    #[inline]
    fn from(kind: GidType) -> Self {
        match kind {
            GidType::Ib => Self::Ib,
            GidType::RoceV1 => Self::RoceV1,
            GidType::RoceV2 => Self::RoceV2,
        }
    }
}

/// The route between two ports, with its properties.
///
/// # Invariants
///
/// The member of the inner union that `rec_type` selects is initialised.
///
/// # Examples
///
/// ```
/// use core::net::{IpAddr, Ipv4Addr};
/// use rdma::{Mtu, PathRec, PathType};
///
/// let peer = IpAddr::from(Ipv4Addr::new(10, 0, 0, 2));
/// let mut path = PathRec::new(PathType::RoceV2);
/// path.set_dgid(peer.into());
/// path.set_mtu(Mtu::B1024 as u8);
/// assert_eq!(path.dgid().to_ip(), peer);
/// ```
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct PathRec(bindings::sa_path_rec);

/// Defines accessors for integer fields, which C keeps in network byte order.
macro_rules! fields {
    ($($what:literal $field:ident, $set:ident: $type:ty;)*) => {$(
        #[doc = concat!("Returns ", $what, ".")]
        #[inline]
        pub fn $field(&self) -> $type {
            <$type>::from_be(self.0.$field)
        }

        #[doc = concat!("Sets ", $what, ".")]
        #[inline]
        pub fn $set(&mut self, value: $type) {
            self.0.$field = value.to_be();
        }
    )*};
}

impl PathRec {
    /// Creates a record that is zero but for its type.
    #[inline]
    pub fn new(kind: PathType) -> Self {
        // INVARIANT: The default is all zeros.
        Self(bindings::sa_path_rec {
            rec_type: kind as u32,
            ..Default::default()
        })
    }

    /// Borrows a record from C, or returns [`None`] for a null pointer.
    ///
    /// # Safety
    ///
    /// `path` must be null or meet the type's invariants, and not change during `'a`.
    #[inline]
    pub unsafe fn from_raw<'a>(path: *const bindings::sa_path_rec) -> Option<&'a Self> {
        // SAFETY: `Self` is transparent, and the caller vouches for the pointee.
        unsafe { path.cast::<Self>().as_ref() }
    }

    /// Returns the C value.
    #[inline]
    pub fn as_raw(&self) -> &bindings::sa_path_rec {
        &self.0
    }

    /// Returns a pointer through which C may change the record, keeping the invariants.
    #[inline]
    pub fn as_raw_mut(&mut self) -> *mut bindings::sa_path_rec {
        &mut self.0
    }

    /// Returns the link layer.
    #[inline]
    pub fn kind(&self) -> PathType {
        [PathType::RoceV2, PathType::RoceV1, PathType::Opa]
            .into_iter()
            .find(|&kind| kind as u32 == self.0.rec_type)
            .unwrap_or(PathType::Ib)
    }

    fields! {
        "the service ID" service_id, set_service_id: u64;
        "the flow label" flow_label, set_flow_label: u32;
        "the hop limit" hop_limit, set_hop_limit: u8;
        "the traffic class" traffic_class, set_traffic_class: u8;
        "the partition key" pkey, set_pkey: u16;
        "the service level" sl, set_sl: u8;
        "the code of the [`Mtu`](crate::Mtu), which need not be a valid one" mtu, set_mtu: u8;
        "the code of the rate" rate, set_rate: u8;
        "the packet lifetime, as x in 4.096 µs × 2^x" packet_life_time, set_packet_life_time: u8;
    }

    /// Marks the path as reversible, and its MTU, rate and packet lifetime as exact.
    #[inline]
    pub fn set_exact_and_reversible(&mut self) {
        let exactly = bindings::ib_sa_selector_IB_SA_EQ as u8;
        self.0.reversible = 1;
        self.0.mtu_selector = exactly;
        self.0.rate_selector = exactly;
        self.0.packet_life_time_selector = exactly;
    }

    /// Returns the source GID.
    #[inline]
    pub fn sgid(&self) -> Gid {
        Gid::from_raw(&self.0.sgid)
    }

    /// Sets the source GID.
    #[inline]
    pub fn set_sgid(&mut self, gid: Gid) {
        self.0.sgid = gid.to_raw();
    }

    /// Returns the destination GID.
    #[inline]
    pub fn dgid(&self) -> Gid {
        Gid::from_raw(&self.0.dgid)
    }

    /// Sets the destination GID.
    #[inline]
    pub fn set_dgid(&mut self, gid: Gid) {
        self.0.dgid = gid.to_raw();
    }

    /// Returns the source LID, which is zero for RoCE.
    #[inline]
    pub fn slid(&self) -> u32 {
        // SAFETY: The callee only reads the member that the type selects.
        u32::from_be(unsafe { bindings::sa_path_get_slid((&raw const self.0).cast_mut()) })
    }

    /// Returns the destination LID, which is zero for RoCE.
    #[inline]
    pub fn dlid(&self) -> u32 {
        // SAFETY: The callee only reads the member that the type selects.
        u32::from_be(unsafe { bindings::sa_path_get_dlid((&raw const self.0).cast_mut()) })
    }

    /// Sets the LIDs, unless the path is for RoCE.
    #[inline]
    pub fn set_lids(&mut self, slid: u32, dlid: u32) {
        let link = &mut self.0.__bindgen_anon_1;
        match self.0.rec_type {
            bindings::sa_path_rec_type_SA_PATH_REC_TYPE_IB => {
                link.ib.slid = (slid as u16).to_be();
                link.ib.dlid = (dlid as u16).to_be();
            }
            bindings::sa_path_rec_type_SA_PATH_REC_TYPE_OPA => {
                link.opa.slid = slid.to_be();
                link.opa.dlid = dlid.to_be();
            }
            _ => {}
        }
    }

    /// Sets the destination's Ethernet address, if the path is for RoCE.
    ///
    /// Unless the route is `resolved`, [`AhAttr::from_path`](crate::AhAttr::from_path) looks it up.
    #[inline]
    pub fn set_dmac(&mut self, dmac: [u8; 6], resolved: bool) {
        if self.kind().is_roce() {
            self.0.__bindgen_anon_1.roce = bindings::sa_path_rec_roce {
                route_resolved: resolved,
                dmac,
            };
        }
    }
}
