// SPDX-License-Identifier: GPL-2.0

//! Keeping other hosts away from a listener on a loopback address.
//!
//! Such a listener hears of the requests to all devices, since a connection to this host may use
//! any of them. No address in a request or its packet proves where it came from: a sender can make
//! them all up, and containers on ipvlans even share an Ethernet address. So the listener takes
//! only those requests that an identifier of its own namespace is known to have sent.

use core::net::SocketAddr;

use kernel::prelude::*;
use rdma::{
    Gid,
    GidType, //
};

use super::{
    bind,
    CmaId,
    Locked, //
};
use crate::{
    ffi::{
        ib::Request,
        Address,
        Link, //
    },
    header::Addresses,
    pending::{
        Pending,
        Signature, //
    }, //
};

impl CmaId {
    /// Whether `address` is one of the identifier's namespace, and if so, on which link.
    pub(super) fn own_link(&self, address: SocketAddr) -> Option<Link> {
        Link::of_local_address(self.namespace(), address, 0).ok()
    }

    /// Makes known the request that the identifier is about to send.
    pub(super) fn register_request(&self, state: &Locked<'_>) -> Result<Pending> {
        let (source, peer) = bind::addresses(state)?;
        let signature = Signature {
            nonce: match self.is_datagram() {
                true => source.port().into(),
                false => state.psn,
            },
            namespace: self.namespace().id(),
            service_id: self.record.service_id(&peer),
            destination: match (peer, state.path()) {
                (Address::Ib(_), Some(path)) => path.dgid(),
                _ => peer.gid(),
            },
        };
        Pending::new(&self.manager.pending, signature)
    }

    /// Whether a request, with these `addresses` in its header, is from the listener's namespace.
    pub(super) fn is_own_request(
        &self,
        request: &Request<'_>,
        addresses: Option<&Addresses<'_>>,
    ) -> bool {
        let nonce = match (&request.connection, addresses) {
            (Some(connection), _) => connection.psn,
            (None, Some(addresses)) => addresses.peer.port().into(),
            (None, None) => return false,
        };
        let was_sent_to = |destination: Gid| {
            self.manager.pending.contains(Signature {
                nonce,
                namespace: self.namespace().id(),
                service_id: request.service_id,
                destination,
            })
        };
        // A host that has got a request knows its nonce, so the destination must be our own.
        let by_ip = addresses.is_some_and(|&Addresses { local, .. }| {
            was_sent_to(local.ip().into()) && self.own_link(local).is_some()
        });
        let gid = request.connection.as_ref().map(|it| it.path.sgid());
        by_ip
            || gid.is_some_and(|gid| {
                was_sent_to(gid) && request.port.find_gid(&gid, GidType::Ib).is_ok()
            })
    }
}
