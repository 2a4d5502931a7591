// SPDX-License-Identifier: GPL-2.0

//! The requests that this host has sent, and that are not answered yet.

use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::{
        new_spinlock,
        Arc,
        SpinLock, //
    }, //
};
use net::NamespaceId;
use rdma::Gid;

/// What the sender and the receiver of a REQ or SIDR_REQ both know of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Signature {
    /// What another host would have to guess: the PSN of a REQ, or the source port of a SIDR_REQ.
    pub(crate) nonce: u32,
    pub(crate) namespace: NamespaceId,
    pub(crate) service_id: u64,
    pub(crate) destination: Gid,
}

/// Two requests can have one signature, so each has a serial number too.
type Key = (Signature, u64);

#[derive(Default)]
struct Table {
    requests: RBTree<Key, ()>,
    last_serial: u64,
}

#[pin_data]
pub(crate) struct PendingRequests {
    #[pin]
    table: SpinLock<Table>,
}

impl PendingRequests {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let this = pin_init!(Self { table <- new_spinlock!(Table::default()) });
        Arc::pin_init(this, GFP_KERNEL)
    }

    pub(crate) fn contains(&self, signature: Signature) -> bool {
        let table = self.table.lock();
        let first = table.requests.cursor_lower_bound(&(signature, 0));
        first.is_some_and(|cursor| cursor.current().0 .0 == signature)
    }
}

/// Keeps a request among the [`PendingRequests`] until it is dropped.
pub(crate) struct Pending {
    all: Arc<PendingRequests>,
    key: Key,
}

impl Pending {
    pub(crate) fn new(all: &Arc<PendingRequests>, signature: Signature) -> Result<Self> {
        let node = RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT)?;
        let mut table = all.table.lock();
        table.last_serial += 1;
        let key = (signature, table.last_serial);
        table.requests.insert(node.into_node(key, ()));
        Ok(Self {
            all: all.clone(),
            key,
        })
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let _freed_after_the_lock = self.all.table.lock().requests.remove_node(&self.key);
    }
}
