// SPDX-License-Identifier: GPL-2.0

//! Tells why something has failed, in a tracepoint and through dynamic debug.
//!
//! C header: `include/trace/events/rdma_rxe.h`

use crate::bindings;
use kernel::{
    fmt::Arguments,
    prelude::*, //
};

/// Says why a verb returns `error`, and returns that. Works in any context.
///
/// The reason is formatted only if someone listens.
#[cold]
pub fn refusal(error: Error, reason: Arguments<'_>) -> Error {
    let format = c"%pA".as_char_ptr();
    // SAFETY: `%pA` takes a pointer to `Arguments`.
    unsafe { bindings::explain_refusal(error.to_errno(), format, &raw const reason) };
    error
}

/// Says what has put QP number `qpn` into an error state. Works in any context.
#[cold]
pub fn qp_error(device: &rdma::Device, qpn: u32, vendor_error: u8, text: Arguments<'_>) {
    let (device, format) = (device.as_raw(), c"%pA".as_char_ptr());
    // SAFETY: The device is alive and is only read. `%pA` takes a pointer to `Arguments`.
    unsafe {
        bindings::explain_qp_error(device, qpn, vendor_error.into(), format, &raw const text)
    };
}

/// Evaluates to `EINVAL`, and says which argument has broken which rule.
///
/// # Examples
///
/// ```
/// fn check_size(entries: u32) -> Result {
///     match entries {
///         0 => Err(verbs::invalid!("cqe is {entries}, but must be at least 1")),
///         _ => Ok(()),
///     }
/// }
/// ```
#[macro_export]
macro_rules! invalid {
    ($($reason:tt)*) => {
        $crate::explain::refusal(::kernel::error::code::EINVAL, ::core::format_args!($($reason)*))
    };
}

/// Returns `value` of the argument `name`, unless it is above `limit`.
pub(crate) fn at_most(name: &str, value: u32, limit: u32) -> Result<u32> {
    match value <= limit {
        true => Ok(value),
        false => Err(invalid!("{name} is {value}, but the limit is {limit}")),
    }
}

/// Likewise, and refuses zero too.
pub(crate) fn from_one_to(name: &str, value: u32, limit: u32) -> Result<u32> {
    match value {
        0 => Err(invalid!("{name} is 0, but must be at least 1")),
        _ => at_most(name, value, limit),
    }
}
