// SPDX-License-Identifier: GPL-2.0

//! The InfiniBand transport of one queue pair: RC, UC and UD.
//!
//! A [`Qp`] decides what to send, what to complete and when to be woken. Its [`Host`] owns the
//! queues, the memory and the link, and passes in the time. The engine allocates nothing and never
//! touches a payload.
//!
//! The host calls [`Qp::handle_packet`] for each [`Run`] of a received batch, and [`Qp::poll`]
//! after a batch, a doorbell, a change of state, the end of a [`Fault::Later`], and at
//! [`Qp::deadline`].
//!
//! "IBA" in a comment names a section or a compliance statement of the InfiniBand Architecture
//! Specification, as the kernel's C drivers cite it.

// Kbuild sets `no_std` as well.
#![allow(unused_attributes, clippy::duplicated_attributes)]
#![no_std]
#![forbid(unsafe_code)]

mod cause;
mod context;
mod counter;
mod host;
mod qp;
mod reply;
mod requester;
mod responder;
mod run;
mod sequence;
mod settings;
mod snapshot;
mod time;
mod work;

pub use cause::{
    Cause,
    Culprit, //
};
pub use counter::Counter;
pub use host::{
    Event,
    Fault,
    Host,
    OooQueue,
    Refusal, //
};
pub use qp::{
    Poll,
    Qp,
    State, //
};
pub use reply::Reply;
pub use run::{
    Run,
    Source, //
};
pub use settings::{
    Access,
    Attributes,
    Config,
    Mtu, //
};
pub use snapshot::{
    Snapshot,
    Wait, //
};
pub use time::{
    Duration,
    Instant, //
};
pub use work::{
    Received,
    ReceivedKind,
    Remote,
    SendOp,
    SendSlot,
    SendWr,
    Status,
    GRH_LEN,
    MAX_MESSAGE_LEN, //
};
