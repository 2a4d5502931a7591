// SPDX-License-Identifier: GPL-2.0

//! The C interfaces on either side of `rdma_ucm`, and all of its unsafe code.
//!
//! [`id`] is the consumer side of `rdma_cm`. [`uapi`] and [`reply`] are what crosses the system
//! call boundary. The other modules make the device file and its surroundings.

pub mod address;
pub mod discovery;
pub mod explain;
pub mod id;
pub mod ida;
pub mod misc;
pub mod reply;
pub mod sysctl;
#[cfg(CONFIG_RDMA_RUST_KUNIT_TEST)]
mod tests;
pub mod uapi;

use rdma_bindings as bindings;
