// SPDX-License-Identifier: GPL-2.0

//! An older kernel's `kernel` crate, with those items of the newest that the modules use.
//!
//! The Makefile sets `lacks_NAME` for each item that it does not find. What is defined here hides
//! the kernel's own item of that name.

pub use kernel::*;

pub mod bindings;
#[cfg(lacks_EHWPOISON)]
mod errno;
mod methods;
#[cfg(lacks_this_module)]
pub mod module;
#[cfg(lacks_PARAM_OPS_BOOL)]
pub mod module_param;
pub mod sync;

/// The kernel's prelude.
pub mod prelude {
    #[cfg(lacks_const_assert)]
    pub use crate::const_assert;
    #[cfg(lacks_EHWPOISON)]
    pub use crate::errno::*;
    #[cfg(lacks_PARAM_OPS_BOOL)]
    pub use crate::module_with_bool as module;
    pub use {
        crate::methods::*,
        kernel::prelude::*, //
    };
}

/// Fails the build unless the condition holds. It may depend on generic parameters.
#[cfg(lacks_const_assert)]
#[macro_export]
macro_rules! const_assert {
    ($condition:expr) => {
        const { ::core::assert!($condition) }
    };
}
