// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

mod attributes;
mod transition;

pub use attributes::{
    Attributes,
    Capacity,
    Modification, //
};

pub use crate::completion::QpIdentity;

use crate::{
    ah,
    event::QpEvents,
    post::{
        ReceiveList,
        SendList, //
    },
    Pd,
    Report,
    UserData, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    Gid,
    QpType, //
};

/// What a QP is created with.
pub struct Init<'a, Q: Operations> {
    /// Its service.
    pub kind: QpType,
    /// Its protection domain.
    pub pd: Pd,
    /// Where its send requests complete.
    pub send_cq: &'a Arc<Q::Cq>,
    /// Where its receive requests complete.
    pub receive_cq: &'a Arc<Q::Cq>,
    /// The queue that it takes receive requests from, if not its own.
    pub srq: Option<&'a Arc<Q::Srq>>,
    /// The least size of its queues, which is within the device's limits.
    pub capacity: Capacity,
    /// Every send request completes visibly.
    pub signal_all: bool,
    /// Its event handler.
    pub events: QpEvents,
    /// The command, if a program creates it.
    pub user: Option<&'a UserData>,
    pub(crate) address: usize,
}

impl<Q: Operations> Init<'_, Q> {
    /// Returns the identity of the new QP, if it gets `number`.
    pub fn identity(&self, number: u32) -> QpIdentity {
        QpIdentity::new(self.address, number)
    }
}

/// A queue pair.
pub trait Operations: Send + Sync + Sized + 'static {
    /// Where a device keeps its QPs.
    type Table;
    /// The address handles that its requests name.
    type Ah: ah::Operations;
    /// The sets of counters that it can be bound to.
    type Counters;
    /// The completion queues that it uses.
    type Cq;
    /// The shared receive queues that it uses.
    type Srq;

    /// Creates one in the reset state.
    fn create(table: &Self::Table, init: Init<'_, Self>) -> Result<Arc<Self>>;

    /// Returns its number.
    fn number(&self) -> u32;

    /// Returns the size of its queues.
    fn capacity(&self) -> Capacity;

    /// Returns whether every send request completes visibly.
    fn signals_all(&self) -> bool;

    /// Returns its attributes.
    fn query(&self) -> Attributes;

    /// Changes its attributes, or none if it fails.
    fn modify(this: &Arc<Self>, change: &Modification<'_>) -> Result;

    /// Starts what a program has put into the send queue.
    fn doorbell(this: &Arc<Self>) -> Result;

    /// Posts a kernel consumer's send requests. Works in any context.
    fn post_send(this: &Arc<Self>, requests: &mut SendList<'_, Self::Ah>) -> Result;

    /// Posts a kernel consumer's receive requests. Works in any context.
    fn post_receive(this: &Arc<Self>, requests: &mut ReceiveList<'_>) -> Result;

    /// Has it receive the datagrams of a multicast group.
    fn attach(this: &Arc<Self>, group: Gid) -> Result;

    /// Undoes [`Operations::attach`].
    fn detach(this: &Arc<Self>, group: Gid) -> Result;

    /// Has it count in `counters` from now on, or else in those of the device.
    fn bind_counters(&self, counters: Option<Arc<Self::Counters>>);

    /// Says what it is doing, for `rdma resource show qp -d`.
    fn describe(&self, report: &mut Report<'_>) -> Result;

    /// Stops it for good.
    fn destroy(this: &Arc<Self>);
}
