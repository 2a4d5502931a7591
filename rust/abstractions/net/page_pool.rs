// SPDX-License-Identifier: GPL-2.0

//! Large pages for outgoing packets, used again once the packets are gone.
//!
//! Distribution kernels zero every page that they allocate, which costs as much as filling it.

use crate::skb::Skb;
use core::ptr::NonNull;
use kernel::{
    cpu::{
        nr_cpu_ids,
        CpuId, //
    },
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
use support::{
    new_bh_lock,
    sync::BhLock, //
};

/// Sizes to try, as shifts. The last still holds the longest packet, and is seldom refused.
const BLOCK_SHIFTS: [usize; 2] = [15, 13];

/// The longest packet that a block is sure to hold.
pub const MAX_PACKET: usize = 1 << 13;

/// Each piece of a block starts on a cache line, as the head of a socket buffer must.
pub(crate) const ALIGNMENT: usize = bindings::SKB_ALIGNMENT as usize;

/// How many used blocks a pool keeps.
const SPARE_BLOCKS: usize = 32;

/// Contiguous memory that is handed out from front to back.
///
/// # Invariants
///
/// - `page` heads a compound page of `size` initialised bytes at `start`, and `self` owns a
///   reference to it.
/// - `used <= size`, both are multiples of `ALIGNMENT`, and nobody else can reach the bytes from
///   `used` on.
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

    #[inline]
    pub(crate) fn free_len(&self) -> usize {
        self.size - self.used
    }

    /// Returns the bytes that have not been given away.
    #[inline]
    pub(crate) fn free(&mut self) -> &mut [u8] {
        // SAFETY: By the type invariant they are initialised and exclusive.
        unsafe { core::slice::from_raw_parts_mut(self.start.add(self.used), self.free_len()) }
    }

    /// Gives away the first `len` free bytes: returns a page reference, their offset and length.
    pub(crate) fn give(&mut self, len: usize) -> (*mut bindings::page, usize, usize) {
        let (offset, len) = (self.used, len.min(self.free_len()));
        // INVARIANT: `used` stays within the block, and moves past the bytes.
        self.used += len.next_multiple_of(ALIGNMENT);
        // SAFETY: The page is valid by the type invariant.
        unsafe { bindings::get_page(self.page.as_ptr()) };
        (self.page.as_ptr(), offset, len)
    }

    /// Gives away the first `size` free bytes as the head of an empty socket buffer.
    #[inline]
    pub(crate) fn give_as_skb(&mut self, size: usize) -> Result<Skb> {
        let head = self.free().get_mut(..size).ok_or(EMSGSIZE)?;
        if size % ALIGNMENT != 0 || size < size_of::<bindings::skb_shared_info>() {
            return Err(EINVAL);
        }
        // SAFETY: The bytes are aligned, hold the shared part, and lie in a compound page. The
        // buffer gets them, and the page reference that it will drop, below.
        let skb =
            unsafe { Skb::from_raw(bindings::build_skb(head.as_mut_ptr().cast(), size as u32)) };
        let skb = skb.ok_or(ENOMEM)?;
        self.give(size);
        Ok(skb)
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
        let usable = |block: &mut Block| block.reclaim() || block.free_len() >= len;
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

/// A pool for each CPU, so that senders on different ones share no lock.
///
/// # Examples
///
/// ```
/// use net::batch::Batch;
/// use net::page_pool::PagePools;
///
/// let pools = PagePools::new()?;
/// let batch = Batch::new(pools.local());
/// assert_eq!(batch.count(), 0);
/// # Ok::<(), Error>(())
/// ```
pub struct PagePools {
    first: Pin<KBox<PagePool>>,
    others: KVVec<Pin<KBox<PagePool>>>,
}

impl PagePools {
    /// Creates empty pools.
    pub fn new() -> Result<Self> {
        let new_pool = || KBox::pin_init(PagePool::new(), GFP_KERNEL);
        let mut others = KVVec::new();
        for _ in 1..nr_cpu_ids() {
            others.push(new_pool()?, GFP_KERNEL)?;
        }
        let first = new_pool()?;
        Ok(Self { first, others })
    }

    /// Returns the pool of this CPU. It stays usable on any other.
    #[inline]
    pub fn local(&self) -> &PagePool {
        let index = (CpuId::current().as_u32() as usize).wrapping_sub(1);
        self.others.get(index).unwrap_or(&self.first)
    }
}
