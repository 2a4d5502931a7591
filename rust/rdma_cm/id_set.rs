// SPDX-License-Identifier: GPL-2.0

//! Sets of identifiers, and walking through a set without holding its lock.

use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::Arc, //
};

use crate::{
    id::Id,
    manager::Serial, //
};

#[derive(Default)]
pub(crate) struct IdSet(RBTree<Serial, Arc<Id>>);

impl IdSet {
    pub(crate) fn insert(&mut self, id: &Arc<Id>) -> Result {
        self.0
            .try_create_and_insert(id.serial(), id.clone(), GFP_KERNEL_ACCOUNT)?;
        Ok(())
    }

    /// Returns the identifier, so that it is dropped after the set's lock.
    #[must_use]
    pub(crate) fn remove(&mut self, serial: Serial) -> Option<Arc<Id>> {
        self.0.remove(&serial)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The oldest identifier that is not older than `serial`.
    pub(crate) fn first_from(&self, serial: Serial) -> Option<(Serial, Arc<Id>)> {
        let cursor = self.0.cursor_lower_bound(&serial)?;
        let (serial, id) = cursor.current();
        Some((*serial, id.clone()))
    }
}

/// Yields the items of a collection by age. `first_from` may take a lock for each step.
pub(crate) fn walk<T>(
    first_from: impl Fn(Serial) -> Option<(Serial, T)>,
) -> impl Iterator<Item = T> {
    let mut position = Serial::ZERO;
    core::iter::from_fn(move || {
        let (serial, item) = first_from(position)?;
        position = serial.next();
        Some(item)
    })
}
