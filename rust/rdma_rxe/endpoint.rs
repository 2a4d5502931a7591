// SPDX-License-Identifier: GPL-2.0

//! Where a namespace's packets come in, and are sorted to devices and QPs.

use crate::{
    counter::Counter,
    device::Device,
    group::Members,
    qp::{
        Arrival,
        Packets,
        Qp, //
    }, //
};
use base::{
    new_bh_lock,
    sync::BhLock, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use net::{
    datagram::Datagrams,
    udp::{
        Queue,
        Receiver, //
    }, //
};
use rdma::Gid;
use wire::{
    ip::Envelope,
    Qpn, //
};

/// A single frame of this length is likely to be one of many, and waits for the others.
const BULK: usize = 1024;

/// So many arrivals make a turn worth while.
const BURST: usize = 8;

/// Those who have packets to look at.
enum Recipients {
    One(Arc<Qp>),
    /// More frames are likely to follow at once.
    Later(Arc<Qp>),
    Group(Arc<Members>),
}

#[pin_data]
pub(crate) struct Endpoint {
    /// Held from the socket to the inbox, so that CPUs cannot overtake each other.
    #[pin]
    devices: BhLock<KVec<Arc<Device>>>,
}

impl Endpoint {
    pub(crate) fn new() -> Result<Arc<Self>> {
        Arc::pin_init(
            pin_init!(Self { devices <- new_bh_lock!(KVec::new(), "Endpoint::devices") }),
            GFP_KERNEL,
        )
    }

    pub(crate) fn add(&self, device: &Arc<Device>) -> Result {
        let mut devices = self.devices.lock();
        if devices.iter().any(|other| *other.parent == *device.parent) {
            return Err(EEXIST);
        }
        Ok(devices.push(device.clone(), GFP_ATOMIC)?)
    }

    /// Removes `device`, and returns how many are left.
    pub(crate) fn remove(&self, device: &Device) -> usize {
        let mut devices = self.devices.lock();
        devices.retain(|other| !core::ptr::eq(&**other, device));
        devices.len()
    }

    pub(crate) fn device_on(&self, parent: &net::Device) -> Option<Arc<Device>> {
        self.devices
            .lock()
            .iter()
            .find(|device| *device.parent == *parent)
            .cloned()
    }

    /// Moves the oldest arrival from the socket to its inboxes.
    fn sort(&self, queue: &Queue) -> Option<Recipients> {
        let devices = self.devices.lock();
        let datagrams = queue.pop()?.ok()?;
        let Some((device, vlan)) = device_for(&devices, queue, datagrams.interface()) else {
            datagrams.refuse();
            return None;
        };
        let count = datagrams.count();
        deliver(device, datagrams, vlan)
            .inspect_err(|&reason| device.counters.add(reason, count))
            .ok()
    }
}

/// Returns the device that serves `interface`, and the VLAN if that is not its parent.
#[inline]
fn device_for<'a>(
    devices: &'a [Arc<Device>],
    queue: &Queue,
    interface: i32,
) -> Option<(&'a Device, Option<u16>)> {
    if let Some(device) = devices
        .iter()
        .find(|device| device.parent.index() == interface)
    {
        return Some((device, None));
    }
    let upper = queue.device(interface)?;
    let parent = upper.vlan_parent()?;
    let device = devices.iter().find(|device| *device.parent == *parent)?;
    Some((device, upper.vlan_id()))
}

/// Returns the QP that the first packet is for. Any packet for another is dropped there.
fn destination(datagrams: &Datagrams) -> Option<Qpn> {
    let mut scratch = [0; wire::BTH_LEN];
    wire::Header::destination(datagrams.reader().prefix(wire::BTH_LEN, &mut scratch))
}

fn deliver(
    device: &Device,
    datagrams: Datagrams,
    vlan: Option<u16>,
) -> Result<Recipients, Counter> {
    let qpn = destination(&datagrams).ok_or(Counter::DropMalformed)?;
    let envelope = Envelope::parse(datagrams.headers()).ok_or(Counter::DropMalformed)?;
    let bulk_frame = datagrams.bytes() >= BULK && datagrams.bytes() == datagrams.segment_len();
    let packets = Packets {
        datagrams,
        envelope,
        vlan,
    };
    if qpn != Qpn::MULTICAST {
        let qp = device.qps.get(qpn.get()).ok_or(Counter::DropNoQp)?;
        if bulk_frame {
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
    for qp in members.iter() {
        if let Err(reason) = qp.inbox.push(Arrival::Multicast(packets.clone())) {
            device.counters.add(reason, packets.datagrams.count());
        }
    }
    Ok(Recipients::Group(members))
}

impl Receiver for Endpoint {
    fn data_ready(&self, queue: &Queue) {
        match self.sort(queue) {
            Some(Recipients::One(qp)) => Qp::run(&qp),
            Some(Recipients::Later(qp)) => Qp::run_after_burst(&qp),
            Some(Recipients::Group(members)) => members.iter().for_each(|qp| Qp::run(&qp)),
            None => (),
        }
    }
}
