// SPDX-License-Identifier: GPL-2.0

//! The outstanding requests that occupy a record at the responder.

#[derive(Debug, Default)]
pub(super) struct Reads {
    outstanding: u32,
}

impl Reads {
    pub(super) fn is_empty(&self) -> bool {
        self.outstanding == 0
    }

    pub(super) fn has_room(&self, depth: u32) -> bool {
        self.outstanding < depth
    }

    pub(super) fn add(&mut self) {
        self.outstanding += 1;
    }

    pub(super) fn finish_request(&mut self) {
        self.outstanding = self.outstanding.saturating_sub(1);
    }
}
