// SPDX-License-Identifier: GPL-2.0

//! Abstractions for core kernel services that the `kernel` crate lacks.

use rdma_bindings as bindings;

pub mod id_table;
pub mod log;
pub mod sync;
pub mod time;
pub mod timer;
pub mod work;

/// Returns a number from the kernel's cryptographic generator.
#[inline]
pub fn random_u32() -> u32 {
    // SAFETY: The function has no requirements and works in any context.
    unsafe { bindings::get_random_u32() }
}
