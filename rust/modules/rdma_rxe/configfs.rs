// SPDX-License-Identifier: GPL-2.0

//! The tree `rdma_rxe/<device>/<fault>/` in configfs.
//!
//! A folder keeps only the name of its device, so that the device and its parent can go.

mod device;
mod fault;

use crate::{
    driver::Driver,
    qp::state::QueuePairs,
    word::{
        complain,
        words,
        Word, //
    }, //
};
use core::fmt;
use fault::FaultFolder;
use kernel::{
    prelude::*,
    str::CString,
    sync::Arc, //
};
use rdma::configfs::Folder;

words! {
    enum File {
        // Those of a device.
        Mode = c"mode",
        MaxSge = c"max_sge",
        MaxInlineData = c"max_inline_data",
        MaxQpWr = c"max_qp_wr",
        MaxQpRdAtom = c"max_qp_rd_atom",
        PostDelay = c"post_delay_us",
        CongestionControl = c"congestion_control",
        Ecn = c"ecn",
        Event = c"event",

        // Those of a fault.
        Match = c"match",
        Qp = c"qp",
        Status = c"status",
        Delay = c"delay_us",
        Probability = c"probability",
        Interval = c"interval",
        Times = c"times",
        Space = c"space",
        Verbose = c"verbose",
        Injected = c"injected",
    }
}

/// The name of a device, which has to exist.
pub(crate) struct Name(Arc<Driver>, CString);

impl Name {
    fn new(driver: &Arc<Driver>, name: &CStr) -> Result<Self> {
        let this = Self(driver.clone(), CString::try_from(name)?);
        this.device().map(|_| this)
    }

    fn device(&self) -> Result<Arc<QueuePairs>> {
        let Self(driver, name) = self;
        driver.device_named(name).ok_or_else(|| {
            complain(
                ENODEV,
                format_args!("no rxe device is called {:?}", &**name),
            )
        })
    }
}

pub(crate) enum Node {
    Root(Arc<Driver>),
    Device(Name),
    Fault(FaultFolder),
}

impl Folder for Node {
    type File = File;

    const FILES: &'static [File] = File::ALL;

    fn name(file: File) -> &'static CStr {
        file.name()
    }

    fn has(&self, file: File) -> bool {
        match self {
            Self::Root(_) => false,
            Self::Device(_) => file <= File::Event,
            Self::Fault(fault) => file > File::Event && fault.has(file),
        }
    }

    fn show(&self, file: File, out: &mut dyn fmt::Write) -> Result {
        match self {
            Self::Root(_) => Err(ENOENT),
            Self::Device(name) => device::show(&*name.device()?, file, out),
            Self::Fault(fault) => fault.show(file, out),
        }
    }

    fn store(&self, file: File, text: &str) -> Result {
        match self {
            Self::Root(_) => Err(ENOENT),
            Self::Device(name) => device::store(&*name.device()?, file, text),
            Self::Fault(fault) => fault.store(file, text),
        }
    }

    fn make(&self, name: &CStr) -> Result<Self> {
        match self {
            Self::Root(driver) => Name::new(driver, name).map(Self::Device),
            Self::Device(Name(driver, device)) => {
                FaultFolder::new(Name::new(driver, device)?, name.to_str()?).map(Self::Fault)
            }
            Self::Fault(_) => Err(EPERM),
        }
    }
}
