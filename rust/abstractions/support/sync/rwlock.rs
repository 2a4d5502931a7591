// SPDX-License-Identifier: GPL-2.0

//! The kernel's spinning reader-writer lock.
//!
//! C header: [`include/linux/rwlock.h`](srctree/include/linux/rwlock.h)

use crate::bindings;
use core::cell::UnsafeCell;
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        LockClassKey, //
    },
    types::Opaque, //
};

/// Creates a [`RwLock`] initialiser with a lock class of its own.
#[macro_export]
macro_rules! new_rwlock {
    ($inner:expr $(, $name:literal)? $(,)?) => {
        $crate::sync::RwLock::new(
            $inner, ::kernel::optional_name!($($name)?), ::kernel::static_lock_class!())
    };
}

/// Data that softirqs read in parallel and that is seldom written.
///
/// Readers disable bottom halves, so the C lock lets them nest and pass a waiting writer. Those
/// that could starve it use [`RwLock::try_read`].
///
/// # Invariants
///
/// `lock` is initialised, and guards `data`.
///
/// # Examples
///
/// ```
/// use support::new_rwlock;
///
/// let key = KBox::pin_init(new_rwlock!(Some(7u32)), GFP_KERNEL)?;
/// assert!(key.read(|key| *key == Some(7)));
///
/// // No reader can still be using the key when this returns.
/// key.write(|key| *key = None);
/// assert_eq!(key.try_read(|key| *key), Some(None));
/// # Ok::<(), Error>(())
/// ```
#[pin_data]
pub struct RwLock<T> {
    #[pin]
    lock: Opaque<bindings::rwlock_t>,
    writers: Atomic<u32>,
    data: UnsafeCell<T>,
}

// SAFETY: The lock is tied to no thread.
unsafe impl<T: Send> Send for RwLock<T> {}
// SAFETY: Threads get `&T` together or `&mut T` alone.
unsafe impl<T: Send + Sync> Sync for RwLock<T> {}

impl<T> RwLock<T> {
    /// Creates a lock. See [`new_rwlock`].
    pub fn new(
        data: T,
        name: &'static CStr,
        key: Pin<&'static LockClassKey>,
    ) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes and pinned, and the name and key are static.
            lock <- Opaque::ffi_init(|slot| unsafe {
                bindings::init_rwlock(slot, name.as_char_ptr(), key.as_ptr())
            }),
            writers: Atomic::new(0),
            data: UnsafeCell::new(data),
        })
    }

    /// Like [`RwLock::read`], but does nothing if a writer has the lock or waits for it.
    #[inline]
    pub fn try_read<R>(&self, f: impl FnOnce(&T) -> R) -> Option<R> {
        (self.writers.load(Relaxed) == 0).then(|| self.read(f))
    }

    /// Runs `f` with shared access. Interrupts must be on.
    #[inline]
    pub fn read<R>(&self, f: impl FnOnce(&T) -> R) -> R {
        // SAFETY: The lock is initialised.
        unsafe { bindings::read_lock_bh(self.lock.get()) };
        // SAFETY: No writer holds the lock.
        let result = f(unsafe { &*self.data.get() });
        // SAFETY: The lock was taken above.
        unsafe { bindings::read_unlock_bh(self.lock.get()) };
        result
    }

    /// Runs `f` with exclusive access. Interrupts may be off, but this is not for their handlers.
    #[inline]
    pub fn write<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        self.writers.add(1, Relaxed);
        // SAFETY: The lock is initialised.
        let flags = unsafe { bindings::write_lock_irqsave(self.lock.get()) };
        // SAFETY: Nobody else holds the lock.
        let result = f(unsafe { &mut *self.data.get() });
        self.writers.fetch_sub(1, Relaxed);
        // SAFETY: The lock was taken above, with these flags.
        unsafe { bindings::write_unlock_irqrestore(self.lock.get(), flags) };
        result
    }
}
