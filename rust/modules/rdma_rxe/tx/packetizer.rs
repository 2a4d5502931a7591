// SPDX-License-Identifier: GPL-2.0

//! Writing the packets of a run, with their ICRCs.

use super::{
    link::{
        Flow,
        Path, //
    },
    output::Output, //
};
use crate::counter::Counter;
use net::batch::Form;
use roce::{
    icrc::{
        Seed,
        MASKED_BYTE, //
    },
    Encoded,
    Op,
    Psn,
    BTH_LEN,
    ICRC_LEN, //
};
use support::span::Span;
use transport::{
    Run,
    Source, //
};

/// Turns a run into packets while its payload is fed in. If there is no route or no memory, the
/// packets are lost, as they could be anywhere on their way.
pub(crate) struct Packetizer<'a, 'b> {
    output: &'a mut Output<'b>,
    flow: &'a mut Flow,
    form: Form,
    header: Encoded,
    seed: Seed,
    psn: Psn,
    ack_request: bool,
    /// The ICRC covers the packet twice.
    doubled: bool,
    packets_left: u32,
    /// Where in a packet the payload ends, and how much of the current one is written.
    payload_end: usize,
    written: usize,
}

impl<'a, 'b> Packetizer<'a, 'b> {
    #[inline]
    pub(crate) fn new(output: &'a mut Output<'b>, flow: &'a mut Flow, run: &Run<Source>) -> Self {
        let share = run.len.checked_div(run.count).unwrap_or(0);
        let header = run.header.encode(share);
        let payload_end = header.as_bytes().len() + share as usize;
        let len = payload_end + roce::padding(share) as usize + ICRC_LEN;
        let form = match (&flow.path, run.payload) {
            (Path::Local(_), _) | (_, Source::Send { offload: true, .. }) => Form::Paged,
            _ => Form::List,
        };
        Self {
            form,
            seed: flow.seeds.get(&flow.envelope, len),
            doubled: matches!(run.header.op, Op::Flush { .. })
                && flow.flush_icrc.doubles(run.header.psn),
            output,
            flow,
            header,
            psn: run.header.psn,
            ack_request: run.header.ack_request,
            packets_left: run.count,
            payload_end,
            written: 0,
        }
    }

    /// Builds the packet of a run that has no payload to feed.
    #[inline]
    pub(crate) fn finish_empty(&mut self) {
        if self.begin() {
            self.end();
        }
    }

    #[inline]
    pub(crate) fn feed(&mut self, mut bytes: Span<'_>) {
        while !bytes.is_empty() && (self.written > 0 || self.begin()) {
            let room = self
                .output
                .batch
                .room()
                .get_mut(self.written..self.payload_end);
            self.written += bytes.drain_into(room.unwrap_or_default());
            if !bytes.is_empty() || self.written == self.payload_end {
                self.end();
            }
        }
    }

    /// Writes the headers of the next packet, and returns whether there is one.
    #[inline(always)]
    fn begin(&mut self) -> bool {
        if self.packets_left == 0 {
            return false;
        }
        let (output, len) = (&mut *self.output, self.seed.packet_len());
        let is_open =
            output.batch.accepts(len, self.form) || output.start_batch(self.flow, self.form, len);
        if !is_open || output.batch.reserve(len).is_err() {
            output.count(Counter::SendErrors, self.packets_left as usize);
            self.packets_left = 0;
            return false;
        }
        self.packets_left -= 1;
        self.header
            .set_sequence(self.psn, self.ack_request && self.packets_left == 0);
        self.psn = self.psn.after(1);
        let (header, room) = (self.header.as_bytes(), output.batch.room());
        self.written = header.len();
        // Most packets have only a BTH, which is copied without a call.
        match (<&[u8; BTH_LEN]>::try_from(header), room.first_chunk_mut()) {
            (Ok(bth), Some(start)) => *start = *bth,
            _ => _ = Span::from(header).drain_into(room),
        }
        true
    }

    /// Adds the padding and the ICRC, while the packet is in the cache.
    #[inline(always)]
    fn end(&mut self) {
        let (batch, len) = (&mut self.output.batch, self.seed.packet_len());
        let id = self.flow.envelope.id.wrapping_add(batch.count() as u16);
        self.written = 0;
        let packet = batch
            .room()
            .get_mut(..len)
            .and_then(|packet| packet.split_last_chunk_mut::<ICRC_LEN>());
        if let Some((covered, icrc)) = packet {
            covered
                .iter_mut()
                .skip(self.payload_end)
                .for_each(|padding| *padding = 0);
            let masked = covered.get(MASKED_BYTE).copied().unwrap_or_default();
            let mut state = support::crc32(self.seed.start(id, masked), covered);
            if self.doubled {
                state = support::crc32(state, covered);
            }
            *icrc = (!state).to_le_bytes();
            if batch.commit(len).is_err() {
                self.output.count(Counter::SendErrors, 1);
            }
        }
    }
}
