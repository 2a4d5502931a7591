// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use crate::{
    event::SrqEvents,
    post::ReceiveList,
    Pd,
    UserData, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// The size of a shared receive queue.
#[derive(Clone, Copy)]
pub struct Attributes {
    /// How many requests it has room for.
    pub requests: u32,
    /// How many buffers each may have.
    pub sges: u32,
    /// An event is raised once, when fewer requests than this are left.
    pub limit: u32,
}

/// A shared receive queue.
pub trait Operations: Send + Sync + Sized + 'static {
    /// Creates one of at least this size, which is within the device's limits.
    fn create(
        pd: Pd,
        size: Attributes,
        events: SrqEvents,
        user: Option<&UserData>,
    ) -> Result<Arc<Self>>;

    /// Returns its attributes.
    fn query(&self) -> Attributes;

    /// Changes its room, its limit or both, or nothing if it fails.
    fn modify(&self, requests: Option<u32>, limit: Option<u32>, user: Option<&UserData>) -> Result;

    /// Posts a kernel consumer's requests. Works in any context.
    fn post(&self, requests: &mut ReceiveList<'_>) -> Result;
}
