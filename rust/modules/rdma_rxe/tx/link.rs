// SPDX-License-Identifier: GPL-2.0

//! Where a QP's packets go: its peer, or the destination of its latest datagram.

use super::{
    local_queue::LocalQueue,
    output::wire_len, //
};
use crate::{
    flush_icrc::FlushIcrc,
    hca::{
        Hca,
        OVERHEAD, //
    },
    interfaces, //
};
use core::net::SocketAddr;
use kernel::{
    prelude::*,
    sync::aref::ARef, //
};
use net::{
    route::{
        FlowHash,
        Route, //
    },
    DeviceId, //
};
use roce::{
    icrc::Seed,
    ip::{
        ecn,
        Addresses,
        Envelope, //
    },
    Qpn,
    Service, //
};
use transport::{
    Run,
    Source, //
};
use verbs::ah::Address;

/// The ICRC seeds of the latest packet lengths: enough for the first and the other packets of a
/// WRITE, a SEND and an ACK.
#[derive(Default)]
pub(crate) struct Seeds([Option<Seed>; 4]);

impl Seeds {
    /// Returns the seed for `len`. `envelope` must be that of all earlier calls, but for its id.
    #[inline]
    pub(crate) fn get(&mut self, envelope: &Envelope, len: usize) -> Seed {
        let fits = |seed: &&Seed| seed.packet_len() == len;
        if let Some(seed) = self.0.iter().flatten().find(fits) {
            return *seed;
        }
        let seed = Seed::new(envelope, len, support::crc32);
        let [first, second, third, _] = self.0;
        self.0 = [Some(seed), first, second, third];
        seed
    }
}

pub(crate) enum Path {
    /// To a QP of the same device, on this VLAN.
    Local(Option<u16>),
    /// Through the IP stack, along a route that is found when it is first needed.
    Network(Option<Route>),
}

/// A destination, and all that is the same for each packet to it.
pub(crate) struct Flow {
    address: Address,
    pub(crate) dest: Qpn,
    /// Its id is that of the next batch's first packet.
    pub(crate) envelope: Envelope,
    pub(crate) path: Path,
    pub(crate) hash: FlowHash,
    /// The route has been replaced, and the engine has yet to hear of it.
    is_rerouted: bool,
    pub(crate) seeds: Seeds,
    pub(crate) flush_icrc: FlushIcrc,
    /// The latest batch could take more than one packet.
    batches: bool,
    /// Each packet goes by itself, and through the IP stack.
    is_alone: bool,
    /// Packets with up to this much payload are known to fit the route.
    sure_payload: u16,
    /// That of the QP, which passes from one destination to the next.
    pub(crate) queue: LocalQueue,
    /// The QP has other destinations too.
    pub(crate) is_datagram: bool,
}

impl Flow {
    /// Returns `None` if the source and the destination are of different families.
    fn new(hca: &Hca, (qpn, service): (Qpn, Service), address: Address, dest: Qpn) -> Option<Self> {
        let route = address.route;
        let addresses = Addresses::new(address.sgid.to_ip(), route.dgid.to_ip())?;
        let port = address.source_port(qpn.get(), dest.get());
        let is_alone = hca.is_strict();
        let local = Self::local_destination(hca, &address).filter(|_| !is_alone);
        Some(Self {
            address,
            dest,
            envelope: Envelope::new(
                addresses,
                port,
                route.traffic_class,
                route.hop_limit,
                route.flow_label,
            ),
            path: match &local {
                Some(interface) => Path::Local(interfaces::vlan(interface)),
                None => Path::Network(None),
            },
            hash: FlowHash::new(qpn.get(), port.into()),
            is_rerouted: false,
            seeds: Seeds::default(),
            flush_icrc: FlushIcrc::default(),
            batches: local.is_some(),
            is_alone,
            // A datagram that is too long vanishes without an error, as the specification has it.
            sure_payload: match local.is_some() || service == Service::Ud {
                true => u16::MAX,
                false => 0,
            },
            queue: LocalQueue::default(),
            is_datagram: service == Service::Ud,
        })
    }

    /// Returns the interface that has the destination, if packets to it need not leave the device.
    ///
    /// Those for another container must: its firewall, and the mode of its macvlan, have a say.
    fn local_destination(hca: &Hca, address: &Address) -> Option<ARef<net::Device>> {
        let (source, route) = (hca.interfaces.get(address.interface)?, &address.route);
        if route.dgid == address.sgid {
            return Some(source);
        }
        // The search is slow for a stranger, so the link-layer address is asked first.
        let is_own_mac = route.dmac == source.mac() || route.dmac == hca.parent.mac();
        is_own_mac.then(|| hca.owner_beside(&source, route.dgid))?
    }

    /// Brings the route up to date, and returns whether there is a way.
    #[inline]
    pub(crate) fn refresh(&mut self, hca: &Hca) -> bool {
        match &self.path {
            Path::Local(_) => true,
            Path::Network(Some(route)) if route.is_current() => true,
            Path::Network(_) => self.find_route(hca),
        }
    }

    #[cold]
    fn find_route(&mut self, hca: &Hca) -> bool {
        let Some(interface) = hca.interfaces.get(self.address.interface) else {
            return false;
        };
        let from = SocketAddr::new(self.address.sgid.to_ip(), self.envelope.source_port);
        let to = SocketAddr::new(self.address.route.dgid.to_ip(), roce::UDP_PORT);
        let route = Route::find(&interface, from, to).ok();
        self.is_rerouted |= self.route().is_some() || route.is_none();
        let found = route.is_some();
        self.path = Path::Network(route);
        found
    }

    /// Returns whether the packets of `run` fit the route. Without a route they are simply lost.
    #[inline]
    pub(crate) fn carries(&mut self, hca: &Hca, run: &Run<Source>) -> bool {
        u64::from(run.len) <= u64::from(run.count) * u64::from(self.sure_payload)
            || self.measure(hca, run)
    }

    #[cold]
    fn measure(&mut self, hca: &Hca, run: &Run<Source>) -> bool {
        self.refresh(hca);
        let Some(mtu) = self.route().map(Route::mtu) else {
            return true;
        };
        let room = mtu.saturating_sub(OVERHEAD as usize);
        self.sure_payload = room.try_into().unwrap_or(u16::MAX);
        let len = wire_len(run) / run.count.max(1) as usize + self.envelope.addresses.headers_len();
        if len > mtu {
            support::ratelimited!(pr_warn!(
                "a packet of {len} bytes is too long: the route to {:?} has MTU {mtu}\n",
                self.address.route.dgid.to_ip()
            ));
        }
        len <= mtu
    }

    /// Notes that the IP stack has refused a packet for its length.
    pub(crate) fn doubt_mtu(&mut self) {
        if !self.is_datagram {
            self.sure_payload = 0;
        }
    }

    /// Returns how many packets of `len` bytes can share a buffer.
    #[inline]
    pub(crate) fn batch_limit(&mut self, len: usize) -> usize {
        let len = len + self.envelope.addresses.headers_len();
        let limit = match self.route() {
            _ if self.is_alone => 1,
            Some(route) => route.batch_limit(len),
            None => usize::MAX,
        };
        self.batches = limit > 1;
        limit
    }

    /// Returns whether the route is the one of the last call, and its device can segment.
    #[inline]
    pub(crate) fn offloads(&mut self, hca: &Hca) -> bool {
        self.refresh(hca)
            && !core::mem::take(&mut self.is_rerouted)
            && self.batches
            && self.route().is_some_and(Route::offers_segmentation)
    }

    #[inline]
    fn route(&self) -> Option<&Route> {
        match &self.path {
            Path::Network(route) => route.as_ref(),
            Path::Local(_) => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Link {
    pub(crate) flow: Option<Flow>,
    /// The envelope of the packets that came in last, without an id, and their seeds.
    incoming: Option<(Envelope, Seeds)>,
}

impl Link {
    pub(crate) fn aim(&mut self, hca: &Hca, qp: (Qpn, Service), address: Address, dest: Qpn) {
        let queue = self.flow.take().map(|flow| flow.queue).unwrap_or_default();
        self.flow = Flow::new(hca, qp, address, dest).map(|flow| Flow { queue, ..flow });
    }

    /// Drops the route, if it starts at `interface`.
    pub(crate) fn forget_route(&mut self, interface: DeviceId) {
        let is_affected = |flow: &&mut Flow| flow.address.interface == interface;
        if let Some(flow) = self.flow.as_mut().filter(is_affected) {
            if let Path::Network(route) = &mut flow.path {
                flow.is_rerouted |= route.take().is_some();
            }
        }
    }

    pub(crate) fn is_aimed_at(&self, address: &Address, dest: Qpn) -> bool {
        self.flow
            .as_ref()
            .is_some_and(|flow| flow.address == *address && flow.dest == dest)
    }

    #[inline]
    pub(crate) fn is_local(&self) -> bool {
        self.flow
            .as_ref()
            .is_some_and(|flow| matches!(flow.path, Path::Local(_)))
    }

    /// Returns whether packets that leave together can share a buffer.
    #[inline]
    pub(crate) fn batches(&self) -> bool {
        self.flow.as_ref().is_some_and(|flow| flow.batches)
    }

    /// Returns how many packets of `mtu` bytes the queues of this machine have room for.
    #[inline]
    pub(crate) fn room(&self, mtu: u32) -> u32 {
        match &self.flow {
            _ if self.is_local() => u32::MAX,
            Some(flow) => flow.queue.room(mtu),
            None => LocalQueue::default().room(mtu),
        }
    }

    pub(crate) fn queue(&mut self) -> Option<&mut LocalQueue> {
        self.flow.as_mut().map(|flow| &mut flow.queue)
    }

    /// Returns whether packets with these addresses come from the peer.
    #[inline]
    pub(crate) fn is_peer(&self, addresses: Addresses) -> bool {
        self.flow
            .as_ref()
            .is_some_and(|flow| flow.envelope.addresses.reversed() == addresses)
    }

    /// Tells routers that they may mark packets instead of dropping them.
    pub(crate) fn declare_ecn(&mut self) {
        if let Some(flow) = &mut self.flow {
            flow.envelope.traffic_class = (flow.envelope.traffic_class & !ecn::MASK) | ecn::CAPABLE;
        }
    }

    /// Returns the ICRC seed of a received packet.
    #[inline]
    pub(crate) fn incoming_seed(&mut self, envelope: &Envelope, len: usize) -> Seed {
        let envelope = Envelope { id: 0, ..*envelope };
        self.incoming.take_if(|(known, _)| *known != envelope);
        self.incoming
            .get_or_insert_with(|| (envelope, Seeds::default()))
            .1
            .get(&envelope, len)
    }
}
