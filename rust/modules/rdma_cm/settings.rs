// SPDX-License-Identifier: GPL-2.0

//! The defaults of each port, in the configfs tree `rdma_cm/<device>/ports/<number>/`.
//!
//! The user makes `<device>`, and all beneath it appears at once. A folder keeps only the name of
//! its device, so that the device can go.

use core::fmt::Write;

use kernel::{
    prelude::*,
    str::{
        parse_int::ParseInt,
        BStr,
        CString, //
    },
    sync::Arc, //
};
use rdma::{
    configfs::{
        Folder,
        Tree, //
    },
    GidType, //
};

use crate::{
    adapter::Adapter,
    ffi,
    id::{
        manager,
        CmaId, //
    }, //
};

/// The names that sysfs gives the GID types too. InfiniBand and RoCEv1 share one.
const VERSION_1: &str = "IB/RoCE v1";
const VERSION_2: &str = "RoCE v2";

#[derive(Clone, Copy)]
pub(crate) enum File {
    Mode,
    Tos,
}

pub(crate) enum Node {
    Root,
    Device(CString),
    Ports(CString),
    Port(CString, u32),
}

pub(crate) fn tree(module: &'static ThisModule) -> impl PinInit<Tree<Node>, Error> {
    Tree::new(module, c"rdma_cm", Node::Root)
}

fn adapter(name: &CStr) -> Result<Arc<Adapter<CmaId>>> {
    let named =
        |adapter: &Arc<Adapter<CmaId>>| adapter.device().is_named(name).then(|| adapter.clone());
    manager()?.registry.find(named).ok_or(ENODEV)
}

impl Node {
    fn port(&self) -> Result<(Arc<Adapter<CmaId>>, u32)> {
        match self {
            Self::Port(device, number) => Ok((adapter(device)?, *number)),
            _ => Err(ENOENT),
        }
    }
}

impl Folder for Node {
    type File = File;

    const FILES: &'static [File] = &[File::Mode, File::Tos];

    fn name(file: File) -> &'static CStr {
        match file {
            File::Mode => c"default_roce_mode",
            File::Tos => c"default_roce_tos",
        }
    }

    fn has(&self, _: File) -> bool {
        matches!(self, Self::Port(..))
    }

    fn show(&self, file: File, out: &mut dyn Write) -> Result {
        let (adapter, number) = self.port()?;
        let (_, defaults) = adapter.port(number)?;
        Ok(match file {
            File::Mode if defaults.gid_type() == GidType::RoceV2 => out.write_str(VERSION_2),
            File::Mode => out.write_str(VERSION_1),
            File::Tos => write!(out, "{}", defaults.tos()),
        }?)
    }

    fn store(&self, file: File, text: &str) -> Result {
        let (adapter, number) = self.port()?;
        let (port, defaults) = adapter.port(number)?;
        match file {
            File::Mode => {
                let kind = match text {
                    _ if text.eq_ignore_ascii_case(VERSION_2) => GidType::RoceV2,
                    _ if !text.eq_ignore_ascii_case(VERSION_1) => return Err(EINVAL),
                    _ if port.is_roce_v1() => GidType::RoceV1,
                    _ => GidType::Ib,
                };
                if !ffi::port::supports(port, kind) {
                    return Err(EINVAL);
                }
                defaults.set_gid_type(kind);
            }
            File::Tos => {
                let tos = <u64 as ParseInt>::from_str(BStr::from_bytes(text.as_bytes()))?;
                defaults.set_tos(tos.try_into().or(Err(ERANGE))?);
            }
        }
        Ok(())
    }

    fn make(&self, name: &CStr) -> Result<Self> {
        match self {
            Self::Root => adapter(name).and_then(|_| Ok(Self::Device(name.try_into()?))),
            _ => Err(EPERM),
        }
    }

    fn default_group(&self, index: u32) -> Result<Option<(CString, Self)>> {
        let copy = |device: &CStr| CString::try_from(device);
        Ok(match self {
            Self::Device(device) if index == 0 => {
                Some((copy(c"ports")?, Self::Ports(copy(device)?)))
            }
            // Ports count from one.
            Self::Ports(device) if (index as usize) < adapter(device)?.ports().count() => {
                let name = CString::try_from_fmt(fmt!("{}", index + 1))?;
                Some((name, Self::Port(copy(device)?, index + 1)))
            }
            _ => None,
        })
    }
}
