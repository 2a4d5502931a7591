// SPDX-License-Identifier: GPL-2.0

//! Commands that ask about an id.

use super::{
    decode,
    user,
    Call, //
};
use crate::{
    endpoint::UcmaId,
    ffi::{
        explain::refuse,
        id::HandlerGuard,
        reply::{
            Addresses,
            Paths,
            QpAttributes,
            Route,
            Service,
            Services, //
        },
        uapi::{
            self,
            Bytes,
            Path,
            Plain,
            Subject, //
        }, //
    }, //
};
use core::mem::offset_of;
use kernel::prelude::*;
use rdma::QpState;

pub(super) fn route(call: &Call<'_>) -> Result {
    // Old programs do not know the device index.
    call.needs_output(offset_of!(Route, ibdev_index))?;
    let command = call.read::<uapi::Query>()?;
    let route = call
        .channel
        .find(command.id)?
        .lock()?
        .lock_handler()
        .route();
    call.reply(command.response, &route)
}

pub(super) fn subject(call: &Call<'_>) -> Result {
    let command = call.read::<uapi::Query>()?;
    let id = call.channel.find(command.id)?;
    let to = command.response;
    match Subject::from_raw(command.option) {
        Some(Subject::Addresses) => addresses(call, &id, to, |id, reply| id.addresses(reply)),
        Some(Subject::Gids) => addresses(call, &id, to, |id, reply| id.infiniband_addresses(reply)),
        Some(Subject::Paths) => paths(call, &id, to),
        Some(Subject::Services) => services(call, &id, to),
        None => id
            .lock()
            .and_then(|_| Err(refuse(ENOSYS, fmt!("option names no kind of query")))),
    }
}

fn addresses(
    call: &Call<'_>,
    id: &UcmaId,
    to: u64,
    describe: fn(&HandlerGuard<'_>, &mut Bytes<Addresses>),
) -> Result {
    let mut addresses = Bytes::zeroed();
    describe(&id.lock()?.lock_handler(), &mut addresses);
    // Old programs do not know the device index.
    call.needs_output(offset_of!(Addresses, ibdev_index))?;
    call.reply(to, &addresses)
}

fn paths(call: &Call<'_>, id: &UcmaId, to: u64) -> Result {
    let mut paths = [const { Bytes::zeroed() }; 2];
    let total = id.lock()?.lock_handler().paths(&mut paths);

    let fitting = room_for::<Paths, Path>(call)?.min(total.into());
    let paths = paths.get(..fitting).unwrap_or_default();
    write_list(to, &Bytes::<Paths>::new(total.into()), paths)
}

fn services(call: &Call<'_>, id: &UcmaId, to: u64) -> Result {
    let (mut guard, mut records) = (id.lock()?, KVec::new());
    let handler_guard = guard.lock_handler();
    let all = handler_guard.services();
    let total = all.len().try_into()?;
    for record in all.take(room_for::<Services, Service>(call)?) {
        records.push(record, GFP_KERNEL_ACCOUNT)?;
    }
    drop(handler_guard);
    drop(guard);

    if total == 0 {
        return Err(refuse(ENODATA, fmt!("the id has resolved no service")));
    }
    write_list(to, &Bytes::<Services>::new(total), &records)
}

/// Returns how many `T` fit into the reply, behind a `Header`.
fn room_for<Header, T>(call: &Call<'_>) -> Result<usize> {
    call.needs_output(size_of::<Header>())?;
    let room = call.output_len - size_of::<Header>();
    Ok(room.checked_div(size_of::<T>()).unwrap_or(0))
}

fn write_list<H: Plain, T: Plain>(to: u64, header: &Bytes<H>, records: &[Bytes<T>]) -> Result {
    header.write(user(to), size_of::<H>())?;

    let mut to = user(to).wrapping_byte_add(size_of::<H>());
    for record in records {
        record.write(to, size_of::<T>())?;
        to = to.wrapping_byte_add(size_of::<T>());
    }
    Ok(())
}

pub(super) fn qp_attributes(call: &Call<'_>) -> Result {
    call.needs_output(size_of::<QpAttributes>())?;
    let command = call.read::<uapi::InitQpAttr>()?;
    let state = decode("qp_state", command.qp_state, QpState::from_raw, EINVAL)?;
    let mut attributes = Bytes::zeroed();
    let id = call.channel.find(command.id)?;
    id.lock()?.qp_attributes(state, &mut attributes)?;
    call.reply(command.response, &attributes)
}
