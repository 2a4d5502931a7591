// SPDX-License-Identifier: GPL-2.0

//! Checks and carries out the request that is next in line on a connection.

use super::Responder;
use crate::{
    context::Context,
    reply::ReplyKind,
    Access,
    Cause,
    Counter,
    Culprit,
    Fault,
    Host,
    Mtu,
    Received,
    ReceivedKind,
    Refusal,
    Run,
    Status,
    MAX_MESSAGE_LEN, //
};
use roce::{
    Op,
    Position,
    Region,
    SendExtra, //
};

/// The message that has begun and not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Message {
    None,
    Send { placed: u32 },
    Write { target: Region, placed: u32 },
}

/// Why a request was not executed. It has then changed nothing but memory that it may write again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reject {
    /// It has to wait for the host.
    Later,
    /// No receive request is posted.
    NoReceive,
    /// It breaks the protocol. Unreliable services drop it and count it so.
    Invalid(Counter, Cause),
    /// It does not fit the receive request.
    TooLong,
    /// Its key, range or access right is wrong.
    Denied,
    /// The key that it names cannot be invalidated.
    BadInvalidation,
    /// The receive request is at fault.
    BadReceive(Status, Cause),
    /// The host wants it refused.
    Forced(Refusal),
}

const BAD_LENGTH: Reject = Reject::Invalid(Counter::DropLength, Cause::BadLength);
const MISALIGNED: Reject = Reject::Invalid(Counter::DropLength, Cause::Misaligned);
pub(super) const BAD_ORDER: Reject = Reject::Invalid(Counter::DropSequence, Cause::BadOpcode);
pub(super) const BAD_OPCODE: Reject = Reject::Invalid(Counter::DropOpcode, Cause::BadOpcode);

impl Reject {
    /// Tells the host why the request with `op` fails.
    pub(super) fn explain(self, host: &mut impl Host, op: Op) {
        let cause = match self {
            Self::Later | Self::NoReceive => return,
            Self::Invalid(_, cause) | Self::BadReceive(_, cause) => cause,
            Self::TooLong => Cause::ReceiveTooSmall,
            Self::Denied => Cause::MemoryUnavailable,
            Self::BadInvalidation => Cause::BadInvalidation,
            Self::Forced(_) => Cause::Injected,
        };
        host.note_failure(Culprit::Request(op), cause);
    }

    /// Interprets a fault in memory that the peer named.
    #[inline]
    fn remote(fault: Fault) -> Self {
        match fault {
            Fault::Denied | Fault::Oversized => Self::Denied,
            Fault::Later => Self::Later,
        }
    }

    /// Interprets a fault in a receive request's buffers.
    #[inline]
    pub(super) fn local(fault: Fault) -> Self {
        match fault {
            Fault::Denied | Fault::Oversized => {
                Self::BadReceive(Status::LocalProtection, Cause::MemoryUnavailable)
            }
            Fault::Later => Self::Later,
        }
    }
}

#[inline]
pub(super) fn ensure(condition: bool, otherwise: Reject) -> Result<(), Reject> {
    if condition {
        Ok(())
    } else {
        Err(otherwise)
    }
}

#[inline]
fn ensure_access<H>(cx: &Context<'_, H>, needed: Access) -> Result<(), Reject> {
    ensure(
        cx.settings.attributes.access.contains(needed),
        Reject::Invalid(Counter::DropAccess, Cause::QpLacksRight),
    )
}

/// Checks a run's length against its position, and returns the bytes in its first `skip` packets.
#[inline]
fn skipped_bytes<P>(mtu: Mtu, run: &Run<P>, position: Position, skip: u32) -> Result<u32, Reject> {
    // IBA C9-92.
    let fits = match position {
        Position::First | Position::Middle => u64::from(run.len) == mtu.payload(run.count.into()),
        Position::Last => (1..=mtu.bytes()).contains(&run.len),
        Position::Only => run.len <= mtu.bytes(),
    };
    ensure(fits, BAD_LENGTH)?;
    Ok(mtu.payload(skip.into()) as u32)
}

impl Responder {
    /// Executes all but the first `skip` packets of `run`, which has more than that.
    #[inline]
    pub(super) fn execute<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        run: &Run<H::Payload>,
        skip: u32,
    ) -> Result<(), Reject> {
        match run.header.op {
            Op::Send { position, extra } => self.send(cx, run, skip, position, extra)?,
            Op::Write {
                position,
                target,
                immediate,
            } => {
                let (target, placed) = match (position.starts(), self.message) {
                    (true, Message::None) => (target, 0),
                    (false, Message::Write { target, placed }) => (target, placed),
                    _ => return Err(BAD_ORDER),
                };
                let skipped = skipped_bytes(cx.mtu(), run, position, skip)?;
                let part = WritePart {
                    position,
                    target,
                    placed,
                    skipped,
                    immediate,
                };
                self.write(cx, run, &part)?;
            }
            _ => return self.execute_with_response(cx, run),
        }
        self.advance(cx, run.count - skip, run.header.ack_request);
        Ok(())
    }

    #[inline]
    fn send<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        run: &Run<H::Payload>,
        skip: u32,
        position: Position,
        extra: SendExtra,
    ) -> Result<(), Reject> {
        let offset = match (position.starts(), self.message) {
            (true, Message::None) => 0,
            (false, Message::Send { placed }) => placed,
            _ => return Err(BAD_ORDER),
        };
        let skipped = skipped_bytes(cx.mtu(), run, position, skip)?;
        let capacity = self.receive_capacity(cx)?.min(MAX_MESSAGE_LEN);
        let placed = offset.saturating_add(run.len - skipped);
        ensure(placed <= capacity, Reject::TooLong)?;
        if placed != offset {
            cx.host
                .place_send(offset, &run.payload, skipped..run.len)
                .map_err(Reject::local)?;
        }

        if !position.ends() {
            self.message = Message::Send { placed };
            return Ok(());
        }
        if let SendExtra::Invalidate(key) = extra {
            ensure(cx.host.invalidate(key), Reject::BadInvalidation)?;
        }
        self.end_message();
        self.deliver(cx, run, ReceivedKind::Send, placed, extra);
        Ok(())
    }

    #[inline]
    fn write<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        run: &Run<H::Payload>,
        part: &WritePart,
    ) -> Result<(), Reject> {
        let WritePart {
            position, target, ..
        } = *part;
        let len = run.len - part.skipped;
        let placed = part.placed.saturating_add(len);
        ensure_access(cx, Access::WRITE)?;
        // IBA C9-94 bounds the length.
        ensure(
            target.len <= MAX_MESSAGE_LEN && placed <= target.len,
            BAD_LENGTH,
        )?;
        ensure(position.ends() == (placed == target.len), BAD_LENGTH)?;
        if position == Position::First {
            ensure(cx.host.check_remote(target, Access::WRITE), Reject::Denied)?;
        }
        if part.immediate.is_some() {
            self.receive_capacity(cx)?;
        }
        // An empty WRITE needs no valid key (IBA C9-88).
        if len != 0 {
            cx.host
                .place_write(target.part(part.placed, len), &run.payload, part.skipped)
                .map_err(Reject::remote)?;
        }

        if !position.ends() {
            self.message = Message::Write { target, placed };
            return Ok(());
        }
        self.end_message();
        if part.immediate.is_some() {
            self.deliver(cx, run, ReceivedKind::Write, placed, part.immediate.into());
        }
        Ok(())
    }

    fn execute_with_response<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        run: &Run<H::Payload>,
    ) -> Result<(), Reject> {
        ensure(cx.settings.is_reliable(), BAD_OPCODE)?;
        let unanswerable = Reject::Invalid(Counter::DropOpcode, Cause::NoResponderResources);
        ensure(!cx.host.replies().is_empty(), unanswerable)?;
        ensure(self.message == Message::None, BAD_ORDER)?;
        ensure(run.len == 0, BAD_LENGTH)?;
        let no_room = match cx.settings.config.strict {
            true => Reject::Invalid(Counter::DropNotHeld, Cause::TooManyReads),
            false => Reject::Later,
        };
        ensure(self.replies.has_room(cx), no_room)?;

        let kind = carry_out(cx, &run.header.op)?;
        // The MSN may count a READ before its response has left (IBA C9-148).
        self.end_message();
        self.expected = self.replies.push(cx, self.expected, self.msn, kind);
        // The response acknowledges all that came before.
        self.ack_due = false;
        Ok(())
    }

    /// Returns the capacity of the current receive request, taking one if need be.
    #[inline]
    pub(super) fn receive_capacity<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
    ) -> Result<u32, Reject> {
        if let Some(capacity) = self.receive {
            return Ok(capacity);
        }
        let taken = cx.host.start_receive().ok_or(Reject::NoReceive)?;
        self.receive = Some(taken.unwrap_or(0));
        taken.map_err(|(status, cause)| Reject::BadReceive(status, cause))
    }

    /// Completes the current receive request with the message that `run` ends.
    #[inline]
    pub(super) fn deliver<H: Host>(
        &mut self,
        cx: &mut Context<'_, H>,
        run: &Run<H::Payload>,
        kind: ReceivedKind,
        len: u32,
        extra: SendExtra,
    ) {
        let received = Received {
            kind,
            len,
            extra,
            solicited: run.header.solicited,
        };
        self.receive = None;
        cx.host.complete_receive(Ok((received, &run.payload)));
        cx.count(Counter::Receives);
    }

    #[inline]
    fn end_message(&mut self) {
        self.message = Message::None;
        self.msn = self.msn.wrapping_add(1);
    }
}

/// A run's place in an RDMA WRITE.
struct WritePart {
    position: Position,
    /// The whole message's target.
    target: Region,
    /// The bytes that earlier packets wrote.
    placed: u32,
    /// The bytes at the start of the run that are among those.
    skipped: u32,
    immediate: Option<u32>,
}

/// Does all of a request with a response that can be done before the response leaves.
fn carry_out<H: Host>(cx: &mut Context<'_, H>, op: &Op) -> Result<ReplyKind, Reject> {
    match *op {
        Op::Read(source) => {
            ensure_access(cx, Access::READ)?;
            // IBA C9-94 bounds the length, and by C9-88 an empty READ needs no valid key.
            ensure(source.len <= MAX_MESSAGE_LEN, BAD_LENGTH)?;
            ensure(
                source.len == 0 || cx.host.check_remote(source, Access::READ),
                Reject::Denied,
            )?;
            Ok(ReplyKind::Read(source))
        }
        Op::Atomic { key, address, op } => {
            ensure_access(cx, Access::ATOMIC)?;
            ensure(address % 8 == 0, MISALIGNED)?;
            cx.host
                .atomic(key, address, op)
                .map(ReplyKind::Original)
                .map_err(Reject::remote)
        }
        Op::AtomicWrite { target, value } => {
            ensure_access(cx, Access::WRITE)?;
            ensure(target.len == 8, BAD_LENGTH)?;
            // IBA A19.4.2.
            ensure(target.address % 8 == 0, MISALIGNED)?;
            cx.host
                .atomic_write(target.key, target.address, value)
                .map_err(Reject::remote)?;
            Ok(ReplyKind::Done)
        }
        Op::Flush { target, scope } => {
            ensure(scope.is_defined(), BAD_OPCODE)?;
            ensure_access(cx, Access::for_flush(scope.placement))?;
            cx.host.flush(target, scope).map_err(Reject::remote)?;
            Ok(ReplyKind::Done)
        }
        _ => Err(BAD_OPCODE),
    }
}
