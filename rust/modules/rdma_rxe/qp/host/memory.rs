// SPDX-License-Identifier: GPL-2.0

//! What the engine does to memory, and to keys.

use super::Host;
use crate::{
    hca::Hca,
    memory::{
        access::Keys,
        key::{
            self,
            Claim, //
        }, //
    },
    rx::payload::Payload, //
};
use core::ops::Range;
use kernel::sync::atomic::{
    Atomic,
    Full, //
};
use roce::{
    AtomicOp,
    FlushScope,
    Key,
    Region, //
};
use support::span::Span;
use transport::{
    Cause,
    Fault,
    Status, //
};
use verbs::{
    abi::Data,
    memory,
    Access,
    Operation,
    Pd,
    Sge, //
};

/// The most that a FLUSH writes back to persistent memory in one poll.
const WRITE_BACK: u64 = 256 << 10;

/// Returns what `word` held before `op`.
pub(super) fn apply(word: &Atomic<u64>, op: AtomicOp) -> u64 {
    match op {
        AtomicOp::CompareSwap { compare, swap } => word
            .cmpxchg(compare, swap, Full)
            .unwrap_or_else(|found| found),
        AtomicOp::FetchAdd(addend) => word.fetch_add(addend, Full),
    }
}

/// Copies `part` of `payload` into `buffers`, from `offset` on.
#[inline]
fn scatter(
    keys: &mut Keys,
    (hca, pd): (&Hca, Pd),
    (buffers, offset): (impl Iterator<Item = Sge>, u32),
    payload: &Payload<'_>,
    part: Range<u32>,
) -> Result<(), Fault> {
    let mut cursor = payload.cursor(part.start);
    key::for_each_piece(buffers, offset, part.len() as u32, |piece| {
        let claim = Claim::local(pd, piece, Access::LOCAL_WRITE);
        keys.enter(hca, &claim, |memory, offset| {
            cursor.place(memory, offset, piece.len)
        })
    })
}

impl Host<'_, '_, '_> {
    pub(super) fn fill_send_buffers(
        &mut self,
        index: u32,
        offset: u32,
        payload: &Payload<'_>,
        part: Range<u32>,
    ) -> Result<(), Fault> {
        let Some((_, Data::Buffers(buffers))) = self.resources.sends.request(index) else {
            return Err(Fault::Denied);
        };
        scatter(
            &mut self.resources.keys,
            (&self.qp.hca, self.qp.pd),
            (buffers, offset),
            payload,
            part,
        )
    }

    pub(super) fn fill_receive_buffers(
        &mut self,
        offset: u32,
        payload: &Payload<'_>,
        part: Range<u32>,
    ) -> Result<(), Fault> {
        let pd = self.receive_pd();
        let buffers = self.resources.receive.buffers.iter().copied();
        scatter(
            &mut self.resources.keys,
            (&self.qp.hca, pd),
            (buffers, offset),
            payload,
            part,
        )
    }

    /// Copies `header`, and then `len` bytes of `payload`, with one check of each buffer's key.
    pub(super) fn fill_datagram_buffers(
        &mut self,
        header: &[u8],
        payload: &Payload<'_>,
        len: u32,
    ) -> Result<(), Fault> {
        let (hca, pd) = (&*self.qp.hca, self.receive_pd());
        let buffers = self.resources.receive.buffers.iter().copied();
        let len = len.saturating_add(header.len() as u32);
        let (mut header, mut cursor) = (Span::from(header), payload.cursor(0));

        key::for_each_piece(buffers, 0, len, |piece| {
            let claim = Claim::local(pd, piece, Access::LOCAL_WRITE);
            self.resources.keys.enter(hca, &claim, |memory, offset| {
                let mut copied = Ok(());
                memory.write(offset, piece.len as usize, |mut to| {
                    to.fill_from(header.take(to.len()));
                    copied = copied.and_then(|()| cursor.copy_to(to));
                })?;
                copied
            })
        })
    }

    #[inline]
    fn receive_pd(&self) -> Pd {
        self.qp.srq.as_ref().map_or(self.qp.pd, |srq| srq.pd)
    }

    /// Runs `change` on the aligned word at `address`.
    pub(super) fn with_word<R>(
        &mut self,
        key: Key,
        address: u64,
        access: Access,
        change: impl Fn(&Atomic<u64>) -> R,
    ) -> Result<R, Fault> {
        let len = size_of::<u64>();
        let claim = Claim::remote(
            self.qp.pd,
            Region {
                address,
                key,
                len: len as u32,
            },
            access,
        );
        self.resources
            .keys
            .enter(&self.qp.hca, &claim, |memory, offset| {
                let mut result = None;
                memory.write(offset, len, |word| result = word.into_atomic().map(&change))?;
                result.ok_or(memory::Fault::Denied)
            })
    }

    /// Does the next part of a FLUSH. The engine repeats the request until it is done.
    pub(super) fn flush_memory(
        &mut self,
        mut target: Region,
        scope: FlushScope,
    ) -> Result<(), Fault> {
        let mut len = u64::from(target.len);
        // Only the key counts then.
        if scope.is_whole_region() {
            let region = self.resources.keys.regions.get(&self.qp.hca, target.key.0);
            (target.address, len) = region.map_or((target.address, 0), |region| region.extent());
            target.len = 0;
        }
        let access = Access(transport::Access::for_flush(scope.placement).0);
        let claim = Claim::remote(self.qp.pd, target, access);
        let from = core::mem::take(&mut self.resources.keys.written_back).min(len);
        let to = match scope.is_persistent() {
            true => len.min(from + WRITE_BACK),
            false => len,
        };
        self.resources
            .keys
            .enter(&self.qp.hca, &claim, |memory, offset| {
                memory.flush(offset + from, (to - from) as usize, scope.is_persistent())
            })?;
        if to < len {
            self.resources.keys.written_back = to;
            self.output.outcome.unfinished = true;
            return Err(Fault::Later);
        }
        Ok(())
    }

    /// Carries out a request that sends nothing.
    pub(super) fn change_keys(&mut self, index: u32) -> Result<(), (Status, Cause)> {
        let (hca, pd) = (&*self.qp.hca, self.qp.pd);
        match self.resources.sends.operation(index) {
            Some(Operation::Bind(bind)) => hca
                .windows
                .get(key::index(bind.window))
                .and_then(|window| window.bind(&hca.regions, pd, self.qp.qpn(), bind).ok())
                .ok_or((Status::WindowBind, Cause::BadBind)),
            Some(Operation::Register(registration)) => hca
                .regions
                .get(key::index(registration.key))
                .and_then(|region| region.fast_register(pd, registration).ok())
                .ok_or((Status::LocalQpOperation, Cause::BadRegistration)),
            Some(&Operation::Invalidate(key)) => {
                let outcome = self.resources.keys.invalidate(hca, pd, key);
                outcome.map_err(|_| (Status::LocalQpOperation, Cause::BadInvalidation))
            }
            _ => Err((Status::LocalQpOperation, Cause::MalformedRequest)),
        }
    }
}
