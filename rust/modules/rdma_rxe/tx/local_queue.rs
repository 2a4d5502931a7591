// SPDX-License-Identifier: GPL-2.0

//! A QP's packets in the queues of this machine, which must neither overflow nor reorder them.
//!
//! Those queues are often one for each CPU. So while a QP has packets in them, it sends only on the
//! CPU that sent those, its home.

use kernel::{
    cpu::CpuId,
    sync::Arc, //
};
use net::{
    batch::{
        Form,
        Outgoing, //
    },
    send_buffer::{
        SendBuffer,
        Wake, //
    }, //
};
use roce::Service;
use support::sync::is_online;

/// What a QP may have there: a little less than a socket, and than may wait for a neighbour.
const LIMIT: u32 = 192 << 10;

/// What a socket buffer counts for at least, since most queues limit their number.
const LEAST_CHARGE: u16 = (LIMIT / 64) as u16;

/// What a packet with a buffer of its own counts for beside its payload, roughly.
const OVERHEAD: u32 = 1024;

/// Why a QP must not send now.
#[derive(Clone, Copy)]
pub(crate) enum Obstacle {
    Full,
    /// Its home is this other CPU.
    Away(CpuId),
}

#[derive(Default)]
pub(crate) struct LocalQueue {
    /// A QP that never sends needs none.
    buffer: Option<SendBuffer>,
    home: Option<CpuId>,
    /// The CPU that was last turned away.
    visitor: Option<CpuId>,
    /// The latest batch was paged, so that its packets counted for no more than their length.
    is_dense: bool,
}

impl LocalQueue {
    #[inline]
    pub(crate) fn used(&self) -> u32 {
        self.buffer.as_ref().map_or(0, SendBuffer::used)
    }

    /// Returns how many more packets of `mtu` bytes fit.
    #[inline]
    pub(crate) fn room(&self, mtu: u32) -> u32 {
        let charge = if self.is_dense { mtu } else { mtu + OVERHEAD };
        LIMIT.saturating_sub(self.used()) / charge
    }

    /// Lets this CPU send, if it may. Bottom halves must be disabled.
    #[inline]
    pub(crate) fn enter(&mut self, service: Service) -> Result<(), Obstacle> {
        let (used, cpu) = (self.used(), CpuId::current());
        if used >= LIMIT || self.buffer.as_ref().is_some_and(SendBuffer::is_awaited) {
            return Err(Obstacle::Full);
        }
        // A packet to this machine stops counting shortly before it is delivered, and only its CPU
        // knows when that is over. Overtaking it is rare, and costs a message only on UC.
        let is_bound = |home: &CpuId| {
            *home != cpu && (used != 0 || service == Service::Uc) && is_online(*home)
        };
        if let Some(home) = self.home.filter(is_bound) {
            self.visitor = Some(cpu);
            return Err(Obstacle::Away(home));
        }
        self.home = Some(cpu);
        Ok(())
    }

    /// Moves home to the CPU that asked for it, if this is home and has delivered everything.
    /// Returns where home is. Only a softirq of its own may call this.
    pub(crate) fn hand_over(&mut self) -> Option<CpuId> {
        if self.home == Some(CpuId::current()) && self.used() == 0 {
            self.home = self.visitor.take();
        }
        self.home
    }

    /// Counts `packets` until they have left. Without memory for that, they go uncounted.
    #[inline]
    pub(crate) fn charge(&mut self, packets: &mut Outgoing, form: Form) {
        self.is_dense = form == Form::Paged;
        if self.buffer.is_none() {
            self.buffer = SendBuffer::new(LIMIT).ok();
        }
        if let Some(buffer) = &self.buffer {
            buffer.charge(packets, LEAST_CHARGE);
        }
    }

    /// Has `qp` woken when half of the room is free.
    pub(crate) fn wait(&mut self, qp: Arc<dyn Wake>) {
        if let Some(buffer) = &mut self.buffer {
            buffer.wait(qp);
        }
    }
}
