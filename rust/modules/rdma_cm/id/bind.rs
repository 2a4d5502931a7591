// SPDX-License-Identifier: GPL-2.0

//! Giving an identifier its local address and port.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::PortSpace;

use super::{
    enter,
    guaranteed,
    CmaId,
    Locked,
    Phase, //
};
use crate::{
    ffi::{
        Address,
        Family,
        Link, //
    },
    ports::{
        Claim,
        Sharing,
        Usage, //
    }, //
};

impl CmaId {
    pub(crate) fn bind(self: &Arc<Self>, source: Address) -> Result {
        let mut state = self.record.lock();
        if !matches!(state.phase, Phase::Idle) {
            return Err(self.wrong_phase(&state, "bind", "is new"));
        }
        self.bind_towards(&mut state, source, Address::unspecified(source.family()))
    }

    /// Binds a new identifier, or changes nothing. A known `peer` lets it share a port that it
    /// picks.
    pub(super) fn bind_towards(
        self: &Arc<Self>,
        state: &mut Locked<'_>,
        source: Address,
        peer: Address,
    ) -> Result {
        if source.link_scope() == Some(0) {
            return Err(self.invalid(fmt!("a link-local address needs sin6_scope_id")));
        }
        let (link, placement) = if source.is_wildcard() {
            match self.place_on_loopback(state.options.nodes, &source)? {
                Some((link, placement)) => (link, Some(placement)),
                None => (Link::default(), None),
            }
        } else {
            let link = self.link_from(&source)?;
            (link, Some(self.place(state.options.nodes, &link, &source)?))
        };

        let only_family = state.options.only_family.unwrap_or(match source.family() {
            Family::Ipv4 => true,
            Family::Ipv6 => self.namespace().binds_ipv6_only(),
            Family::Ib => false,
        });
        let sharing = if state.options.reuse_address {
            Sharing::Reusable
        } else {
            Sharing::Exclusive
        };
        let space = self.space_for(&source).ok_or_else(|| {
            self.fail(
                EPROTONOSUPPORT,
                fmt!("the address is not in the port space of the id"),
            )
        })?;
        let usage = Usage::new(&source, &peer, only_family);
        let (ports, namespace) = (&self.manager.ports, self.namespace());
        let claim = Claim::new(ports, namespace, space, source.port(), sharing, usage)
            .map_err(|error| self.port_unavailable(error, &source))?;

        state.set_source(with_port(source, space, claim.number()));
        state.set_destination(peer);
        state.set_link(&link);
        state.options.only_family = Some(only_family);
        state.claim = Some(claim);
        enter(state, Phase::Bound);
        if let Some(placement) = placement {
            placement.apply(state);
        }
        Ok(())
    }

    /// Says why the port of `source` cannot be had.
    #[cold]
    pub(super) fn port_unavailable(&self, error: Error, source: &Address) -> Error {
        let port = source.port();
        let reason = match error {
            EADDRNOTAVAIL if port == 0 => "cannot be chosen: all of ip_local_port_range is in use",
            EADDRNOTAVAIL => "is in use, and one of the two addresses is a wildcard",
            EADDRINUSE => "is in use",
            EACCES => "needs CAP_NET_BIND_SERVICE",
            _ => return error,
        };
        self.fail(error, fmt!("port {port} of {source} {reason}"))
    }

    /// The link that starts at a local address.
    pub(super) fn link_from(&self, source: &Address) -> Result<Link> {
        match source {
            Address::Ip(ip) => {
                Link::of_local_address(self.namespace(), *ip, source.link_scope().unwrap_or(0))
                    .map_err(|error| {
                        self.fail(error, fmt!("no interface has the address {source}"))
                    })
            }
            Address::Ib(ib) => Ok(Link::of_ib_port(ib.gid, ib.pkey)),
        }
    }

    /// The port space that an address lies in. A service ID names its own, as far as its mask goes.
    fn space_for(&self, source: &Address) -> Option<PortSpace> {
        let own = self.record.port_space()?;
        let Address::Ib(source) = source else {
            return Some(own);
        };
        let mask = source.service_mask & !u64::from(u16::MAX);
        [PortSpace::Ib, PortSpace::Tcp, PortSpace::Udp]
            .into_iter()
            .filter(|&space| own == PortSpace::Ib || own == space)
            .find(|space| (space.first_service_id() ^ source.service_id) & mask == 0)
    }
}

fn with_port(mut address: Address, space: PortSpace, port: u16) -> Address {
    match &mut address {
        Address::Ip(ip) => ip.set_port(port),
        Address::Ib(ib) => {
            ib.service_id = space.first_service_id() | u64::from(port);
            ib.service_mask = u64::MAX;
        }
    }
    address
}

/// The local address, which a bound identifier has.
pub(super) fn source(state: &Locked<'_>) -> Result<Address> {
    guaranteed(state.source(), "address")
}

/// The local and the peer's address, which a bound identifier has.
#[inline(always)]
pub(super) fn addresses(state: &Locked<'_>) -> Result<(Address, Address)> {
    guaranteed(state.source().zip(state.destination()), "addresses")
}

/// Tells the port table of a change to the addresses or options.
pub(super) fn update_claim(state: &Locked<'_>) {
    let Some(claim) = &state.claim else {
        return;
    };
    if let Ok((source, peer)) = addresses(state) {
        claim.set_usage(Usage::new(
            &source,
            &peer,
            state.options.only_family == Some(true),
        ));
    }
}
