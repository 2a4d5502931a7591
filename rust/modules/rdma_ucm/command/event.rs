// SPDX-License-Identifier: GPL-2.0

//! Commands that fetch and queue events.

use super::{
    decode,
    Call, //
};
use crate::{
    contexts::Cause, //
    ffi::{
        explain::refuse,
        reply::{
            Notice,
            Report, //
        },
        uapi::{
            self,
            OwnEvent, //
        }, //
    },
};
use core::mem::offset_of;
use kernel::prelude::*;

pub(super) fn get(call: &Call<'_>) -> Result {
    // Old programs know neither the padding nor the ECE fields.
    call.needs_output(offset_of!(Report, reserved))?;
    let command = call.read::<uapi::GetEvent>()?;
    call.channel.fetch(call.caller.may_block(), |report| {
        call.reply(command.response, report)
    })
}

pub(super) fn write(call: &Call<'_>) -> Result {
    let command = call.read::<uapi::WriteEvent>()?;
    let event = decode("event", command.event, OwnEvent::from_raw, EINVAL)?;
    let notice = Notice::own(event, command.status, command.argument())?;

    let id = call.channel.find(command.id)?;
    let _has_not_lost_its_device = id.lock()?;
    id.post(notice, Cause::Program)
        .map_err(|error| match error {
            EINVAL => refuse(error, fmt!("an id whose uid is 0 has no events")),
            ENOBUFS => refuse(error, fmt!("too many written events are unfetched")),
            _ => error,
        })
}
