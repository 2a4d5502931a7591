// SPDX-License-Identifier: GPL-2.0

//! Finding a peer on InfiniBand by the service that it offers.

use kernel::{
    prelude::*,
    sync::Arc, //
};

use super::{
    enter,
    tasks::Task,
    CmaId,
    Locked,
    Phase,
    Progress, //
};
use crate::ffi::{
    sa::{
        Service,
        ServiceFilter, //
    },
    Address, //
};

const SERVICE_TIMEOUT_MS: usize = 2000;

impl CmaId {
    /// Starts to look for the peer that offers a service.
    pub(crate) fn resolve_service(self: &Arc<Self>, filter: &ServiceFilter) -> Result {
        let mut state = self.record.lock();
        if !matches!(state.phase, Phase::Bound) {
            return Err(self.wrong_phase(&state, "resolving a service", "is bound"));
        }
        let port = self.port()?;
        if !port.has_sa() {
            return Err(self.fail(EOPNOTSUPP, fmt!("only InfiniBand has services")));
        }
        let query = self
            .manager
            .sa
            .query_service(port, filter, SERVICE_TIMEOUT_MS, self.clone())
            .map_err(|error| self.failed_query(error, "service"))?;
        enter(&mut state, Phase::ResolvingService(Progress::Asking(query)));
        Ok(())
    }

    pub(super) fn take_services(self: &Arc<Self>, services: Result<&[Service]>) {
        let mut state = self.record.lock();
        if let Phase::ResolvingService(Progress::Asking(_)) = state.phase {
            let result = services
                .and_then(|services| adopt_services(&mut state, services))
                .map_err(|error| self.failed_query(error, "service"));
            // Not `enter`, which would cancel the query that is being answered.
            state.phase = Phase::ResolvingService(Progress::Done(result));
            self.schedule(Task::Settle);
        }
    }
}

/// Keeps all services for the consumer, and makes the first one the peer.
fn adopt_services(state: &mut Locked<'_>, services: &[Service]) -> Result {
    let peer = services.first().ok_or(ENOENT)?.address();
    state.set_services(services)?;
    let mut link = state.link();
    link.set_destination_gid(peer.gid);
    link.set_pkey(peer.pkey);
    state.set_link(&link);
    state.set_destination(Address::Ib(peer));
    Ok(())
}
