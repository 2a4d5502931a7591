// SPDX-License-Identifier: GPL-2.0

//! Which RDMA device serves which network device.
//!
//! `ib_core` gives a device the addresses of its parent and of everything on top of that, such as
//! VLANs, the macvlans of containers or a bridge, in any namespace. So an address can belong to
//! several devices. Its interface is served by the nearest one beneath it.

use crate::{
    interfaces,
    qp::state::QueuePairs,
    rx::{
        endpoint::{
            Domain,
            Inlet, //
        },
        listener::Listener, //
    }, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::Arc, //
};
use net::{
    rtnl::Rtnl,
    udp::Scope,
    DeviceId,
    Namespace, //
};
use verbs::explain::refusal;

/// How an interface is served.
#[derive(PartialEq)]
struct Assignment {
    id: DeviceId,
    domain: Domain,
    inlet: Inlet,
}

/// Tells an interface from all others, also while it moves. One that is assigned is not freed.
fn key(interface: &net::Device) -> usize {
    interface.as_raw().addr()
}

#[derive(Default)]
pub(crate) struct Topology {
    devices: KVec<Arc<QueuePairs>>,
    assignments: RBTree<usize, Assignment>,
    listeners: KVec<Listener>,
}

impl Topology {
    /// Starts to pass `device` the packets that come in on its parent, and on what is above that.
    pub(crate) fn add(&mut self, rtnl: &Rtnl, device: &Arc<QueuePairs>) -> Result {
        let parent = &*device.hca.parent;
        if !rtnl.is_registered(parent) {
            return Err(refusal(ENODEV, format_args!("the parent is being removed")));
        }
        if self.device_on(parent).is_some() {
            return Err(refusal(
                EEXIST,
                format_args!("the parent has an RDMA device already"),
            ));
        }
        self.devices.push(device.clone(), GFP_KERNEL)?;
        self.assign(rtnl, parent).map_err(|error| {
            self.remove(rtnl, device);
            refusal(
                error,
                format_args!("UDP port 4791 cannot be opened: {error:?}"),
            )
        })?;
        self.review(rtnl, parent);
        Ok(())
    }

    /// Undoes [`Topology::add`], if that has not happened yet.
    pub(crate) fn remove(&mut self, rtnl: &Rtnl, device: &QueuePairs) {
        let before = self.devices.len();
        self.devices
            .retain(|other| !core::ptr::eq(&**other, device));
        if self.devices.len() < before {
            self.review(rtnl, &device.hca.parent);
        }
    }

    pub(crate) fn device_on(&self, parent: &net::Device) -> Option<&Arc<QueuePairs>> {
        self.devices
            .iter()
            .find(|device| *device.hca.parent == *parent)
    }

    pub(crate) fn device_named(&self, name: &CStr) -> Option<&Arc<QueuePairs>> {
        self.devices
            .iter()
            .find(|device| device.hca.core.is_named(name))
    }

    /// Brings `interface`, and all that is above it, up to date. The kernel keeps stacks low.
    pub(crate) fn review(&mut self, rtnl: &Rtnl, interface: &net::Device) {
        if let Err(error) = self.assign(rtnl, interface) {
            let name = interface.name();
            support::ratelimited!(pr_warn!("cannot open the UDP port for {name}: {error:?}\n"));
        }
        for upper in rtnl.uppers(interface) {
            self.review(rtnl, upper);
        }
    }

    /// Lets go of `interface` and of its namespace, which may be going away.
    pub(crate) fn release(&mut self, interface: &net::Device) {
        self.withdraw(interface);
        self.close_idle_listeners();
    }

    fn assign(&mut self, rtnl: &Rtnl, interface: &net::Device) -> Result {
        let nearest = interface.find_downwards(|lower| self.device_on(lower).cloned());
        let namespace = interface
            .namespace()
            .filter(|_| rtnl.is_registered(interface));
        let (Some(device), Some(namespace)) = (nearest, namespace) else {
            self.release(interface);
            return Ok(());
        };
        let wanted = Assignment {
            id: interface.id(),
            domain: Domain {
                namespace: namespace.id(),
                vrf: interface.vrf(),
            },
            inlet: Inlet {
                device,
                vlan: interfaces::vlan(interface),
            },
        };
        if self.assignments.get(&key(interface)) == Some(&wanted) {
            return Ok(());
        }
        self.withdraw(interface);
        let result = self.enact(interface, &namespace, wanted);
        if result.is_err() {
            self.withdraw(interface);
        }
        self.close_idle_listeners();
        result
    }

    /// On failure, what has been done is left to [`Topology::withdraw`].
    fn enact(
        &mut self,
        interface: &net::Device,
        namespace: &Namespace,
        assignment: Assignment,
    ) -> Result {
        let (domain, inlet) = (assignment.domain, assignment.inlet.clone());
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        self.assignments
            .insert(node.into_node(key(interface), assignment));
        if self.listener(domain).is_none() {
            let is_beside = |other: &Listener| other.domain.namespace == domain.namespace;
            let listener = Listener::open(Scope {
                namespace,
                vrf: domain.vrf,
                is_held: self.listeners.iter().any(is_beside),
            })?;
            self.listeners.push(listener, GFP_KERNEL)?;
        }
        let listener = self.listener(domain).ok_or(ENODEV)?;
        listener.add(interface.index(), &inlet)?;
        inlet.device.hca.interfaces.insert(interface)
    }

    fn withdraw(&mut self, interface: &net::Device) {
        let Some(Assignment { id, domain, inlet }) = self.assignments.remove(&key(interface))
        else {
            return;
        };
        if let Some(listener) = self.listener(domain) {
            listener.remove(id.index());
        }
        inlet.device.hca.interfaces.remove(id);
        for qp in inlet.device.numbers.iter() {
            qp.context.lock().resources.link.forget_route(id);
        }
    }

    fn listener(&self, domain: Domain) -> Option<&Listener> {
        self.listeners
            .iter()
            .find(|listener| listener.domain == domain)
    }

    fn close_idle_listeners(&mut self) {
        self.listeners.retain(|listener| !listener.is_idle());
    }
}
