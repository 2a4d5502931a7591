// SPDX-License-Identifier: GPL-2.0

//! Module parameters that can be a `bool`, and are read by value.
//!
//! The kernel's `module!` knows only integers. It is told that a `bool` is a `u8`, and then finds
//! the items of this module under the names that it uses for one.

use kernel::{
    bindings,
    ffi::c_void,
    types::Opaque, //
};

pub use kernel::module_param::KernelParam;

/// The kernel's `module!`, with `u8` put in for `bool`.
#[macro_export]
macro_rules! module_with_bool {
    (@ $head:tt [$($done:tt)*] $name:ident: bool $details:tt, $($rest:tt)*) => {
        $crate::module_with_bool!(@ $head [$($done)* $name: u8 $details,] $($rest)*);
    };
    (@ $head:tt [$($done:tt)*] $name:ident: $type:ident $details:tt, $($rest:tt)*) => {
        $crate::module_with_bool!(@ $head [$($done)* $name: $type $details,] $($rest)*);
    };
    (@ [$($head:tt)*] [$($done:tt)*]) => {
        $crate::macros::module! { $($head)* params: { $($done)* }, }
    };
    (@ [$($head:tt)*] params: { $($params:tt)* },) => {
        $crate::module_with_bool!(@ [$($head)*] [] $($params)*);
    };
    (@ [$($head:tt)*] $key:ident: $value:tt, $($rest:tt)*) => {
        $crate::module_with_bool!(@ [$($head)* $key: $value,] $($rest)*);
    };
    (@ $head:tt) => {
        $crate::module_with_bool!(@ $head []);
    };
    (type: $($rest:tt)*) => {
        $crate::module_with_bool!(@ [] type: $($rest)*);
    };
}

/// A type as `module!` is told it.
pub trait Declared {
    /// The true type.
    type Value: Copy + Sync;
}

macro_rules! types {
    ($($declared:ty: $value:ty, $operations:ident, $set:ident;)*) => {$(
        impl Declared for $declared {
            type Value = $value;
        }

        #[doc(hidden)]
        pub static $operations: bindings::kernel_param_ops = bindings::kernel_param_ops {
            set: Some(bindings::$set),
            ..pin_init::zeroed()
        };
    )*};
}

types! {
    u8: bool, PARAM_OPS_U8, param_set_bool;
    u16: u16, PARAM_OPS_U16, param_set_ushort;
}

/// The value of a parameter.
#[repr(transparent)]
pub struct ModuleParamAccess<T: Declared>(Opaque<T::Value>);

// SAFETY: The parameter has no file in sysfs, so only the loader writes it, before the module runs.
unsafe impl<T: Declared> Sync for ModuleParamAccess<T> {}

impl<T: Declared> ModuleParamAccess<T> {
    #[doc(hidden)]
    pub const fn new(default: T::Value) -> Self {
        Self(Opaque::new(default))
    }

    #[doc(hidden)]
    pub const fn as_void_ptr(&self) -> *mut c_void {
        self.0.get().cast()
    }

    /// Returns what the module was loaded with, or the default.
    #[inline]
    pub fn value(&self) -> T::Value {
        // SAFETY: `new` and the type's `set` function store a valid value, and neither runs now.
        unsafe { *self.0.get() }
    }
}
