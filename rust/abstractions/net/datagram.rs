// SPDX-License-Identifier: GPL-2.0

//! Received UDP datagrams.

use crate::{
    frag_list,
    ip,
    skb::Skb, //
};
use core::{
    marker::PhantomData,
    slice, //
};
use rdma_bindings as bindings;

/// One UDP datagram, or a batch of them: as the sender's stack left it, or joined from a burst.
///
/// # Invariants
///
/// - The data pointer of `skb` is at the first payload, and the IP and UDP headers lie between its
///   network header and there.
/// - If it has a fragment list, that is a `frag_list`, whose members have none.
/// - Its bytes can be read and do not change.
///
/// # Examples
///
/// ```
/// use net::datagram::Datagrams;
///
/// /// Shows `visit` the CRC of each payload, without copying any.
/// fn checksums(datagrams: &Datagrams, mut visit: impl FnMut(u32)) {
///     let mut reader = datagrams.reader();
///     for segment in datagrams.segments() {
///         let mut state = !0;
///         reader.read(segment.len, |piece| state = support::crc32(state, piece));
///         visit(!state);
///     }
/// }
/// ```
pub struct Datagrams {
    skb: Skb,
    /// The length of the first payload.
    segment_len: u32,
    count: u32,
}

/// Returns the number of datagrams in `skb`, if it can be read as it is.
///
/// # Safety
///
/// `skb` must be valid, and its data pointer be at its first payload.
#[inline]
unsafe fn count(skb: &Skb, segment_len: u32) -> Option<u32> {
    // SAFETY: The buffer and its members are valid.
    unsafe {
        let info = skb.shared_info();
        let (mut member, mut own_len, mut count) = ((*info).frag_list, skb.len() as u32, 1);
        if bindings::skb_has_shared_frag(skb.as_raw()) {
            return None;
        }
        if member.is_null() {
            return Some(own_len.div_ceil(segment_len.max(1)).max(1));
        }
        while !member.is_null() {
            if !bindings::skb_is_plain(member) {
                return None;
            }
            own_len = own_len.wrapping_sub((*member).len);
            (member, count) = (frag_list::next(member), count + 1);
        }
        // The head has another length if someone has pulled bytes out of the members.
        let is_list = (*info).gso_type & bindings::SKB_GSO_FRAGLIST as u32 != 0;
        (is_list && own_len == segment_len).then_some(count)
    }
}

impl Datagrams {
    /// Copies the bytes together if they are not stable or not in a known form.
    ///
    /// # Safety
    ///
    /// `skb` must be as it would come from the receive queue of a UDP socket.
    #[inline]
    pub(crate) unsafe fn new(skb: Skb) -> Option<Self> {
        // SAFETY: The buffer is valid, has no other user, and UDP has pulled its headers.
        let (segment_len, count) = unsafe {
            let segment_len = match (*skb.shared_info()).gso_size {
                0 => skb.len() as u32,
                len => len.into(),
            };
            let count = match count(&skb, segment_len) {
                _ if !bindings::skb_frags_readable(skb.as_raw()) => None,
                None if bindings::skb_linearize(skb.as_raw()) == 0 => count(&skb, segment_len),
                count => count,
            };
            (segment_len, count)
        };
        let Some(count) = count else {
            skb.discard(bindings::skb_drop_reason_SKB_DROP_REASON_NOMEM);
            return None;
        };
        // INVARIANT: The form was checked above.
        Some(Self {
            skb,
            segment_len,
            count,
        })
    }

    /// Drops datagrams that nobody takes on their device, as the stack does for a closed port.
    pub fn refuse(self) {
        self.skb
            .discard(bindings::skb_drop_reason_SKB_DROP_REASON_NO_SOCKET);
    }

    /// Adds the payload of `next` to the batch as if segmentation had cut it off, or gives it back.
    #[inline]
    pub fn append(&mut self, next: Self) -> Result<(), Self> {
        if self.bytes() != self.count() * self.segment_len as usize
            || !(1..=self.segment_len as usize).contains(&next.bytes())
            || next.count != 1
            || !self.members().is_null()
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
        self.count += 1;
        Ok(())
    }

    #[inline]
    fn members(&self) -> *const bindings::sk_buff {
        // SAFETY: The buffer is valid.
        unsafe { (*self.skb.shared_info()).frag_list }
    }

    /// Returns the index of the device that they came in on, or zero if there is none.
    #[inline]
    pub fn interface(&self) -> i32 {
        // SAFETY: The buffer is valid.
        unsafe { bindings::skb_iif(self.skb.as_raw()) }
    }

    /// Returns the index of the interface that [`Self::interface`] stands in for: the member of a
    /// VRF, or the one whose address a datagram on the loopback device is for.
    #[inline]
    pub fn origin(&self) -> i32 {
        // SAFETY: The buffer is valid, and any bytes of its control block are an integer.
        unsafe { bindings::skb_origin(self.skb.as_raw()) }
    }

    /// Returns the IP and UDP headers. Their length fields need not be those of one datagram.
    #[inline]
    pub fn headers(&self) -> &[u8] {
        // SAFETY: The buffer is valid, and has its headers there by the type invariant.
        unsafe { headers(self.skb.as_raw()) }
    }

    /// Returns the length of all payloads together.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.skb.len()
    }

    /// Returns the number of datagrams.
    #[inline]
    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// Returns what tells the datagrams apart, in their order.
    #[inline]
    pub fn segments(&self) -> Segments<'_> {
        let (member, len) = (self.members(), self.segment_len);
        Segments {
            left: if member.is_null() {
                self.bytes() as u32
            } else {
                len
            },
            len,
            id: ip::id(self.headers()),
            member,
            _list: PhantomData,
        }
    }

    /// Returns a reader at the start of the first payload.
    #[inline]
    pub fn reader(&self) -> Reader<'_> {
        // SAFETY: The buffer and its members are readable by the type invariant.
        unsafe { Reader::new(self.skb.as_raw(), self.members()) }
    }
}

/// # Safety
///
/// `skb` must be valid for `'a`, and its network header must not lie behind its data pointer.
#[inline]
unsafe fn headers<'a>(skb: *const bindings::sk_buff) -> &'a [u8] {
    // SAFETY: Both pointers are within the buffer's head.
    unsafe {
        let start = bindings::skb_network_header(skb);
        slice::from_raw_parts(start, ((*skb).data as usize).saturating_sub(start as usize))
    }
}

/// One of [`Datagrams`].
#[derive(Clone, Copy)]
pub struct Segment {
    /// The length of its payload.
    pub len: usize,
    /// Its IPv4 identification. For IPv6 this means nothing.
    pub id: u16,
}

/// An iterator over [`Datagrams`].
///
/// # Invariants
///
/// `member` is null, or a member of a `frag_list` that is valid for `'a`.
#[derive(Clone, Copy)]
pub struct Segments<'a> {
    /// The bytes that come before `member`, which are cut into pieces of `len`.
    left: u32,
    len: u32,
    id: u16,
    member: *const bindings::sk_buff,
    _list: PhantomData<&'a Datagrams>,
}

impl Iterator for Segments<'_> {
    type Item = Segment;

    #[inline]
    fn next(&mut self) -> Option<Segment> {
        if self.left > 0 {
            let (len, id) = (self.len.min(self.left), self.id);
            (self.left, self.id) = (self.left - len, id.wrapping_add(1));
            let len = len as usize;
            return Some(Segment { len, id });
        }
        let member = self.member;
        // SAFETY: By the type invariant it is valid, and has its headers before its data.
        // INVARIANT: So has the next.
        (!member.is_null()).then(|| unsafe {
            self.member = frag_list::next(member);
            Segment {
                len: (*member).len as usize,
                id: ip::id(headers(member)),
            }
        })
    }
}

/// A position in the payloads of [`Datagrams`].
///
/// # Invariants
///
/// The bytes that `fragments` describe, and those of the list from `member` on, can be read and do
/// not change for `'a`.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    piece: &'a [u8],
    fragments: &'a [bindings::skb_frag_t],
    member: *const bindings::sk_buff,
}

impl<'a> Reader<'a> {
    /// # Safety
    ///
    /// The bytes of `skb`, and of the list from `member` on, must stay readable for `'a`.
    #[inline]
    unsafe fn new(skb: *const bindings::sk_buff, member: *const bindings::sk_buff) -> Self {
        // SAFETY: The linear data and the first `nr_frags` fragments are valid while `skb` is.
        unsafe {
            let fragments = match (*skb).data_len {
                0 => &[],
                _ => {
                    let info = bindings::skb_shinfo(skb);
                    let start = (&raw const (*info).frags).cast();
                    slice::from_raw_parts(start, (*info).nr_frags.into())
                }
            };
            Self {
                piece: slice::from_raw_parts((*skb).data, ((*skb).len - (*skb).data_len) as usize),
                fragments,
                member,
            }
        }
    }

    /// Returns the contiguous bytes at this position, which are none only at the end.
    #[inline]
    pub fn peek(&mut self) -> &'a [u8] {
        if self.piece.is_empty() {
            self.find_piece();
        }
        self.piece
    }

    fn find_piece(&mut self) {
        while self.piece.is_empty() {
            if let [fragment, rest @ ..] = self.fragments {
                // SAFETY: The fragment is readable by the type invariant.
                self.piece = unsafe {
                    let start = bindings::skb_frag_address(fragment);
                    slice::from_raw_parts(start.cast(), fragment.len as usize)
                };
                self.fragments = rest;
            } else if self.member.is_null() {
                break;
            } else {
                // SAFETY: The rest of the list is readable by the type invariant.
                *self = unsafe { Self::new(self.member, frag_list::next(self.member)) };
            }
        }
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

    /// Moves on by `len` bytes and returns them, if they are contiguous.
    #[inline]
    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        let (head, rest) = self.peek().split_at_checked(len)?;
        self.piece = rest;
        Some(head)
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
