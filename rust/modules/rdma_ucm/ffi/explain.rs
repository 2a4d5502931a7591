// SPDX-License-Identifier: GPL-2.0

//! Tells why a command is refused, in a tracepoint and through dynamic debug.
//!
//! C header: `include/trace/events/rdma_ucm.h`

use crate::ffi::bindings;
use kernel::{
    fmt::Arguments,
    prelude::*, //
};

/// Says why a command returns `error`, and returns that. Works in any context.
///
/// The reason is formatted only if someone listens.
#[cold]
pub fn refuse(error: Error, reason: Arguments<'_>) -> Error {
    let format = c"%pA".as_char_ptr();
    // SAFETY: `%pA` takes a pointer to `Arguments`.
    unsafe { bindings::ucma_explain_refusal(error.to_errno(), format, &raw const reason) };
    error
}

/// Says which argument has broken which rule, and returns [`EINVAL`].
pub fn invalid(reason: Arguments<'_>) -> Error {
    refuse(EINVAL, reason)
}
