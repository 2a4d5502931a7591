// SPDX-License-Identifier: GPL-2.0

//! The error codes of networking.

use core::num::NonZeroI32;
use kernel::{
    bindings,
    error::Error, //
};

macro_rules! codes {
    ($($name:ident)*) => {$(
        #[doc = concat!("The error `", stringify!($name), "`.")]
        // SAFETY: `Error` has one field, a `NonZeroI32` that is a negated error number, as this is.
        // None of its public constructors is `const`.
        pub const $name: Error = unsafe {
            core::mem::transmute::<Option<NonZeroI32>, Error>(
                NonZeroI32::new(-(bindings::$name as i32)))
        };
    )*};
}

codes! {
    EADDRINUSE EADDRNOTAVAIL EAFNOSUPPORT EALREADY ECANCELED ECONNABORTED ECONNREFUSED ECONNRESET
    EHOSTUNREACH EISCONN ENETDOWN ENETUNREACH ENOBUFS ENODATA ENOSYS EOPNOTSUPP EPFNOSUPPORT
    EPROTONOSUPPORT
}
#[cfg(lacks_EMSGSIZE)]
codes!(EMSGSIZE);
