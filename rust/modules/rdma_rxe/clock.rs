// SPDX-License-Identifier: GPL-2.0

//! The kernel's monotonic clock, in the transport's terms.

use kernel::time::Delta;
use support::time::{
    self,
    BOOT, //
};
use transport::Instant;

#[inline]
pub(crate) fn now() -> Instant {
    Instant::from_nanos((time::Instant::now() - BOOT).as_nanos() as u64)
}

/// Rounds up, so that a timer is never early.
#[inline]
pub(crate) fn to_kernel(instant: Instant) -> time::Instant {
    BOOT + Delta::from_micros(instant.as_nanos().div_ceil(1000) as i64)
}
