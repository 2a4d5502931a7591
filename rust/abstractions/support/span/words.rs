// SPDX-License-Identifier: GPL-2.0

//! Copying into memory that a program is watching.
//!
//! `memcpy` may store a word in parts, and its bytes in any order.

use super::{
    Span,
    SpanMut, //
};
use kernel::sync::barrier::{
    smp_mb,
    Write, //
};

const WORD: usize = size_of::<u64>();

/// Copies `count` words, each with one store.
///
/// # Safety
///
/// `from` must be readable and `to` aligned and writable for so many, and they must not overlap.
#[inline]
unsafe fn copy_words(from: *const u64, to: *mut u64, count: usize) {
    // KASAN does not see into assembly.
    #[cfg(all(CONFIG_X86_64, not(CONFIG_KASAN)))]
    if count * WORD >= super::LONG_COPY {
        // SAFETY: The caller guarantees the ranges.
        return unsafe { super::move_string(from.cast(), to.cast(), count) };
    }
    for index in 0..count {
        // SAFETY: The caller guarantees the ranges and the alignment.
        unsafe {
            to.add(index)
                .write_volatile(from.add(index).read_unaligned())
        };
    }
}

/// Fills a span from pieces of any length and alignment, so that each aligned word of up to eight
/// bytes changes at once, and the end of the span lands last.
///
/// # Examples
///
/// ```
/// use support::span::{Span, SpanMut, WordWriter};
///
/// let mut memory = [0u8; 8];
/// let mut writer = WordWriter::new(SpanMut::from(&mut memory[..]));
/// writer.write(Span::from(&[1, 2, 3][..]));
/// writer.write(Span::from(&[4, 5, 6, 7, 8][..]));
/// assert_eq!(writer.room(), 0);
/// assert_eq!(memory, [1, 2, 3, 4, 5, 6, 7, 8]);
/// ```
pub struct WordWriter<'a> {
    to: SpanMut<'a>,
    /// The first `gathered` bytes are those of the next word, which is not complete yet.
    word: [u8; WORD],
    gathered: usize,
}

impl<'a> WordWriter<'a> {
    /// Starts at the front of `to`.
    #[inline]
    pub fn new(to: SpanMut<'a>) -> Self {
        Self {
            to,
            word: [0; WORD],
            gathered: 0,
        }
    }

    /// Returns how many more bytes it takes.
    #[inline]
    pub fn room(&self) -> usize {
        self.to.len() - self.gathered
    }

    /// Takes as much of `from` as there is room for.
    #[inline]
    pub fn write(&mut self, mut from: Span<'_>) {
        if self.gathered == 0 && self.to.0.overlaps(from) {
            return self.to.fill_from(from);
        }
        self.write_words(&mut from);
        if !from.is_empty() {
            self.write_pieces(from);
        }
    }

    /// Takes the whole words at the front of `from`, if a word starts here.
    #[inline]
    fn write_words(&mut self, from: &mut Span<'_>) {
        let count = from.len().min(self.to.len()) / WORD;
        let is_aligned = (self.to.0.start as usize % WORD) | self.gathered == 0;
        if count == 0 || !is_aligned || self.to.0.overlaps(*from) {
            return;
        }
        let from = from.take(count * WORD).start.cast::<u64>();
        let to = self.to.0.take(count * WORD).start.cast_mut().cast::<u64>();
        // SAFETY: Both have `count` words and are apart, and `to` is aligned and writable.
        unsafe {
            copy_words(from, to, count - 1);
            smp_mb(Write);
            copy_words(from.add(count - 1), to.add(count - 1), 1);
        }
    }

    #[inline(never)]
    fn write_pieces(&mut self, mut from: Span<'_>) {
        while !from.is_empty() && !self.to.is_empty() {
            let len = self.to.len().min(WORD - self.to.0.start as usize % WORD);
            let room = self.word.get_mut(self.gathered..len).unwrap_or_default();
            self.gathered += from.drain_into(room);
            if self.gathered == len {
                self.store(len);
                self.write_words(&mut from);
            }
        }
    }

    /// Stores the first `len` gathered bytes, in order and in the widest aligned parts.
    #[inline]
    fn store(&mut self, len: usize) {
        let (mut to, mut bytes) = (self.to.0.take(len), u64::from_le_bytes(self.word));
        self.gathered = 0;
        while !to.is_empty() {
            let fits = |size: &usize| *size <= to.len && to.start as usize % size == 0;
            let size = [8, 4, 2].into_iter().find(fits).unwrap_or(1);
            let start = to.take(size).start.cast_mut();
            smp_mb(Write);
            // SAFETY: `size` bytes at `start` are writable, and aligned to that.
            unsafe {
                match size {
                    8 => start.cast::<u64>().write_volatile(bytes.to_le()),
                    4 => start.cast::<u32>().write_volatile((bytes as u32).to_le()),
                    2 => start.cast::<u16>().write_volatile((bytes as u16).to_le()),
                    _ => start.write_volatile(bytes as u8),
                }
            }
            bytes = bytes.wrapping_shr(size as u32 * u8::BITS);
        }
    }
}
