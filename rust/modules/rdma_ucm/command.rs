// SPDX-License-Identifier: GPL-2.0

//! Decoding of commands.
//!
//! Programs can see the order of a command's checks in the errno, so it must not change.

mod address;
mod connection;
mod event;
mod lifetime;
mod multicast;
mod option;
mod query;

use crate::{
    endpoint::Channel,
    ffi::{
        explain::{
            invalid,
            refuse, //
        },
        misc::Caller,
        uapi::{
            Bytes,
            Header,
            Opcode,
            Plain, //
        }, //
    }, //
};
use kernel::{
    prelude::*,
    sync::ArcBorrow,
    uaccess::UserSlice, //
};
use support::nospec;

/// One command on its way.
struct Call<'a> {
    caller: &'a Caller<'a, Channel>,
    channel: ArcBorrow<'a, Channel>,
    input: UserPtr,
    input_len: usize,
    /// The room for the reply.
    output_len: usize,
}

impl Call<'_> {
    /// Reads the whole command, whatever length it claims. Old 32-bit programs leave out the
    /// padding at the end.
    fn read<T: Plain>(&self) -> Result<Bytes<T>> {
        Bytes::read(self.input)
    }

    /// Reads a command that once ended after `old_len` bytes. The rest counts only if it is whole.
    ///
    /// `command` must be zeros. These commands are too large to be returned.
    fn read_extended<T: Plain>(&self, command: &mut Bytes<T>, old_len: usize) -> Result {
        let len = match self.input_len {
            len if len >= size_of::<T>() => size_of::<T>(),
            len if len >= old_len => old_len,
            len => return Err(invalid(fmt!("in is {len}, but must be at least {old_len}"))),
        };
        command.read_prefix(self.input, len)
    }

    /// Checks that there is room for a reply of `len` bytes.
    fn needs_output(&self, len: usize) -> Result {
        match self.output_len {
            room if room >= len => Ok(()),
            room => Err(refuse(
                ENOSPC,
                fmt!("out is {room}, but must be at least {len}"),
            )),
        }
    }

    /// Writes as much of `reply` as there is room for.
    fn reply<T: Plain>(&self, to: u64, reply: &Bytes<T>) -> Result {
        reply.write(user(to), self.output_len)
    }
}

/// The size of the replies that are one number: a name, or a count of events.
const NUMBER_LEN: usize = size_of::<u32>();

fn reply_number(to: u64, number: u32) -> Result {
    UserSlice::new(user(to), NUMBER_LEN).writer().write(&number)
}

fn user(address: u64) -> UserPtr {
    UserPtr::from_addr(address as usize)
}

/// Fails with [`EINVAL`] unless the `rule` `holds`.
#[inline]
fn require(holds: bool, rule: &str) -> Result {
    holds.then_some(()).ok_or_else(|| invalid(fmt!("{rule}")))
}

/// Converts the number in the field `name` of a command. Fails with `error` if it means nothing.
#[inline]
fn decode<T>(name: &str, raw: u32, convert: impl Fn(u32) -> Option<T>, error: Error) -> Result<T> {
    convert(raw).ok_or_else(|| refuse(error, fmt!("{name} is {raw}, which is unknown")))
}

type Command = fn(&Call<'_>) -> Result;

const fn command_for(opcode: Opcode) -> Command {
    match opcode {
        Opcode::Create => lifetime::create,
        Opcode::Destroy => lifetime::destroy,
        Opcode::Migrate => lifetime::migrate,
        Opcode::BindIp => address::bind_ip,
        Opcode::Bind => address::bind,
        Opcode::ResolveIp => address::resolve_ip,
        Opcode::ResolveAddress => address::resolve,
        Opcode::ResolveRoute => address::resolve_route,
        Opcode::ResolveService => address::resolve_service,
        Opcode::Listen => connection::listen,
        Opcode::Connect => connection::connect,
        Opcode::Accept => connection::accept,
        Opcode::Reject => connection::reject,
        Opcode::Disconnect => connection::disconnect,
        Opcode::Notify => connection::notify,
        Opcode::QueryRoute => query::route,
        Opcode::Query => query::subject,
        Opcode::InitQpAttr => query::qp_attributes,
        Opcode::GetEvent => event::get,
        Opcode::WriteEvent => event::write,
        Opcode::SetOption => option::set,
        Opcode::GetOption => |_| Err(refuse(ENOSYS, fmt!("options cannot be read"))),
        Opcode::JoinIp => multicast::join_ip,
        Opcode::Join => multicast::join,
        Opcode::Leave => multicast::leave,
    }
}

/// By opcode. A `match` would be a search, and would give all commands one stack frame.
#[expect(clippy::indexing_slicing, reason = "evaluated by the compiler")]
static COMMANDS: [Command; Opcode::ALL.len()] = {
    let mut commands: [Command; Opcode::ALL.len()] = [|_| Err(EINVAL); Opcode::ALL.len()];
    let mut opcodes = Opcode::ALL;
    while let [opcode, rest @ ..] = opcodes {
        commands[*opcode as usize] = command_for(*opcode);
        opcodes = rest;
    }
    commands
};

/// Carries out the command in the `len` bytes at `data`.
pub(crate) fn run(caller: &Caller<'_, Channel>, data: UserPtr, len: usize) -> Result {
    require(
        len >= size_of::<Header>(),
        "a write must hold a whole header",
    )?;
    let header = Bytes::<Header>::read(data)?;
    let command = decode(
        "cmd",
        header.cmd,
        |opcode| nospec::get(&COMMANDS, opcode as usize),
        EINVAL,
    )?;
    let call = Call {
        caller,
        channel: caller.state(),
        input: data.wrapping_byte_add(size_of::<Header>()),
        input_len: header.in_.into(),
        output_len: header.out.into(),
    };
    let body_len = len - size_of::<Header>();
    require(
        call.input_len <= body_len,
        "in must not exceed what is written",
    )?;

    command(&call)
}
