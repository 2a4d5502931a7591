// SPDX-License-Identifier: GPL-2.0

//! A map that spreads its keys over many trees, so that each search is short.

use kernel::{
    prelude::*,
    rbtree::RBTree, //
};
use pin_init::init_array_from_fn;

/// `N` trees, among which a number that belongs to each key chooses.
///
/// It is a hash table that never grows or rehashes. Whoever chooses the keys can at worst put them
/// all into one tree, so the hash needs no secret.
pub struct Forest<K, V, const N: usize> {
    trees: [RBTree<K, V>; N],
}

impl<K, V, const N: usize> Forest<K, V, N> {
    /// Creates an empty map in place, as a large one does not fit on the stack.
    pub fn new() -> impl Init<Self> {
        init!(Self { trees <- init_array_from_fn(|_| RBTree::new()) })
    }

    /// Returns the tree for the keys that have this `number`.
    #[inline]
    #[expect(clippy::indexing_slicing, reason = "a remainder is below N")]
    pub fn tree(&mut self, number: u32) -> &mut RBTree<K, V> {
        const_assert!(N > 0);
        &mut self.trees[number as usize % N]
    }

    fn first_keys(&self) -> impl Iterator<Item = &K> {
        self.trees.iter().filter_map(|tree| tree.keys().next())
    }

    /// Returns one of the keys.
    pub fn any_key(&self) -> Option<&K> {
        self.first_keys().next()
    }

    /// Returns the least key, for which it looks at every tree.
    pub fn least_key(&self) -> Option<&K>
    where
        K: Ord,
    {
        self.first_keys().min()
    }
}

impl<K, V, const N: usize> Default for Forest<K, V, N> {
    fn default() -> Self {
        Self {
            trees: core::array::from_fn(|_| RBTree::new()),
        }
    }
}
