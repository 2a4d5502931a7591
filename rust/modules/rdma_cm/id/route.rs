// SPDX-License-Identifier: GPL-2.0

//! Finding the path to a peer.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    GidType,
    PathRec,
    PathType,
    Port, //
};
use support::singleton::Slot;

use super::{
    bind,
    enter,
    tasks::Task,
    CmaId,
    Locked,
    Phase,
    Progress, //
};
use crate::{
    ffi::{
        self,
        port,
        sa::{
            self,
            PathUse,
            Quality,
            Service, //
        }, //
    },
    mtu,
    neighbours::Watch, //
};

/// How long a packet is taken to live on Ethernet, as x in 4.096 µs × 2^x.
const ROCE_PACKET_LIFETIME: u8 = 16;

/// Makes a RoCE path to the next hop of the identifier out of `path`.
fn over_ethernet(state: &Locked<'_>, path: PathRec) -> Result<PathRec> {
    let link = state.link();
    let gid_type = match link.is_routed() {
        // Only RoCEv2 gets through a router.
        true => GidType::RoceV2,
        false => state.attachment()?.gid_type,
    };
    Ok(port::to_roce_path(path, gid_type, link.destination_mac()))
}

impl CmaId {
    pub(crate) fn resolve_route(self: &Arc<Self>, timeout_ms: usize) -> Result {
        let mut state = self.record.lock();
        if timeout_ms == 0 {
            return Err(self.invalid(fmt!("timeout_ms is 0, but must be at least 1")));
        }
        if !matches!(state.phase, Phase::AddressResolved | Phase::ServiceResolved) {
            return Err(self.wrong_phase(&state, "resolve_route", "has resolved its address"));
        }
        let port = self.port()?;
        let progress = if port.has_sa() {
            Progress::Asking(self.ask_for_path(&state, port, timeout_ms)?)
        } else {
            if port.is_roce() {
                self.derive_path(&mut state, port)?;
            } else if !port.is_iwarp() {
                return Err(self.fail(ENOSYS, fmt!("the port cannot resolve routes")));
            }
            self.schedule(Task::Settle);
            Progress::Done(Ok(()))
        };
        enter(&mut state, Phase::ResolvingRoute(progress));
        Ok(())
    }

    /// Takes a path from the consumer instead of resolving one.
    pub(crate) fn set_path(&self, mut path: PathRec) -> Result {
        let mut state = self.record.lock();
        if !matches!(state.phase, Phase::AddressResolved) {
            return Err(self.wrong_phase(&state, "setting a path", "has resolved its address"));
        }
        if self.port()?.is_roce() {
            self.interface(&state.link())?;
            path = over_ethernet(&state, path)?;
        }
        state.set_path(&path);
        enter(&mut state, Phase::RouteResolved);
        Ok(())
    }

    /// Builds a RoCE path from what the IP stack knows.
    fn derive_path(self: &Arc<Self>, state: &mut Locked<'_>, port: Port<'_>) -> Result {
        let (source, peer) = bind::addresses(state)?;
        let link = state.link();
        let device = self.interface(&link)?;
        let defaults = state.attachment()?.defaults()?;
        let tos = state.options.tos.unwrap_or(defaults.tos());

        let mut path = over_ethernet(state, PathRec::new(PathType::Ib))?;
        path.set_sgid(source.gid());
        path.set_dgid(peer.gid());
        path.set_pkey(u16::MAX);
        path.set_hop_limit(link.hop_limit());
        path.set_traffic_class(tos);
        path.set_sl(ffi::ip::priority(&device, tos));
        let (from, to) = (source.gid().to_ip(), peer.gid().to_ip());
        let mtu = mtu::towards(self.namespace(), &device, from, to);
        path.set_mtu(mtu.ok_or_else(|| self.too_narrow(&device))? as u8);
        // An ACK timeout covers the way there and back, so a packet lives for half of it. This
        // leaves out the ACK delay that IBA 12.7.34 adds.
        let halved = state
            .options
            .ack_timeout
            .and_then(|timeout| timeout.checked_sub(1));
        path.set_packet_life_time(halved.unwrap_or(ROCE_PACKET_LIFETIME));
        path.set_exact_and_reversible();
        if port.is_roce_v2() {
            path.set_flow_label(
                match source.flow_info().unwrap_or(0) & mtu::FLOW_LABEL_MASK {
                    0 => mtu::flow_label(source.port(), peer.port()),
                    chosen => chosen,
                },
            );
        }

        let neighbours = &self.manager.neighbours;
        state.callers.watch = Some(Watch::new(neighbours, self, self.namespace(), &link, to)?);
        state.set_path(&path);
        Ok(())
    }

    fn ask_for_path(
        self: &Arc<Self>,
        state: &Locked<'_>,
        port: Port<'_>,
        timeout_ms: usize,
    ) -> Result<sa::Query> {
        let (source, peer) = bind::addresses(state)?;
        let link = state.link();
        let mut wanted = PathRec::new(if port.has_opa_ah() {
            PathType::Opa
        } else {
            PathType::Ib
        });
        wanted.set_sgid(link.source_gid());
        wanted.set_dgid(link.destination_gid());
        wanted.set_pkey(link.pkey());
        wanted.set_service_id(self.record.service_id(&peer));
        let quality = match source.flow_info() {
            Some(flow_info) => Quality::Traffic((flow_info >> 20) as u8),
            None => Quality::Class(state.options.tos.unwrap_or(0).into()),
        };
        self.manager
            .sa
            .query_path(port, &wanted, quality, timeout_ms, self.clone())
            .map_err(|error| self.failed_query(error, "path"))
    }
}

fn adopt_paths(state: &mut Locked<'_>, paths: &[PathRec]) -> Result {
    for path in paths {
        match PathUse::of(path).ok_or(EINVAL)? {
            PathUse::Primary => state.set_path(path),
            PathUse::Inbound => state.set_inbound_path(path)?,
            PathUse::Outbound => state.set_outbound_path(path)?,
        }
    }
    state.path().map(drop).ok_or(ENOENT)
}

impl sa::Handler for CmaId {
    fn queries() -> &'static Slot<sa::Queries<Self>> {
        static SLOT: Slot<sa::Queries<CmaId>> = Slot::new();
        &SLOT
    }

    fn paths_found(this: &Arc<Self>, paths: Result<&[PathRec]>) {
        let mut state = this.record.lock();
        if let Phase::ResolvingRoute(Progress::Asking(_)) = state.phase {
            let result = paths
                .and_then(|paths| adopt_paths(&mut state, paths))
                .map_err(|error| this.failed_query(error, "path"));
            // Not `enter`, which would cancel the query that is being answered.
            state.phase = Phase::ResolvingRoute(Progress::Done(result));
            this.schedule(Task::Settle);
        }
    }

    fn services_found(this: &Arc<Self>, services: Result<&[Service]>) {
        this.take_services(services);
    }
}
