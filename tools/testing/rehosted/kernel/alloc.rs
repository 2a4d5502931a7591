// SPDX-License-Identifier: GPL-2.0

//! Allocations that fail on request.

use crate::prelude::*;
use std::{
    cell::Cell,
    ops::{Deref, DerefMut},
};

pub struct Flags;

pub const GFP_KERNEL_ACCOUNT: Flags = Flags;

thread_local!(static UNTIL_FAILURE: Cell<Option<u8>> = const { Cell::new(None) });

/// Makes one allocation fail after `count` more, or none.
pub fn fail_after(count: Option<u8>) {
    UNTIL_FAILURE.set(count);
}

/// Tells whether the next allocation succeeds.
pub fn attempt() -> Result {
    crate::sync::might_sleep();
    let left = UNTIL_FAILURE.get();
    UNTIL_FAILURE.set(left.and_then(|left| left.checked_sub(1)));
    (left != Some(0)).then_some(()).ok_or(ENOMEM)
}

pub struct KBox<T>(Box<T>);

impl<T: Zeroable> KBox<T> {
    pub fn zeroed(_: Flags) -> Result<Self> {
        // SAFETY: `T` is `Zeroable`.
        attempt().map(|()| Self(Box::new(unsafe { std::mem::zeroed() })))
    }
}

impl<T> Deref for KBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for KBox<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

#[derive(Default)]
pub struct KVec<T>(Vec<T>);

impl<T> KVec<T> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn push(&mut self, value: T, _: Flags) -> Result {
        attempt().map(|()| self.0.push(value))
    }
}

impl<T> Deref for KVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}
