// SPDX-License-Identifier: GPL-2.0

//! Abstractions for a software RoCE device on `ib_core`.
//!
//! A driver implements [`Provider`] for its device and an `Operations` trait for each kind of
//! object, and creates a [`Registration`]. Objects are reference-counted, so they may outlive
//! their C halves; whatever leads back to C is revoked when those go.
//!
//! The files at the top hold the types and traits that a driver sees. The callbacks that lead from
//! `ib_core` to those traits are in `ops/`, and only [`Registration`] names them.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

use rdma_bindings as bindings;

pub mod abi;
mod access;
pub mod ah;
mod area;
mod completion;
pub mod counter;
pub mod cq;
pub mod device;
pub mod event;
pub mod explain;
mod link;
pub mod memory;
pub mod mr;
pub mod mw;
mod object;
mod ops;
mod pd;
pub mod post;
mod provider;
pub mod qp;
mod report;
mod request;
mod response;
pub mod srq;
#[cfg(CONFIG_RDMA_RUST_KUNIT_TEST)]
mod tests;
pub mod trace;
mod user_data;

pub use access::Access;
pub use completion::{
    Completion,
    Extra,
    Opcode,
    Sender,
    Status, //
};
pub use link::Registration;
pub use pd::Pd;
pub use provider::{
    Provider,
    Trusted, //
};
pub use report::Report;
pub use request::{
    Bind,
    Destination,
    FastRegistration,
    Operation,
    Remote,
    SendFlags,
    Sge, //
};
pub use user_data::UserData;
