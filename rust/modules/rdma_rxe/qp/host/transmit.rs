// SPDX-License-Identifier: GPL-2.0

//! From a run that names its payload to one that has it.

use super::Host;
use crate::{
    counter::Counter,
    hca::Hca,
    memory::{
        access::Keys,
        key::{
            self,
            Claim, //
        },
        loan::{
            Lender,
            Loan, //
        }, //
    },
    tx::{
        link::Path,
        packetizer::Packetizer, //
    }, //
};
use kernel::sync::Arc;
use roce::{
    Qpn,
    Region,
    Service, //
};
use support::span::Span;
use transport::{
    Fault,
    Run,
    Source, //
};
use verbs::{
    abi::{
        Data,
        SgeList, //
    },
    Access,
    Pd,
    Sge, //
};

/// Where the payload of a run is.
enum Contents<'a> {
    Inline(Span<'a>),
    /// In one piece of registered memory, as it mostly is.
    Range(Claim),
    /// In several, from this offset on.
    Scattered(SgeList<'a>, u32),
}

impl<'a> Contents<'a> {
    #[inline]
    fn of_request(data: Data<'a>, pd: Pd, offset: u32, len: u32) -> Result<Self, Fault> {
        match data {
            Data::Inline(mut bytes) => {
                bytes.take(offset as usize);
                Ok(Self::Inline(bytes.take(len as usize)))
            }
            Data::Buffers(buffers) => {
                // Buffers that adjoin, as those of a MAD do, are as good as one.
                let mut first: Option<Sge> = None;
                key::for_each_piece(buffers.clone(), offset, len, |piece| {
                    match &mut first {
                        None => first = Some(piece),
                        Some(first) if first.adjoins(&piece) => first.len += piece.len,
                        Some(_) => (),
                    }
                    Ok(())
                })?;
                let whole = first.filter(|first| first.len == len);
                Ok(whole.map_or(Self::Scattered(buffers, offset), |sge| {
                    Self::Range(Claim::local(pd, sge, Access::NONE))
                }))
            }
        }
    }

    /// Lends the payload to another QP, if no kernel code can free it before that has copied it.
    fn lend(&self, lender: &Arc<Lender>, keys: &mut Keys, hca: &Hca) -> Option<Loan> {
        let Self::Range(claim) = *self else {
            return None;
        };
        let region = keys.regions.get(hca, claim.key)?;
        let pinned = region
            .enter(&claim, |memory, _| Ok(memory.is_pinned()))
            .ok()?;
        pinned.then(|| Lender::lend(lender, region.clone(), claim))
    }

    /// Shows the payload to `visit`, once all of it is known to be readable.
    #[inline]
    fn read(
        self,
        keys: &mut Keys,
        hca: &Hca,
        pd: Pd,
        len: u32,
        mut visit: impl FnMut(Span<'_>),
    ) -> Result<(), Fault> {
        let local = |piece| Claim::local(pd, piece, Access::NONE);
        match self {
            Self::Inline(bytes) => visit(bytes),
            Self::Range(claim) => read_range(keys, hca, &claim, visit)?,
            Self::Scattered(buffers, offset) => {
                let mut read_all = |visit: &mut dyn FnMut(Span<'_>)| {
                    key::for_each_piece(buffers.clone(), offset, len, |piece| {
                        read_range(keys, hca, &local(piece), &mut *visit)
                    })
                };
                read_all(&mut |_| ())?;
                read_all(&mut visit)?;
            }
        }
        Ok(())
    }
}

#[inline]
fn read_range(
    keys: &mut Keys,
    hca: &Hca,
    claim: &Claim,
    visit: impl FnMut(Span<'_>),
) -> Result<(), Fault> {
    keys.enter(hca, claim, |memory, offset| {
        memory.read(offset, claim.len as usize, visit)
    })
}

impl Host<'_, '_, '_> {
    /// Points the link at the destination of the datagram `index`.
    pub(super) fn aim_link(&mut self, index: u32, dest: Qpn) -> Option<()> {
        let address = self.resources.sends.address(&self.qp.hca, index)?;
        if !self.resources.link.is_aimed_at(&address, dest) {
            self.output.flush(&mut self.resources.link);
            self.resources.link.aim(
                &self.qp.hca,
                (self.qp.qpn(), self.qp.service),
                address,
                dest,
            );
        }
        Some(())
    }

    pub(super) fn send(&mut self, run: &Run<Source>) -> Result<(), Fault> {
        let (hca, pd, keys) = (&*self.qp.hca, self.qp.pd, &mut self.resources.keys);
        let flow = self.resources.link.flow.as_mut();
        let is_down = self.output.has_faults && hca.faults.is_port_down();
        let Some(flow) = flow.filter(|_| !is_down) else {
            self.output.count(Counter::SendErrors, run.count as usize);
            return Ok(());
        };
        if self.output.must_wait(flow, &self.resources.lender, run) {
            return Err(Fault::Later);
        }
        if !flow.carries(hca, run) {
            self.output.count(Counter::SendOverMtu, run.count as usize);
            return Err(Fault::Oversized);
        }
        let contents = match run.payload {
            Source::Send { index, offset, .. } if run.len > 0 => {
                let (_, data) = self.resources.sends.request(index).ok_or(Fault::Denied)?;
                Contents::of_request(data, pd, offset, run.len)?
            }
            Source::Memory { key, address } => Contents::Range(Claim::remote(
                pd,
                Region {
                    address,
                    key,
                    len: run.len,
                },
                Access::REMOTE_READ,
            )),
            _ => Contents::Inline(Span::from(&[][..])),
        };

        // Only RC keeps a sender's buffers unchanged until the receiver has copied them.
        if matches!(flow.path, Path::Local(_)) && self.qp.service == Service::Rc {
            let loan = contents.lend(&self.resources.lender, keys, hca);
            if loan.is_some() || run.len == 0 {
                self.output.send_direct(flow, run.with_payload(loan));
                return Ok(());
            }
        }
        let mut packets = Packetizer::new(self.output, flow, run);
        if run.len == 0 {
            packets.finish_empty();
            self.output.has_piggyback = run.payload == Source::Piggyback;
            return Ok(());
        }
        contents.read(keys, hca, pd, run.len, |bytes| packets.feed(bytes))
    }
}
