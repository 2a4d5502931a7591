// SPDX-License-Identifier: GPL-2.0

//! The calling context.

use crate::bindings;
use kernel::cpu::CpuId;

/// Returns whether the caller is in an interrupt of any kind, or has disabled bottom halves.
#[inline]
pub fn in_interrupt() -> bool {
    // SAFETY: The function only reads the state of this CPU.
    unsafe { bindings::in_interrupt() }
}

/// Returns whether the caller runs in a softirq, and not merely with bottom halves disabled.
#[inline]
pub fn in_softirq() -> bool {
    // SAFETY: The function only reads the state of this CPU.
    unsafe { bindings::in_serving_softirq() }
}

/// Returns whether `cpu` is running. That can change at once on a real-time kernel, and elsewhere
/// when the caller enables bottom halves.
#[inline]
pub fn is_online(cpu: CpuId) -> bool {
    // SAFETY: The number is in range by the invariant of `CpuId`.
    unsafe { bindings::cpu_online(cpu.as_u32()) }
}

/// Returns whether the caller may disable bottom halves, and so take a [`BhLock`] or send a packet.
///
/// A real-time kernel's spinlocks leave no trace that could be read here, so there it never may.
///
/// [`BhLock`]: super::BhLock
#[inline]
pub fn may_disable_bh() -> bool {
    // SAFETY: Both functions only read the state of this CPU.
    !cfg!(CONFIG_PREEMPT_RT) && unsafe { !bindings::irqs_disabled() && !bindings::in_hardirq() }
}

/// Runs `f` with bottom halves disabled. Softirqs that it raises run when it returns.
#[inline]
pub fn with_bh_disabled<R>(f: impl FnOnce() -> R) -> R {
    // SAFETY: The call nests, and is undone below on the same CPU.
    unsafe { bindings::local_bh_disable() };
    let result = f();
    // SAFETY: This undoes the call above.
    unsafe { bindings::local_bh_enable() };
    result
}
