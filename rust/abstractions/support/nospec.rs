// SPDX-License-Identifier: GPL-2.0

//! Indexing with numbers that a program or a peer chooses.
//!
//! A processor may run past a bounds check before it knows the outcome, and what it then loads
//! leaves traces in the cache. These functions keep the index in bounds on that path too.
//!
//! C header: `include/linux/nospec.h`

use crate::bindings;

/// Returns `index` if it is below `len`. Even under speculation, the result is that or zero.
#[inline]
pub fn index(index: usize, len: usize) -> Option<usize> {
    // SAFETY: The function only computes.
    (index < len).then(|| unsafe { bindings::array_index_nospec(index, len) })
}

/// Like [`slice::get`], for an untrusted `position`.
///
/// # Examples
///
/// ```
/// use support::nospec;
///
/// const COMMANDS: [&str; 2] = ["open", "close"];
///
/// assert_eq!(nospec::get(&COMMANDS, 1), Some(&"close"));
/// assert_eq!(nospec::get(&COMMANDS, 2), None);
/// ```
#[inline]
pub fn get<T>(slice: &[T], position: usize) -> Option<&T> {
    slice.get(index(position, slice.len())?)
}

/// Like [`slice::get_mut`], for an untrusted `position`.
#[inline]
pub fn get_mut<T>(slice: &mut [T], position: usize) -> Option<&mut T> {
    slice.get_mut(index(position, slice.len())?)
}
