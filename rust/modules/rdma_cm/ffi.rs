// SPDX-License-Identifier: GPL-2.0

//! The C interfaces on either side of `rdma_cm`, and all of its unsafe code.
//!
//! Upwards, [`Record`] is the C identifier that consumers hold. Downwards, [`ib`] and [`iw`] are
//! the two transport connection managers, [`lookup`] and [`sa`] find the way to a peer, and
//! [`port`] and [`ip`] answer questions about RDMA and network devices.

pub mod address;
pub mod event;
mod exports;
pub mod ib;
pub mod ip;
pub mod iw;
pub mod link;
pub mod lookup;
pub mod port;
mod qp_update;
pub mod record;
pub mod sa;
#[cfg(CONFIG_RDMA_RUST_KUNIT_TEST)]
mod tests;
pub mod trace;

pub use address::{
    Address,
    Family,
    IbAddress, //
};
pub use event::{
    ConnParam,
    Ece,
    Event,
    EventKind, //
};
pub use link::Link;
pub use qp_update::QpUpdate;
pub use record::Record;

use kernel::prelude::*;
use rdma_bindings as bindings;

/// Whether the calling task may bind to `port`. The lowest ports need `CAP_NET_BIND_SERVICE`.
pub fn may_bind(port: u16) -> bool {
    // SAFETY: The function has no requirements.
    let privileged = || unsafe { bindings::capable(bindings::CAP_NET_BIND_SERVICE as c_int) };
    u32::from(port) >= bindings::PROT_SOCK || privileged()
}
