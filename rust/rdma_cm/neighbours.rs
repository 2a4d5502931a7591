// SPDX-License-Identifier: GPL-2.0

//! Noticing that a RoCE peer no longer has the Ethernet address that a route was resolved to.

use core::net::IpAddr;

use base::{
    singleton::Handle,
    sync::IrqLock, //
};
use cma::Link;
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    static_lock_class,
    sync::Arc, //
};
use net::{
    device::LinkAddress,
    NamespaceId, //
};

use crate::{
    id::{
        Id,
        Task, //
    },
    manager::{
        Manager,
        Serial, //
    }, //
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Neighbour {
    namespace: NamespaceId,
    interface: c_int,
    ip: IpAddr,
}

struct Watcher {
    id: Arc<Id>,
    mac: [u8; 6],
}

#[pin_data]
pub(crate) struct Neighbours {
    #[pin]
    watchers: IrqLock<RBTree<(Neighbour, Serial), Watcher>>,
}

impl Neighbours {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            watchers <- IrqLock::new(RBTree::new(), c"rdma_cm_neighbours", static_lock_class!()),
        })
    }

    pub(crate) fn updated(&self, device: &net::Device, ip: IpAddr, address: &LinkAddress) {
        let Some(mac) = address.as_bytes().first_chunk() else {
            return;
        };
        let neighbour = Neighbour {
            namespace: device.namespace_id(),
            interface: device.index(),
            ip,
        };
        let mut watchers = self.watchers.lock();
        let mut cursor = watchers.cursor_lower_bound_mut(&(neighbour, Serial::ZERO));
        while let Some(position) = cursor.filter(|position| position.current().0 .0 == neighbour) {
            let (_, watcher) = position.current();
            if watcher.mac != *mac {
                watcher.id.schedule(Task::ReportLostNeighbour);
            }
            cursor = position.move_next();
        }
    }
}

/// Has an identifier told when its peer moves, until it is dropped.
pub(crate) struct Watch {
    manager: Handle<Manager>,
    key: (Neighbour, Serial),
}

impl Watch {
    pub(crate) fn new(id: &Arc<Id>, link: &Link, peer: IpAddr) -> Result<Self> {
        let neighbour = Neighbour {
            namespace: id.namespace().id(),
            interface: link.interface(),
            ip: peer,
        };
        let key = (neighbour, id.serial());
        let watcher = Watcher {
            id: id.clone(),
            mac: link.destination_mac(),
        };
        let node = RBTreeNode::new(key, watcher, GFP_KERNEL_ACCOUNT)?;
        let manager = id.manager().clone();
        let _replaced = manager.neighbours.watchers.lock().insert(node);
        Ok(Self { manager, key })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _watcher = self
            .manager
            .neighbours
            .watchers
            .lock()
            .remove_node(&self.key);
    }
}
