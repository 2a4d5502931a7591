// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::{
    event::CqEvents,
    Completion,
    UserData, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// Which completion the consumer wants to hear of. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notify {
    /// None.
    Never,
    /// The next that is solicited or has failed.
    Solicited,
    /// The next.
    Next,
}

/// A completion queue.
pub trait Operations: Send + Sync + Sized + 'static {
    /// Creates one with room for at least `entries`, which is within the device's limit.
    fn create(entries: u32, events: CqEvents, user: Option<&UserData>) -> Result<Arc<Self>>;

    /// Returns how many entries it has room for.
    fn capacity(&self) -> u32;

    /// Makes room for at least `entries` in a program's queue, keeping those that it holds.
    fn resize(&self, entries: u32, user: &UserData) -> Result;

    /// Hands up to `most` of a kernel consumer's entries to `take`. Works in any context.
    fn poll(&self, most: usize, take: impl FnMut(&Completion));

    /// Asks for an event, and returns how many entries are waiting. Works in any context.
    fn arm(&self, notify: Notify) -> u32;
}
