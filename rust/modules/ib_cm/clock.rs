// SPDX-License-Identifier: GPL-2.0

//! The kernel's monotonic clock, in the machines' terms.

use cm::time::Instant;
use kernel::time::Delta;
use support::time::{
    self,
    BOOT, //
};

/// Returns the time. It is rounded up, so that no wait is cut short.
#[inline]
pub(crate) fn now() -> Instant {
    let nanos = (time::Instant::now() - BOOT).as_nanos() as u64;
    Instant::from_millis(nanos.div_ceil(1_000_000))
}

#[inline]
pub(crate) fn to_kernel(instant: Instant) -> time::Instant {
    BOOT + Delta::from_millis(instant.as_millis().try_into().unwrap_or(i64::MAX))
}
