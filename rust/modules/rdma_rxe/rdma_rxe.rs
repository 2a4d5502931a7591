// SPDX-License-Identifier: GPL-2.0

//! The software RoCE device.
//!
//! [`device`] is what `ib_core` sees. It owns the queue pairs of [`qp`], which work with the state
//! in [`hca`]. A packet comes in through [`rx`], and leaves through [`tx`].
//!
//! Locks are taken in this order:
//!
//! 1. `Groups::memberships`
//! 2. the RTNL lock
//! 3. `Driver::topology`
//! 4. `Endpoint::inlets`, or else `Qp::context`. No thread holds the latter for two QPs.
//! 5. `Window::binding`
//! 6. `Region::state`, which readers may hold for two regions, and then the lock of a pager
//! 7. the locks of queues, inboxes, loans and tables, of which none is held under another
//!
//! Consumers' handlers run later, under none of them.

#![deny(unsafe_code)]

mod ah;
mod budget;
mod clock;
mod counter;
mod cq;
mod deque;
mod device;
mod driver;
mod failure;
mod ffi;
mod flush_icrc;
mod group;
mod hca;
mod interfaces;
mod memory;
mod qp;
mod receive_queue;
mod rx;
mod settings;
mod srq;
mod topology;
mod tx;
mod workers;

use driver::Driver;
use kernel::prelude::*;
use net::notifier;

module! {
    type: Rxe,
    name: "rdma_rxe",
    description: "Software RoCE device",
    license: "GPL",
    alias: ["rdma-link-rxe"],
    params: {
        local_shortcut: bool {
            default: true,
            description: "Copy once, without packets, between RC QPs of one device",
        },
        c_flush_icrc: bool {
            default: true,
            description: "Also accept and try the ICRC that C rxe gives a FLUSH",
        },
        max_gids: u16 {
            default: 1024,
            description: "Entries of each device's GID table, from 4 to 1024",
        },
        selective_repeat: bool {
            default: true,
            description: "Keep packets that arrive out of order, and resend only what is missing",
        },
        early_probes: bool {
            default: true,
            description: "Ask after a missing acknowledgement before the ACK timeout",
        },
        congestion_control: bool {
            default: true,
            description: "Adapt each QP's window to its path",
        },
        ecn: bool {
            default: true,
            description: "Use ECN marks and congestion notifications",
        },
        split_reads: bool {
            default: true,
            description: "Request a READ that exceeds the window in parts",
        },
        pace_responses: bool {
            default: true,
            description: "Space out READ responses after signs of congestion",
        },
        delay_acks: bool {
            default: true,
            description: "In a quick exchange, send each ACK together with the answer",
        },
    },
}

/// The fields are dropped in this order: no device is left when the work is flushed.
#[pin_data]
struct Rxe {
    #[pin]
    _link: verbs::Registration<device::Device>,
    #[pin]
    _notifier: notifier::Registration<driver::Owner>,
}

impl kernel::InPlaceModule for Rxe {
    fn init(_: &'static ThisModule) -> impl PinInit<Self, Error> {
        pin_init::pin_init_scope(|| {
            let driver = Driver::new()?;
            Ok(try_pin_init!(Self {
                _notifier <- notifier::Registration::new(driver::Owner(driver.clone())),
                _link <- verbs::Registration::new(driver),
            }))
        })
    }
}
