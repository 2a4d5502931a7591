// SPDX-License-Identifier: GPL-2.0

//! Initialisers. Nothing here minds being moved, so each is just its value.

use std::{cell::UnsafeCell, mem::MaybeUninit};

pub trait PinInit<T> {
    fn into_value(self) -> T;
}

impl<T> PinInit<T> for T {
    fn into_value(self) -> T {
        self
    }
}

/// # Safety
///
/// Zeros are a valid value.
pub unsafe trait Zeroable {}

pub fn init_array_from_fn<T, const N: usize>(element: impl FnMut(usize) -> T) -> [T; N] {
    std::array::from_fn(element)
}

#[macro_export]
macro_rules! pin_init {
    (Self { $($fields:tt)* }) => {
        $crate::pin_init!([] $($fields)*,)
    };
    ([$($done:tt)*] $(,)*) => {
        Self { $($done)* }
    };
    ([$($done:tt)*] $name:ident <- $init:expr, $($rest:tt)*) => {
        $crate::pin_init!([$($done)* $name: $crate::init::PinInit::into_value($init),] $($rest)*)
    };
    ([$($done:tt)*] $name:ident $(: $value:expr)?, $($rest:tt)*) => {
        $crate::pin_init!([$($done)* $name $(: $value)?,] $($rest)*)
    };
}

#[repr(transparent)]
pub struct Opaque<T>(UnsafeCell<MaybeUninit<T>>);

impl<T> Opaque<T> {
    pub fn ffi_init(init: impl FnOnce(*mut T)) -> Self {
        let this = Self(MaybeUninit::uninit().into());
        init(this.get());
        this
    }

    pub fn get(&self) -> *mut T {
        self.0.get().cast()
    }

    pub fn cast_from(inner: *mut T) -> *mut Self {
        inner.cast()
    }
}
