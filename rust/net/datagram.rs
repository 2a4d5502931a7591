// SPDX-License-Identifier: GPL-2.0

//! Received UDP datagrams.

use crate::skb::Skb;
use core::slice;
use rdma_bindings as bindings;

/// One UDP datagram, or a batch of them that the sender's stack left in one piece.
///
/// # Invariants
///
/// - The data pointer of `skb` is at the first payload, and the IP and UDP headers lie between its
///   network header and there.
/// - It has no fragment list, and its bytes can be read and do not change.
pub struct Datagrams {
    skb: Skb,
    segment_len: usize,
}

impl Datagrams {
    /// # Safety
    ///
    /// The type invariants must hold for `skb`.
    pub(crate) unsafe fn from_stable(skb: Skb) -> Self {
        // SAFETY: The buffer is valid.
        let segment_len = match unsafe { (*skb.shared_info()).gso_size } {
            0 => skb.len(),
            len => len.into(),
        };
        Self { skb, segment_len }
    }

    /// Copies the bytes together if they are not stable or not in plain fragments.
    ///
    /// # Safety
    ///
    /// `skb` must come from the receive queue of a UDP socket.
    pub(crate) unsafe fn from_socket(skb: Skb) -> Option<Self> {
        // SAFETY: The buffer is valid, and has no other user.
        let stable = unsafe {
            let plain = (*skb.shared_info()).frag_list.is_null()
                && !bindings::skb_has_shared_frag(skb.as_raw());
            bindings::skb_frags_readable(skb.as_raw())
                && (plain || bindings::skb_linearize(skb.as_raw()) == 0)
        };
        if !stable {
            skb.discard(bindings::skb_drop_reason_SKB_DROP_REASON_NOMEM);
            return None;
        }
        // SAFETY: UDP has pulled the headers, and the rest was checked above.
        Some(unsafe { Self::from_stable(skb) })
    }

    /// Drops datagrams that nobody takes on their device, as the stack does for a closed port.
    pub fn refuse(self) {
        self.skb
            .discard(bindings::skb_drop_reason_SKB_DROP_REASON_NO_SOCKET);
    }

    /// Adds the payload of `next`, a single datagram, to the batch, or gives it back.
    #[inline]
    pub fn append(&mut self, next: Self) -> Result<(), Self> {
        if self.bytes().checked_rem(self.segment_len) != Some(0)
            || !(1..=self.segment_len).contains(&next.bytes())
        {
            return Err(next);
        }
        let (mut stolen, mut growth) = (false, 0);
        // SAFETY: Both buffers are exclusive. If `next` has been emptied, this is how it is freed.
        // INVARIANT: Only the stable bytes of `next` are added, as linear data or as fragments.
        unsafe {
            if !bindings::skb_try_coalesce(
                self.skb.as_raw(),
                next.skb.as_raw(),
                &mut stolen,
                &mut growth,
            ) {
                return Err(next);
            }
            bindings::kfree_skb_partial(next.skb.into_raw(), stolen);
        }
        Ok(())
    }

    /// Returns the index of the device that they came in on, or zero if there is none.
    #[inline]
    pub fn interface(&self) -> i32 {
        // SAFETY: The buffer is valid.
        unsafe { bindings::skb_iif(self.skb.as_raw()) }
    }

    /// Returns the IP and UDP headers. Their length fields need not be those of one datagram.
    #[inline]
    pub fn headers(&self) -> &[u8] {
        // SAFETY: By the type invariant, they lie between these two pointers.
        unsafe {
            let start = bindings::skb_network_header(self.skb.as_raw());
            let len = ((*self.skb.as_raw()).data as usize).saturating_sub(start as usize);
            slice::from_raw_parts(start, len)
        }
    }

    /// Returns the length of all payloads together.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.skb.len()
    }

    /// Returns the length of each payload. The last may be shorter.
    #[inline]
    pub fn segment_len(&self) -> usize {
        self.segment_len
    }

    /// Returns the number of datagrams.
    #[inline]
    pub fn count(&self) -> usize {
        self.bytes().div_ceil(self.segment_len().max(1)).max(1)
    }

    /// Returns a reader at the start of the first payload.
    #[inline]
    pub fn reader(&self) -> Reader<'_> {
        let (skb, info) = (self.skb.as_raw(), self.skb.shared_info());
        // SAFETY: The linear data and the first `nr_frags` fragments are valid while `self` is.
        unsafe {
            Reader {
                piece: slice::from_raw_parts((*skb).data, ((*skb).len - (*skb).data_len) as usize),
                fragments: slice::from_raw_parts(
                    (&raw const (*info).frags).cast(),
                    (*info).nr_frags.into(),
                ),
            }
        }
    }
}

/// A position in the payloads of [`Datagrams`].
///
/// # Invariants
///
/// The bytes that `fragments` describe can be read, and do not change, for `'a`.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    piece: &'a [u8],
    fragments: &'a [bindings::skb_frag_t],
}

impl<'a> Reader<'a> {
    /// Returns the contiguous bytes at this position, which are none only at the end.
    #[inline]
    pub fn peek(&mut self) -> &'a [u8] {
        while let ([], [fragment, rest @ ..]) = (self.piece, self.fragments) {
            // SAFETY: The fragment is readable by the type invariant.
            self.piece = unsafe {
                let start = bindings::skb_frag_address(fragment);
                slice::from_raw_parts(start.cast(), fragment.len as usize)
            };
            self.fragments = rest;
        }
        self.piece
    }

    /// Moves on by `len` bytes, or to the end, and shows them to `visit` in contiguous pieces.
    #[inline]
    pub fn read(&mut self, mut len: usize, mut visit: impl FnMut(&'a [u8])) {
        while len > 0 && !self.peek().is_empty() {
            let (head, rest) = self.piece.split_at(len.min(self.piece.len()));
            self.piece = rest;
            len -= head.len();
            visit(head);
        }
    }

    /// Moves on by `len` bytes, or to the end.
    #[inline]
    pub fn skip(&mut self, len: usize) {
        match self.piece.get(len..) {
            Some(rest) => self.piece = rest,
            None => self.read(len, |_| ()),
        }
    }

    /// Returns the next `len` bytes without moving on. They are copied into `scratch` if they are
    /// not contiguous, and cut short where the data or `scratch` end.
    #[inline]
    pub fn prefix<'b>(mut self, len: usize, scratch: &'b mut [u8]) -> &'b [u8]
    where
        'a: 'b,
    {
        if let Some(contiguous) = self.peek().get(..len) {
            return contiguous;
        }
        let mut copied = 0;
        self.read(len.min(scratch.len()), |piece| {
            if let Some(to) = scratch.get_mut(copied..copied + piece.len()) {
                to.copy_from_slice(piece);
                copied += piece.len();
            }
        });
        scratch.get(..copied).unwrap_or_default()
    }
}
