// SPDX-License-Identifier: GPL-2.0

//! A one-shot timer that keeps its owner alive.
//!
//! It is a high-resolution timer that expires in softirq context: the timer wheel can be seconds
//! late with a long timeout and cannot express a short one. Unlike `HrTimer`, it needs
//! no handle, and can be moved or cancelled under a spinlock that its callback takes.
//!
//! C header: [`include/linux/hrtimer.h`](srctree/include/linux/hrtimer.h)

use crate::{
    bindings,
    time::{
        Instant,
        BOOT, //
    }, //
};
use kernel::{
    container_of,
    prelude::*,
    sync::{
        Arc,
        LockClassKey,
        SpinLockIrq, //
    },
    time::{
        ClockSource,
        Monotonic, //
    },
    types::Opaque, //
};

const MODE: bindings::hrtimer_mode = bindings::hrtimer_mode_HRTIMER_MODE_ABS_SOFT;

/// Lockdep wants one address for a class's name, and generic code has a copy in each module.
#[inline(never)]
fn lock_class() -> (&'static CStr, Pin<&'static LockClassKey>) {
    (c"Timer::state", kernel::static_lock_class!())
}

/// An owner of timers that never expire after its module has been unloaded.
///
/// An armed timer keeps its owner alive, but not the code that it calls.
///
/// # Safety
///
/// Before the module's exit returns, each value must have been dropped or had its timers
/// [shut down](Timer::shut_down).
pub unsafe trait StopsBeforeUnload {}

/// The owner of a [`Timer`]. `ID` tells several timers of one owner apart.
pub trait Expire<const ID: u64 = 0>: StopsBeforeUnload + Send + Sync + Sized + 'static {
    /// Returns the timer.
    fn timer(&self) -> &Timer<Self, ID>;

    /// Called in softirq context when the timer expires.
    ///
    /// A call can already be under way when the timer is moved or cancelled, so the owner checks
    /// its own state to learn whether anything is due.
    fn expired(this: Arc<Self>);
}

enum State<T> {
    Idle,
    Armed(Arc<T>),
    ShutDown,
}

impl<T> State<T> {
    fn disarm(&mut self) -> Option<Arc<T>> {
        match core::mem::replace(self, State::Idle) {
            State::Armed(owner) => Some(owner),
            other => {
                *self = other;
                None
            }
        }
    }
}

/// A timer inside a reference-counted `T`.
///
/// # Invariants
///
/// - `inner` is an initialised hrtimer whose function is `Self::callback`.
/// - From the start of `inner` until its callback has taken the lock or it has been removed, a
///   reference to the owner exists, in `state` or in [`Timer::shut_down`]. The owner lends out the
///   timer, so that reference keeps the timer alive.
///
/// # Examples
///
/// ```
/// use kernel::sync::Arc;
/// use kernel::time::{Delta, Instant};
/// use support::timer::{Expire, StopsBeforeUnload, Timer};
///
/// #[pin_data]
/// struct Request {
///     #[pin]
///     timeout: Timer<Self>,
/// }
///
/// // SAFETY: The only request is dropped below.
/// unsafe impl StopsBeforeUnload for Request {}
///
/// impl Expire for Request {
///     fn timer(&self) -> &Timer<Self> {
///         &self.timeout
///     }
///
///     fn expired(_this: Arc<Self>) {
///         pr_info!("no answer\n");
///     }
/// }
///
/// let request = Arc::pin_init(pin_init!(Request { timeout <- Timer::new() }), GFP_KERNEL)?;
/// Timer::arm(&request, Instant::now() + Delta::from_secs(1));
/// // The answer has come.
/// request.timeout.cancel();
/// # Ok::<(), Error>(())
/// ```
#[pin_data]
pub struct Timer<T, const ID: u64 = 0> {
    #[pin]
    inner: Opaque<bindings::hrtimer>,
    #[pin]
    state: SpinLockIrq<State<T>>,
}

// SAFETY: An hrtimer is tied to no thread, and the reference that it holds may move.
unsafe impl<T: Send + Sync, const ID: u64> Send for Timer<T, ID> {}
// SAFETY: The hrtimer functions do their own locking, and `state` is locked.
unsafe impl<T: Send + Sync, const ID: u64> Sync for Timer<T, ID> {}

impl<T: Expire<ID>, const ID: u64> Timer<T, ID> {
    /// Creates a timer that is not armed.
    pub fn new() -> impl PinInit<Self> {
        let (name, key) = lock_class();
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes and pinned.
            inner <- Opaque::ffi_init(|slot| unsafe {
                bindings::hrtimer_setup(slot, Some(Self::callback), Monotonic::ID, MODE)
            }),
            state <- SpinLockIrq::new(State::Idle, name, key),
        })
    }

    /// Makes `owner`'s timer expire at `deadline`, in place of any earlier request. Works in any
    /// context.
    pub fn arm(owner: &Arc<T>, deadline: Instant) {
        let this = owner.timer();
        let mut state = this.state.lock();
        match *state {
            State::ShutDown => return,
            State::Idle => *state = State::Armed(owner.clone()),
            State::Armed(_) => (),
        }
        let deadline = (deadline - BOOT).as_nanos();
        // SAFETY: `inner` is initialised.
        // INVARIANT: `state` holds a reference to the owner.
        unsafe { bindings::hrtimer_start_range_ns(this.inner.get(), deadline, 0, MODE) };
    }

    /// Stops the timer. Works in any context.
    ///
    /// A timer whose callback is under way cannot be removed. If that one has been armed again, it
    /// expires at once instead, so that it does not keep its owner beyond the present softirq.
    pub fn cancel(&self) {
        let (timer, mut state) = (self.inner.get(), self.state.lock());
        // SAFETY: `inner` is initialised.
        let removed = unsafe { bindings::hrtimer_try_to_cancel(timer) } == 1;
        // SAFETY: `inner` is initialised.
        if matches!(*state, State::Armed(_)) && unsafe { bindings::hrtimer_is_queued(timer) } {
            // SAFETY: `inner` is initialised.
            // INVARIANT: A timer that is queued was not removed, so `state` keeps its reference.
            unsafe { bindings::hrtimer_start_range_ns(timer, 0, 0, MODE) };
        }
        // INVARIANT: The reference goes only if the callback will not run.
        let owner = if removed { state.disarm() } else { None };
        drop(state);
        drop(owner);
    }

    /// Stops the timer for good and waits for its callback.
    ///
    /// The caller must not be that callback, nor hold a lock that it takes.
    pub fn shut_down(&self) {
        let previous = core::mem::replace(&mut *self.state.lock(), State::ShutDown);
        // SAFETY: `inner` is initialised.
        unsafe { bindings::hrtimer_cancel(self.inner.get()) };
        // INVARIANT: The reference outlived the callback.
        drop(previous);
    }

    /// # Safety
    ///
    /// `timer` must be the `inner` of a `Self` that has just expired.
    unsafe extern "C" fn callback(timer: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
        // SAFETY: `timer` is a field of a `Self`, which is alive by the type invariant.
        let this = unsafe { &*container_of!(Opaque::cast_from(timer), Self, inner) };
        let mut state = this.state.lock();
        // SAFETY: `timer` is initialised.
        let moved = unsafe { bindings::hrtimer_is_queued(timer) };
        // INVARIANT: A timer that was armed again since it expired keeps its reference.
        let owner = if moved { None } else { state.disarm() };
        drop(state);
        // This may free the timer, which the hrtimer core allows when it is not restarted.
        if let Some(owner) = owner {
            T::expired(owner);
        }
        bindings::hrtimer_restart::HRTIMER_NORESTART
    }
}
