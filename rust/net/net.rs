// SPDX-License-Identifier: GPL-2.0

//! Abstractions over the network stack.

pub mod address;
pub mod device;
mod namespace;
pub mod neighbour;
pub mod notifier;

pub use device::Device;
pub use namespace::{
    Namespace,
    NamespaceId, //
};
