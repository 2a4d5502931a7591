// SPDX-License-Identifier: GPL-2.0

//! The memory behind a region.

mod pager;
mod pages;

pub use pager::Pager;
pub(crate) use pages::ScatterList;

use crate::{
    bindings,
    Access, //
};
use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        barrier::{
            smp_mb,
            Full, //
        },
        Arc, //
    }, //
};
use pages::{
    PageList,
    Pinned, //
};
use support::span::{
    Span,
    SpanMut, //
};

/// Why memory cannot be used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The range is not within it, or it is not writable.
    Denied,
    /// Its [`Pager`] must fetch some of the pages first.
    Absent,
}

enum Kind {
    /// An offset is an address in the kernel's linear mapping.
    Kernel,
    Listed(PageList),
    Pinned(Pinned),
    OnDemand(Arc<Pager>),
}

/// Bytes at offsets from zero. Dropping a program's memory sleeps; nothing else here does.
///
/// # Examples
///
/// ```
/// use support::span::{Span, SpanMut};
/// use verbs::memory::{Fault, Memory};
///
/// /// Copies a payload into a region whose key has been checked. May sleep.
/// fn place(memory: &Memory, offset: u64, payload: &[u8]) -> Result {
///     loop {
///         let mut rest = Span::from(payload);
///         let fill = |mut to: SpanMut<'_>| to.fill_from(rest.take(to.len()));
///         match (memory.write(offset, payload.len(), fill), memory.pager()) {
///             (Ok(()), _) => return Ok(()),
///             (Err(Fault::Absent), Some(pager)) => {
///                 pager.fetch(offset, payload.len().try_into()?, true)?
///             }
///             (Err(_), _) => return Err(EFAULT),
///         }
///     }
/// }
/// ```
pub struct Memory(Kind);

impl Memory {
    /// # Safety
    ///
    /// Every offset that is used must be the address of memory that its owner has lent for this.
    pub(crate) unsafe fn all_of_the_kernel() -> Self {
        Self(Kind::Kernel)
    }

    /// Takes `len` bytes of the calling program's memory, from `start`.
    pub(crate) fn of_program(
        device: &rdma::Device,
        start: u64,
        len: u64,
        access: Access,
    ) -> Result<Self> {
        // A window on the region can allow writing.
        let writable = access.intersects(Access::ANY_WRITE.with(Access::BIND));
        let this = Self(match access.contains(Access::ON_DEMAND) {
            true => Kind::OnDemand(Pager::new(start, len, writable)?),
            false => Kind::Pinned(Pinned::new(device, start, len, access)?),
        });
        this.supports(access).map(|()| this)
    }

    /// Creates an empty list with room for `pages`.
    pub(crate) fn page_list(pages: u32) -> Result<Self> {
        PageList::with_capacity(pages as usize).map(|list| Self(Kind::Listed(list)))
    }

    /// Replaces the pages of a list, and returns how many elements of `list` it took.
    ///
    /// # Safety
    ///
    /// As for [`PageList::map`].
    pub(crate) unsafe fn map(
        &mut self,
        mr: *mut bindings::ib_mr,
        list: ScatterList,
    ) -> Result<c_int> {
        match &mut self.0 {
            // SAFETY: The caller guarantees it.
            Kind::Listed(pages) => unsafe { pages.map(mr, list) },
            _ => Err(crate::invalid!(
                "only a region from ib_alloc_mr takes a list of pages"
            )),
        }
    }

    /// Returns the number of bytes.
    #[inline]
    pub fn size(&self) -> u64 {
        match &self.0 {
            Kind::Kernel => u64::MAX,
            Kind::Listed(pages) => pages.size(),
            Kind::Pinned(pinned) => pinned.pages().size(),
            Kind::OnDemand(pager) => pager.size(),
        }
    }

    /// Returns whether this is pinned memory of a program, which no kernel code can free.
    #[inline]
    pub fn is_pinned(&self) -> bool {
        matches!(self.0, Kind::Pinned(_))
    }

    /// Returns what fetches the pages, if they are not pinned.
    pub fn pager(&self) -> Option<&Arc<Pager>> {
        match &self.0 {
            Kind::OnDemand(pager) => Some(pager),
            _ => None,
        }
    }

    /// Checks that a program's memory was obtained in a way that can back `access`.
    pub fn supports(&self, access: Access) -> Result {
        let (writable, persistent) = match &self.0 {
            Kind::Pinned(pinned) => (pinned.is_writable(), pinned.is_persistent()),
            Kind::OnDemand(pager) => (pager.is_writable(), false),
            Kind::Kernel | Kind::Listed(_) => return Err(EINVAL),
        };
        if access.intersects(Access::ANY_WRITE.with(Access::BIND)) && !writable {
            return Err(EACCES);
        }
        if access.contains(Access::ON_DEMAND) != self.pager().is_some() {
            return Err(crate::invalid!(
                "access cannot change whether a region is on demand"
            ));
        }
        if access.contains(Access::FLUSH_PERSISTENT) && !persistent {
            return Err(crate::invalid!(
                "access has FLUSH_PERSISTENT, but the memory is not persistent"
            ));
        }
        Ok(())
    }

    /// Shows `visit` the address and length of each contiguous piece of a range, in order. If it
    /// fails, it has shown nothing.
    #[inline]
    fn walk(
        &self,
        offset: u64,
        len: usize,
        write: bool,
        mut visit: impl FnMut(usize, usize),
    ) -> Result<(), Fault> {
        if offset
            .checked_add(len as u64)
            .is_none_or(|end| end > self.size())
        {
            return Err(Fault::Denied);
        }
        let pages = match &self.0 {
            _ if len == 0 => return Ok(()),
            Kind::Kernel => {
                let start = usize::try_from(offset).map_err(|_| Fault::Denied)?;
                // SAFETY: The function only inspects the address.
                let linear = |address| unsafe { bindings::is_linear_address(address) };
                let last = start.wrapping_add(len - 1);
                let valid = linear(start) && ((start ^ last) < PAGE_SIZE || linear(last));
                return valid.then(|| visit(start, len)).ok_or(Fault::Denied);
            }
            Kind::OnDemand(pager) => return pager.walk(offset, len, write, &mut visit),
            Kind::Pinned(pinned) if write && !pinned.is_writable() => return Err(Fault::Denied),
            Kind::Pinned(pinned) => pinned.pages(),
            Kind::Listed(pages) => pages,
        };
        pages.walk(offset, len, visit);
        Ok(())
    }

    /// Shows a range to `visit` in contiguous pieces, or nothing if it fails.
    #[inline]
    pub fn read(
        &self,
        offset: u64,
        len: usize,
        mut visit: impl FnMut(Span<'_>),
    ) -> Result<(), Fault> {
        // SAFETY: The pieces are mapped during the walk, and Rust has no references into them.
        let piece = |start, len| visit(unsafe { Span::from_raw(start as *const u8, len) });
        self.walk(offset, len, false, piece)
    }

    /// Lets `visit` write a range in contiguous pieces, or nothing if it fails.
    #[inline]
    pub fn write(
        &self,
        offset: u64,
        len: usize,
        mut visit: impl FnMut(SpanMut<'_>),
    ) -> Result<(), Fault> {
        // SAFETY: The pieces are writable during the walk, and Rust has no references into them.
        let piece = |start, len| visit(unsafe { SpanMut::from_raw(start as *mut u8, len) });
        self.walk(offset, len, true, piece)
    }

    /// Makes earlier writes to a range visible to all, and `persistent` if asked.
    pub fn flush(&self, offset: u64, len: usize, persistent: bool) -> Result<(), Fault> {
        if persistent {
            self.walk(offset, len, false, |start, len| {
                // SAFETY: The pieces are mapped during the walk.
                unsafe { bindings::write_back_pmem(start as *mut c_void, len) }
            })?;
        }
        smp_mb(Full);
        Ok(())
    }
}
