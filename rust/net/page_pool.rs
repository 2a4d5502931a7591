// SPDX-License-Identifier: GPL-2.0

//! Large pages for outgoing packets, used again once the packets are gone.
//!
//! Distribution kernels zero every page that they allocate, which costs as much as filling it.

use base::{
    new_bh_lock,
    sync::BhLock, //
};
use core::ptr::NonNull;
use kernel::{
    page::{
        PAGE_SHIFT,
        PAGE_SIZE, //
    },
    prelude::*,
    sync::barrier::{
        smp_mb,
        Full, //
    }, //
};
use rdma_bindings as bindings;

/// Sizes to try, as shifts. The last still holds the longest packet, and is seldom refused.
const BLOCK_SHIFTS: [usize; 2] = [15, 13];

/// The longest packet that a block is sure to hold.
pub const MAX_PACKET: usize = 1 << 13;

/// How many used blocks a pool keeps.
const SPARE_BLOCKS: usize = 32;

/// Contiguous memory that is handed out from front to back.
///
/// # Invariants
///
/// - `page` heads a compound page of `size` initialised bytes at `start`, and `self` owns a
///   reference to it.
/// - `used <= size`, and nobody else can reach the bytes from `used` on.
pub(crate) struct Block {
    page: NonNull<bindings::page>,
    start: *mut u8,
    size: usize,
    used: usize,
}

// SAFETY: Pages are tied to no thread.
unsafe impl Send for Block {}

impl Block {
    fn allocate(shift: usize) -> Option<Self> {
        let order = shift.saturating_sub(PAGE_SHIFT);
        // SAFETY: The flags suit any context.
        let page =
            unsafe { bindings::alloc_page_block(bindings::GFP_FRAGMENT_PAGES, order as u32) };
        // INVARIANT: The page is new, compound and zeroed.
        NonNull::new(page).map(|page| Self {
            page,
            // SAFETY: The page is valid, and not in high memory.
            start: unsafe { bindings::page_start(page.as_ptr()) }.cast(),
            size: PAGE_SIZE << order,
            used: 0,
        })
    }

    /// Makes the whole block available again if no packet refers to it any more.
    fn reclaim(&mut self) -> bool {
        // SAFETY: The page is valid by the type invariant.
        let alone = unsafe { bindings::page_ref_count(self.page.as_ptr()) } == 1;
        if alone {
            // The last reader must be done before the first write.
            smp_mb(Full);
            // INVARIANT: The only reference is this one.
            self.used = 0;
        }
        alone
    }

    /// Returns the bytes that have not been given away.
    #[inline]
    pub(crate) fn free(&mut self) -> &mut [u8] {
        // SAFETY: By the type invariant they are initialised and exclusive.
        unsafe { core::slice::from_raw_parts_mut(self.start.add(self.used), self.size - self.used) }
    }

    /// Gives away the first `len` free bytes: returns a page reference, their offset and length.
    pub(crate) fn give(&mut self, len: usize) -> (*mut bindings::page, usize, usize) {
        let (offset, len) = (self.used, len.min(self.size - self.used));
        // INVARIANT: `used` stays within the block, and moves past the bytes.
        self.used += len;
        // SAFETY: The page is valid by the type invariant.
        unsafe { bindings::get_page(self.page.as_ptr()) };
        (self.page.as_ptr(), offset, len)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `self` owns a reference.
        unsafe { bindings::put_page(self.page.as_ptr()) };
    }
}

/// Blocks to build packets in. It keeps at most 1 MiB.
#[pin_data]
pub struct PagePool {
    /// The most recently used block is last.
    #[pin]
    spare: BhLock<KVec<Block>>,
}

impl PagePool {
    /// Creates an empty pool.
    pub fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            spare <- new_bh_lock!(KVec::with_capacity(SPARE_BLOCKS, GFP_KERNEL)?, "PagePool"),
        })
    }

    /// Returns a block with at least `len` free bytes, the warmest if there is a choice.
    pub(crate) fn take(&self, len: usize) -> Option<Block> {
        let mut spare = self.spare.lock();
        let usable = |block: &mut Block| block.reclaim() || block.free().len() >= len;
        if let Some(index) = spare.iter_mut().rposition(usable) {
            return spare.remove(index).ok();
        }
        drop(spare);
        BLOCK_SHIFTS.into_iter().find_map(Block::allocate)
    }

    /// Keeps `block` for later, in place of the oldest if the pool is full.
    pub(crate) fn put(&self, block: Block) {
        let mut spare = self.spare.lock();
        if spare.len() >= SPARE_BLOCKS {
            let _ = spare.remove(0);
        }
        let _ = spare.push_within_capacity(block);
    }
}
