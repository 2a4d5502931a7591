// SPDX-License-Identifier: GPL-2.0

//! Commands that put an id into a channel or take it out.

use super::{
    decode,
    reply_number,
    Call,
    NUMBER_LEN, //
};
use crate::{
    contexts::ContextReservation, //
    endpoint::{
        Endpoint,
        Home,
        UcmaId, //
    },
    ffi::{
        explain::refuse,
        misc::OpenFile,
        uapi, //
    },
};
use kernel::prelude::*;
use rdma::PortSpace;

pub(super) fn create(call: &Call<'_>) -> Result {
    call.needs_output(NUMBER_LEN)?;
    let command = call.read::<uapi::Create>()?;
    let space = decode("ps", command.ps.into(), PortSpace::from_raw, EINVAL)?;

    let reservation = ContextReservation::new()?;
    let number = call.channel.numbers.ids.take()?;
    reply_number(command.response, number.get())?;
    let home = Home {
        channel: call.channel.into(),
        tag: command.uid,
    };
    let id = UcmaId::create(space, command.qp_type, Endpoint::new(number, Some(home)))?;
    call.channel
        .contexts()
        .admit(reservation.fill(id.number(), id));
    Ok(())
}

pub(super) fn destroy(call: &Call<'_>) -> Result {
    call.needs_output(NUMBER_LEN)?;
    let command = call.read::<uapi::Destroy>()?;

    // Whoever takes the id out of the table destroys it.
    let removed = call.channel.contexts().remove(command.id);
    let removed = removed.ok_or_else(|| call.channel.missing(command.id))?;
    let reported = removed.reported;
    removed.destroy();
    reply_number(command.response, reported)
}

pub(super) fn migrate(call: &Call<'_>) -> Result {
    let command = call.read::<uapi::Migrate>()?;
    let source = OpenFile::get(command.fd, call.caller)
        .map_err(|error| refuse(error, fmt!("fd is not an event channel")))?;
    let id = source.state().find(command.id)?;
    let reported = {
        // Commands that update the table under this lock rely on the id staying in it.
        let _commands = id.lock()?;
        id.migrate(source.state(), call.channel.into())?
    };
    reply_number(command.response, reported)
}
