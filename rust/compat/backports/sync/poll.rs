// SPDX-License-Identifier: GPL-2.0

//! A condition variable for `poll()` in an allocation of its own.

use core::ops::Deref;
use kernel::{
    prelude::*,
    sync::LockClassKey, //
};

pub use kernel::sync::poll::*;

/// Unlike that of newer kernels, it waits for an RCU grace period when it is dropped.
pub struct PollCondVarBox(Pin<KBox<PollCondVar>>);

impl PollCondVarBox {
    /// Allocates one.
    pub fn new(name: &'static CStr, key: Pin<&'static LockClassKey>) -> Result<Self> {
        KBox::pin_init(PollCondVar::new(name, key), GFP_KERNEL).map(Self)
    }
}

impl Deref for PollCondVarBox {
    type Target = PollCondVar;

    #[inline]
    fn deref(&self) -> &PollCondVar {
        &self.0
    }
}
