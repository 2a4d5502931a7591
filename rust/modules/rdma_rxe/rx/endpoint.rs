// SPDX-License-Identifier: GPL-2.0

//! Where the packets of a UDP port come in on one CPU, and are sorted to devices and QPs.

use super::inbox::{
    Arrival,
    Packets, //
};
use crate::{
    counter::Counter,
    group::Members,
    qp::{
        poll::Caller,
        state::{
            Qp,
            QueuePairs, //
        }, //
    }, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::Arc, //
};
use net::{
    datagram::Datagrams,
    gro::Bursts,
    udp::{
        Queue,
        Receiver, //
    },
    NamespaceId, //
};
use rdma::Gid;
use roce::{
    ip::Envelope,
    Qpn, //
};
use support::{
    new_bh_lock,
    sync::BhLock, //
};

/// So many arrivals make a poll worth while.
const BURST: usize = 8;

/// The index of the loopback device, in every namespace.
const LOOPBACK: c_int = 1;

/// Those who have packets to look at.
enum Recipients {
    One(Arc<Qp>),
    /// A single frame may be one of many, and waits for the others.
    Later(Arc<Qp>),
    Group(Arc<Members<Qp>>),
}

/// What has a UDP port of its own: a VRF, or with zero for that, the rest of a namespace.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Domain {
    pub(crate) namespace: NamespaceId,
    pub(crate) vrf: c_int,
}

/// Where the packets of an interface go, and the VLAN that they are said to come from.
#[derive(Clone)]
pub(crate) struct Inlet {
    pub(crate) device: Arc<QueuePairs>,
    pub(crate) vlan: Option<u16>,
}

impl PartialEq for Inlet {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.device, &other.device) && self.vlan == other.vlan
    }
}

#[pin_data]
pub(crate) struct Endpoint {
    domain: Domain,
    /// By the index of their interface. Held from the socket to the inbox, since other CPUs come
    /// here too: with multicast, or if they came online later. They must not overtake each other.
    #[pin]
    inlets: BhLock<RBTree<c_int, Inlet>>,
}

impl Endpoint {
    pub(crate) fn new(domain: Domain) -> Result<Arc<Self>> {
        let this = pin_init!(Self {
            domain,
            inlets <- new_bh_lock!(RBTree::new(), "Endpoint::inlets"),
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    pub(crate) fn add(&self, interface: c_int, inlet: Inlet) -> Result {
        let node = RBTreeNode::new(interface, inlet, GFP_KERNEL)?;
        self.inlets.lock().insert(node);
        Ok(())
    }

    pub(crate) fn remove(&self, interface: c_int) {
        let _inlet = self.inlets.lock().remove_node(&interface);
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.inlets.lock().is_empty()
    }

    /// Moves the oldest arrival from the socket to its inboxes.
    fn sort(&self, queue: &Queue) -> Option<Recipients> {
        let inlets = self.inlets.lock();
        let datagrams = queue.pop()?.ok()?;
        let (own, origin) = (datagrams.interface(), || inlets.get(&datagrams.origin()));
        let inlet = match self.domain.vrf {
            // Only a strict device sends to itself through the IP stack.
            0 if own == LOOPBACK => inlets
                .get(&own)
                .or_else(|| origin().filter(|inlet| inlet.device.hca.is_strict())),
            0 => inlets.get(&own),
            _ => origin().or_else(|| inlets.get(&own)),
        };
        let Some(inlet) = inlet else {
            datagrams.refuse();
            return None;
        };
        let (qpn, count) = (destination(&datagrams), datagrams.count());
        qpn.ok_or(Counter::DropMalformed)
            .and_then(|qpn| deliver(inlet, self.domain.namespace, qpn, datagrams))
            .inspect_err(|&reason| {
                inlet
                    .device
                    .hca
                    .count(qpn.map_or(0, Qpn::get), None, reason, count)
            })
            .ok()
    }
}

/// Returns the QP that the first packet is for. Any packet for another is dropped there.
fn destination(datagrams: &Datagrams) -> Option<Qpn> {
    let mut scratch = [0; roce::BTH_LEN];
    roce::Header::destination(datagrams.reader().prefix(roce::BTH_LEN, &mut scratch))
}

fn deliver(
    inlet: &Inlet,
    namespace: NamespaceId,
    qpn: Qpn,
    datagrams: Datagrams,
) -> Result<Recipients, Counter> {
    let (device, vlan) = (&*inlet.device, inlet.vlan);
    let envelope = Envelope::parse(datagrams.headers()).ok_or(Counter::DropMalformed)?;
    let is_single = datagrams.count() == 1;
    let packets = Packets {
        datagrams,
        envelope,
        vlan,
    };
    if qpn != Qpn::MULTICAST {
        let qp = device.numbers.get(qpn.get()).ok_or(Counter::DropNoQp)?;
        if is_single {
            let waiting = qp.inbox.push_frame(packets)?;
            return Ok(if waiting < BURST {
                Recipients::Later(qp)
            } else {
                Recipients::One(qp)
            });
        }
        return qp
            .inbox
            .push(Arrival::Packets(packets))
            .map(|()| Recipients::One(qp));
    }
    let members = device
        .groups
        .members(Gid::from(envelope.addresses.destination()))
        .ok_or(Counter::DropNoQp)?;
    let packets = Arc::new(packets, GFP_ATOMIC | __GFP_NOWARN).map_err(|_| Counter::DropBacklog)?;
    for qp in members.in_namespace(namespace) {
        if let Err(reason) = qp.inbox.push(Arrival::Multicast(packets.clone())) {
            device
                .hca
                .count(qp.qpn().get(), None, reason, packets.datagrams.count());
        }
    }
    Ok(Recipients::Group(members))
}

impl Bursts for Endpoint {
    const PREFIX_LEN: usize = roce::BTH_LEN;

    #[inline]
    fn belong_together(first: &[u8], next: &[u8]) -> bool {
        roce::Header::destination(first) == roce::Header::destination(next)
    }

    /// The next request may be a SEND without payload. Ethernet pads that, and the kernel lets a
    /// padded frame overtake whatever is being held.
    #[inline]
    fn is_last(prefix: &[u8]) -> bool {
        roce::Header::ends_request(prefix)
    }
}

impl Receiver for Endpoint {
    fn data_ready(&self, queue: &Queue) {
        match self.sort(queue) {
            Some(Recipients::One(qp)) => Qp::run(&qp, Caller::Device),
            Some(Recipients::Later(qp)) => Qp::run_after_burst(&qp),
            Some(Recipients::Group(members)) => members
                .in_namespace(self.domain.namespace)
                .for_each(|qp| Qp::run(&qp, Caller::Device)),
            None => (),
        }
    }
}
