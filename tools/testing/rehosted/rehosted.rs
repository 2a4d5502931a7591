// SPDX-License-Identifier: GPL-2.0

//! The kernel code that reads what programs write, compiled for the host so that it can be fuzzed.
//!
//! That is `rdma_ucm`, and the rings of `rdma_rxe`. The sources
//! are the modules' own files, and their types come from the kernel's headers. [`stand_in`] has the
//! rest of their crates, and the C functions that they call.

#![feature(arbitrary_self_types)]

extern crate kernel as pin_init;
extern crate self as rdma;
extern crate self as support;

pub mod program;
pub mod stand_in;

/// Mounts files of `rust/FOLDER` at the root. The kernel's build lints them.
macro_rules! sources {
    ($($crate_name:ident = $folder:literal { $($visibility:vis $file:ident),* })*) => {$(
        #[path = $folder]
        #[allow(clippy::all, dead_code, unexpected_cfgs, unused_imports)]
        mod $crate_name {
            $(pub mod $file;)*
        }
        $(#[allow(unused_imports)] $visibility use $crate_name::$file;)*
    )*};
}

sources! {
    support_files = "../../../rust/abstractions/support" { pub nospec, pub span }
    rdma_files = "../../../rust/abstractions/rdma" { port_space }
    rdma_ucm_files = "../../../rust/modules/rdma_ucm" { channel, command, contexts, endpoint, file }
    ffi_files = "../../../rust/modules/rdma_ucm/ffi" { address, id, pub reply, pub uapi }
    verbs_files = "../../../rust/abstractions/verbs" {
        pub abi, access, completion, request, response
    }
}

pub use stand_in::{rdma_crate::*, verbs_crate::*};
pub use {access::*, completion::*, port_space::*, request::*};

mod ffi {
    pub(crate) use crate::{address, bindings, id, reply, stand_in::rdma_ucm_ffi::*, uapi};
}

mod bindings {
    pub(crate) use crate::stand_in::{memory::*, rdma_cm::functions::*};
    pub(crate) use kernel::bindings::{LARGEST_KMALLOC as KMALLOC_MAX_SIZE, *};
}

/// Low enough for an input to reach.
static MAX_BACKLOG: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(3);
