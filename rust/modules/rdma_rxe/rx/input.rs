// SPDX-License-Identifier: GPL-2.0

//! What a poll takes in: packets are checked and joined into runs for the engine.

use super::{
    inbox::{
        Arrival,
        Packets, //
    },
    payload::{
        Origin,
        Payload,
        Strided, //
    }, //
};
use crate::{
    counter::Counter,
    flush_icrc,
    kind,
    memory::loan::Loan,
    qp::{
        host::Host,
        state::{
            Context,
            Qp, //
        }, //
    },
    tx::output::{
        wire_len,
        Output, //
    }, //
};
use net::datagram::{
    Reader,
    Segments, //
};
use rdma::Gid;
use roce::{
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
    Op,
    Parsed,
    Qpn,
    Service, //
};
use transport::{
    Instant,
    Run,
    State, //
};

/// The packets that a poll takes in, and how many of them an arrival counts for at least.
const INTAKE: usize = 512;
const LEAST_INTAKE: usize = 8;

/// The bit of a P_Key that says full membership. The port has it, so the sender need not.
const FULL_MEMBER: u16 = 0x8000;

/// Checks the packet at `reader`, and moves past it.
#[inline]
fn check(reader: &mut Reader<'_>, seed: Seed, id: u16, dest: Qpn) -> Result<Parsed, Counter> {
    let (len, mut scratch) = (seed.packet_len(), [0; roce::MAX_HEADER_LEN]);
    let start = reader.prefix(len.min(roce::MAX_HEADER_LEN), &mut scratch);
    let masked = start.get(icrc::MASKED_BYTE).copied().unwrap_or_default();
    let mut state = seed.start(id, masked);
    reader.read(len, |piece| state = support::crc32(state, piece));

    let parsed = Header::parse(start, len).map_err(|_| Counter::DropMalformed)?;
    let is_from_c = || {
        matches!(parsed.header.op, Op::Flush { .. })
            && start.len() == len
            && flush_icrc::is_doubled(seed.start(id, masked), start)
    };
    match parsed.header {
        _ if state != icrc::VALID && !is_from_c() => Err(Counter::DropIcrc),
        header if header.pkey | FULL_MEMBER != roce::DEFAULT_PKEY => Err(Counter::DropPkey),
        header if header.dest != dest => Err(Counter::DropNoQp),
        _ => Ok(parsed),
    }
}

/// Adds to a run of one middle packet, which starts with `first`, the intact ones that follow it
/// at `reader`, and moves past them.
#[inline]
fn extend(
    run: &mut Run<Strided<'_>>,
    first: &[u8],
    (reader, segments): (&mut Reader<'_>, &mut Segments<'_>),
    seed: Seed,
) {
    let masked = first.get(icrc::MASKED_BYTE).copied().unwrap_or_default();
    let (len, mut later) = (seed.packet_len(), *segments);
    while let Some(segment) = later.next().filter(|segment| segment.len == len) {
        let bytes = reader.peek();
        let Some(ack_request) = Header::follows(first, bytes, run.count) else {
            break;
        };
        let mut state = seed.start(segment.id, masked);
        match bytes.get(..len) {
            Some(packet) => state = support::crc32(state, packet),
            None => { *reader }.read(len, |piece| state = support::crc32(state, piece)),
        }
        if state != icrc::VALID {
            break;
        }
        run.header.ack_request |= ack_request;
        run.count += 1;
        reader.skip(len);
        *segments = later;
    }
    run.len *= run.count;
}

/// Reads the packet at `reader` and those that form a run with it, or skips one that is faulty.
#[inline]
fn read_run<'a>(
    (reader, later): (&mut Reader<'a>, &mut Segments<'_>),
    seed: Seed,
    id: u16,
    dest: Qpn,
) -> Result<Run<Strided<'a>>, Counter> {
    let mut start = *reader;
    let Parsed {
        header,
        header_len,
        payload_len,
    } = check(reader, seed, id, dest)?;
    let first = start.peek();
    start.skip(header_len);
    let mut run = Run {
        header,
        count: 1,
        len: payload_len as u32,
        payload: Strided {
            reader: start,
            len: payload_len,
            gap: seed.packet_len() - payload_len,
        },
    };
    if header.op.is_middle() {
        extend(&mut run, first, (reader, later), seed);
    }
    Ok(run)
}

/// The way of arrivals into the engine.
pub(crate) struct Intake<'a, 'b> {
    pub(crate) qp: &'a Qp,
    pub(crate) context: &'a mut Context,
    pub(crate) output: &'a mut Output<'b>,
    pub(crate) now: Instant,
}

impl Intake<'_, '_> {
    #[inline]
    fn handle(&mut self, run: &Run<Payload<'_>>) {
        verbs::trace::packet_in(&self.qp.hca.core, self.qp.qpn().get(), || {
            kind::describe(run)
        });
        match self.output.has_faults {
            true => self.handle_with_faults(run),
            false => self.deliver(run),
        }
    }

    #[inline(never)]
    pub(super) fn deliver(&mut self, run: &Run<Payload<'_>>) {
        if !run.header.op.is_response() {
            self.context.resources.cork.note_request();
        }
        let mut host = Host::new(self.qp, &mut self.context.resources, self.output);
        self.context.engine.handle_packet(&mut host, self.now, run);
    }

    #[inline(always)]
    fn count(&self, addresses: Addresses, packets: usize, bytes: usize) {
        self.output.count(Counter::ReceivedPackets, packets);
        self.output.count(
            Counter::ReceivedBytes,
            bytes + packets * addresses.headers_len(),
        );
    }

    fn is_addressed(&self, addresses: Addresses, dest: Qpn) -> bool {
        match self.qp.service {
            Service::Ud => {
                dest == Qpn::MULTICAST || self.qp.hca.has_gid(Gid::from(addresses.destination()))
            }
            Service::Rc | Service::Uc => self.context.resources.link.is_peer(addresses),
        }
    }

    fn direct(&mut self, addresses: Addresses, run: &Run<Option<Loan>>) -> Result<(), Counter> {
        if !self.context.resources.link.is_peer(addresses) {
            return Err(Counter::DropAddress);
        }
        self.count(addresses, run.count as usize, wire_len(run));
        if run.payload.as_ref().is_some_and(Loan::is_recalled) {
            self.output
                .count(transport::Counter::DropStale, run.count as usize);
            return Ok(());
        }
        let lent = run.payload.as_ref().map(|loan| Payload::Lent(loan, 0));
        self.handle(&run.with_payload(lent.unwrap_or(Payload::Plain(&[]))));
        Ok(())
    }

    /// Hands on a run of packets that are `len` bytes long. `envelope` is that of the first.
    fn finish(&mut self, run: &Run<Strided<'_>>, envelope: Envelope, vlan: Option<u16>) {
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
            let mut host = Host::new(self.qp, &mut self.context.resources, self.output);
            self.context
                .engine
                .handle_ecn_mark(&mut host, self.now, &run.header.op);
        }
    }

    fn packets(&mut self, packets: &Packets, dest: Qpn) -> Result<(), Counter> {
        if !self.is_addressed(packets.envelope.addresses, dest) {
            return Err(Counter::DropAddress);
        }
        let (mut reader, mut segments) = (packets.datagrams.reader(), packets.datagrams.segments());
        let mut last: Option<Seed> = None;
        while let Some(segment) = segments.next() {
            let envelope = packets.envelope.with_id(segment.id);
            let seed = last
                .filter(|seed| seed.packet_len() == segment.len)
                .unwrap_or_else(|| {
                    self.context
                        .resources
                        .link
                        .incoming_seed(&envelope, segment.len)
                });
            last = Some(seed);
            match read_run((&mut reader, &mut segments), seed, segment.id, dest) {
                Ok(run) => self.finish(&run, envelope, packets.vlan),
                Err(reason) => self.output.count(reason, 1),
            }
        }
        Ok(())
    }

    /// Takes in what waits, up to a bound, and returns whether the inbox has more.
    #[inline]
    pub(crate) fn take_in_all(&mut self) -> bool {
        let mut taken = 0;
        while taken < INTAKE && self.take_in_delayed() {
            taken += LEAST_INTAKE;
        }
        while taken < INTAKE {
            let Some(arrival) = &self.qp.inbox.pop() else {
                return false;
            };
            self.take_in(arrival);
            taken += arrival.count().max(LEAST_INTAKE);
        }
        !self.qp.inbox.is_empty()
    }

    fn take_in(&mut self, arrival: &Arrival) {
        // Such a QP has no peer yet, so it would take each packet for a stranger's.
        if matches!(self.context.engine.state(), State::Reset | State::Init) {
            return self
                .output
                .count(transport::Counter::DropState, arrival.count());
        }
        let result = match arrival {
            Arrival::Packets(packets) => self.packets(packets, self.qp.qpn()),
            Arrival::Multicast(packets) => self.packets(packets, Qpn::MULTICAST),
            Arrival::Direct(addresses, run) => self.direct(*addresses, run),
        };
        if let Err(reason) = result {
            self.output.count(reason, arrival.count());
        }
    }
}
