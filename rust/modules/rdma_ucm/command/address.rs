// SPDX-License-Identifier: GPL-2.0

//! Commands that give an id its addresses and its route.

use super::{
    require,
    Call, //
};
use crate::ffi::uapi;
use kernel::prelude::*;

pub(super) fn bind_ip(call: &Call<'_>) -> Result {
    let command = call.read::<uapi::BindIp>()?;
    let address = command.address(|command| &command.addr);
    require(address.is_ip(), "addr must be an IP address")?;
    call.channel.find(command.id)?.lock()?.bind(&address)?;
    Ok(())
}

pub(super) fn bind(call: &Call<'_>) -> Result {
    let command = call.read::<uapi::Bind>()?;
    let address = command.address(|command| &command.addr);
    require(command.reserved == 0, "reserved must be 0")?;
    require(
        address.has_size(command.addr_size),
        "addr_size must be that of addr's family",
    )?;
    call.channel.find(command.id)?.lock()?.bind(&address)?;
    Ok(())
}

pub(super) fn resolve_ip(call: &Call<'_>) -> Result {
    let command = call.read::<uapi::ResolveIp>()?;
    let from = command.address(|command| &command.src_addr);
    let to = command.address(|command| &command.dst_addr);
    require(
        from.is_unspecified() || from.is_ip(),
        "src_addr must be an IP address, or AF_UNSPEC",
    )?;
    require(to.is_ip(), "dst_addr must be an IP address")?;

    let id = call.channel.find_with_room(command.id)?;
    id.lock()?.resolve_address(&from, &to, command.timeout_ms)?;
    Ok(())
}

pub(super) fn resolve(call: &Call<'_>) -> Result {
    let command = call.read::<uapi::ResolveAddress>()?;
    let from = command.address(|command| &command.src_addr);
    let to = command.address(|command| &command.dst_addr);
    require(command.reserved == 0, "reserved must be 0")?;
    require(
        command.src_size == 0 || from.has_size(command.src_size),
        "src_size must be 0, or that of src_addr's family",
    )?;
    require(
        to.has_size(command.dst_size),
        "dst_size must be that of dst_addr's family",
    )?;

    let id = call.channel.find_with_room(command.id)?;
    id.lock()?.resolve_address(&from, &to, command.timeout_ms)?;
    Ok(())
}

pub(super) fn resolve_route(call: &Call<'_>) -> Result {
    let command = call.read::<uapi::ResolveRoute>()?;
    let id = call.channel.find_with_room(command.id)?;
    id.lock()?.resolve_route(command.timeout_ms)?;
    Ok(())
}

pub(super) fn resolve_service(call: &Call<'_>) -> Result {
    let command = call.read::<uapi::ResolveService>()?;
    let id = call.channel.find_with_room(command.id)?;
    id.lock()?.resolve_service(&command)?;
    Ok(())
}
