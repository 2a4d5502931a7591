// SPDX-License-Identifier: GPL-2.0

//! The memory of the program that is in a system call.

use crate::{prelude::*, sync::locks_held};
use std::{
    cell::RefCell,
    mem::MaybeUninit,
    ops::Range,
    panic::{self, AssertUnwindSafe},
    rc::Rc,
    slice,
};
use transmute::{AsBytes, FromBytes};

pub mod transmute {
    /// # Safety
    ///
    /// Any bytes are a valid value.
    pub unsafe trait FromBytes {}

    /// # Safety
    ///
    /// All bytes of a value are initialised.
    pub unsafe trait AsBytes {}

    // SAFETY: An integer has no padding.
    unsafe impl AsBytes for u32 {}
    // SAFETY: Any bytes are an integer.
    unsafe impl FromBytes for u64 {}
}

/// An address space.
#[derive(Default)]
pub struct Memory {
    /// What is mapped, from address 0 on.
    pub bytes: Vec<u8>,
    /// The range that spans all writes so far.
    pub written: Option<Range<usize>>,
    /// Runs before each access: a page fault can last while other threads do anything.
    pub on_fault: Option<Rc<dyn Fn()>>,
}

thread_local!(static CURRENT: RefCell<Memory> = RefCell::default());

impl Memory {
    /// Runs `call` in this address space.
    pub fn enter<R>(&mut self, call: impl FnOnce() -> R) -> R {
        CURRENT.with_borrow_mut(|current| std::mem::swap(current, self));
        let result = panic::catch_unwind(AssertUnwindSafe(call));
        CURRENT.with_borrow_mut(|current| std::mem::swap(current, self));
        result.unwrap_or_else(|failure| panic::resume_unwind(failure))
    }
}

#[derive(Clone, Copy)]
pub struct UserPtr(usize);

impl UserPtr {
    pub fn from_addr(address: usize) -> Self {
        Self(address)
    }

    pub fn wrapping_byte_add(self, offset: usize) -> Self {
        Self(self.0.wrapping_add(offset))
    }
}

/// Its own reader and writer, for one access.
pub struct UserSlice(UserPtr, usize);

impl UserSlice {
    pub fn new(start: UserPtr, len: usize) -> Self {
        Self(start, len)
    }

    pub fn reader(self) -> Self {
        self
    }

    pub fn writer(self) -> Self {
        self
    }

    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.1
    }

    fn fault_in(&self, len: usize) -> Result<Range<usize>> {
        assert_eq!(locks_held(), 0, "a program can stall with a lock held");
        if let Some(on_fault) = CURRENT.with_borrow(|memory| memory.on_fault.clone()) {
            on_fault();
        }
        let Self(UserPtr(start), room) = *self;
        let mapped = CURRENT.with_borrow(|memory| memory.bytes.len());
        let end = start.checked_add(len).filter(|&end| end <= mapped);
        Ok(start..end.filter(|_| len <= room).ok_or(EFAULT)?)
    }

    pub fn read_slice(&mut self, to: &mut [u8]) -> Result {
        let range = self.fault_in(to.len())?;
        CURRENT.with_borrow(|memory| to.copy_from_slice(&memory.bytes[range]));
        Ok(())
    }

    pub fn write_slice(&mut self, from: &[u8]) -> Result {
        let range = self.fault_in(from.len())?;
        CURRENT.with_borrow_mut(|memory| {
            memory.bytes[range.clone()].copy_from_slice(from);
            let before = memory.written.take().unwrap_or(range.clone());
            memory.written = Some(before.start.min(range.start)..before.end.max(range.end));
        });
        Ok(())
    }

    pub fn read<T: FromBytes>(&mut self) -> Result<T> {
        let mut value = MaybeUninit::<T>::zeroed();
        // SAFETY: The bytes are initialised, and whatever they become is a valid value.
        unsafe {
            self.read_slice(slice::from_raw_parts_mut(
                value.as_mut_ptr().cast(),
                size_of::<T>(),
            ))?;
            Ok(value.assume_init())
        }
    }

    pub fn write<T: AsBytes>(&mut self, value: &T) -> Result {
        // SAFETY: All bytes of the value are initialised.
        self.write_slice(unsafe {
            slice::from_raw_parts((&raw const *value).cast(), size_of::<T>())
        })
    }
}
