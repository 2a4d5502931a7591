// SPDX-License-Identifier: GPL-2.0

//! As much of the `kernel` crate as the rehosted sources use, for one thread on the host.
//!
//! Where the kernel would deadlock or leak, this panics or keeps count.

pub mod alloc;
pub mod error;
pub mod init;
pub mod rbtree;
pub mod sync;
pub mod uaccess;

pub use {init::init_array_from_fn, macros::PinMarks};

pub mod ffi {
    pub use core::ffi::{
        c_int, c_longlong, c_schar, c_short, c_uchar, c_uint, c_ulonglong, c_ushort, c_void,
    };
    pub use core::primitive::{isize as c_long, u8 as c_char, usize as c_ulong};
}

#[allow(clippy::all, nonstandard_style)]
pub mod bindings {
    use crate::ffi;

    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
}

pub mod prelude {
    pub use crate::{
        alloc::{KBox, KVec, GFP_KERNEL_ACCOUNT},
        const_assert, const_assert as static_assert,
        error::{code::*, Error, Result},
        ffi::{c_int, c_ulong},
        init::{PinInit, PinInit as Init, Zeroable},
        pin_init, pin_init as init,
        uaccess::UserPtr,
        CStrExt,
    };
    pub use core::format_args as fmt;
    pub use macros::pin_data;
}

pub mod page {
    pub const PAGE_SHIFT: usize = 12;
    pub const PAGE_SIZE: usize = 1 << PAGE_SHIFT;

    pub fn page_align(size: usize) -> Option<usize> {
        size.checked_next_multiple_of(PAGE_SIZE)
    }
}

pub mod types {
    pub use crate::init::Opaque;
}

pub mod fs {
    pub struct File;
}

pub mod mm {
    pub mod virt {
        /// A mapping that is being made.
        pub struct VmaRef {
            pub vm_pgoff: usize,
            pub len: usize,
            /// Where its pages are.
            pub pages: Vec<*mut u8>,
        }

        impl VmaRef {
            /// # Safety
            ///
            /// `raw` is valid.
            pub unsafe fn from_raw(raw: *const Self) -> Extent {
                // SAFETY: The caller guarantees it.
                Extent(unsafe { (*raw).len })
            }
        }

        pub struct Extent(usize);

        impl Extent {
            pub fn start(&self) -> usize {
                0
            }

            pub fn end(&self) -> usize {
                self.0
            }
        }
    }
}

pub use uaccess::transmute;

pub trait CStrExt {
    fn as_char_ptr(&self) -> *const u8;
}

impl CStrExt for core::ffi::CStr {
    fn as_char_ptr(&self) -> *const u8 {
        self.as_ptr().cast()
    }
}

#[macro_export]
macro_rules! const_assert {
    ($condition:expr) => {
        const { assert!($condition) }
    };
}

/// The modules warn only of what cannot happen, so a fuzzer must stop there.
#[macro_export]
macro_rules! pr_warn_once {
    ($($argument:tt)*) => {
        panic!($($argument)*)
    };
}

#[macro_export]
macro_rules! container_of {
    ($field:expr, $type:ty, $name:ident) => {
        $field
            .byte_sub(core::mem::offset_of!($type, $name))
            .cast::<$type>()
    };
}

/// `pin_init::zeroed()`. bindgen's defaults are zeros.
pub fn zeroed<T: Default>() -> T {
    T::default()
}
