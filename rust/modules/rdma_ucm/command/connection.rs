// SPDX-License-Identifier: GPL-2.0

//! Commands that make and end connections.

use super::{
    decode,
    require,
    Call, //
};
use crate::{
    ffi::uapi::{
        self,
        Bytes,
        RejectReason, //
    },
    MAX_BACKLOG, //
};
use core::mem::{
    self,
    offset_of, //
};
use kernel::{
    prelude::*,
    sync::atomic::Relaxed, //
};

pub(super) fn listen(call: &Call<'_>) -> Result {
    let command = call.read::<uapi::Listen>()?;
    let backlog = match (command.backlog, MAX_BACKLOG.load(Relaxed)) {
        (0, limit) => limit,
        (backlog, limit) => backlog.min(limit),
    };
    let replace_backlog = |backlog| {
        let mut contexts = call.channel.contexts();
        let context = contexts.get(command.id).ok_or(ENOENT)?;
        Ok::<_, Error>(mem::replace(&mut context.backlog, backlog))
    };

    let id = call.channel.find(command.id)?;
    let mut id = id.lock()?;
    // The first request can come before the call returns.
    let previous = replace_backlog(backlog)?;
    id.listen(backlog).or_else(|error| {
        replace_backlog(previous)?;
        Err(error)
    })
}

pub(super) fn connect(call: &Call<'_>) -> Result {
    let mut command = Bytes::<uapi::Connect>::zeroed();
    call.read_extended(&mut command, offset_of!(uapi::Connect, ece))?;
    require(
        command.conn_param.valid != 0,
        "conn_param.valid must be set",
    )?;
    let id = call.channel.find(command.id)?;
    id.lock()?.connect(&command.conn_param, command.ece)?;
    Ok(())
}

pub(super) fn accept(call: &Call<'_>) -> Result {
    let mut command = Bytes::<uapi::Accept>::zeroed();
    call.read_extended(&mut command, offset_of!(uapi::Accept, ece))?;
    // Without parameters, the active side confirms the response. Its id has a name already.
    let param = Some(&command.conn_param).filter(|param| param.valid != 0);

    let id = call.channel.find(command.id)?;
    let mut guard = id.lock()?;
    let _no_event_yet = guard.accept(param, command.ece)?;
    if param.is_some() {
        id.set_tag(call.channel.into(), command.uid);
    }
    Ok(())
}

pub(super) fn reject(call: &Call<'_>) -> Result {
    let command = call.read::<uapi::Reject>()?;
    let reason = match command.reason {
        0 => RejectReason::Consumer,
        reason => decode("reason", reason.into(), RejectReason::from_raw, EINVAL)?,
    };
    // The array has room for any length.
    let data = command.private_data.get(..command.private_data_len.into());
    let id = call.channel.find(command.id)?;
    id.lock()?.reject(reason, data.unwrap_or_default())?;
    Ok(())
}

pub(super) fn disconnect(call: &Call<'_>) -> Result {
    let command = call.read::<uapi::Disconnect>()?;
    call.channel.find(command.id)?.lock()?.disconnect()?;
    Ok(())
}

pub(super) fn notify(call: &Call<'_>) -> Result {
    let command = call.read::<uapi::Notify>()?;
    let id = call.channel.find(command.id)?;
    id.lock()?.notify(command.event)?;
    Ok(())
}
