// SPDX-License-Identifier: GPL-2.0

//! The software RoCE device.
//!
//! [`device`] is what `ib_core` sees. It owns the queue pairs of [`qp`], which work with the state
//! in [`hca`]. A packet comes in through [`rx`], and leaves through [`tx`]. Through
//! [`configfs`], root chooses a device's [`settings`], and gives it a [`fault`].
//!
//! Locks are taken in this order:
//!
//! 1. `Groups::memberships`
//! 2. the RTNL lock
//! 3. `Driver::topology`
//! 4. `Endpoint::inlets`, or else `Qp::context`. No thread holds the latter for two QPs.
//! 5. `Window::binding`
//! 6. `Region::state`, which readers may hold for two regions, and then the lock of a pager
//! 7. the locks of queues, inboxes, loans, tables, settings and faults, of which none is held
//!    under another
//!
//! Consumers' handlers run later, under none of them.

#![deny(unsafe_code)]

mod ah;
mod budget;
mod clock;
mod configfs;
mod counter;
mod cq;
mod deque;
mod device;
mod driver;
mod failure;
mod fault;
mod ffi;
mod flush_icrc;
mod group;
mod hca;
mod interfaces;
mod kind;
mod memory;
mod qp;
mod receive_queue;
mod rx;
mod settings;
mod srq;
mod topology;
mod tx;
mod word;
mod workers;

use driver::Driver;
use kernel::prelude::*;
use net::notifier;
use rdma::configfs::Tree;

module! {
    type: Rxe,
    name: "rdma_rxe",
    description: "Software RoCE device",
    license: "GPL",
    alias: ["rdma-link-rxe"],
    params: {
        max_gids: u16 {
            default: 1024,
            description: "Entries of each device's GID table, from 4 to 1024",
        },
    },
}

/// The fields are dropped in this order: no device is left when the work is flushed.
#[pin_data]
struct Rxe {
    #[pin]
    _tree: Tree<configfs::Node>,
    #[pin]
    _link: verbs::Registration<device::Device>,
    #[pin]
    _notifier: notifier::Registration<driver::Owner>,
}

impl kernel::InPlaceModule for Rxe {
    fn init(module: &'static ThisModule) -> impl PinInit<Self, Error> {
        pin_init::pin_init_scope(move || {
            let driver = Driver::new()?;
            Ok(try_pin_init!(Self {
                _notifier <- notifier::Registration::new(driver::Owner(driver.clone())),
                _link <- verbs::Registration::new(driver.clone()),
                _tree <- Tree::new(module, c"rdma_rxe", configfs::Node::Root(driver)),
            }))
        })
    }
}
