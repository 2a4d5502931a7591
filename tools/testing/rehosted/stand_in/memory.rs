// SPDX-License-Identifier: GPL-2.0

//! The C functions that allocate and map a ring. A page is known by its address.
//!
//! They are as unsafe as their originals, and their callers keep the same contracts.

use kernel::{alloc, ffi::c_void};
use std::ptr;

pub(crate) use {core::primitive::u8 as page, kernel::mm::virt::VmaRef as vm_area_struct};

pub(crate) const GFP_KERNEL_ACCOUNT: u32 = 0;
pub(crate) const GFP_ZEROED_OR_REFUSED: u32 = 0;

extern "C" {
    fn calloc(count: usize, size: usize) -> *mut c_void;
    #[link_name = "free"]
    pub(crate) fn kvfree(area: *mut c_void);
}

pub(crate) unsafe fn vmalloc_gfp(size: usize, _flags: u32) -> *mut c_void {
    alloc::attempt().map_or(ptr::null_mut(), |()| calloc(1, size))
}

pub(crate) unsafe fn vmalloc_to_page(address: *mut c_void) -> *mut page {
    address.cast()
}

pub(crate) unsafe fn vma_forbid_growth(_: *mut vm_area_struct) {}

pub(crate) unsafe fn vm_insert_page(area: *mut vm_area_struct, _: usize, page: *mut page) -> i32 {
    (*area).pages.push(page);
    0
}
