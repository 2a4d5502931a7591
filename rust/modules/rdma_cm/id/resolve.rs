// SPDX-License-Identifier: GPL-2.0

//! Finding the local port and the link-layer address of a peer.

use core::net::SocketAddr;

use kernel::{
    prelude::*,
    sync::Arc, //
};

use super::{
    bind,
    enter,
    placement::Loopback,
    tasks::{
        self,
        Task, //
    },
    CmaId,
    Locked,
    Phase,
    Progress, //
};
use crate::ffi::{
    lookup::{
        self,
        Lookup, //
    },
    Address,
    IbAddress,
    Link, //
};

/// What is left to do about an address.
enum Remaining {
    Nothing,
    /// The IP stack must be asked for the way between these two addresses.
    Lookup(SocketAddr, SocketAddr),
}

/// The wildcard that an identifier is bound to if its consumer names no source.
fn wildcard_towards(peer: &Address) -> Address {
    let mut source = Address::unspecified(peer.family());
    match (&mut source, peer) {
        (Address::Ip(SocketAddr::V6(source)), Address::Ip(SocketAddr::V6(peer))) => {
            source.set_scope_id(peer.scope_id());
        }
        (Address::Ib(source), Address::Ib(peer)) => source.pkey = peer.pkey,
        _ => (),
    }
    source
}

/// Both ends of a connection at one `host`.
fn both_at(host: SocketAddr, source: &Address, peer: &Address) -> Remaining {
    let (mut from, mut to) = (host, host);
    from.set_port(source.port());
    to.set_port(peer.port());
    Remaining::Lookup(from, to)
}

impl CmaId {
    /// Starts to resolve `peer`. `source` is ignored if the identifier is bound already.
    pub(crate) fn resolve_address(
        self: &Arc<Self>,
        source: Option<Address>,
        peer: Address,
        timeout_ms: usize,
    ) -> Result {
        // The lookup of an earlier, failed attempt must be dropped after the lock.
        let mut _earlier = None;
        let mut state = self.record.lock();
        match state.phase {
            Phase::Idle => {
                let source = source.unwrap_or_else(|| wildcard_towards(&peer));
                self.bind_towards(&mut state, source, peer)?;
            }
            Phase::Bound => (),
            _ => return Err(self.wrong_phase(&state, "resolve_addr", "is new or bound")),
        }
        let source = bind::source(&state)?;
        if source.family() != peer.family() {
            return Err(self.invalid(fmt!("{source} and {peer} are of different families")));
        }
        state.set_destination(peer);
        let remaining = match (source, peer) {
            (Address::Ip(from), Address::Ip(to)) if !peer.is_wildcard() => {
                Remaining::Lookup(from, to)
            }
            (Address::Ib(from), Address::Ib(to)) if !peer.is_wildcard() => {
                self.resolve_gid(&mut state, from, to)?
            }
            _ => self.resolve_own_host(&mut state, source, peer)?,
        };
        let progress = match remaining {
            Remaining::Nothing => {
                bind::update_claim(&state);
                self.schedule(Task::Settle);
                Progress::Done(Ok(()))
            }
            Remaining::Lookup(source, peer) => {
                let lookup = self.look_up(&state, source, peer, timeout_ms)?;
                state.set_destination(Address::Ip(peer));
                _earlier = state.callers.lookup.replace(lookup);
                Progress::Looking
            }
        };
        enter(&mut state, Phase::ResolvingAddress(progress));
        Ok(())
    }

    fn look_up(
        self: &Arc<Self>,
        state: &Locked<'_>,
        source: SocketAddr,
        peer: SocketAddr,
        timeout_ms: usize,
    ) -> Result<Lookup<Self>> {
        let mut link = state.link();
        if let (0, Some(scope)) = (link.interface(), Address::Ip(peer).link_scope()) {
            link.set_interface(scope);
        }
        Lookup::start(
            self.clone(),
            self.namespace(),
            &link,
            source,
            peer,
            timeout_ms,
        )
        .map_err(|error| self.failed_lookup(error))
    }

    fn resolve_own_host(
        self: &Arc<Self>,
        state: &mut Locked<'_>,
        source: Address,
        peer: Address,
    ) -> Result<Remaining> {
        let mut link = state.link();
        let unreachable =
            |error| self.fail(error, fmt!("no RDMA device has an address of this family"));
        match (self.record.port(), source) {
            (Some(port), Address::Ip(host)) if port.is_roce() => {
                return Ok(both_at(host, &source, &peer));
            }
            (Some(_), _) => (),
            (None, _) => match self
                .find_loopback(state.options.nodes, source.family())
                .map_err(unreachable)?
            {
                Loopback::Through(host) => return Ok(both_at(host, &source, &peer)),
                Loopback::At(placement, own) => {
                    link = own;
                    state.set_source(source.on_loopback());
                    placement.apply(state);
                }
            },
        }
        link.set_destination_gid(link.source_gid());
        state.set_link(&link);
        Ok(Remaining::Nothing)
    }

    fn resolve_gid(
        self: &Arc<Self>,
        state: &mut Locked<'_>,
        source: IbAddress,
        peer: IbAddress,
    ) -> Result<Remaining> {
        let mut link = state.link();
        if self.record.device().is_none() {
            let (placement, gid) =
                self.place_near(state.options.nodes, &peer)
                    .map_err(|error| {
                        self.fail(
                            error,
                            fmt!("no active port is in the subnet and partition of dst_addr"),
                        )
                    })?;
            link = Link::of_ib_port(gid, source.pkey);
            state.set_source(Address::Ib(IbAddress { gid, ..source }));
            placement.apply(state);
        }
        link.set_destination_gid(peer.gid);
        state.set_link(&link);
        Ok(Remaining::Nothing)
    }

    /// Takes over what a lookup has found, or changes nothing.
    fn adopt_lookup(
        self: &Arc<Self>,
        state: &mut Locked<'_>,
        source: SocketAddr,
        link: &Link,
    ) -> Result {
        let source = Address::Ip(source);
        let placement = match self.record.device() {
            Some(_) => None,
            None => Some(self.place(state.options.nodes, link, &source)?),
        };
        state.set_source(source);
        state.set_link(link);
        bind::update_claim(state);
        if let Some(placement) = placement {
            placement.apply(state);
        }
        Ok(())
    }
}

impl lookup::Handler for CmaId {
    fn looked_up(this: &Arc<Self>, found: Result<(SocketAddr, Link)>) {
        this.report(|state| {
            if !matches!(state.phase, Phase::ResolvingAddress(Progress::Looking)) {
                return None;
            }
            let result = found
                .map_err(|error| this.failed_lookup(error))
                .and_then(|(source, link)| this.adopt_lookup(state, source, &link));
            state.phase = Phase::ResolvingAddress(Progress::Done(result));
            if result.is_ok() {
                return tasks::settle(state);
            }
            // The consumer may try again at once, which waits for this callback to return.
            this.schedule(Task::Settle);
            None
        });
    }
}
