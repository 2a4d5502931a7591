// SPDX-License-Identifier: GPL-2.0

//! The parts of `rdma` that need `ib_core`.

use crate::bindings;

#[derive(Clone, Copy)]
pub struct Gid(pub [u8; 16]);

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum QpState {
    Init = bindings::ib_qp_state_IB_QPS_INIT,
    Rtr = bindings::ib_qp_state_IB_QPS_RTR,
    Rts = bindings::ib_qp_state_IB_QPS_RTS,
}

impl QpState {
    pub(crate) fn from_raw(raw: u32) -> Option<Self> {
        [Self::Init, Self::Rtr, Self::Rts]
            .into_iter()
            .find(|&state| state as u32 == raw)
    }
}

/// A device with one port, of which only the kind matters.
#[derive(Clone, Copy, PartialEq)]
pub enum Device {
    Roce,
    InfiniBand,
    OmniPath,
    Iwarp,
}

pub(crate) type Port<'a> = &'a Device;

impl Device {
    pub(crate) const ALL: &'static [Self] =
        &[Self::Roce, Self::InfiniBand, Self::OmniPath, Self::Iwarp];

    /// # Safety
    ///
    /// `raw` points into [`Self::ALL`].
    pub(crate) unsafe fn from_raw(raw: *mut bindings::ib_device) -> &'static Self {
        // SAFETY: The caller guarantees it.
        unsafe { &*raw.cast() }
    }

    pub(crate) fn port(&self, number: u32) -> Option<Port<'_>> {
        (number == self.number()).then_some(self)
    }

    pub(crate) fn device(&self) -> &Self {
        self
    }

    pub(crate) fn number(&self) -> u32 {
        1
    }

    pub(crate) fn index(&self) -> u32 {
        *self as u32
    }

    pub(crate) fn node_guid(&self) -> u64 {
        1
    }

    pub(crate) fn is_roce(&self) -> bool {
        *self == Self::Roce
    }

    pub(crate) fn has_sa(&self) -> bool {
        matches!(self, Self::InfiniBand | Self::OmniPath)
    }

    pub(crate) fn has_opa_ah(&self) -> bool {
        *self == Self::OmniPath
    }
}
