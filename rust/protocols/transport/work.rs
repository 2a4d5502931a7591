// SPDX-License-Identifier: GPL-2.0

//! Work requests and completions, as far as the engine knows them.

use crate::{
    sequence::Seq,
    Cause,
    Mtu, //
};
use roce::{
    AtomicOp,
    FlushScope,
    Key,
    QKey,
    Qpn,
    Region,
    SendExtra, //
};

/// The length of the longest message.
pub const MAX_MESSAGE_LEN: u32 = 1 << 31;

/// The room for the network header at the start of a datagram's receive buffer.
pub const GRH_LEN: u32 = 40;

/// A send work request. Its buffers stay with the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SendWr {
    /// What to do. The engine fails an operation that the QP's service lacks.
    pub op: SendOp,
    /// The length of the local buffers together; for a FLUSH, that of the remote range.
    pub len: u32,
    /// Wait for earlier READ and atomic requests.
    pub fence: bool,
    /// Raise a solicited event at the receiver.
    pub solicited: bool,
}

/// The operation of a [`SendWr`]. Immediate data is in host order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendOp {
    /// A SEND on a connection.
    Send(SendExtra),
    /// A SEND on a UD or GSI QP.
    Datagram {
        /// The destination QP.
        dest: Qpn,
        /// Its key.
        qkey: QKey,
        /// Immediate data.
        immediate: Option<u32>,
    },
    /// An RDMA WRITE, with or without immediate data.
    Write(Remote, Option<u32>),
    /// An RDMA READ.
    Read(Remote),
    /// A compare-and-swap or fetch-and-add.
    Atomic(Remote, AtomicOp),
    /// An ATOMIC WRITE of these bytes.
    AtomicWrite(Remote, [u8; 8]),
    /// A FLUSH.
    Flush(Remote, FlushScope),
    /// Something for [`crate::Host::execute_local`].
    Local {
        /// It takes access away, so it waits until no earlier request can be sent again.
        revokes: bool,
    },
    /// A request that fails in this way once the earlier ones have completed.
    Invalid(Status, Cause),
}

impl SendOp {
    /// Whether the responder answers with a response of its own rather than with an ACK.
    #[inline]
    pub(crate) fn has_response(&self) -> bool {
        matches!(
            self,
            Self::Read(_) | Self::Atomic(..) | Self::AtomicWrite(..) | Self::Flush(..)
        )
    }
}

/// A place in the peer's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Remote {
    /// The address.
    pub address: u64,
    /// The remote key.
    pub key: Key,
}

impl Remote {
    #[inline]
    pub(crate) fn region(self, len: u32) -> Region {
        Region {
            address: self.address,
            key: self.key,
            len,
        }
    }
}

/// A started send request, which the host stores for the engine.
#[derive(Clone, Copy, Debug)]
pub struct SendSlot {
    pub(crate) wr: SendWr,
    /// The request's packets, or its response's, are `first..end`. Set when it is admitted.
    pub(crate) first: Seq,
    pub(crate) end: Seq,
}

impl SendSlot {
    /// Wraps the snapshot of a request.
    #[inline]
    pub const fn new(wr: SendWr) -> Self {
        Self {
            wr,
            first: 0,
            end: 0,
        }
    }

    /// Returns the offset and length of the bytes that the packets `from..to` carry.
    #[inline]
    pub(crate) fn bytes(&self, mtu: Mtu, from: Seq, to: Seq) -> (u32, u32) {
        mtu.slice(
            self.wr.len,
            from.saturating_sub(self.first),
            to.saturating_sub(self.first),
        )
    }
}

/// A message that has arrived whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Received {
    /// How it came.
    pub kind: ReceivedKind,
    /// Its length, which for a datagram includes [`GRH_LEN`].
    pub len: u32,
    /// Its immediate data, or the key that it invalidated.
    pub extra: SendExtra,
    /// It raises a solicited event.
    pub solicited: bool,
}

/// The operation that consumed a receive request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReceivedKind {
    /// A SEND on a connection.
    Send,
    /// An RDMA WRITE with immediate data.
    Write,
    /// A datagram from this QP.
    Datagram(Qpn),
}

/// How a work request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It succeeded.
    Success,
    /// The message does not fit its buffers, or is too long for its operation.
    LocalLength,
    /// The request is malformed, or the QP cannot do it.
    LocalQpOperation,
    /// A local key, range or access right is wrong.
    LocalProtection,
    /// The QP was in error.
    Flushed,
    /// A memory window could not be bound.
    WindowBind,
    /// The response does not match the request.
    BadResponse,
    /// The peer's WRITE with immediate data violated an access right.
    LocalAccess,
    /// The responder found the request invalid.
    RemoteInvalidRequest,
    /// A remote key, range or access right is wrong.
    RemoteAccess,
    /// The responder failed.
    RemoteOperation,
    /// The responder did not answer.
    RetryExceeded,
    /// The responder stayed not ready.
    RnrRetryExceeded,
    /// The device has failed.
    Fatal,
    /// Something else went wrong.
    General,
}
