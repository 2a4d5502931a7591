// SPDX-License-Identifier: GPL-2.0

//! The limits of a device, and what root can choose for it.

use crate::word::words;
use kernel::prelude::*;
use transport::Config;
use verbs::{
    device::Limits,
    Access, //
};

/// The numbers of ordinary QPs.
pub(crate) const FIRST_QPN: u32 = 16;
pub(crate) const LAST_QPN: u32 = (1 << 20) - 1;

pub(crate) const LIMITS: Limits = Limits {
    objects: 1 << 20,
    qps: LAST_QPN + 1 - FIRST_QPN,
    address_handles: 1 << 20,
    regions: 1 << 19,
    windows: 1 << 19,
    requests: 1 << 20,
    sges: 32,
    srq_sges: 32,
    inline_len: 512,
    // libfabric's reliable datagrams ask for 2^18 by default.
    cq_entries: (1 << 19) - 1,
    outstanding_reads: 128,
    fast_pages: 512,
    groups: 8192,
    group_members: 56,
    message_len: transport::MAX_MESSAGE_LEN,
    ack_delay: 15,
    access: Access::ANY_WRITE
        .with(Access::REMOTE_READ)
        .with(Access::BIND)
        .with(Access::ZERO_BASED)
        .with(Access::ON_DEMAND)
        .with(Access::FLUSH_GLOBAL)
        .with(Access::FLUSH_PERSISTENT)
        .with(Access::OPTIONAL),
};

pub(crate) fn max_gids() -> u16 {
    crate::module_parameters::max_gids.value().clamp(4, 1024)
}

words! {
    enum Mode {
        Default = c"default",
        /// As unforgiving as hardware.
        Strict = c"strict",
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) mode: Mode,
    pub(crate) sges: u32,
    pub(crate) inline_len: u32,
    pub(crate) requests: u32,
    pub(crate) outstanding_reads: u32,
    /// How long a strict device leaves a send request alone, in microseconds.
    pub(crate) post_delay: u32,
    pub(crate) congestion_control: bool,
    pub(crate) ecn: bool,
}

impl Settings {
    pub(crate) fn of(mode: Mode) -> Self {
        match mode {
            Mode::Default => Self {
                mode,
                sges: LIMITS.sges,
                inline_len: LIMITS.inline_len,
                requests: LIMITS.requests,
                outstanding_reads: LIMITS.outstanding_reads,
                post_delay: 0,
                congestion_control: true,
                ecn: true,
            },
            // A program that gets by with these does so on the common RoCE cards.
            Mode::Strict => Self {
                mode,
                sges: 6,
                inline_len: 96,
                requests: 8192,
                outstanding_reads: 16,
                post_delay: 1000,
                congestion_control: false,
                ecn: false,
            },
        }
    }

    pub(crate) fn is_strict(&self) -> bool {
        self.mode == Mode::Strict
    }

    pub(crate) fn limits(&self) -> Limits {
        Limits {
            sges: self.sges,
            srq_sges: self.sges,
            inline_len: self.inline_len,
            requests: self.requests,
            outstanding_reads: self.outstanding_reads,
            ..LIMITS
        }
    }

    /// Returns how a QP deals with loss and congestion. On a `local` path there is neither.
    pub(crate) fn transport(&self, local: bool) -> Config {
        let base = match self.mode {
            Mode::Default if local => return Config::LOCAL,
            Mode::Default => Config::NETWORK,
            Mode::Strict => Config::PLAIN,
        };
        Config {
            congestion_control: self.congestion_control,
            pace_responses: base.pace_responses && self.congestion_control,
            ecn: self.ecn,
            strict: self.is_strict(),
            ..base
        }
    }
}
