// SPDX-License-Identifier: GPL-2.0

//! The RDMA connection manager: socket-like connections over InfiniBand, RoCE and iWARP.
//!
//! A consumer's call enters in `ffi::exports` and goes to a method of [`id::CmaId`]. What all
//! identifiers share is in [`manager::Manager`], whose tables know nothing of the identifiers that
//! they hold. News from outside enters in [`observer`].
//!
//! # Lock order
//!
//! 1. The handler lock of a listener.
//! 2. The handler lock of an identifier. It is held while the consumer handles an event.
//! 3. The state lock of an identifier, never two at once; then that of one of its device listeners.
//! 4. The registry of adapters, or the table of ports, of neighbours or of pending requests.
//! 5. The members of an adapter, or those who watch one neighbour.
//!
//! The RTNL comes after 2 and before 4. Channels, lookups and multicast groups wait for their
//! callbacks when they are dropped, so they are dropped with none of these locks held. The
//! exception is a channel whose connect or listen has failed, which has no callbacks.

#![deny(unsafe_code)]

#[forbid(unsafe_code)]
mod adapter;
#[expect(unsafe_code)]
pub mod ffi;
#[forbid(unsafe_code)]
mod groups;
#[forbid(unsafe_code)]
mod header;
#[forbid(unsafe_code)]
mod id;
#[forbid(unsafe_code)]
mod manager;
#[forbid(unsafe_code)]
mod mtu;
#[forbid(unsafe_code)]
mod neighbours;
#[forbid(unsafe_code)]
mod observer;
#[forbid(unsafe_code)]
mod options;
#[forbid(unsafe_code)]
mod ordered_set;
#[forbid(unsafe_code)]
mod pending;
#[forbid(unsafe_code)]
mod ports;
#[forbid(unsafe_code)]
mod registry;
#[cfg(CONFIG_INFINIBAND_ADDR_TRANS_CONFIGFS)]
#[forbid(unsafe_code)]
mod settings;
#[forbid(unsafe_code)]
mod wildcard;

use kernel::prelude::*;
use support::singleton::Singleton;

use id::{
    Manager,
    MANAGER, //
};
use observer::Observer;

module! {
    type: ConnectionManager,
    name: "rdma_cm",
    description: "RDMA connection manager",
    license: "GPL",
}

/// The fields are in the order in which they must go.
struct ConnectionManager {
    #[cfg(CONFIG_INFINIBAND_ADDR_TRANS_CONFIGFS)]
    _settings: Pin<KBox<rdma::configfs::Tree<settings::Node>>>,
    _client: rdma::client::Registration<Observer>,
    _neighbours: Pin<KBox<net::neighbour::Registration<Observer>>>,
    _devices: Pin<KBox<net::notifier::Registration<Observer>>>,
    _manager: Singleton<Manager>,
}

impl kernel::Module for ConnectionManager {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let manager = Singleton::new(&MANAGER, Manager::new())?;
        let observer = || id::manager().map(Observer);
        let devices = KBox::pin_init(net::notifier::Registration::new(observer()?), GFP_KERNEL)?;
        let neighbours =
            KBox::pin_init(net::neighbour::Registration::new(observer()?), GFP_KERNEL)?;
        let client = rdma::client::Registration::new(observer()?)?;
        Ok(Self {
            #[cfg(CONFIG_INFINIBAND_ADDR_TRANS_CONFIGFS)]
            _settings: KBox::pin_init(settings::tree(_module), GFP_KERNEL)?,
            _client: client,
            _neighbours: neighbours,
            _devices: devices,
            _manager: manager,
        })
    }
}
