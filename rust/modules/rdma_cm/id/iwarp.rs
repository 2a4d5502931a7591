// SPDX-License-Identifier: GPL-2.0

//! Connections over iWARP, where TCP does what paths and the IP CM header do elsewhere.

use core::net::SocketAddr;

use kernel::{
    prelude::*,
    sync::{
        Arc,
        UniqueArc, //
    }, //
};
use rdma::{
    Device,
    QpType, //
};

use super::{
    bind,
    enter,
    CmaId,
    Locked,
    Phase, //
};
use crate::{
    adapter::Adapter,
    ffi::{
        iw::{
            self,
            Endpoint,
            IwRequestId, //
            Kind,
        },
        record::Channel,
        trace::Step,
        Address,
        ConnParam,
        Ece,
        Event,
        EventKind, //
    }, //
};

fn reply_kind(status: c_int) -> EventKind {
    let is = |error: Error| status == error.to_errno();
    match status {
        0 => EventKind::Established,
        _ if is(ECONNREFUSED) || is(ECONNRESET) => EventKind::Rejected,
        _ if is(ETIMEDOUT) => EventKind::Unreachable,
        _ => EventKind::ConnectError,
    }
}

impl CmaId {
    fn ip(&self, address: Option<Address>) -> Result<SocketAddr> {
        match address {
            Some(Address::Ip(address)) => Ok(address),
            _ => Err(self.fail(EAFNOSUPPORT, fmt!("iWARP needs IP addresses"))),
        }
    }

    pub(super) fn open_iwarp(
        self: &Arc<Self>,
        state: &Locked<'_>,
        device: &Device,
        peer: Option<SocketAddr>,
    ) -> Result<Arc<iw::IwCmId>> {
        let local = Endpoint {
            address: self.ip(state.source())?,
            tos: state.options.tos,
            only_family: peer.is_none() && state.options.only_family == Some(true),
        };
        Ok(Arc::new(
            iw::IwCmId::new(device, self.clone(), &local, peer)?,
            GFP_KERNEL_ACCOUNT,
        )?)
    }

    pub(super) fn connect_iwarp(
        self: &Arc<Self>,
        state: &mut Locked<'_>,
        param: &ConnParam<'_>,
    ) -> Result {
        let peer = self.ip(state.destination())?;
        let channel = self.open_iwarp(state, self.port()?.device(), Some(peer))?;
        drop(state.replace_channel(Some(Channel::Iw(channel.clone()))));
        self.ready_to_receive(state, Some(param))?;
        self.trace(Step::SendReq);
        channel
            .connect(param)
            .map_err(|error| self.fail(error, fmt!("the iWARP driver cannot connect")))
    }

    /// Makes an identifier for a request to this listener, and shows it to the consumer.
    fn offer_iwarp(&self, event: iw::Event<'_>, request_id: IwRequestId<'_>) -> Result {
        let addresses @ (_, peer) = event.addresses.ok_or(EAFNOSUPPORT)?;
        let bound_to = bind::source(&self.record.lock())?;
        if bound_to.is_loopback() && self.own_link(peer).is_none() {
            let peer = Address::Ip(peer);
            return Err(self.invalid(fmt!(
                "{peer} is refused by a listener on a loopback address"
            )));
        }
        self.trace(Step::Request);
        let listening = self.record.lock_handler();
        let (id, adapter, _) = self.spawn(&listening, request_id.device(), QpType::Rc)?;
        let handler = id.record.lock_handler_nested();
        if let Err(error) = id.adopt_iwarp(&adapter, addresses, request_id) {
            id.close(&handler);
            id.tear_down_later();
            return Err(error);
        }
        let request =
            Event::new(EventKind::ConnectRequest).with_param(&event.param, Ece::default());
        id.deliver(&handler, request);
        Ok(())
    }

    /// Completes an identifier for a request that came in through `adapter`.
    fn adopt_iwarp(
        self: &Arc<Self>,
        adapter: &Arc<Adapter<CmaId>>,
        (local, peer): (SocketAddr, SocketAddr),
        request_id: IwRequestId<'_>,
    ) -> Result {
        let mut state = self.record.lock();
        let local = Address::Ip(local);
        let link = self.link_from(&local)?;
        // No other device will do: the request points to this one, which the identifier must hold.
        let placement = adapter
            .ports()
            .find_map(|(port, _)| self.place_at(adapter, port.number(), &link, &local).ok())
            .ok_or_else(|| self.fail(ENODEV, fmt!("{local} is an address of another device")))?;
        let room = UniqueArc::new_uninit(GFP_KERNEL)?;

        state.set_source(local);
        state.set_destination(Address::Ip(peer));
        state.set_link(&link);
        enter(&mut state, Phase::Connection);
        placement.apply(&mut state);
        let channel = room.write(request_id.adopt(self.clone())).into();
        drop(state.replace_channel(Some(Channel::Iw(channel))));
        state.consumer = Some(self.clone());
        Ok(())
    }
}

impl iw::Handler for CmaId {
    fn iw_event(this: &Arc<Self>, event: iw::Event<'_>) {
        this.report(|state| {
            let kind = match (&state.phase, event.kind) {
                (Phase::Connection, Kind::Reply) => reply_kind(event.status),
                (Phase::Connection, Kind::Established) => EventKind::Established,
                (Phase::Connection, Kind::Closed) => EventKind::Disconnected,
                _ => return None,
            };
            if let Some((local, peer)) = event.addresses {
                state.set_source(Address::Ip(local));
                state.set_destination(Address::Ip(peer));
            }
            if let Err(error) = kernel::error::to_result(event.status) {
                let reason = iw::describe_rejection(event.status);
                this.fail(error, fmt!("the iWARP connection has failed: {reason}"));
            }
            let bare = Event::new(kind).with_status(event.status);
            Some(match kind {
                EventKind::Established => bare.with_param(&event.param, Ece::default()),
                _ => bare.with_private_data(event.param.private_data),
            })
        });
    }

    fn iw_request(
        listener: &Arc<Self>,
        event: iw::Event<'_>,
        request_id: IwRequestId<'_>,
    ) -> Result {
        let cgroup = listener.record.lock().owner_cgroup();
        cgroup.charge(|| listener.offer_iwarp(event, request_id))
    }
}
