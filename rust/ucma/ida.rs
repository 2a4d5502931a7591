// SPDX-License-Identifier: GPL-2.0

//! Small unique numbers.
//!
//! C header: [`include/linux/idr.h`](srctree/include/linux/idr.h)

use crate::bindings;
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc,
    types::Opaque, //
};

/// An allocator that hands out the lowest number not in use.
///
/// # Invariants
///
/// `inner` is an initialised IDA.
#[pin_data(PinnedDrop)]
pub struct Ida {
    #[pin]
    inner: Opaque<bindings::ida>,
}

// SAFETY: An IDA is not tied to a thread.
unsafe impl Send for Ida {}
// SAFETY: An IDA does its own locking.
unsafe impl Sync for Ida {}

impl Ida {
    /// Creates an allocator with all numbers free.
    pub fn new() -> Result<Arc<Self>> {
        // SAFETY: `slot` is valid for writes.
        let inner = Opaque::ffi_init(|slot| unsafe { bindings::ida_init(slot) });
        Arc::pin_init(pin_init!(Self { inner <- inner }), GFP_KERNEL)
    }

    /// Takes a number.
    pub fn take(self: &Arc<Self>) -> Result<Number> {
        let (ida, flags) = (self.inner.get(), bindings::GFP_KERNEL);
        // SAFETY: The IDA is initialised by the type invariant.
        let ret = unsafe { bindings::ida_alloc_range(ida, 0, u32::MAX, flags) };
        to_result(ret)?;
        // INVARIANT: The number was just allocated.
        Ok(Number {
            ida: self.clone(),
            value: ret.unsigned_abs(),
        })
    }

    /// Tells whether `value` is in use.
    pub fn is_taken(&self, value: u32) -> bool {
        // SAFETY: The IDA is initialised by the type invariant.
        unsafe { bindings::ida_find_first_range(self.inner.get(), value, value) >= 0 }
    }
}

#[pinned_drop]
impl PinnedDrop for Ida {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The IDA is initialised by the type invariant and not used again.
        unsafe { bindings::ida_destroy(self.inner.get()) };
    }
}

/// A number that is in use until this is dropped.
///
/// # Invariants
///
/// `value` is allocated in `ida`, and only this object frees it.
pub struct Number {
    ida: Arc<Ida>,
    value: u32,
}

impl Number {
    /// Returns the number.
    pub fn get(&self) -> u32 {
        self.value
    }
}

impl Drop for Number {
    fn drop(&mut self) {
        // SAFETY: The number is allocated in this IDA by the type invariant.
        unsafe { bindings::ida_free(self.ida.inner.get(), self.value) };
    }
}
