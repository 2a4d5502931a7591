// SPDX-License-Identifier: GPL-2.0

//! From a REQ or SIDR_REQ to a listener, and on to a new identifier.

use core::net::{
    IpAddr,
    Ipv4Addr, //
};

use kernel::{
    fmt::Arguments,
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    }, //
};
use net::Namespace;
use rdma::{
    Device,
    GidEntry,
    PortSpace,
    QpType, //
};

use super::{
    bind,
    enter,
    guaranteed,
    listen,
    manager,
    CmaId,
    HandlerGuard,
    Phase, //
};
use crate::{
    adapter::Adapter,
    ffi::{
        self,
        ib::{
            self,
            IbRequestId, //
            RejectReason,
            Request,
        },
        port,
        record::Channel,
        trace::{
            self,
            Step, //
        },
        Address,
        ConnParam,
        Event,
        EventKind,
        IbAddress,
        Link, //
    },
    header::Addresses,
    mtu,
    ports::PortName, //
};

/// Why a request is turned down.
struct Refusal(Error, &'static str);

/// For the errors of making an identifier and offering it to the consumer.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let reason = match error {
            ENOMEM => "the backlog is full or memory is short, so the peer has to ask again",
            ECONNREFUSED => "the listener's handler has refused it",
            ECONNABORTED => "the listener is closing, or does not listen on this device",
            ENODEV => "the device has no GID for its address, or is going away",
            _ => "no id can be made for it",
        };
        Self(error, reason)
    }
}

/// Where a request with IP addresses came in.
struct Arrival<'a> {
    addresses: Addresses<'a>,
    device: ARef<net::Device>,
    namespace: ARef<Namespace>,
}

impl<'a> Arrival<'a> {
    /// Finds the network device, and checks that the peer's address is one to expect there.
    fn check(request: &Request<'_>, addresses: Addresses<'a>) -> Result<Self, Refusal> {
        let device = if request.port.is_roce() {
            request.gid.ok_or(ENODEV).and_then(GidEntry::net_device)
        } else {
            let gid = request
                .connection
                .as_ref()
                .map(|connection| connection.path.sgid());
            port::ipoib_device(request.port, request.pkey, gid, addresses.local)
        };
        let device = device.map_err(|error| Refusal(error, "no interface has its address"))?;
        let namespace = device.namespace().filter(|_| device.is_up());
        let namespace = namespace.ok_or(Refusal(EHOSTUNREACH, "its interface is down"))?;
        let (local, peer) = (addresses.local.ip(), addresses.peer.ip());
        if !is_host(local, &device) || !is_host(peer, &device) {
            return Err(Refusal(
                EHOSTUNREACH,
                "its addresses are not those of two hosts",
            ));
        }
        if !ffi::ip::routes_through(&namespace, &device, local, peer) {
            return Err(Refusal(
                EHOSTUNREACH,
                "no route leads back through its interface",
            ));
        }
        Ok(Self {
            addresses,
            device,
            namespace,
        })
    }

    /// Whether a listener that is confined to `interface`, or to none if it is zero, hears this.
    fn reaches(&self, interface: c_int) -> bool {
        let link_local = Address::Ip(self.addresses.local).link_scope().is_some();
        !link_local || interface == 0 || interface == self.device.index()
    }

    fn mtu_objection(&self, request: &Request<'_>) -> Option<[u8; 1]> {
        let connection = request
            .connection
            .as_ref()
            .filter(|_| request.port.is_roce())?;
        let Addresses { local, peer, .. } = self.addresses;
        mtu::objection(
            connection.path,
            &self.namespace,
            &self.device,
            (local, peer),
        )
    }
}

/// Whether `ip` can name one host on the link of `device`.
fn is_host(ip: IpAddr, device: &net::Device) -> bool {
    if ip.is_loopback() {
        return ffi::ip::is_loopback(device);
    }
    !(ip.is_unspecified() || ip.is_multicast() || ip == Ipv4Addr::BROADCAST)
}

/// What a new identifier starts with.
struct Ends<'a> {
    local: Address,
    peer: Address,
    private_data: &'a [u8],
}

impl<'a> Ends<'a> {
    /// Describes a request in the address family that the `listener` is bound to.
    fn new(
        request: &Request<'a>,
        arrival: Option<&Arrival<'a>>,
        listener: Address,
    ) -> Result<Self> {
        if let Address::Ib(listener) = listener {
            return Self::native(request, listener);
        }
        // A listener on an IP address hears only requests that have such addresses.
        let addresses = &guaranteed(arrival, "addresses")?.addresses;
        Ok(Self {
            local: Address::Ip(addresses.local),
            peer: Address::Ip(addresses.peer),
            private_data: addresses.private_data,
        })
    }

    /// The link, but for the peer's end.
    fn link(&self, arrival: Option<&Arrival<'_>>) -> Link {
        match (arrival, &self.local) {
            (Some(arrival), _) => Link::of_device(&arrival.device),
            (None, Address::Ib(local)) => Link::of_ib_port(local.gid, local.pkey),
            (None, Address::Ip(_)) => Link::default(),
        }
    }

    fn native(request: &Request<'a>, listener: IbAddress) -> Result<Self> {
        let mut peer = IbAddress::default();
        let mut local = IbAddress {
            service_id: request.service_id,
            ..listener
        };
        if let Some(ib::Connection { path, .. }) = request.connection {
            (peer.gid, peer.pkey, peer.flow_info) = (path.dgid(), path.pkey(), path.flow_label());
            (local.gid, local.pkey, local.flow_info) = (path.sgid(), peer.pkey, peer.flow_info);
        } else if Address::Ib(listener).is_wildcard() {
            local.gid = request
                .gid
                .map_or_else(|| request.port.gid(0), |entry| Ok(entry.gid()))?;
            local.pkey = request.pkey;
        }
        Ok(Self {
            local: Address::Ib(local),
            peer: Address::Ib(peer),
            private_data: request.param.private_data,
        })
    }
}

/// What a listener that takes any kind of queue pair has for a type: the one numbered zero.
const ANY_QP_TYPE: QpType = QpType::Smi;

impl ib::Listener for CmaId {
    fn request(request: &Request<'_>, request_id: &mut IbRequestId) -> Result {
        admit(request, request_id).map_err(|refusal| explain(request, refusal))
    }
}

#[cold]
fn explain(request: &Request<'_>, Refusal(error, reason): Refusal) -> Error {
    let (device, service) = (request.port.device(), request.service_id);
    let say = |text: Arguments<'_>| trace::request_refused(device, service, error, text);
    match Addresses::parse(request.param.private_data, service as u16) {
        Ok(Some(Addresses { local, peer, .. })) => {
            say(format_args!(
                "a request from {peer} to {local} is refused: {reason}"
            ));
        }
        _ => say(fmt!(
            "a request for service {service:#x} is refused: {reason}"
        )),
    }
    error
}

fn admit(request: &Request<'_>, request_id: &mut IbRequestId) -> Result<(), Refusal> {
    let (space, number) = PortSpace::of_service(request.service_id)
        .ok_or(Refusal(EINVAL, "its service ID is in no port space"))?;
    let addresses = Addresses::parse(request.param.private_data, number)
        .map_err(|error| Refusal(error, "its IP header has an unknown version"))?;
    let arrival = addresses
        .map(|addresses| Arrival::check(request, addresses))
        .transpose()?;
    let namespace = arrival
        .as_ref()
        .map_or(Namespace::initial(), |arrival| &arrival.namespace);
    let port = PortName {
        namespace: namespace.id(),
        space,
        number,
    };
    let asked = arrival
        .as_ref()
        .map(|arrival| Address::Ip(arrival.addresses.local));
    let accepts = |listener: &CmaId| listener.is_reached_by(request, arrival.as_ref());
    let listener = manager()?
        .ports
        .listener(port, asked.as_ref(), accepts)
        .ok_or(Refusal(
            EINVAL,
            "the port's listeners are for other addresses or namespaces",
        ))?;
    let state = listener.record.lock();
    let (bound_to, cgroup) = (bind::source(&state)?, state.owner_cgroup());
    drop(state);
    let addresses = arrival.as_ref().map(|arrival| &arrival.addresses);
    if bound_to.is_loopback() && !listener.is_own_request(request, addresses) {
        return Err(Refusal(EINVAL, "the listener is on a loopback address"));
    }
    listener.trace(Step::Request);

    if ![Some(request.qp_type), Some(ANY_QP_TYPE)].contains(&listener.record.qp_type()) {
        return Err(Refusal(EINVAL, "the listener is for another QP type"));
    }
    if let Some(detail) = arrival
        .as_ref()
        .and_then(|arrival| arrival.mtu_objection(request))
    {
        listener.trace(Step::SendRej);
        request_id.reject(RejectReason::INVALID_MTU, &detail)?;
        return Err(Refusal(
            EMSGSIZE,
            "its MTU is too large, so the peer is told a smaller one",
        ));
    }

    // Or a program could have any number of identifiers made for it, and pay for none.
    Ok(cgroup.charge(|| offer_to(&listener, request, arrival.as_ref(), request_id))?)
}

fn offer_to<'a>(
    listener: &CmaId,
    request: &Request<'a>,
    arrival: Option<&Arrival<'a>>,
    request_id: &mut IbRequestId,
) -> Result {
    let listening = listener.record.lock_handler();
    let (id, adapter, bound_to) =
        listener.spawn(&listening, request.port.device(), request.qp_type)?;
    let ends = Ends::new(request, arrival, bound_to)?;
    let mut link = ends.link(arrival);
    if let Some(connection) = &request.connection {
        link.set_destination_gid(connection.path.dgid());
    }
    let handler = id.record.lock_handler_nested();
    let result = id.present(&handler, &adapter, request, request_id, &ends, &link);
    if result.is_err() {
        id.close(&handler);
        // Whether the peer is rejected or may try again depends on the error.
        if let Some(Channel::Ib(channel)) = id.record.lock().replace_channel(None) {
            request_id.give_back(channel);
        }
        drop((handler, listening));
        id.tear_down();
    }
    result
}

impl CmaId {
    fn is_reached_by(&self, request: &Request<'_>, arrival: Option<&Arrival<'_>>) -> bool {
        match (self.record.port(), arrival) {
            (None, _) => true,
            (Some(port), None) => port == request.port,
            (Some(port), Some(arrival)) => {
                port.device() == request.port.device() && arrival.reaches(self.record.interface())
            }
        }
    }

    /// Makes an identifier for a request to this listener on `device`.
    ///
    /// Also returns the device's adapter, and the address that the listener is bound to.
    pub(super) fn spawn(
        &self,
        listening: &HandlerGuard<'_>,
        device: &Device,
        qp_type: QpType,
    ) -> Result<(Arc<Self>, Arc<Adapter<CmaId>>, Address)> {
        let state = self.record.lock();
        let adapter = listen::adapter_listened_on(&state, device).ok_or(ECONNABORTED)?;
        let bound_to = bind::source(&state)?;
        let consumer = state.consumer(listening).with_qp_type(qp_type);
        let id = Self::new(self.manager.clone(), consumer, state.options.inherited())?;
        Ok((id, adapter, bound_to))
    }

    /// Completes a new identifier, and shows it to the consumer.
    fn present(
        self: &Arc<Self>,
        handler: &HandlerGuard<'_>,
        adapter: &Arc<Adapter<CmaId>>,
        request: &Request<'_>,
        request_id: &mut IbRequestId,
        ends: &Ends<'_>,
        link: &Link,
    ) -> Result {
        let mut state = self.record.lock();
        let placement = self.place_at(adapter, request.port.number(), link, &ends.local)?;
        let mut event = Event::new(EventKind::ConnectRequest).with_private_data(ends.private_data);
        if let Some(connection) = &request.connection {
            match connection.alternate_path {
                Some(alternate) => state.set_path_pair(connection.path, alternate)?,
                None => state.set_path(connection.path),
            }
            let param = ConnParam {
                private_data: ends.private_data,
                ..request.param
            };
            event = event.with_param(&param, connection.ece);
        }
        state.set_source(ends.local);
        state.set_destination(ends.peer);
        state.set_link(link);
        enter(&mut state, Phase::Connection);
        placement.apply(&mut state);
        drop(state.replace_channel(Some(Channel::Ib(request_id.adopt(self.clone())?))));
        state.consumer = Some(self.clone());
        drop(state);

        handler.call(event)?;
        if request.connection.is_some() {
            self.prepare_mra(&self.record.lock());
        }
        Ok(())
    }
}
