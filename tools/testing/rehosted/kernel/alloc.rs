// SPDX-License-Identifier: GPL-2.0

//! Allocations that fail on request.

use crate::prelude::*;
use std::{cell::Cell, slice};

pub struct Flags;

pub const GFP_KERNEL_ACCOUNT: Flags = Flags;

thread_local!(static UNTIL_FAILURE: Cell<Option<u8>> = const { Cell::new(None) });

/// Makes one allocation fail after `count` more, or none.
pub fn fail_after(count: Option<u8>) {
    UNTIL_FAILURE.set(count);
}

/// Tells whether the next allocation succeeds.
pub fn attempt() -> Result {
    let left = UNTIL_FAILURE.get();
    UNTIL_FAILURE.set(left.and_then(|left| left.checked_sub(1)));
    (left != Some(0)).then_some(()).ok_or(ENOMEM)
}

pub struct KVec<T>(Vec<T>);

impl<T> KVec<T> {
    pub fn with_capacity(capacity: usize, _: Flags) -> Result<Self> {
        attempt().map(|()| Self(Vec::with_capacity(capacity)))
    }

    pub fn push(&mut self, value: T, _: Flags) -> Result {
        attempt().map(|()| self.0.push(value))
    }
}

impl<'a, T> IntoIterator for &'a KVec<T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}
