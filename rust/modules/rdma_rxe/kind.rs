// SPDX-License-Identifier: GPL-2.0

//! The kinds of requests, packets and objects, by the names that tracepoints and faults use.

use crate::word::{
    words,
    Word, //
};
use kernel::prelude::*;
use roce::{
    Op,
    Syndrome, //
};
use transport::Run;
use verbs::{
    device::Resource,
    Opcode, //
};

words! {
    /// Each group below is a range.
    enum Kind {
        Any = c"any",

        // Work requests alone.
        Receive = c"receive",
        Local = c"local",

        // Work requests, and their packets.
        Send = c"send",
        Write = c"write",
        Read = c"read",
        Atomic = c"atomic",
        Flush = c"flush",

        // Other packets.
        ReadResponse = c"read_response",
        AtomicAck = c"atomic_ack",
        Ack = c"ack",
        Nak = c"nak",
        RnrNak = c"rnr_nak",
        Cnp = c"cnp",

        // The connection manager's messages, in the order of their attribute ids.
        CmReq = c"cm_req",
        CmMra = c"cm_mra",
        CmRej = c"cm_rej",
        CmRep = c"cm_rep",
        CmRtu = c"cm_rtu",
        CmDreq = c"cm_dreq",
        CmDrep = c"cm_drep",
        CmSidrReq = c"cm_sidr_req",
        CmSidrRep = c"cm_sidr_rep",

        // Objects.
        Context = c"context",
        Pd = c"pd",
        Cq = c"cq",
        Srq = c"srq",
        Qp = c"qp",
        Ah = c"ah",
        Mr = c"mr",
        Mw = c"mw",
    }
}

impl Kind {
    /// The start of a management datagram, up to the end of its attribute id.
    pub(crate) const MAD_PREFIX: usize = 18;

    /// Returns which of the connection manager's messages starts with `mad`, if any.
    pub(crate) fn of_mad(mad: [u8; Self::MAD_PREFIX]) -> Option<Self> {
        const CM_CLASS: u8 = 0x07;
        const REQ_ATTRIBUTE: u16 = 0x0010;
        let [_, CM_CLASS, .., high, low] = mad else {
            return None;
        };
        let place = u16::from_be_bytes([high, low]).checked_sub(REQ_ATTRIBUTE)?;
        Self::ALL
            .get(Self::CmReq as usize + usize::from(place))
            .copied()
            .filter(|&kind| kind <= Self::CmSidrRep)
    }
}

impl From<&Op> for Kind {
    fn from(op: &Op) -> Self {
        match op {
            Op::Send { .. } | Op::Datagram { .. } => Self::Send,
            Op::Write { .. } | Op::AtomicWrite { .. } => Self::Write,
            Op::Read(_) => Self::Read,
            Op::Atomic { .. } => Self::Atomic,
            Op::Flush { .. } => Self::Flush,
            Op::ReadResponse { .. } => Self::ReadResponse,
            Op::AtomicAck { .. } => Self::AtomicAck,
            Op::Ack(aeth) => match aeth.syndrome {
                Syndrome::Ack => Self::Ack,
                Syndrome::Nak(_) => Self::Nak,
                Syndrome::NotReady(_) => Self::RnrNak,
            },
            Op::Cnp => Self::Cnp,
        }
    }
}

impl From<Opcode> for Kind {
    fn from(opcode: Opcode) -> Self {
        match opcode {
            Opcode::Send => Self::Send,
            Opcode::Write | Opcode::AtomicWrite => Self::Write,
            Opcode::Read => Self::Read,
            Opcode::CompareSwap | Opcode::FetchAdd => Self::Atomic,
            Opcode::Flush => Self::Flush,
            Opcode::Bind | Opcode::Invalidate | Opcode::Register => Self::Local,
            Opcode::Receive | Opcode::ReceiveWrite => Self::Receive,
        }
    }
}

impl From<Resource> for Kind {
    fn from(resource: Resource) -> Self {
        match resource {
            Resource::Context => Self::Context,
            Resource::Pd => Self::Pd,
            Resource::Cq => Self::Cq,
            Resource::Srq => Self::Srq,
            Resource::Qp => Self::Qp,
            Resource::Ah => Self::Ah,
            Resource::Mr => Self::Mr,
            Resource::Mw => Self::Mw,
        }
    }
}

/// Returns what a tracepoint shows of `run`: its kind, first PSN, packets and bytes of payload.
pub(crate) fn describe<P>(run: &Run<P>) -> (&'static CStr, u32, u32, u32) {
    let kind = Kind::from(&run.header.op);
    (kind.name(), run.header.psn.get(), run.count, run.len)
}
