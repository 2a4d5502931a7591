// SPDX-License-Identifier: GPL-2.0

//! Functions and constants of the kernel's types, as traits for the prelude.
//!
//! A type's own item goes before that of a trait, so a function needs no probe.

use kernel::{
    alloc::{
        AllocError,
        Allocator,
        Box,
        Flags,
        Vec, //
    },
    time::Delta, //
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

/// More of [`Box`].
pub trait BoxExt: Sized {
    /// Makes a box whose contents are all zeros.
    fn zeroed(flags: Flags) -> Result<Self, AllocError>;
}

impl<T: pin_init::Zeroable, A: Allocator + 'static> BoxExt for Box<T, A> {
    #[inline]
    fn zeroed(flags: Flags) -> Result<Self, AllocError> {
        use pin_init::InPlaceWrite;
        let Ok(this) = Self::new_uninit(flags)?.write_init(pin_init::init_zeroed());
        Ok(this)
    }
}

/// More of [`Delta`].
pub trait DeltaExt {
    /// Rounds up to whole microseconds, so that a timer is never early.
    fn from_nanos(nanos: i64) -> Self;
}

impl DeltaExt for Delta {
    #[inline]
    fn from_nanos(nanos: i64) -> Self {
        Self::from_micros(nanos.saturating_add(999).div_euclid(1000))
    }
}
