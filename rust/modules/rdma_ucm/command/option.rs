// SPDX-License-Identifier: GPL-2.0

//! The command that sets options.

use super::{
    decode,
    require,
    user,
    Call, //
};
use crate::{
    contexts::Cause, //
    endpoint::UcmaId,
    ffi::{
        explain::invalid,
        reply::Notice,
        uapi::{
            self,
            Bytes,
            IdOption,
            InfiniBandOption,
            Level,
            Path,
            Plain, //
        }, //
    },
};
use kernel::prelude::*;

/// The value of an option, still in user memory.
struct Value {
    data: UserPtr,
    len: usize,
}

impl Value {
    fn read<T: Plain + Copy>(&self) -> Result<T> {
        let (len, size) = (self.len, size_of::<T>());
        if len != size {
            return Err(invalid(fmt!("optlen is {len}, but must be {size}")));
        }
        Ok(*Bytes::read(self.data)?)
    }

    fn read_flag(&self) -> Result<bool> {
        Ok(self.read::<u32>()? != 0)
    }

    /// Picks the path for the connection out of a list.
    fn read_path(&self) -> Result<Bytes<Path>> {
        require(
            self.len % size_of::<Path>() == 0,
            "optlen must be that of whole paths",
        )?;
        for offset in (0..self.len).step_by(size_of::<Path>()) {
            let path = Bytes::<Path>::read(self.data.wrapping_byte_add(offset))?;
            if path.flags == uapi::PRIMARY_PATH {
                return Ok(path);
            }
        }
        Err(invalid(fmt!(
            "optval has no path that is primary, bidirectional and for GMPs"
        )))
    }
}

pub(super) fn set(call: &Call<'_>) -> Result {
    let command = call.read::<uapi::SetOption>()?;
    let value = Value {
        data: user(command.optval),
        len: command.optlen as usize,
    };
    require(
        value.len <= uapi::MAX_OPTION_LEN,
        "optlen is too large for any option",
    )?;

    let id = call.channel.find(command.id)?;
    // The loss of the device is reported before anything that is wrong with the option.
    drop(id.lock()?);
    let name = command.optname;
    match decode("level", command.level, Level::from_raw, ENOSYS)? {
        Level::Id => set_for_id(
            &id,
            decode("optname", name, IdOption::from_raw, ENOSYS)?,
            &value,
        ),
        Level::InfiniBand => match decode("optname", name, InfiniBandOption::from_raw, ENOSYS)? {
            InfiniBandOption::Path => set_path(&id, &value),
        },
    }
}

fn set_for_id(id: &UcmaId, option: IdOption, value: &Value) -> Result {
    match option {
        IdOption::TypeOfService => {
            let value = value.read()?;
            id.lock()?.set_type_of_service(value);
            Ok(())
        }
        IdOption::ReuseAddress => {
            let value = value.read_flag()?;
            id.lock()?.set_reuse_address(value)
        }
        IdOption::FamilyOnly => {
            let value = value.read_flag()?;
            id.lock()?.set_family_only(value)
        }
        IdOption::AckTimeout => {
            let value = value.read()?;
            id.lock()?.set_ack_timeout(value)
        }
    }
}

fn set_path(id: &UcmaId, value: &Value) -> Result {
    let path = value.read_path()?;
    let mut guard = id.lock()?;
    guard.set_path(&path)?;
    // The event that the address is resolved may still be on its way, and must come first.
    let _in_order = guard.lock_handler();
    // The path is set whether or not the program wants to hear of it.
    let _ = id.post(Notice::route_resolved(), Cause::Progress);
    Ok(())
}
