// SPDX-License-Identifier: GPL-2.0

//! Memory that is a list of pages.

use crate::{
    bindings,
    Access, //
};
use core::ptr::NonNull;
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    page::{
        PAGE_SHIFT,
        PAGE_SIZE, //
    },
    prelude::*,
    sync::aref::ARef, //
};
use support::nospec;

/// The arguments of `ib_map_mr_sg`.
pub(crate) struct ScatterList {
    pub(crate) list: *mut bindings::scatterlist,
    pub(crate) count: c_int,
    pub(crate) offset: *mut c_uint,
}

/// Equal pages, of which the bytes from `skip` to `skip + size` are in use.
///
/// # Invariants
///
/// Those bytes of the pages of `1 << shift` bytes at `addresses` are mapped.
pub(super) struct PageList {
    addresses: KVVec<usize>,
    shift: u32,
    skip: usize,
    size: u64,
}

impl PageList {
    pub(super) fn with_capacity(pages: usize) -> Result<Self> {
        Ok(Self {
            addresses: KVVec::with_capacity(pages, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?,
            shift: PAGE_SHIFT as u32,
            skip: 0,
            size: 0,
        })
    }

    #[inline]
    pub(super) fn size(&self) -> u64 {
        self.size
    }

    /// Shows the pieces of a range that is within the size, joining pages that are adjacent.
    #[inline]
    pub(super) fn walk(&self, offset: u64, mut len: usize, mut visit: impl FnMut(usize, usize)) {
        let page_size = 1usize << self.shift;
        let position = (offset as usize).wrapping_add(self.skip);
        let mut within = position & (page_size - 1);
        // The offset is a peer's or a program's choice.
        let mut pages = nospec::index(position >> self.shift, self.addresses.len())
            .and_then(|first| self.addresses.get(first..))
            .unwrap_or_default();
        while let (1.., [page, rest @ ..]) = (len, pages) {
            let (start, mut piece) = (page.wrapping_add(within), page_size - within);
            pages = rest;
            while let [next, rest @ ..] = pages {
                if piece >= len || *next != start.wrapping_add(piece) {
                    break;
                }
                (piece, pages) = (piece + page_size, rest);
            }
            piece = piece.min(len);
            visit(start, piece);
            (len, within) = (len - piece, 0);
        }
    }

    /// Takes the longest start of `list` that is one range of pages, as `ib_map_mr_sg` describes.
    ///
    /// # Safety
    ///
    /// `mr` and `list` must be the arguments of a running `map_mr_sg`, and the list's memory must
    /// stay lent for as long as these pages are used.
    pub(super) unsafe fn map(
        &mut self,
        mr: *mut bindings::ib_mr,
        list: ScatterList,
    ) -> Result<c_int> {
        /// The callback gets nothing but a region, so a stand-in carries the list behind it.
        #[repr(C)]
        struct Collector<'a> {
            mr: bindings::ib_mr,
            addresses: &'a mut KVVec<usize>,
        }

        /// # Safety
        ///
        /// `mr` must be the start of a `Collector` that is not borrowed.
        unsafe extern "C" fn collect(mr: *mut bindings::ib_mr, address: u64) -> c_int {
            // SAFETY: The caller guarantees it.
            let addresses = unsafe { &mut *(*mr.cast::<Collector<'_>>()).addresses };
            addresses
                .push_within_capacity(address as usize)
                .map_or(ENOMEM.to_errno(), |()| 0)
        }

        // SAFETY: The region is valid.
        let page_size = unsafe { (*mr).page_size };
        if !page_size.is_power_of_two() {
            return Err(crate::invalid!(
                "page_size {page_size} is not a power of two"
            ));
        }
        // INVARIANT: No byte is in use while the pages change.
        self.size = 0;
        self.addresses.clear();
        let mut collector = Collector {
            mr: bindings::ib_mr {
                page_size,
                ..Default::default()
            },
            addresses: &mut self.addresses,
        };
        let stand_in = (&raw mut collector).cast();
        // SAFETY: The list is valid. The function uses only the region's page size, address and
        // length, and passes it on to `collect`.
        let taken = unsafe {
            bindings::ib_sg_to_pages(stand_in, list.list, list.count, list.offset, Some(collect))
        };
        to_result(taken)?;
        let (address, size) = (collector.mr.iova, collector.mr.length);
        // SAFETY: The region is valid, and its consumer is in this call.
        unsafe { ((*mr).iova, (*mr).length) = (address, size) };
        // INVARIANT: These are the bytes that the list covers.
        self.shift = page_size.trailing_zeros();
        self.skip = address as usize & (page_size as usize - 1);
        self.size = size;
        Ok(taken)
    }
}

/// Pinned pages of a program.
///
/// # Invariants
///
/// `umem` is owned and pins `pages`, for writing if `writable`. It points to `_device`.
pub(super) struct Pinned {
    umem: NonNull<bindings::ib_umem>,
    pages: PageList,
    writable: bool,
    persistent: bool,
    _device: ARef<rdma::Device>,
}

// SAFETY: Any thread may release the pages.
unsafe impl Send for Pinned {}
// SAFETY: Only `drop` uses the pointer.
unsafe impl Sync for Pinned {}

impl Pinned {
    pub(super) fn new(device: &rdma::Device, start: u64, len: u64, access: Access) -> Result<Self> {
        let (start, size) = (usize::try_from(start)?, usize::try_from(len)?);
        let empty = PageList::with_capacity(0)?;
        // SAFETY: The device is valid, and the function checks the range.
        let umem = from_err_ptr(unsafe {
            bindings::ib_umem_get_va(device.as_raw(), start, size, access.0 as c_int)
        })?;
        // INVARIANT: The list is empty so far.
        let mut this = Self {
            umem: NonNull::new(umem).ok_or(ENOMEM)?,
            pages: empty,
            // SAFETY: The result is valid.
            writable: unsafe { (*umem).writable() } != 0,
            persistent: false,
            _device: device.into(),
        };
        // SAFETY: The result is valid, and its table lists the pinned pages, none in high memory.
        unsafe {
            this.pages = PageList::with_capacity(bindings::ib_umem_num_pages(umem))?;
            let table = &(*umem).sgt_append.sgt;
            let mut cursor = bindings::sg_page_iter::default();
            bindings::__sg_page_iter_start(&mut cursor, table.sgl, table.orig_nents, 0);
            while bindings::__sg_page_iter_next(&mut cursor) {
                let address = bindings::page_start(bindings::sg_page_iter_page(&mut cursor));
                this.pages
                    .addresses
                    .push_within_capacity(address as usize)?;
            }
        }
        (this.pages.skip, this.pages.size) = (start % PAGE_SIZE, len);
        // SAFETY: The function only inspects the address.
        let persistent = |&address: &usize| unsafe { bindings::is_persistent_address(address) };
        this.persistent = this.pages.addresses.iter().all(persistent);
        Ok(this)
    }

    #[inline]
    pub(super) fn pages(&self) -> &PageList {
        &self.pages
    }

    #[inline]
    pub(super) fn is_writable(&self) -> bool {
        self.writable
    }

    pub(super) fn is_persistent(&self) -> bool {
        self.persistent
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: `self` owns it and holds its device, and the list of pages goes with it.
        unsafe { bindings::ib_umem_release(self.umem.as_ptr()) };
    }
}
