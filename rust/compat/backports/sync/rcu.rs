// SPDX-License-Identifier: GPL-2.0

//! RCU.

pub use kernel::sync::rcu::*;

/// Waits for a grace period.
#[inline]
pub fn synchronize_rcu() {
    // SAFETY: The function has no requirements.
    unsafe { kernel::bindings::synchronize_rcu() }
}
