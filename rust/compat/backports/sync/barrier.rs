// SPDX-License-Identifier: GPL-2.0

//! Barriers that take their kind as an argument.

use kernel::sync::barrier;

pub use kernel::sync::atomic::Full;

/// Orders stores before later stores.
pub struct Write;

/// A kind of barrier.
pub trait Kind {
    /// The kernel's function for it.
    const BARRIER: fn();
}

impl Kind for Full {
    const BARRIER: fn() = barrier::smp_mb;
}

impl Kind for Write {
    const BARRIER: fn() = barrier::smp_wmb;
}

/// Orders this CPU's accesses as other CPUs see them.
#[inline]
pub fn smp_mb<K: Kind>(_: K) {
    K::BARRIER()
}
