// SPDX-License-Identifier: GPL-2.0

//! A spinning reader-writer lock.
//!
//! C header: [`include/linux/rwlock.h`](srctree/include/linux/rwlock.h)

use crate::{
    bindings,
    time::now_ns, //
};
use core::cell::UnsafeCell;
use kernel::{
    prelude::*,
    processor::cpu_relax,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        LockClassKey, //
    },
    types::Opaque, //
};

/// How long new readers give way to a writer, in nanoseconds.
const PRECEDENCE: u64 = 2_000_000;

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
/// Readers disable bottom halves, so the C lock lets them nest and pass a waiting writer. Lest that
/// starve, they first give way to it, but not for so long that nesting could deadlock.
///
/// # Invariants
///
/// `lock` is initialised, and guards `data`.
#[pin_data]
pub struct RwLock<T> {
    #[pin]
    lock: Opaque<bindings::rwlock_t>,
    /// Until when readers give way, or zero.
    wanted_until: Atomic<u64>,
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
            wanted_until: Atomic::new(0),
            data: UnsafeCell::new(data),
        })
    }

    #[cold]
    fn give_way(&self) {
        while now_ns() < self.wanted_until.load(Relaxed) {
            cpu_relax();
        }
    }

    /// Runs `f` with shared access. Interrupts must be on.
    #[inline]
    pub fn read<R>(&self, f: impl FnOnce(&T) -> R) -> R {
        if self.wanted_until.load(Relaxed) != 0 {
            self.give_way();
        }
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
        let until = now_ns() + PRECEDENCE;
        self.wanted_until.store(until, Relaxed);
        // SAFETY: The lock is initialised.
        let flags = unsafe { bindings::write_lock_irqsave(self.lock.get()) };
        // A later writer keeps its claim.
        let _ = self.wanted_until.cmpxchg(until, 0, Relaxed);
        // SAFETY: Nobody else holds the lock.
        let result = f(unsafe { &mut *self.data.get() });
        // SAFETY: The lock was taken above, with these flags.
        unsafe { bindings::write_unlock_irqrestore(self.lock.get(), flags) };
        result
    }
}
