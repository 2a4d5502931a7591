// SPDX-License-Identifier: GPL-2.0

//! A spinlock that disables interrupts.

use kernel::{
    bindings,
    prelude::*,
    sync::lock::{
        spinlock::SpinLockBackend,
        Backend,
        Guard,
        Lock, //
    }, //
};

// In interrupts.c.
extern "C" {
    fn backports_hold_interrupts();
    fn backports_release_interrupts();
}

/// Creates a [`SpinLockIrq`] initialiser with a lock class of its own.
#[macro_export]
macro_rules! new_spinlock_irq {
    ($inner:expr $(, $name:literal)? $(,)?) => {
        $crate::sync::SpinLockIrq::new(
            $inner, $crate::optional_name!($($name)?), $crate::static_lock_class!())
    };
}

/// A spinlock for data that interrupt handlers share.
pub type SpinLockIrq<T> = Lock<T, IrqBackend>;

/// The guard of a [`SpinLockIrq`].
pub type SpinLockIrqGuard<'a, T> = Guard<'a, T, IrqBackend>;

/// The [`Backend`] of [`SpinLockIrq`].
pub struct IrqBackend;

// SAFETY: `SpinLockBackend` does all the locking, and `relock` is the default, which locks.
unsafe impl Backend for IrqBackend {
    type State = bindings::spinlock_t;
    type GuardState = ();

    #[inline]
    unsafe fn init(ptr: *mut Self::State, name: *const c_char, key: *mut bindings::lock_class_key) {
        // SAFETY: The caller meets the same requirements.
        unsafe { SpinLockBackend::init(ptr, name, key) }
    }

    #[inline]
    unsafe fn lock(ptr: *mut Self::State) {
        // SAFETY: The caller meets the same requirements, and `unlock` ends the hold.
        unsafe {
            backports_hold_interrupts();
            SpinLockBackend::lock(ptr)
        }
    }

    #[inline]
    unsafe fn try_lock(ptr: *mut Self::State) -> Option<()> {
        // SAFETY: The caller meets the same requirements. The hold ends here or in `unlock`.
        unsafe {
            backports_hold_interrupts();
            let locked = SpinLockBackend::try_lock(ptr);
            if locked.is_none() {
                backports_release_interrupts();
            }
            locked
        }
    }

    #[inline]
    unsafe fn unlock(ptr: *mut Self::State, state: &()) {
        // SAFETY: The caller holds the lock, so this CPU has a hold.
        unsafe {
            SpinLockBackend::unlock(ptr, state);
            backports_release_interrupts()
        }
    }

    #[inline]
    unsafe fn assert_is_held(ptr: *mut Self::State) {
        // SAFETY: The caller meets the same requirements.
        unsafe { SpinLockBackend::assert_is_held(ptr) }
    }
}
