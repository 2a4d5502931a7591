// SPDX-License-Identifier: GPL-2.0

//! The kernel's monotonic clock, in the transport's terms.

use kernel::{
    prelude::*,
    time::Delta, //
};
use support::time::{
    self,
    BOOT, //
};
use transport::Instant;

#[inline]
pub(crate) fn now() -> Instant {
    Instant::from_nanos((time::Instant::now() - BOOT).as_nanos() as u64)
}

#[inline]
pub(crate) fn to_kernel(instant: Instant) -> time::Instant {
    BOOT + Delta::from_nanos(instant.as_nanos().try_into().unwrap_or(c_longlong::MAX))
}
