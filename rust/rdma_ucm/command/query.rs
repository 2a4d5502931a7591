// SPDX-License-Identifier: GPL-2.0

//! Commands that ask about an id.

use super::{
    require,
    user,
    Call, //
};
use crate::endpoint::Id;
use core::mem::offset_of;
use kernel::prelude::*;
use rdma::QpState;
use ucma::{
    id::Quiet,
    reply::{
        Addresses,
        Paths,
        QpAttributes,
        Route,
        Services, //
    },
    uapi::{
        self,
        Bytes,
        Plain,
        Subject, //
    }, //
};

pub(super) fn route(call: &Call<'_>) -> Result {
    // Old programs do not know the device index.
    call.needs_output(offset_of!(Route, ibdev_index))?;
    let command = call.read::<uapi::Query>()?;
    let route = call.channel.find(command.id)?.lock()?.quiet().route();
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
        None => id.lock().and(Err(ENOSYS)),
    }
}

fn addresses(
    call: &Call<'_>,
    id: &Id,
    to: u64,
    describe: fn(&Quiet<'_>, &mut Bytes<Addresses>),
) -> Result {
    let mut addresses = Bytes::zeroed();
    describe(&id.lock()?.quiet(), &mut addresses);
    // Old programs do not know the device index.
    call.needs_output(offset_of!(Addresses, ibdev_index))?;
    call.reply(to, &addresses)
}

fn paths(call: &Call<'_>, id: &Id, to: u64) -> Result {
    let list = List::collect::<Paths>(call, id.lock()?.quiet().paths())?;
    list.write(to, &Bytes::<Paths>::new(list.total))
}

fn services(call: &Call<'_>, id: &Id, to: u64) -> Result {
    let list = List::collect::<Services>(call, id.lock()?.quiet().services())?;
    require(list.total != 0, ENODATA)?;
    list.write(to, &Bytes::<Services>::new(list.total))
}

/// The records that fit into a reply, and how many there are in all.
struct List<T: Plain> {
    records: KVec<Bytes<T>>,
    total: u32,
}

impl<T: Plain> List<T> {
    fn collect<Header>(
        call: &Call<'_>,
        all: impl ExactSizeIterator<Item = Bytes<T>>,
    ) -> Result<Self> {
        let room = call.output_len.checked_sub(size_of::<Header>());
        let fitting = room.ok_or(ENOSPC)?.checked_div(size_of::<T>()).unwrap_or(0);
        let total = all.len().try_into()?;
        let mut records = KVec::with_capacity(fitting.min(all.len()), GFP_KERNEL_ACCOUNT)?;
        for record in all.take(fitting) {
            records.push(record, GFP_KERNEL_ACCOUNT)?;
        }
        Ok(Self { records, total })
    }

    fn write<Header: Plain>(&self, to: u64, header: &Bytes<Header>) -> Result {
        header.write(user(to), size_of::<Header>())?;
        let mut to = user(to).wrapping_byte_add(size_of::<Header>());
        for record in &self.records {
            record.write(to, size_of::<T>())?;
            to = to.wrapping_byte_add(size_of::<T>());
        }
        Ok(())
    }
}

pub(super) fn qp_attributes(call: &Call<'_>) -> Result {
    call.needs_output(size_of::<QpAttributes>())?;
    let command = call.read::<uapi::InitQpAttr>()?;
    let state = QpState::from_raw(command.qp_state).ok_or(EINVAL)?;
    let mut attributes = Bytes::zeroed();
    let id = call.channel.find(command.id)?;
    id.lock()?.qp_attributes(state, &mut attributes)?;
    call.reply(command.response, &attributes)
}
