// SPDX-License-Identifier: GPL-2.0

//! What a turn takes in: packets are checked and joined into runs for the engine.

use super::{
    host::Host,
    output::{
        wire_len,
        Output, //
    },
    Arrival,
    Core,
    Packets,
    Qp, //
};
use crate::{
    counter::Counter,
    payload::{
        Loan,
        Origin,
        Payload,
        Shares, //
    }, //
};
use net::datagram::Reader;
use rdma::Gid;
use transport::Run;
use wire::{
    icrc::{
        self,
        Seed, //
    },
    ip::{
        ecn,
        Addresses,
        Envelope, //
    },
    Header,
    Parsed,
    Qpn,
    Service, //
};

/// The bit of a P_Key that says full membership. The port has it, so the sender need not.
const FULL_MEMBER: u16 = 0x8000;

/// Checks the packet at `reader`, and moves past it.
#[inline]
fn check(reader: &mut Reader<'_>, seed: Seed, id: u16, dest: Qpn) -> Result<Parsed, Counter> {
    let (len, mut scratch) = (seed.packet_len(), [0; wire::MAX_HEADER_LEN]);
    let start = reader.prefix(len.min(wire::MAX_HEADER_LEN), &mut scratch);
    let mut state = seed.start(
        id,
        start.get(icrc::MASKED_BYTE).copied().unwrap_or_default(),
    );
    reader.read(len, |piece| state = base::crc32(state, piece));

    let parsed = Header::parse(start, len).map_err(|_| Counter::DropMalformed)?;
    match parsed.header {
        _ if state != icrc::VALID => Err(Counter::DropIcrc),
        header if header.pkey | FULL_MEMBER != wire::DEFAULT_PKEY => Err(Counter::DropPkey),
        header if header.dest != dest => Err(Counter::DropNoQp),
        _ => Ok(parsed),
    }
}

/// Makes `next` part of `run` if it is the middle packet that follows.
#[inline]
fn extend(run: &mut Run<Shares<'_>>, next: &Parsed) -> bool {
    let (first, header) = (&run.header, &next.header);
    let follows = header.psn == first.psn.after(run.count)
        && header.op.is_middle()
        && first.op.is_middle()
        && core::mem::discriminant(&header.op) == core::mem::discriminant(&first.op)
        && header.service == first.service
        && next.payload_len == run.payload.len;
    if follows {
        run.count += 1;
        run.len += next.payload_len as u32;
        run.header.ack_request |= header.ack_request;
    }
    follows
}

/// One arrival on its way into the engine.
struct Intake<'a, 'b> {
    qp: &'a Qp,
    core: &'a mut Core,
    output: &'a mut Output<'b>,
    now: u64,
}

impl Intake<'_, '_> {
    fn handle(&mut self, run: &Run<Payload<'_>>) {
        let mut host = Host::new(self.qp, &mut self.core.parts, self.output);
        self.core.engine.handle_packet(&mut host, self.now, run);
    }

    fn count(&self, addresses: Addresses, packets: usize, bytes: usize) {
        let counters = &self.qp.device.counters;
        counters.add(Counter::ReceivedPackets, packets);
        counters.add(
            Counter::ReceivedBytes,
            bytes + packets * addresses.headers_len(),
        );
    }

    fn is_addressed(&self, addresses: Addresses, dest: Qpn) -> bool {
        match self.qp.service {
            Service::Ud => {
                dest == Qpn::MULTICAST || self.qp.device.has_gid(Gid::from(addresses.destination()))
            }
            Service::Rc | Service::Uc => self.core.parts.link.is_peer(addresses),
        }
    }

    fn direct(&mut self, addresses: Addresses, run: &Run<Option<Loan>>) -> Result<(), Counter> {
        if !self.core.parts.link.is_peer(addresses) {
            return Err(Counter::DropAddress);
        }
        self.count(addresses, run.count as usize, wire_len(run));
        self.handle(
            &run.with_payload(
                run.payload
                    .as_ref()
                    .map_or(Payload::Plain(&[]), Payload::Lent),
            ),
        );
        Ok(())
    }

    /// Hands on a run of packets that are `len` bytes long. `envelope` is that of the first.
    fn finish(&mut self, run: &Run<Shares<'_>>, envelope: Envelope, vlan: Option<u16>) {
        let len = run.payload.len + run.payload.gap;
        self.count(
            envelope.addresses,
            run.count as usize,
            run.count as usize * len,
        );
        let origin = Origin {
            envelope,
            len,
            vlan,
        };
        self.handle(&run.with_payload(Payload::Packets(run.payload, Some(&origin))));
        if envelope.traffic_class & ecn::MASK == ecn::CONGESTED {
            let mut host = Host::new(self.qp, &mut self.core.parts, self.output);
            self.core
                .engine
                .handle_ecn_mark(&mut host, self.now, &run.header.op);
        }
    }

    fn packets(&mut self, packets: &Packets, dest: Qpn) -> Result<(), Counter> {
        let datagrams = &packets.datagrams;
        let envelope = Envelope::parse(datagrams.headers()).ok_or(Counter::DropMalformed)?;
        if !self.is_addressed(envelope.addresses, dest) {
            return Err(Counter::DropAddress);
        }
        let (mut reader, mut left) = (datagrams.reader(), datagrams.bytes());
        let mut seed = self
            .core
            .parts
            .link
            .incoming_seed(&envelope, datagrams.segment_len().min(left));
        let mut current: Option<(Run<Shares<'_>>, usize)> = None;
        for index in 0..datagrams.count() {
            if left < seed.packet_len() {
                seed = self.core.parts.link.incoming_seed(&envelope, left);
            }
            left -= seed.packet_len();
            let mut start = reader;
            let parsed = match check(
                &mut reader,
                seed,
                envelope.id.wrapping_add(index as u16),
                dest,
            ) {
                Ok(parsed) => parsed,
                Err(reason) => {
                    self.qp.device.counters.add(reason, 1);
                    continue;
                }
            };
            if let Some((run, first)) = &mut current {
                let adjacent = *first + run.count as usize == index;
                if adjacent && extend(run, &parsed) {
                    continue;
                }
                self.finish(run, envelope.after(*first), packets.vlan);
            }
            start.skip(parsed.header_len);
            let payload = Shares {
                reader: start,
                len: parsed.payload_len,
                gap: seed.packet_len() - parsed.payload_len,
            };
            current = Some((
                Run {
                    header: parsed.header,
                    count: 1,
                    len: payload.len as u32,
                    payload,
                },
                index,
            ));
        }
        if let Some((run, first)) = &current {
            self.finish(run, envelope.after(*first), packets.vlan);
        }
        Ok(())
    }
}

impl Qp {
    pub(super) fn take_in(
        &self,
        core: &mut Core,
        output: &mut Output<'_>,
        now: u64,
        arrival: &Arrival,
    ) {
        let mut intake = Intake {
            qp: self,
            core,
            output,
            now,
        };
        let (result, count) = match arrival {
            Arrival::Packets(packets) => (
                intake.packets(packets, self.qpn()),
                packets.datagrams.count(),
            ),
            Arrival::Multicast(packets) => (
                intake.packets(packets, Qpn::MULTICAST),
                packets.datagrams.count(),
            ),
            Arrival::Direct(addresses, run) => (intake.direct(*addresses, run), run.count as usize),
        };
        if let Err(reason) = result {
            self.device.counters.add(reason, count);
        }
    }
}
