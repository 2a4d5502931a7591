// SPDX-License-Identifier: GPL-2.0

//! Dividing a limit among parties that nobody knows in advance.
//!
//! A party may take more only while it holds less than is free. One that never gives anything back
//! thus stops at half, and leaves the rest to the others.

use core::num::NonZero;

use kernel::{
    pr_warn_once,
    prelude::*,
    rbtree::{
        Entry,
        RBTree,
        RBTreeNodeReservation, //
    }, //
};

#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) total: u32,
    /// What each party may hold even when many others have taken all.
    pub(crate) assured: u32,
}

impl Limit {
    /// Tells whether a party that has `held` may take one more, while all together have `taken`.
    #[inline]
    pub(crate) fn allows(self, held: u32, taken: u32) -> bool {
        held < self.total.saturating_sub(taken).max(self.assured)
    }
}

/// The name of a party. Two that have the same by chance merely count as one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Digest(NonZero<u64>);

impl Digest {
    #[inline]
    pub(crate) fn of<const N: usize>(words: [u64; N]) -> Self {
        // 2^64 divided by the golden ratio, as in the kernel's multiplicative hashes.
        const FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
        let mix = |sum: u64, word: u64| (sum ^ word).wrapping_mul(FACTOR).rotate_left(29);
        Self(NonZero::new(words.into_iter().fold(0, mix)).unwrap_or(NonZero::<u64>::MIN))
    }

    /// Returns the party's slot in a table of `len`.
    #[inline]
    pub(crate) fn index(self, len: usize) -> usize {
        self.0.get() as usize % len
    }
}

/// What each party holds of a limit.
pub(crate) struct Shares {
    limit: Limit,
    taken: u32,
    held: RBTree<Digest, u32>,
}

impl Shares {
    pub(crate) fn new(limit: Limit) -> Self {
        Self {
            limit,
            taken: 0,
            held: RBTree::new(),
        }
    }

    /// Counts one more for `party`, or fails with `EBUSY` if it has had its share.
    pub(crate) fn take(&mut self, party: Digest) -> Result {
        match self.held.entry(party) {
            Entry::Occupied(entry) if self.limit.allows(*entry.get(), self.taken) => {
                *entry.into_mut() += 1;
            }
            Entry::Vacant(entry) if self.limit.allows(0, self.taken) => {
                entry.insert(1, RBTreeNodeReservation::new(GFP_ATOMIC)?);
            }
            _ => return Err(EBUSY),
        }
        self.taken += 1;
        Ok(())
    }

    pub(crate) fn give_back(&mut self, party: Digest) {
        if let Some(mut entry) = self.held.find_mut(&party) {
            self.taken -= 1;
            *entry.get_mut() -= 1;
            if *entry.get() == 0 {
                entry.remove_node();
            }
        } else {
            pr_warn_once!("BUG: a share is returned that was not taken\n");
        }
    }
}
