// SPDX-License-Identifier: GPL-2.0

//! The defaults of each port, as configfs shows them.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::GidType;

use crate::{
    adapter::Adapter,
    ffi,
    id::{
        manager,
        CmaId, //
    }, //
};

pub(crate) struct PortSettings;

fn adapter(name: &CStr) -> Result<Arc<Adapter<CmaId>>> {
    let named =
        |adapter: &Arc<Adapter<CmaId>>| adapter.device().is_named(name).then(|| adapter.clone());
    manager()?.registry.find(named).ok_or(ENODEV)
}

impl ffi::configfs::Settings for PortSettings {
    fn port_count(device: &CStr) -> Result<u32> {
        Ok(adapter(device)?.ports().count().try_into()?)
    }

    fn gid_type(device: &CStr, port: u32) -> Result<GidType> {
        Ok(adapter(device)?.port(port)?.1.gid_type())
    }

    fn set_gid_type(device: &CStr, port: u32, kind: GidType) -> Result {
        let adapter = adapter(device)?;
        let (port, defaults) = adapter.port(port)?;
        // InfiniBand and RoCEv1 have one name.
        let kind = match kind {
            GidType::Ib if port.is_roce_v1() => GidType::RoceV1,
            kind => kind,
        };
        if !ffi::port::supports(port, kind) {
            return Err(EINVAL);
        }
        defaults.set_gid_type(kind);
        Ok(())
    }

    fn tos(device: &CStr, port: u32) -> Result<u8> {
        Ok(adapter(device)?.port(port)?.1.tos())
    }

    fn set_tos(device: &CStr, port: u32, tos: u8) -> Result {
        adapter(device)?.port(port)?.1.set_tos(tos);
        Ok(())
    }
}
