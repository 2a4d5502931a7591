// SPDX-License-Identifier: GPL-2.0

//! The least host that moves real packets: one buffer, one repeated request, a perfect link.

use crate::crc;
use roce::*;
use std::ops::Range;
use transport::*;

/// Packets on their way.
#[derive(Default)]
pub struct Outbox {
    /// Each payload is the offset of the run's first packet in `bytes`.
    pub runs: Vec<Run<usize>>,
    bytes: Vec<u8>,
}

/// One side's host. Without `memory` it passes runs along and touches no byte.
pub struct Node {
    pub memory: Vec<u8>,
    pub outbox: Outbox,
    pub inbox: Outbox,
    pub wr: SendWr,
    pub posted: u32,
    pub completed: u64,
    slots: [SendSlot; 256],
    replies: [Reply; 16],
}

/// Where a received run's payload lies: its first byte, and each packet's length and stride.
pub struct Pieces {
    start: usize,
    len: usize,
    stride: usize,
}

impl Node {
    pub fn new(wr: SendWr, memory: Vec<u8>) -> Self {
        let (outbox, inbox) = Default::default();
        Self {
            memory,
            outbox,
            inbox,
            wr,
            posted: 0,
            completed: 0,
            slots: [SendSlot::new(wr); 256],
            replies: Default::default(),
        }
    }

    /// Gives the inbox to `qp`, checking the CRC of each packet and parsing the first of each run.
    pub fn receive(&mut self, qp: &mut Qp, now: Instant) {
        for index in 0..self.inbox.runs.len() {
            let Run {
                mut header,
                count,
                len,
                payload: offset,
            } = self.inbox.runs[index];
            let mut payload = Pieces {
                start: 0,
                len: 0,
                stride: 0,
            };
            if !self.memory.is_empty() {
                let size = self
                    .inbox
                    .runs
                    .get(index + 1)
                    .map_or(self.inbox.bytes.len(), |next| next.payload)
                    - offset;
                let (bytes, stride) = (&self.inbox.bytes[offset..][..size], size / count as usize);
                for packet in bytes.chunks_exact(stride) {
                    let (covered, sum) = packet.split_at(stride - ICRC_LEN);
                    assert_eq!(crc::update(!0, covered).to_le_bytes(), sum);
                }
                let parsed = Header::parse(bytes, stride).unwrap();
                header = Header {
                    ack_request: header.ack_request,
                    ..parsed.header
                };
                payload = Pieces {
                    start: offset + parsed.header_len,
                    len: parsed.payload_len,
                    stride,
                };
            }
            qp.handle_packet(
                self,
                now,
                &Run {
                    header,
                    count,
                    len,
                    payload,
                },
            );
        }
        self.inbox.runs.clear();
        self.inbox.bytes.clear();
    }

    fn place(&mut self, offset: usize, len: usize, payload: &Pieces) -> Result<(), Fault> {
        if !self.memory.is_empty() {
            let packets = self.inbox.bytes[payload.start..].chunks(payload.stride);
            for (target, packet) in self.memory[offset..][..len]
                .chunks_mut(payload.len)
                .zip(packets)
            {
                target.copy_from_slice(&packet[..payload.len]);
            }
        }
        Ok(())
    }
}

impl Host for Node {
    type Payload = Pieces;

    fn set_destination(&mut self, _: u32, _: roce::Qpn) -> Result<(), Status> {
        Ok(())
    }

    fn transmit(&mut self, run: &Run<Source>) -> Result<(), Fault> {
        let Run {
            header,
            count,
            len,
            payload,
        } = *run;
        let bytes = &mut self.outbox.bytes;
        self.outbox.runs.push(Run {
            header,
            count,
            len,
            payload: bytes.len(),
        });
        if self.memory.is_empty() {
            return Ok(());
        }
        let source = match payload {
            Source::None | Source::Piggyback => 0,
            Source::Send { offset, .. } => offset as usize,
            Source::Memory { address, .. } => address as usize,
        };
        let share = len / count;
        let mut encoded = header.encode(share);
        for packet in 0..count {
            let start = bytes.len();
            encoded.set_sequence(
                header.psn.after(packet),
                header.ack_request && packet + 1 == count,
            );
            bytes.extend_from_slice(encoded.as_bytes());
            bytes.extend_from_slice(
                &self.memory[source + (packet * share) as usize..][..share as usize],
            );
            bytes.resize(bytes.len() + padding(share) as usize, 0);
            let sum = crc::update(!0, &bytes[start..]);
            bytes.extend_from_slice(&sum.to_le_bytes());
        }
        Ok(())
    }

    fn offloads(&mut self) -> bool {
        false
    }

    fn batches(&self) -> bool {
        true
    }

    fn start_send(&mut self, index: u32) -> bool {
        let found = index != self.posted;
        if found {
            self.slots[usize::from(index as u8)] = SendSlot::new(self.wr);
        }
        found
    }

    fn send_slot(&mut self, index: u32) -> Option<&mut SendSlot> {
        Some(&mut self.slots[usize::from(index as u8)])
    }

    fn complete_send(&mut self, _: u32, status: Status) {
        assert_eq!(status, Status::Success);
        self.completed += 1;
    }

    fn start_receive(&mut self) -> Option<Result<u32, (Status, Cause)>> {
        Some(Ok(self.wr.len))
    }

    fn place_send(&mut self, offset: u32, payload: &Pieces, part: Range<u32>) -> Result<(), Fault> {
        self.place(offset as usize, part.len(), payload)
    }

    fn place_write(&mut self, target: Region, payload: &Pieces, _: u32) -> Result<(), Fault> {
        self.place(target.address as usize, target.len as usize, payload)
    }

    fn place_response(
        &mut self,
        _: u32,
        offset: u32,
        payload: &Pieces,
        part: Range<u32>,
    ) -> Result<(), Fault> {
        self.place_send(offset, payload, part)
    }

    fn awaits_memory(&self) -> bool {
        false
    }

    fn replies(&mut self) -> &mut [Reply] {
        &mut self.replies
    }

    fn check_remote(&mut self, region: Region, _: Access) -> bool {
        region.address + u64::from(region.len) <= self.wr.len.into()
    }

    fn complete_receive(&mut self, _: Result<(Received, &Pieces), Status>) {}
    fn event(&mut self, _: Event) {}
    fn count(&mut self, _: Counter, _: u32) {}

    fn impossible(&mut self, what: &'static str) {
        panic!("{what}");
    }

    // The benchmark needs none of the rest.

    fn note_failure(&mut self, culprit: transport::Culprit, cause: transport::Cause) {
        panic!("{culprit:?} {}", cause.text());
    }

    fn execute_local(&mut self, _: u32) -> Result<(), (Status, transport::Cause)> {
        Err((Status::LocalQpOperation, transport::Cause::MalformedRequest))
    }
    fn place_original(&mut self, _: u32, _: u64) -> Result<(), Fault> {
        Err(Fault::Denied)
    }
    fn place_datagram(&mut self, _: &Pieces, _: u32) -> Result<(), Fault> {
        Err(Fault::Denied)
    }
    fn flush_receive(&mut self) -> bool {
        false
    }
    fn atomic(&mut self, _: Key, _: u64, _: AtomicOp) -> Result<u64, Fault> {
        Err(Fault::Denied)
    }
    fn atomic_write(&mut self, _: Key, _: u64, _: [u8; 8]) -> Result<(), Fault> {
        Err(Fault::Denied)
    }
    fn flush(&mut self, _: Region, _: FlushScope) -> Result<(), Fault> {
        Err(Fault::Denied)
    }
    fn invalidate(&mut self, _: Key) -> bool {
        false
    }
    fn ooo_enqueue(&mut self, _: OooQueue, _: u64, _: &Run<Pieces>) -> bool {
        false
    }
    fn ooo_peek(&mut self, _: OooQueue) -> Option<u64> {
        None
    }
    fn ooo_dequeue(&mut self, _: OooQueue) -> Option<Run<Pieces>> {
        None
    }
}
