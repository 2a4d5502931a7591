// SPDX-License-Identifier: GPL-2.0

//! The responses to READ, atomic and FLUSH requests: those to send, and those to send again.

use super::pacer::Pacer;
use crate::{
    context::Context,
    reply::ReplyKind,
    sequence::Seq,
    Counter,
    Fault,
    Host,
    Instant,
    Reply, //
};
use roce::Op;

const LOST_REPLY: &str = "a recorded reply has no slot";

/// A ring over [`Host::replies`]. A record's age is 1 for the newest.
#[derive(Debug, Default)]
pub(super) struct ReplyQueue {
    /// The slot for the next record.
    head: usize,
    /// The records in use.
    len: usize,
    /// No record older than this has packets due.
    backlog: usize,
    /// The READ responses that have not left whole.
    unread: u32,
    /// When the pacer lets the next packet go, if one waits for it.
    pub(super) resume_at: Option<Instant>,
    pub(super) pacer: Pacer,
}

impl ReplyQueue {
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.backlog == 0
    }

    #[inline]
    pub(super) fn has_unread(&self) -> bool {
        self.unread != 0
    }

    /// Whether a recorded response starts at `seq` or later.
    pub(super) fn has_any_from<H: Host>(&self, cx: &mut Context<'_, H>, seq: Seq) -> bool {
        self.len != 0
            && self
                .get(cx, 1)
                .is_some_and(|newest| newest.packets().start >= seq)
    }

    /// Returns the packet that is to leave next.
    pub(super) fn next_due<H: Host>(&self, cx: &mut Context<'_, H>) -> Option<Seq> {
        let reply = self.get(cx, self.backlog).filter(|_| !self.is_idle())?;
        Some(reply.next_due())
    }

    /// Whether a new record would replace none whose response has yet to leave.
    pub(super) fn has_room<H: Host>(&self, cx: &mut Context<'_, H>) -> bool {
        let capacity = cx.host.replies().len();
        self.len < capacity
            || self
                .get(cx, capacity)
                .is_some_and(|oldest| oldest.is_sent())
    }

    /// Queues a response and returns where its packets end.
    pub(super) fn push<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        first: Seq,
        msn: u32,
        kind: ReplyKind,
    ) -> Seq {
        let reply = Reply::new(first, msn, kind, cx.mtu());
        let ring = cx.host.replies();
        let capacity = ring.len();
        if let Some(slot) = ring.get_mut(self.head) {
            *slot = reply;
            self.unread += u32::from(reply.is_unread());
        } else {
            cx.host.impossible("a new reply has no slot");
        }
        self.head = if self.head + 1 < capacity {
            self.head + 1
        } else {
            0
        };
        self.len = capacity.min(self.len + 1);
        self.backlog = capacity.min(self.backlog + 1);
        reply.packets().end
    }

    /// Queues the response to a repeated request. Returns `false` if no record matches it.
    pub(super) fn replay<H: Host>(&mut self, cx: &mut Context<'_, H>, op: &Op, seq: Seq) -> bool {
        let mtu = cx.mtu();
        for age in 1..=self.len {
            let Some(reply) = self.get(cx, age) else {
                cx.host.impossible(LOST_REPLY);
                continue;
            };
            if !reply.packets().contains(&seq) {
                continue;
            }
            let was_unread = reply.is_unread();
            let is_due = reply.replay(mtu, op, seq);
            if is_due == Some(true) {
                self.note_read(was_unread, reply);
                self.backlog = self.backlog.max(age);
            }
            return is_due.is_some();
        }
        false
    }

    /// Sends what is due, oldest first. Fails with the packet that cannot be sent, and why.
    pub(super) fn transmit<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
    ) -> Result<(), (Seq, Fault)> {
        self.resume_at = None;
        while self.backlog != 0 {
            let Some(mut reply) = self.get(cx, self.backlog).copied() else {
                cx.host.impossible(LOST_REPLY);
                self.backlog -= 1;
                continue;
            };
            if !reply.is_replaying() && reply.is_sent() {
                self.backlog -= 1;
                continue;
            }
            let limit = match self.pacer.allowance(cx.now) {
                Ok(_) if cx.budget == 0 => break,
                Ok(allowance) => allowance.min(cx.budget),
                Err(time) => {
                    self.resume_at = Some(time);
                    break;
                }
            };

            let was_unread = reply.is_unread();
            let count = match transmit_due(cx, &mut reply, limit) {
                Ok(count) => count,
                Err(Fault::Later) => break,
                Err(fault) => return Err((reply.next_due(), fault)),
            };
            cx.spend(count);
            self.pacer.sent(cx.now, count);
            self.note_read(was_unread, &reply);
            if let Some(slot) = self.get(cx, self.backlog) {
                *slot = reply;
            }
        }
        Ok(())
    }

    fn note_read(&mut self, was_unread: bool, reply: &Reply) {
        if was_unread && !reply.is_unread() {
            self.unread = self.unread.saturating_sub(1);
        }
    }

    fn get<'a, H: Host>(&self, cx: &'a mut Context<'_, H>, age: usize) -> Option<&'a mut Reply> {
        let ring = cx.host.replies();
        let slot = self
            .head
            .checked_sub(age)
            .or_else(|| (self.head + ring.len()).checked_sub(age))?;
        ring.get_mut(slot)
    }
}

/// Sends up to `limit` of the packets of `reply` that are due, and returns how many.
fn transmit_due<H: Host>(
    cx: &mut Context<'_, H>,
    reply: &mut Reply,
    limit: u32,
) -> Result<u32, Fault> {
    let run = reply.next_run(cx.settings, limit);
    match cx.host.transmit(&run) {
        Ok(()) => {
            if reply.is_replaying() {
                cx.host.note_resent(run.header.psn, run.count);
            }
            reply.note_sent(run.count);
            Ok(run.count)
        }
        // A stray duplicate can outlive the region. That is no reason to end the connection.
        Err(Fault::Denied) if reply.is_replaying() => {
            cx.count(Counter::DropStale);
            reply.cancel_replay();
            Ok(0)
        }
        Err(fault) => Err(fault),
    }
}
