// SPDX-License-Identifier: GPL-2.0

//! What the driver promises the abstractions, and the compiler cannot check.

#![allow(unsafe_code)]

use crate::{
    device::Device,
    qp::state::Qp, //
};

// SAFETY:
// - The id of a completion is that of the request which `SendQueue::retire` or
//   `ReceiveQueue::take` has just removed from a QP's ring, and goes to that QP's CQ. `ib_uverbs`
//   gives a program's QP only its own CQs.
// - All access to memory goes through `Keys::enter` or a `Loan`, which need the region's key and
//   the QP's protection domain, and check the rights and the bounds.
// - Only `CompletionQueue::push` has the completion handler called, and only if `notify` is set.
// - Only `Hca::has_gid` and the send queue look into the GID table, and only for a QP.
unsafe impl verbs::Trusted for Device {}

// SAFETY: Only a QP whose creation has succeeded arms its timer, and destroying the QP shuts that
// down. The module's exit removes all devices, which destroys their QPs.
unsafe impl support::timer::StopsBeforeUnload for Qp {}
