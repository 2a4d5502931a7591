// SPDX-License-Identifier: GPL-2.0

//! Functions and constants of the kernel's types, as traits for the prelude.
//!
//! A type's own item goes before that of a trait, so a function needs no probe.

use kernel::alloc::{
    AllocError,
    Allocator,
    Flags,
    Vec, //
};

/// `hrtimer_restart`, where it is a plain integer.
#[cfg(lacks_HRTIMER_NORESTART)]
pub trait TimerRestartExt {
    /// The timer is not started again.
    const HRTIMER_NORESTART: u32 = kernel::bindings::hrtimer_restart_HRTIMER_NORESTART;
}

#[cfg(lacks_HRTIMER_NORESTART)]
impl TimerRestartExt for u32 {}

/// More of [`Vec`].
pub trait VecExt: Sized {
    /// Makes a vector of `len` zeros.
    fn zeroed(len: usize, flags: Flags) -> Result<Self, AllocError>;
}

impl<A: Allocator> VecExt for Vec<u8, A> {
    #[inline]
    fn zeroed(len: usize, flags: Flags) -> Result<Self, AllocError> {
        Self::from_elem(0, len, flags)
    }
}
