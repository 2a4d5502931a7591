// SPDX-License-Identifier: GPL-2.0

//! Ordered maps, whose memory is taken when a node is reserved.

use crate::{alloc, prelude::*};
use std::{
    collections::btree_map::{BTreeMap, Entry, OccupiedEntry},
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

pub struct RBTree<K, V>(BTreeMap<K, V>);

pub struct RBTreeNode<K, V>(K, V);

pub struct RBTreeNodeReservation<K, V>(PhantomData<(K, V)>);

pub struct Found<'a, K, V>(OccupiedEntry<'a, K, V>);

impl<K, V> RBTree<K, V> {
    pub fn new() -> Self {
        Self::default()
    }
}

impl<K: Ord + Copy, V> RBTree<K, V> {
    /// The sources never mean to replace a node.
    pub fn insert(&mut self, RBTreeNode(key, value): RBTreeNode<K, V>) {
        assert!(self.0.insert(key, value).is_none(), "a key is used twice");
    }

    pub fn remove_node(&mut self, key: &K) -> Option<RBTreeNode<K, V>> {
        self.find_mut(key).map(Found::remove_node)
    }

    pub fn find_mut(&mut self, key: &K) -> Option<Found<'_, K, V>> {
        match self.0.entry(*key) {
            Entry::Occupied(entry) => Some(Found(entry)),
            Entry::Vacant(_) => None,
        }
    }
}

impl<K, V> Default for RBTree<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K, V> Deref for RBTree<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K, V> DerefMut for RBTree<K, V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<K: Ord, V> Found<'_, K, V> {
    pub fn get_mut(&mut self) -> &mut V {
        self.0.get_mut()
    }

    pub fn remove_node(self) -> RBTreeNode<K, V> {
        let (key, value) = self.0.remove_entry();
        RBTreeNode(key, value)
    }
}

impl<K, V> RBTreeNode<K, V> {
    pub fn new(key: K, value: V, _: alloc::Flags) -> Result<Self> {
        alloc::attempt().map(|()| Self(key, value))
    }

    pub fn to_key_value(self) -> (K, V) {
        (self.0, self.1)
    }

    pub fn into_reservation(self) -> RBTreeNodeReservation<K, V> {
        RBTreeNodeReservation(PhantomData)
    }
}

impl<K, V> RBTreeNodeReservation<K, V> {
    pub fn new(_: alloc::Flags) -> Result<Self> {
        alloc::attempt().map(|()| Self(PhantomData))
    }

    pub fn into_node(self, key: K, value: V) -> RBTreeNode<K, V> {
        RBTreeNode(key, value)
    }
}
