// SPDX-License-Identifier: GPL-2.0

//! What all identifiers share.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use support::{
    singleton::Singleton,
    work::{
        Kind,
        OwnedQueue, //
    }, //
};

use crate::{
    ffi::sa,
    neighbours::{
        Neighbours,
        Watcher, //
    },
    pending::PendingRequests,
    ports::Ports,
    registry::Registry, //
};

/// The queues and tables for identifiers of the type `T`.
#[pin_data]
pub(crate) struct Manager<T: Watcher> {
    /// Delivers the events that have no thread of their own.
    pub(crate) events: OwnedQueue,
    /// Tears down what a consumer gave up in its handler. That can take long with iWARP.
    pub(crate) teardowns: OwnedQueue,
    #[pin]
    pub(crate) sa: sa::Client,
    /// Outlives `sa`, which waits for the last answer.
    _queries: Singleton<sa::Queries<T>>,
    pub(crate) registry: Arc<Registry<T>>,
    pub(crate) ports: Arc<Ports<T>>,
    pub(crate) pending: Arc<PendingRequests>,
    pub(crate) neighbours: Arc<Neighbours<T>>,
}

impl<T: Watcher + sa::Handler> Manager<T> {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            events: OwnedQueue::new(c"rdma_cm", Kind::Ordered)?,
            teardowns: OwnedQueue::new(c"rdma_cm_teardown", Kind::Reclaim)?,
            sa <- sa::Client::new(),
            _queries: sa::Queries::start()?,
            registry: Registry::new()?,
            ports: Ports::new()?,
            pending: PendingRequests::new()?,
            neighbours: Neighbours::new()?,
        })
    }
}
