// SPDX-License-Identifier: GPL-2.0

//! The parts of `ib_core` that several RDMA modules use.
//!
//! Every value that crosses these interfaces is in host byte order, whatever its order in the C
//! struct.

pub mod ah;
pub mod c;
pub mod client;
#[cfg(CONFIG_CONFIGFS_FS)]
pub mod configfs;
pub mod device;
pub mod gid;
pub mod mtu;
pub mod path;
pub mod port_space;
pub mod qp;

pub use ah::AhAttr;
pub use device::{
    Device,
    Port, //
};
pub use gid::{
    Gid,
    GidEntry,
    GidType, //
};
pub use mtu::Mtu;
pub use path::{
    PathRec,
    PathType, //
};
pub use port_space::PortSpace;
pub use qp::{
    QpAttr,
    QpAttrMask,
    QpState,
    QpType, //
};

use rdma_bindings as bindings;
