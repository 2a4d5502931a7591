// SPDX-License-Identifier: GPL-2.0

//! The payload of a received run, wherever it is, and copying it into place.

use crate::memory::loan::Loan;
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    }, //
};
use net::datagram::Reader;
use roce::ip::Envelope;
use support::span::{
    SpanMut,
    WordWriter, //
};
use verbs::memory::{
    Fault,
    Memory, //
};

/// How a datagram came, which its receiver is told.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) envelope: Envelope,
    /// The length of the UDP payload.
    pub(crate) len: usize,
    pub(crate) vlan: Option<u16>,
}

/// Equal shares of consecutive packets.
#[derive(Clone, Copy)]
pub(crate) struct Strided<'a> {
    /// At the first share.
    pub(crate) reader: Reader<'a>,
    pub(crate) len: usize,
    /// The trailer of one packet and the headers of the next.
    pub(crate) gap: usize,
}

pub(crate) enum Payload<'a> {
    Packets(Strided<'a>, Option<&'a Origin>),
    Copied(CopiedPayload),
    /// From this offset on.
    Lent(&'a Loan, u32),
    Plain(&'a [u8]),
}

impl Payload<'_> {
    pub(crate) fn origin(&self) -> Option<&Origin> {
        match self {
            Self::Packets(_, origin) => *origin,
            Self::Copied(copy) => copy.origin.as_ref(),
            Self::Lent(..) | Self::Plain(_) => None,
        }
    }

    /// Returns what follows the first `count` packets, which have `len` bytes each.
    pub(crate) fn after(&self, count: u32, len: u32) -> Payload<'_> {
        let rest = |bytes| {
            Payload::Plain(<[u8]>::get(bytes, (count * len) as usize..).unwrap_or_default())
        };
        match self {
            Self::Packets(shares, origin) => {
                let mut shares = *shares;
                shares
                    .reader
                    .skip(count as usize * (shares.len + shares.gap));
                Payload::Packets(shares, *origin)
            }
            Self::Lent(loan, start) => Payload::Lent(loan, start + count * len),
            Self::Copied(copy) => rest(&copy.bytes),
            Self::Plain(bytes) => rest(bytes),
        }
    }

    /// Returns a cursor at the byte `offset`.
    #[inline]
    pub(crate) fn cursor(&self, offset: u32) -> Cursor<'_> {
        let offset = offset as usize;
        match self {
            Self::Packets(shares, _) => {
                let mut shares = *shares;
                if offset == 0 {
                    return Cursor::Packets(shares, shares.len);
                }
                let whole = offset.checked_div(shares.len).unwrap_or(0);
                shares.reader.skip(offset + whole * shares.gap);
                Cursor::Packets(
                    shares,
                    shares.len - offset.checked_rem(shares.len).unwrap_or(0),
                )
            }
            Self::Copied(copy) => Cursor::Plain(copy.bytes.get(offset..).unwrap_or_default()),
            Self::Plain(bytes) => Cursor::Plain(bytes.get(offset..).unwrap_or_default()),
            Self::Lent(loan, start) => Cursor::Lent(loan, u64::from(*start) + offset as u64),
        }
    }
}

/// A position in a [`Payload`].
pub(crate) enum Cursor<'a> {
    /// With what is left of the current share.
    Packets(Strided<'a>, usize),
    Lent(&'a Loan, u64),
    Plain(&'a [u8]),
}

impl Cursor<'_> {
    /// Fills `to` as a [`WordWriter`] does, and moves on. Fails only if a loan has been withdrawn.
    #[inline]
    pub(crate) fn copy_to(&mut self, to: SpanMut<'_>) -> Result<(), Fault> {
        let (len, mut to) = (to.len(), WordWriter::new(to));
        match self {
            Self::Packets(shares, left) => {
                let mut wanted = len;
                while wanted > 0 && shares.len > 0 {
                    if *left == 0 {
                        shares.reader.skip(shares.gap);
                        *left = shares.len;
                    }
                    let part = wanted.min(*left);
                    (wanted, *left) = (wanted - part, *left - part);
                    match shares.reader.take(part) {
                        Some(bytes) => to.write(bytes.into()),
                        None => shares.reader.read(part, |piece| to.write(piece.into())),
                    }
                }
            }
            Self::Lent(loan, position) => {
                loan.copy_to(*position, &mut to)?;
                *position += len as u64;
            }
            Self::Plain(bytes) => {
                let rest = bytes.get(len..).unwrap_or_default();
                to.write(core::mem::replace(bytes, rest).into());
            }
        }
        Ok(())
    }

    /// Copies `len` bytes to `memory` at `offset`.
    ///
    /// A loan that has been withdrawn counts as absent: it is the sender who must hear of that.
    #[inline]
    pub(crate) fn place(&mut self, memory: &Memory, offset: u64, len: u32) -> Result<(), Fault> {
        let mut result = Ok(());
        memory.write(offset, len as usize, |to| {
            result = result.and_then(|()| self.copy_to(to));
        })?;
        result.map_err(|_| Fault::Absent)
    }
}

/// A payload that counts against its device's bound until it is dropped.
pub(crate) struct CopiedPayload {
    pub(crate) bytes: KVec<u8>,
    pub(crate) origin: Option<Origin>,
    pub(crate) cost: usize,
    pub(crate) account: Arc<Atomic<usize>>,
}

impl Drop for CopiedPayload {
    fn drop(&mut self) {
        self.account.fetch_sub(self.cost, Relaxed);
    }
}
