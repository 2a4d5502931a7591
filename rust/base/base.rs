// SPDX-License-Identifier: GPL-2.0

//! Abstractions for core kernel services that the `kernel` crate lacks.

use rdma_bindings as bindings;

pub mod counters;
pub mod id_table;
pub mod log;
pub mod span;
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

/// Continues the CRC-32 of IEEE 802.3 from `state` over `bytes`, with no inversion at either end.
#[inline]
pub fn crc32(state: u32, bytes: &[u8]) -> u32 {
    // SAFETY: The pointer and the length come from one slice.
    unsafe { bindings::crc32_le(state, bytes.as_ptr().cast(), bytes.len()) }
}
