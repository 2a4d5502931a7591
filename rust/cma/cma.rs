// SPDX-License-Identifier: GPL-2.0

//! Abstractions for everything that the RDMA connection manager stands on.
//!
//! Upwards, [`Record`] is the C identifier that consumers hold. Downwards, [`ib`] and [`iw`] are
//! the two transport connection managers, [`lookup`] and [`sa`] find the way to a peer, and
//! [`port`] and [`ip`] answer questions about RDMA and network devices.

pub mod address;
#[cfg(CONFIG_INFINIBAND_ADDR_TRANS_CONFIGFS)]
pub mod configfs;
pub mod event;
pub mod ib;
pub mod ip;
pub mod iw;
pub mod link;
pub mod lookup;
pub mod port;
pub mod record;
pub mod sa;
pub mod singleton;
#[cfg(CONFIG_RDMA_RUST_KUNIT_TEST)]
mod tests;
pub mod trace;

pub use address::{
    Address,
    Family,
    IbAddress,
    PortSpace, //
};
pub use event::{
    ConnParam,
    Ece,
    Event,
    EventKind, //
};
pub use link::Link;
pub use record::Record;

use kernel::prelude::*;
use rdma_bindings as bindings;

/// Whether the calling task may bind to `port`. The lowest ports need `CAP_NET_BIND_SERVICE`.
pub fn may_bind(port: u16) -> bool {
    // SAFETY: The function has no requirements.
    let privileged = || unsafe { bindings::capable(bindings::CAP_NET_BIND_SERVICE as c_int) };
    u32::from(port) >= bindings::PROT_SOCK || privileged()
}

/// Borrows bytes from C, where a null pointer stands for none.
///
/// # Safety
///
/// Unless it is null, `data` must point to `len` bytes that do not change during `'a`.
pub unsafe fn bytes<'a>(data: *const c_void, len: impl Into<usize>) -> &'a [u8] {
    if data.is_null() {
        return &[];
    }
    // SAFETY: The caller vouches for the bytes.
    unsafe { core::slice::from_raw_parts(data.cast(), len.into()) }
}

/// The inverse of [`bytes`], for the one-byte lengths of the connection managers.
fn raw_bytes(data: &[u8]) -> Result<(*const c_void, u8)> {
    match u8::try_from(data.len()) {
        Ok(0) => Ok((core::ptr::null(), 0)),
        Ok(len) => Ok((data.as_ptr().cast(), len)),
        Err(_) => Err(EINVAL),
    }
}
