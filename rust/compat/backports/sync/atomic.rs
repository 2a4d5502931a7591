// SPDX-License-Identifier: GPL-2.0

//! Atomic flags and pointers, and subtraction.

use core::{
    cell::UnsafeCell,
    ops::Deref, //
};
use kernel::sync::atomic::ordering::{
    AcquireOrRelaxed,
    Ordering,
    ReleaseOrRelaxed, //
};

pub use kernel::sync::atomic::*;

/// A flag.
pub type AtomicFlag = Atomic<bool>;

/// What an [`Atomic`] can hold.
///
/// # Safety
///
/// `Stored` must have the same size, alignment and valid values.
pub unsafe trait Word: Copy {
    /// What the kernel's operations take it for.
    type Stored: AtomicType + Sync;
}

macro_rules! plain_words {
    ($($type:ty)*) => {$(
        // SAFETY: It is the same type.
        unsafe impl Word for $type {
            type Stored = Self;
        }
    )*};
}
plain_words!(bool i32 u32 i64 u64 isize usize);

// SAFETY: A thin pointer is an address.
unsafe impl<T> Word for *mut T {
    type Stored = usize;
}

/// The kernel's atomic, which it dereferences to. Only the kernel crate could let that one hold
/// a pointer.
#[repr(transparent)]
pub struct Atomic<T>(UnsafeCell<T>);

// SAFETY: The value is a number or an address.
unsafe impl<T: Word> Send for Atomic<T> {}
// SAFETY: All access through a shared reference is atomic.
unsafe impl<T: Word> Sync for Atomic<T> {}

impl<T: Word> Deref for Atomic<T> {
    type Target = kernel::sync::atomic::Atomic<T::Stored>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        // SAFETY: The cell is valid as `Stored` by the contract of `Word`, and all access to it is
        // through this function.
        unsafe { Self::Target::from_ptr(self.0.get().cast()) }
    }
}

impl<T: Word> Atomic<T> {
    /// Creates one.
    #[inline]
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// Treats `place` as an atomic.
    ///
    /// # Safety
    ///
    /// For `'a`, `place` must be aligned, valid for reads and writes, and free of data races.
    #[inline]
    pub unsafe fn from_ptr<'a>(place: *mut T) -> &'a Self {
        // SAFETY: The type is transparent, and the caller guarantees the rest.
        unsafe { &*place.cast() }
    }
}

macro_rules! subtraction {
    ($($type:ty)*) => {$(
        impl Atomic<$type> {
            /// Subtracts `amount`, and returns the former value.
            #[inline]
            pub fn fetch_sub(&self, amount: $type, order: impl Ordering) -> $type {
                self.fetch_add(amount.wrapping_neg(), order)
            }
        }
    )*};
}
subtraction!(u32 u64 usize);

impl<T> Atomic<*mut T> {
    /// Returns the pointer.
    #[inline]
    pub fn load(&self, order: impl AcquireOrRelaxed) -> *mut T {
        (**self).load(order) as *mut T
    }

    /// Replaces the pointer.
    #[inline]
    pub fn store(&self, pointer: *mut T, order: impl ReleaseOrRelaxed) {
        (**self).store(pointer as usize, order)
    }

    /// Replaces the pointer if it is `old`. Either way, returns what it was.
    #[inline]
    pub fn cmpxchg(
        &self,
        old: *mut T,
        new: *mut T,
        order: impl Ordering,
    ) -> Result<*mut T, *mut T> {
        let pointer = |address| address as *mut T;
        let result = (**self).cmpxchg(old as usize, new as usize, order);
        result.map(pointer).map_err(pointer)
    }
}

/// Reads the pointer in `place`.
///
/// # Safety
///
/// As for [`Atomic::from_ptr`], during the call.
#[inline]
pub unsafe fn atomic_load<T>(place: *mut *mut T, order: impl AcquireOrRelaxed) -> *mut T {
    // SAFETY: The caller meets the same requirements.
    unsafe { Atomic::from_ptr(place) }.load(order)
}

/// Writes `pointer` to `place`.
///
/// # Safety
///
/// As for [`Atomic::from_ptr`], during the call.
#[inline]
pub unsafe fn atomic_store<T>(place: *mut *mut T, pointer: *mut T, order: impl ReleaseOrRelaxed) {
    // SAFETY: The caller meets the same requirements.
    unsafe { Atomic::from_ptr(place) }.store(pointer, order)
}
