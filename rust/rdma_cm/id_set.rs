// SPDX-License-Identifier: GPL-2.0

//! Sets of identifiers, and walking through a set without holding its lock.

use kernel::{
    prelude::*,
    sync::Arc, //
};

use crate::id::Id;

/// Where in its set an identifier is.
#[derive(Clone, Copy)]
pub(crate) struct Place(usize);

enum Slot {
    Taken(Arc<Id>),
    /// With the next free place.
    Free(Option<Place>),
}

/// An array in which places are reused. It keeps its largest size for as long as it is not empty.
#[derive(Default)]
pub(crate) struct IdSet {
    slots: KVVec<Slot>,
    free: Option<Place>,
    len: usize,
}

impl IdSet {
    pub(crate) fn insert(&mut self, id: &Arc<Id>) -> Result<Place> {
        let place = self.free.unwrap_or(Place(self.slots.len()));
        let taken = Slot::Taken(id.clone());
        match self.slots.get_mut(place.0) {
            Some(slot) => {
                if let Slot::Free(next) = core::mem::replace(slot, taken) {
                    self.free = next;
                }
            }
            // Nobody is charged, as all share the array. It is small beside the identifiers.
            None => self.slots.push(taken, GFP_KERNEL | __GFP_NOWARN)?,
        }
        self.len += 1;
        Ok(place)
    }

    /// Returns the identifier, so that it is dropped after the set's lock.
    #[must_use]
    pub(crate) fn remove(&mut self, place: Place) -> Option<Arc<Id>> {
        let slot = self.slots.get_mut(place.0)?;
        let id = slot.id()?.clone();
        *slot = Slot::Free(self.free.replace(place));
        self.len -= 1;
        if self.is_empty() {
            *self = Self::default();
        }
        Some(id)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The first identifier from the index `from` on, and its index.
    pub(crate) fn first_from(&self, from: u64) -> Option<(u64, Arc<Id>)> {
        let slots = self.slots.get(usize::try_from(from).ok()?..)?;
        (from..)
            .zip(slots)
            .find_map(|(index, slot)| Some((index, slot.id()?.clone())))
    }
}

impl Slot {
    fn id(&self) -> Option<&Arc<Id>> {
        match self {
            Self::Taken(id) => Some(id),
            Self::Free(_) => None,
        }
    }
}

/// Yields the items of a collection by their numbers. `first_from` may take a lock for each step.
pub(crate) fn walk<T>(first_from: impl Fn(u64) -> Option<(u64, T)>) -> impl Iterator<Item = T> {
    let mut position = 0;
    core::iter::from_fn(move || {
        let (number, item) = first_from(position)?;
        position = number.saturating_add(1);
        Some(item)
    })
}
