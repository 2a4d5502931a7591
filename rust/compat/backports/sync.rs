// SPDX-License-Identifier: GPL-2.0

//! Synchronisation.

pub use kernel::sync::*;

#[cfg(any(lacks_AtomicFlag, lacks_atomic_load))]
pub mod atomic;
#[cfg(lacks_MemoryBarrier)]
pub mod barrier;
#[cfg(lacks_PollCondVarBox)]
pub mod poll;
#[cfg(lacks_rcu_barrier)]
pub mod rcu;
#[cfg(lacks_SpinLockIrq)]
mod spinlock_irq;

#[cfg(lacks_SpinLockIrq)]
pub use {
    crate::new_spinlock_irq,
    spinlock_irq::{
        SpinLockIrq,
        SpinLockIrqGuard, //
    }, //
};
