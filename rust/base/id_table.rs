// SPDX-License-Identifier: GPL-2.0

//! A table that numbers shared objects.
//!
//! C header: [`include/linux/xarray.h`](srctree/include/linux/xarray.h)

use crate::bindings;
use core::{
    marker::PhantomData,
    mem::ManuallyDrop,
    ops::RangeInclusive,
    ptr, //
};
use kernel::{
    alloc::Flags,
    error::to_result,
    prelude::*,
    sync::Arc,
    types::{
        ForeignOwnable,
        Opaque, //
    }, //
};

/// Maps 32-bit ids, which it hands out in turn so that a freed one stays unused for long, to
/// objects. It works in any context, given the right allocation flags.
///
/// An id is first reserved, so that the object can be built whole before others can find it.
///
/// # Invariants
///
/// - `array` is an initialised, allocating XArray whose lock is taken with interrupts off.
/// - Each entry that is not null came from `Arc::<T>::into_foreign` and is owned by the table.
/// - `next` is accessed only under that lock.
#[pin_data(PinnedDrop)]
pub struct IdTable<T: 'static> {
    #[pin]
    array: Opaque<bindings::xarray>,
    next: core::cell::UnsafeCell<u32>,
    _entries: PhantomData<Arc<T>>,
}

// SAFETY: The table owns only references to `T`, which may move between threads.
unsafe impl<T: Send + Sync> Send for IdTable<T> {}
// SAFETY: All access is under the array's lock.
unsafe impl<T: Send + Sync> Sync for IdTable<T> {}

impl<T> IdTable<T> {
    /// Creates an empty table.
    pub fn new() -> impl PinInit<Self> {
        let flags = bindings::XA_FLAGS_ALLOC | bindings::XA_FLAGS_LOCK_IRQ;
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes and pinned.
            array <- Opaque::ffi_init(|slot| unsafe { bindings::xa_init_flags(slot, flags) }),
            next: core::cell::UnsafeCell::new(0),
            _entries: PhantomData,
        })
    }

    #[inline]
    fn locked<R>(&self, f: impl FnOnce(*mut bindings::xarray) -> R) -> R {
        let array = self.array.get();
        // SAFETY: The array, and so its lock, is initialised.
        let (lock, flags) = unsafe {
            let lock = &raw mut (*array).xa_lock;
            (lock, bindings::spin_lock_irqsave(lock))
        };
        let result = f(array);
        // SAFETY: The lock was taken above.
        unsafe { bindings::spin_unlock_irqrestore(lock, flags) };
        result
    }

    /// Reserves a free id from `range`, or fails with `EBUSY` if there is none.
    pub fn reserve(&self, range: RangeInclusive<u32>, flags: Flags) -> Result<Reservation<'_, T>> {
        let limit = bindings::xa_limit {
            min: *range.start(),
            max: *range.end(),
        };
        let gfp = [
            (GFP_KERNEL_ACCOUNT, bindings::GFP_KERNEL_ACCOUNT),
            (GFP_KERNEL, bindings::GFP_KERNEL),
        ]
        .into_iter()
        .find_map(|(known, raw)| flags.contains(known).then_some(raw))
        .unwrap_or(bindings::GFP_ATOMIC);
        let mut id = 0;
        // SAFETY: The lock is held, which guards `next` too. A null entry reserves the id.
        to_result(self.locked(|array| unsafe {
            bindings::__xa_alloc_cyclic(
                array,
                &mut id,
                ptr::null_mut(),
                limit,
                self.next.get(),
                gfp,
            )
        }))?;
        Ok(Reservation { table: self, id })
    }

    /// Returns the object that is published under `id`.
    #[inline]
    pub fn get(&self, id: u32) -> Option<Arc<T>> {
        // SAFETY: The array is initialised, and the entry is cloned before the lock is released.
        self.locked(|array| unsafe { Self::share(bindings::xa_load(array, id as usize)) })
    }

    /// Returns the published object with the lowest id from `from` on, and that id.
    pub fn first_from(&self, from: u32) -> Option<(u32, Arc<T>)> {
        let mut index = from as usize;
        // SAFETY: The array is initialised, and the entry is cloned before the lock is released.
        let object = self.locked(|array| unsafe {
            Self::share(bindings::xa_find(
                array,
                &mut index,
                usize::MAX,
                bindings::XA_PRESENT,
            ))
        })?;
        Some((index as u32, object))
    }

    /// Visits the objects in the order of their ids. The table may change meanwhile.
    pub fn iter(&self) -> impl Iterator<Item = Arc<T>> + '_ {
        let mut from = Some(0);
        core::iter::from_fn(move || {
            let (id, object) = self.first_from(from?)?;
            from = id.checked_add(1);
            Some(object)
        })
    }

    /// Frees `id` and returns its object. An id that is only reserved stays so.
    pub fn remove(&self, id: u32) -> Option<Arc<T>> {
        // SAFETY: The lock is held, and an erased entry passes from the table to the caller.
        self.locked(|array| unsafe {
            if bindings::xa_load(array, id as usize).is_null() {
                return None;
            }
            Arc::try_from_foreign(bindings::__xa_erase(array, id as usize))
        })
    }

    /// # Safety
    ///
    /// `entry` must be null or an entry of a table whose lock is held.
    #[inline]
    unsafe fn share(entry: *mut c_void) -> Option<Arc<T>> {
        // SAFETY: By the type invariant, the table owns a reference, which the lock keeps there.
        (!entry.is_null()).then(|| unsafe { Arc::<T>::borrow(entry) }.into())
    }
}

#[pinned_drop]
impl<T: 'static> PinnedDrop for IdTable<T> {
    fn drop(self: Pin<&mut Self>) {
        while let Some((id, _)) = self.first_from(0) {
            self.remove(id);
        }
        // SAFETY: The array is initialised and has no entry left that owns anything.
        unsafe { bindings::xa_destroy(self.array.get()) };
    }
}

/// An id that is taken but leads to no object yet. Dropping it frees the id.
///
/// # Invariants
///
/// `id` is reserved in `table`.
pub struct Reservation<'a, T: 'static> {
    table: &'a IdTable<T>,
    id: u32,
}

impl<T> Reservation<'_, T> {
    /// Returns the id.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Makes `object` findable under the id.
    pub fn publish(self, object: Arc<T>) {
        let this = ManuallyDrop::new(self);
        let entry = object.into_foreign();
        // SAFETY: The lock is held. The slot exists, so the store neither allocates nor fails.
        // INVARIANT: The table now owns the reference.
        this.table.locked(|array| unsafe {
            bindings::__xa_store(array, this.id as usize, entry, bindings::GFP_ATOMIC)
        });
    }
}

impl<T> Drop for Reservation<'_, T> {
    fn drop(&mut self) {
        let id = self.id as usize;
        // SAFETY: The lock is held, and a reserved entry owns nothing.
        let erase = |array| unsafe { bindings::__xa_erase(array, id) };
        self.table.locked(erase);
    }
}
