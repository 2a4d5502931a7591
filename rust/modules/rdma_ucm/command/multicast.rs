// SPDX-License-Identifier: GPL-2.0

//! Commands that join and leave multicast groups.

use super::{
    decode,
    reply_number,
    require,
    Call,
    NUMBER_LEN, //
};
use crate::{
    contexts::GroupNode, //
    ffi::{
        address::Address,
        uapi::{
            self,
            Membership, //
        }, //
    },
};
use kernel::prelude::*;

/// What both forms of the join command say.
struct Join {
    id: u32,
    address: Address,
    membership: Membership,
    tag: u64,
    response: u64,
}

pub(super) fn join_ip(call: &Call<'_>) -> Result {
    let command = call.read::<uapi::JoinIp>()?;
    let address = command.address(|command| &command.addr);
    require(address.is_ip(), "addr must be an IP address")?;
    call.needs_output(NUMBER_LEN)?;
    let join = Join {
        id: command.id,
        address,
        membership: Membership::Full,
        tag: command.uid,
        response: command.response,
    };
    enter(call, &join)
}

pub(super) fn join(call: &Call<'_>) -> Result {
    let command = call.read::<uapi::Join>()?;
    let address = command.address(|command| &command.addr);
    require(
        address.size() != 0,
        "addr must be of AF_INET, AF_INET6 or AF_IB",
    )?;
    call.needs_output(NUMBER_LEN)?;
    require(
        address.has_size(command.addr_size),
        "addr_size must be that of addr's family",
    )?;
    let join = Join {
        id: command.id,
        address,
        membership: decode(
            "join_flags",
            command.join_flags.into(),
            Membership::from_raw,
            EINVAL,
        )?,
        tag: command.uid,
        response: command.response,
    };
    enter(call, &join)
}

fn enter(call: &Call<'_>, join: &Join) -> Result {
    let id = call.channel.find(join.id)?;
    let groups = &call.channel.numbers.groups;
    let node = GroupNode::new(groups, join.id, join.address.clone(), join.tag)?;
    let number = node.number;
    {
        let mut id = id.lock()?;
        // The outcome can come before the call returns.
        call.channel.contexts().add_group(node)?;
        id.join(&join.address, join.membership, number)
            .inspect_err(|_| drop(call.channel.contexts().remove_group(join.id, number)))?;
    }
    // A program that does not learn the number could never leave.
    reply_number(join.response, number).inspect_err(|_| {
        let _ = exit(call, number);
    })
}

pub(super) fn leave(call: &Call<'_>) -> Result {
    call.needs_output(NUMBER_LEN)?;
    let command = call.read::<uapi::Destroy>()?;
    reply_number(command.response, exit(call, command.id)?)
}

/// Returns how many of the group's events were fetched.
fn exit(call: &Call<'_>, number: u32) -> Result<u32> {
    let id = call.channel.find_by_group(number)?;
    let mut guard = id.lock()?;
    let group = call.channel.contexts().remove_group(id.number(), number);
    let group = group.ok_or(ENOENT)?;
    guard.leave(&group.address);
    Ok(group.reported)
}
