// SPDX-License-Identifier: GPL-2.0

//! What the engine asks of its surroundings.

use crate::{
    Access,
    Cause,
    Counter,
    Culprit,
    Received,
    Reply,
    Run,
    SendSlot,
    Source,
    Status, //
};
use core::ops::Range;
use roce::{
    AtomicOp,
    FlushScope,
    Key,
    Op,
    Psn,
    Qpn,
    Region, //
};

/// Why the host did not do what it was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A key, range or access right is wrong.
    Denied,
    /// Not now: a page fault is pending, or the link is busy. The host polls the QP again when
    /// that has changed, and the engine then repeats the call.
    Later,
    /// From [`Host::transmit`] alone: the path cannot carry packets of this length.
    Oversized,
}

/// One of a QP's two out-of-order queues, which hold the packets that cannot be used yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OooQueue {
    /// Packets for the responder.
    Requests,
    /// Packets for the requester.
    Responses,
}

/// An asynchronous event of a QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A connected QP got its first request while ready to receive.
    Established,
    /// The send queue has drained.
    SendQueueDrained,
    /// The peer sent an invalid request, and no receive request could report it.
    InvalidRequest,
    /// The peer violated an access right, and no receive request could report it.
    AccessViolation,
    /// The QP has entered the error state, and no longer holds a receive request. A QP on a shared
    /// receive queue reports this as its last WQE; for others it means nothing.
    LastReceiveReached,
    /// The responder failed, and no receive request could report it.
    Fatal,
}

/// How the host wants a request refused, whatever it asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// With an RNR NAK.
    NotReady,
    /// As invalid.
    Invalid,
    /// As a violation of access rights.
    Access,
    /// As if the responder had failed.
    Operation,
}

/// The queues, memory and link of one QP.
///
/// No method may call back into the QP. None of the memory methods is called for zero bytes,
/// except [`Host::flush`].
pub trait Host {
    /// The payload of a received [`Run`].
    type Payload;

    /// Makes the destination of the datagram request `index` that of the next [`Host::transmit`],
    /// or returns the status with which the request fails.
    fn set_destination(&mut self, index: u32, dest: Qpn) -> Result<(), Status>;

    /// Sends all of `run`, or nothing unless its memory goes away meanwhile.
    ///
    /// A packet that the network stack drops counts as sent; see [`crate::Qp::handle_local_drop`].
    /// [`Fault::Denied`] means that the payload cannot be read.
    fn transmit(&mut self, run: &Run<Source>) -> Result<(), Fault>;

    /// Returns whether two packets can leave in one buffer.
    fn batches(&self) -> bool;

    /// Returns whether the path offers segmentation offload. After the path has changed, the
    /// answer is `false` at least once, which makes the engine try it anew.
    fn offloads(&mut self) -> bool;

    /// Takes the next request off the send queue and keeps its [`SendSlot`] under `index`, until
    /// [`Host::complete_send`]. Returns `false` if there is none, or no room for it now.
    ///
    /// Indices count up from zero after a reset, and wrap.
    fn start_send(&mut self, index: u32) -> bool;

    /// Returns the slot of a started send request. The engine asks for no other, so `None` is
    /// [`Host::impossible`].
    fn send_slot(&mut self, index: u32) -> Option<&mut SendSlot>;

    /// Carries out a [`crate::SendOp::Local`] request. Called once for each, in order.
    fn execute_local(&mut self, index: u32) -> Result<(), (Status, Cause)>;

    /// Copies the bytes `part` of `payload` into a READ request's buffers, at `offset`.
    fn place_response(
        &mut self,
        index: u32,
        offset: u32,
        payload: &Self::Payload,
        part: Range<u32>,
    ) -> Result<(), Fault>;

    /// Stores an atomic request's result in its buffer, in host order.
    fn place_original(&mut self, index: u32, original: u64) -> Result<(), Fault>;

    /// Retires the oldest started send request, with a completion if it is signalled or failed.
    fn complete_send(&mut self, index: u32, status: Status);

    /// Makes the next request of the receive queue, or the shared one, the current one and returns
    /// its capacity in bytes, or the way in which it is to fail.
    ///
    /// The engine holds at most one, until [`Host::complete_receive`].
    fn start_receive(&mut self) -> Option<Result<u32, (Status, Cause)>>;

    /// Copies the bytes `part` of `payload` into the current receive request, at `offset`.
    fn place_send(
        &mut self,
        offset: u32,
        payload: &Self::Payload,
        part: Range<u32>,
    ) -> Result<(), Fault>;

    /// Writes the network header that came with `payload` to the first [`crate::GRH_LEN`] bytes of
    /// the current receive request, and its `len` bytes behind that.
    fn place_datagram(&mut self, payload: &Self::Payload, len: u32) -> Result<(), Fault>;

    /// Completes the current receive request. On success it gets the message's last payload, for
    /// what a completion says about the network.
    fn complete_receive(&mut self, result: Result<(Received, &Self::Payload), Status>);

    /// Completes the next request of the QP's own receive queue as flushed. Returns `false` if
    /// there is none; a shared queue is left alone.
    fn flush_receive(&mut self) -> bool;

    /// Asked before each run of a reliable connection is executed, so that faults can be injected.
    fn refusal(&mut self, _op: &Op) -> Option<Refusal> {
        None
    }

    /// Checks that the peer may read or write all of `region`, without touching it.
    fn check_remote(&mut self, region: Region, access: Access) -> bool;

    /// Checks all of `target`, then copies as many bytes of `payload`, from `skip` on, to it. The
    /// end lands last.
    fn place_write(
        &mut self,
        target: Region,
        payload: &Self::Payload,
        skip: u32,
    ) -> Result<(), Fault>;

    /// Applies `op` to the eight aligned bytes at `address` and returns their former value.
    fn atomic(&mut self, key: Key, address: u64, op: AtomicOp) -> Result<u64, Fault>;

    /// Stores eight aligned bytes at once.
    fn atomic_write(&mut self, key: Key, address: u64, value: [u8; 8]) -> Result<(), Fault>;

    /// Carries out a FLUSH, whose `scope` holds only defined values.
    fn flush(&mut self, target: Region, scope: FlushScope) -> Result<(), Fault>;

    /// Invalidates `key` for the peer. Returns `false` if that is not allowed.
    fn invalidate(&mut self, key: Key) -> bool;

    /// Returns whether the last [`Fault::Later`] was for memory that is still being worked on.
    fn awaits_memory(&self) -> bool;

    /// Returns the storage for answers to READ, atomic and FLUSH requests.
    ///
    /// Its length is at least the QP's `max_dest_rd_atomic`, and zero if that is. It starts as
    /// [`Reply::default`]. The host calls [`crate::Qp::forget_replies`] when it changes the length.
    fn replies(&mut self) -> &mut [Reply];

    /// Keeps a copy of `run` in `queue` under the key `order`, or refuses.
    ///
    /// The engine holds what arrives out of order or meets a page fault. If the key is in use, the
    /// host keeps the longer run and returns `true`. The host bounds the memory.
    fn ooo_enqueue(&mut self, queue: OooQueue, order: u64, run: &Run<Self::Payload>) -> bool;

    /// Returns the lowest key in `queue`.
    fn ooo_peek(&mut self, queue: OooQueue) -> Option<u64>;

    /// Removes the run with the lowest key.
    fn ooo_dequeue(&mut self, queue: OooQueue) -> Option<Run<Self::Payload>>;

    /// Takes note of why `culprit` fails, before any completion says that it has.
    ///
    /// A later call for a send request replaces an earlier one. [`Cause::MemoryUnavailable`] stands
    /// for the [`Fault::Denied`] that the host has just returned, and knows more about.
    fn note_failure(&mut self, culprit: Culprit, cause: Cause);

    /// Reports an asynchronous event.
    fn event(&mut self, event: Event);

    /// Adds to a counter.
    fn count(&mut self, counter: Counter, amount: u32);

    /// Takes note that `count` packets from `psn` on have just been sent again.
    fn note_resent(&mut self, _psn: Psn, count: u32) {
        self.count(Counter::Resent, count);
    }

    /// Reports that `what` has happened, which only a bug in the engine or the host can cause.
    ///
    /// No peer and no program can. If this returns, the engine skips the step that it was taking.
    fn impossible(&mut self, what: &'static str);
}

/// Frees every run in `queue`.
pub(crate) fn ooo_purge(host: &mut impl Host, queue: OooQueue) {
    while host.ooo_dequeue(queue).is_some() {}
}
