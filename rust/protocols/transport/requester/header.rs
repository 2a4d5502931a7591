// SPDX-License-Identifier: GPL-2.0

//! The headers of a request's packets.

use crate::{
    sequence::{
        self,
        Seq, //
    },
    settings::Settings,
    SendOp,
    SendSlot, //
};
use core::ops::Range;
use roce::{
    Header,
    Op,
    Position, //
};

impl SendSlot {
    /// Returns the headers of the first of `packets`, unless the request sends nothing. `part` is
    /// the offset and the length of the bytes that those packets carry.
    #[inline]
    pub(super) fn header(
        &self,
        settings: &Settings,
        packets: &Range<Seq>,
        part: (u32, u32),
    ) -> Option<Header> {
        let position = Position::new(packets.start == self.first, packets.end == self.end);
        let op = self.operation(settings, position, part)?;
        let mut header = settings.header(op, sequence::psn(packets.start));
        if let SendOp::Datagram { dest, .. } = self.wr.op {
            header.dest = dest;
        }
        header.solicited = self.wr.solicited
            && position.ends()
            && matches!(
                self.wr.op,
                SendOp::Send(_) | SendOp::Datagram { .. } | SendOp::Write(_, Some(_))
            );
        Some(header)
    }

    #[inline]
    fn operation(
        &self,
        settings: &Settings,
        position: Position,
        (offset, bytes): (u32, u32),
    ) -> Option<Op> {
        let wr = &self.wr;
        Some(match wr.op {
            SendOp::Send(extra) if position.ends() => Op::Send { position, extra },
            SendOp::Send(_) => Op::Send {
                position,
                extra: Default::default(),
            },
            SendOp::Datagram {
                qkey, immediate, ..
            } => {
                // A Q_Key with its high bit set stands for the QP's own (IBA 10.2.5).
                let own = qkey.is_controlled() || settings.qpn == roce::Qpn::GSI;
                let qkey = if own { settings.qkey() } else { qkey };
                Op::Datagram {
                    qkey,
                    source: settings.qpn,
                    immediate,
                }
            }
            SendOp::Write(remote, immediate) => Op::Write {
                position,
                target: remote.region(wr.len),
                immediate: immediate.filter(|_| position.ends()),
            },
            // The key means nothing then (IBA C9-88), and C rxe repeats its answer only if it is
            // zero.
            SendOp::Read(remote) if wr.len == 0 => Op::Read(roce::Region {
                key: roce::Key(0),
                ..remote.region(0)
            }),
            SendOp::Read(remote) => Op::Read(remote.region(wr.len).part(offset, bytes)),
            SendOp::Atomic(remote, op) => Op::Atomic {
                key: remote.key,
                address: remote.address,
                op,
            },
            SendOp::AtomicWrite(remote, value) => Op::AtomicWrite {
                target: remote.region(8),
                value,
            },
            SendOp::Flush(remote, scope) => Op::Flush {
                target: remote.region(wr.len),
                scope,
            },
            SendOp::Local { .. } | SendOp::Invalid(..) => return None,
        })
    }
}
