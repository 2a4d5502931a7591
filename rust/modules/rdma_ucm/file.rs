// SPDX-License-Identifier: GPL-2.0

//! The file operations of the device.

use crate::{
    channel::Numbers,
    command,
    endpoint::Channel,
    ffi::misc, //
};
use kernel::{
    fs::File,
    prelude::*,
    sync::{
        poll::PollTable,
        Arc, //
    }, //
};

impl misc::Operations for Channel {
    type Shared = Numbers;

    fn open(numbers: &Numbers) -> Result<Arc<Self>> {
        Self::new(numbers)
    }

    fn write(caller: &misc::Caller<'_, Self>, data: UserPtr, len: usize) -> Result {
        command::run(caller, data, len)
    }

    fn poll(&self, file: &File, table: &PollTable<'_>) -> bool {
        self.poll_events(file, table)
    }

    fn release(&self) {
        self.close();
    }
}
