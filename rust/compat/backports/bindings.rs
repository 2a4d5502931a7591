// SPDX-License-Identifier: GPL-2.0

//! The kernel's bindings.

pub use kernel::bindings::*;

#[cfg(lacks_kvfree_rcu_head)]
pub use kernel::bindings::callback_head as kvfree_rcu_head;
