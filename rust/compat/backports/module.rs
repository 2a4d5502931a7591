// SPDX-License-Identifier: GPL-2.0

//! The module that a type belongs to.

use kernel::{
    bindings,
    types::Opaque,
    ModuleMetadata,
    ThisModule, //
};

#[allow(improper_ctypes)]
extern "C" {
    static __this_module: Opaque<bindings::module>;
}

/// Returns the module whose type is `M`.
///
/// No module's crate names another's, so only that module has an instance of this function.
#[inline(always)]
pub const fn this_module<M: ModuleMetadata>() -> &'static ThisModule {
    // SAFETY: The loader gives each module its own `__this_module`, for as long as its code exists.
    const { &unsafe { ThisModule::from_ptr(__this_module.get()) } }
}
