// SPDX-License-Identifier: GPL-2.0

//! What a work request meets on its way out, in this order.
//!
//! 1. The [`cork`] may let small requests gather. In strict mode, all wait for the [`lag`].
//! 2. The [`send_queue`] copies the request for the transport engine, which cuts it into runs.
//! 3. The [`packetizer`] writes their packets.
//! 4. [`output`] sends those in batches, with the headers and the route that the [`link`] knows.
//! 5. The [`local_queue`] counts them until they have left the machine.

pub(crate) mod cork;
pub(crate) mod lag;
pub(crate) mod link;
pub(crate) mod local_queue;
pub(crate) mod output;
pub(crate) mod packetizer;
pub(crate) mod send_queue;
