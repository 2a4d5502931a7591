// SPDX-License-Identifier: GPL-2.0

//! Driver details in a netlink answer about a resource.

use crate::bindings;
use core::{
    fmt::Arguments,
    marker::PhantomData, //
};
use kernel::{
    error::to_result,
    prelude::*,
    str::CString, //
};

/// A table of named values.
///
/// # Invariants
///
/// The pointer is a netlink message that nobody else uses for `'a`.
///
/// # Examples
///
/// ```
/// use verbs::Report;
///
/// fn describe(report: &mut Report<'_>, key: u32) -> Result {
///     report.text(c"kind", c"pinned")?;
///     if report.is_privileged() {
///         report.number(c"key", key.into())?;
///     }
///     Ok(())
/// }
/// ```
pub struct Report<'a>(*mut bindings::sk_buff, PhantomData<&'a ()>);

impl Report<'_> {
    /// Adds a driver table to `message`, and lets `fill` write it.
    ///
    /// # Safety
    ///
    /// `message` must be a netlink message that the caller is building, and cuts back on failure.
    pub(crate) unsafe fn fill(
        message: *mut bindings::sk_buff,
        fill: impl FnOnce(&mut Report<'_>) -> Result,
    ) -> Result {
        let kind = bindings::rdma_nldev_attr_RDMA_NLDEV_ATTR_DRIVER as c_int;
        // SAFETY: The caller guarantees that the message is valid.
        let table = unsafe { bindings::netlink_open_table(message, kind) };
        if table.is_null() {
            return Err(EMSGSIZE);
        }
        fill(&mut Report(message, PhantomData))?;
        // SAFETY: The table was opened in this message.
        unsafe { bindings::netlink_close_table(message, table) };
        Ok(())
    }

    /// Returns whether the one who asks may see keys and addresses, by the rule of `ib_core`.
    pub fn is_privileged(&self) -> bool {
        // SAFETY: A netlink message is built in the task that asked for it.
        unsafe { bindings::is_network_administrator() }
    }

    /// Adds a sentence. May sleep.
    pub fn sentence(&mut self, name: &CStr, value: Arguments<'_>) -> Result {
        self.text(name, &CString::try_from_fmt(value)?)
    }

    /// Adds a number.
    pub fn number(&mut self, name: &CStr, value: u64) -> Result {
        // SAFETY: The message is valid by the type invariant, and the name is a C string.
        to_result(unsafe { bindings::rdma_nl_put_driver_u64(self.0, name.as_char_ptr(), value) })
    }

    /// Adds a word.
    pub fn text(&mut self, name: &CStr, value: &CStr) -> Result {
        // SAFETY: The message is valid by the type invariant, and both are C strings.
        to_result(unsafe {
            bindings::rdma_nl_put_driver_string(self.0, name.as_char_ptr(), value.as_char_ptr())
        })
    }
}
