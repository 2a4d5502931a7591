// SPDX-License-Identifier: GPL-2.0

//! The packets that wait beyond a gap. Nothing tells which of them are missing too, and the
//! responder holds them only for a time.

use super::Requester;
use crate::context::Context;

impl Requester {
    /// Returns whether the path is so slow that the responder drops what it holds after a repair or
    /// two. Each then covers a whole burst, and no new packets add to what may be dropped.
    #[cold]
    pub(in crate::requester) fn has_few_repairs<H>(&self, cx: &Context<'_, H>) -> bool {
        self.rtt.smoothed() * 2 > cx.settings.attributes.gap_timeout()
    }

    /// Returns whether the responder will drop what it holds before a repair can reach it.
    ///
    /// This follows the responder's timer, which starts with a gap, and again for all that is held
    /// when that gap has closed.
    pub(super) fn backlog_will_expire<H>(&mut self, cx: &Context<'_, H>, is_first: bool) -> bool {
        if is_first {
            self.recovery.backlog = (0, cx.now);
        } else if self.recovery.backlog.0 <= self.unacked {
            self.recovery.backlog = (self.next, cx.now);
        }
        let (_, since) = self.recovery.backlog;
        cx.now - since + self.rtt.smoothed() > cx.settings.attributes.gap_timeout()
    }
}
