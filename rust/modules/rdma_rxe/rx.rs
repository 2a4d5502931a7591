// SPDX-License-Identifier: GPL-2.0

//! What a packet meets on its way in, in this order.
//!
//! 1. The [`listener`] owns the UDP port of a namespace.
//! 2. An [`endpoint`] takes the packet from a socket, and finds its QP.
//! 3. It waits in that QP's [`inbox`] until the QP is polled.
//! 4. [`input`] checks it, and hands it to the transport engine, unless [`faults`] strike.
//! 5. Its [`payload`] is copied into place, or into the [`out_of_order`] queue.

pub(crate) mod endpoint;
pub(crate) mod faults;
pub(crate) mod inbox;
pub(crate) mod input;
pub(crate) mod listener;
pub(crate) mod out_of_order;
pub(crate) mod payload;
