// SPDX-License-Identifier: GPL-2.0

//! Workqueues of a module's own, and cancelling work.
//!
//! The work items are those of [`kernel::workqueue`].
//!
//! C header: [`include/linux/workqueue.h`](srctree/include/linux/workqueue.h)

use crate::bindings;
use core::ptr::NonNull;
use kernel::{
    cpu::{
        nr_cpu_ids,
        CpuId, //
    },
    prelude::*,
    sync::Arc,
    workqueue::{
        HasWork,
        Queue,
        RawWorkItem,
        Work,
        WorkItem, //
    }, //
};

/// Where and how the items of an [`OwnedQueue`] run.
#[derive(Clone, Copy)]
pub enum Kind {
    /// In a thread on the CPU that queued them.
    PerCpu,
    /// In a thread on any CPU.
    Unbound,
    /// Like [`Kind::Unbound`], but with a thread in reserve for when memory is short.
    Reclaim,
    /// Like [`Kind::Reclaim`], for items that never sleep: more threads than CPUs would only take
    /// those from other programs.
    Compute,
    /// One at a time, in order, with a thread in reserve.
    Ordered,
    /// In softirq context on the CPU that queued them. They must not sleep.
    BottomHalf,
}

/// A workqueue. Dropping it waits for all of its work, so none outlives the module.
///
/// It takes no delayed work, whose timer could expire after the queue has gone.
///
/// # Invariants
///
/// The pointer is a live workqueue that this value owns.
///
/// # Examples
///
/// ```
/// use kernel::workqueue::{impl_has_work, new_work, Work, WorkItem};
/// use support::work::{Kind, OwnedQueue};
///
/// #[pin_data]
/// struct Job {
///     #[pin]
///     work: Work<Self>,
/// }
///
/// impl_has_work! {
///     impl HasWork<Self> for Job { self.work }
/// }
///
/// impl WorkItem for Job {
///     type Pointer = Pin<KBox<Self>>;
///
///     fn run(_this: Pin<KBox<Self>>) {
///         pr_info!("running\n");
///     }
/// }
///
/// let queue = OwnedQueue::new(c"example", Kind::PerCpu)?;
/// queue.enqueue(KBox::pin_init(pin_init!(Job { work <- new_work!() }), GFP_KERNEL)?);
/// // This waits for the job.
/// drop(queue);
/// # Ok::<(), Error>(())
/// ```
pub struct OwnedQueue(NonNull<bindings::workqueue_struct>);

// SAFETY: Any thread may destroy a workqueue.
unsafe impl Send for OwnedQueue {}
// SAFETY: The workqueue functions do their own locking.
unsafe impl Sync for OwnedQueue {}

impl OwnedQueue {
    /// Creates a workqueue.
    pub fn new(name: &CStr, kind: Kind) -> Result<Self> {
        const RECLAIM: u32 = bindings::wq_flags_WQ_UNBOUND | bindings::wq_flags_WQ_MEM_RECLAIM;
        let (flags, max_active) = match kind {
            Kind::PerCpu => (bindings::wq_flags_WQ_PERCPU, 0),
            Kind::Unbound => (bindings::wq_flags_WQ_UNBOUND, 0),
            Kind::Reclaim => (RECLAIM, 0),
            Kind::Compute => (
                RECLAIM,
                nr_cpu_ids().min(bindings::wq_consts_WQ_MAX_ACTIVE) as c_int,
            ),
            Kind::Ordered => (RECLAIM | bindings::wq_flags___WQ_ORDERED, 1),
            Kind::BottomHalf => (bindings::wq_flags_WQ_PERCPU | bindings::wq_flags_WQ_BH, 0),
        };
        let format = c"%s".as_char_ptr();
        // SAFETY: The format takes one C string, which is given.
        let queue = unsafe {
            bindings::alloc_workqueue_noprof(format, flags, max_active, name.as_char_ptr())
        };
        // INVARIANT: The workqueue is new.
        NonNull::new(queue).map(Self).ok_or(ENOMEM)
    }

    /// See [`Queue::enqueue`].
    #[inline]
    pub fn enqueue<W, const ID: u64>(&self, item: W) -> W::EnqueueOutput
    where
        W: RawWorkItem<ID> + Send + 'static,
    {
        // SAFETY: The workqueue is live by the type invariant.
        unsafe { Queue::from_raw(self.0.as_ptr()) }.enqueue(item)
    }

    /// Like [`Queue::enqueue`], on `cpu`. An item that is running elsewhere runs there again.
    pub fn enqueue_on<W, const ID: u64>(&self, cpu: CpuId, item: W) -> W::EnqueueOutput
    where
        W: RawWorkItem<ID> + Send + 'static,
    {
        let (cpu, queue) = (cpu.as_u32() as c_int, self.0.as_ptr());
        // SAFETY: The workqueue is live and the CPU's number in range. The item may go to any
        // thread and for any time, and the function returns `false` only if it is queued already.
        unsafe { item.__enqueue(|work| bindings::queue_work_on(cpu, queue, work)) }
    }

    /// Sleeps until all work that is queued now has run.
    pub fn flush(&self) {
        // SAFETY: The workqueue is live by the type invariant.
        unsafe { bindings::flush_workqueue(self.0.as_ptr()) };
    }
}

impl Drop for OwnedQueue {
    fn drop(&mut self) {
        // SAFETY: `self` owns the workqueue, and no borrow of it is left.
        unsafe { bindings::destroy_workqueue(self.0.as_ptr()) };
    }
}

/// Removes `owner`'s work from its queue, and sleeps until a run that has begun is over.
pub fn cancel_sync<T, const ID: u64>(owner: &Arc<T>)
where
    T: WorkItem<ID, Pointer = Arc<T>> + HasWork<T, ID>,
{
    let owner = Arc::as_ptr(owner);
    // SAFETY: The caller's reference keeps the owner, and so its work item, alive.
    let removed =
        unsafe { bindings::cancel_work_sync(Work::raw_get(T::raw_get_work(owner.cast_mut()))) };
    if removed {
        // SAFETY: Queueing gave up a reference for the run to take, and there will be no run.
        drop(unsafe { Arc::from_raw(owner) });
    }
}
