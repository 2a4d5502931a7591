// SPDX-License-Identifier: GPL-2.0

//! What goes wrong, and when.
//!
//! The fields that say when have the names and the meaning of those in `struct fault_attr`. That
//! itself needs `CONFIG_FAULT_INJECTION`, which distributions leave out, and is not repeatable.

use crate::{
    kind::Kind,
    word::words, //
};
use kernel::prelude::*;
use roce::Qpn;
use transport::{
    Refusal,
    Status, //
};

words! {
    enum Action {
        FailRequest = c"fail_request",
        RefuseRequest = c"refuse_request",
        DropPacket = c"drop_packet",
        DelayPacket = c"delay_packet",
        DuplicatePacket = c"duplicate_packet",
        FailCreate = c"fail_create",
    }
}

impl Action {
    /// Returns whether it can happen to `kind`.
    pub(crate) fn suits(self, kind: Kind) -> bool {
        let kinds = match self {
            Self::FailRequest => Kind::Receive..=Kind::Flush,
            Self::RefuseRequest => Kind::Send..=Kind::Flush,
            Self::DropPacket | Self::DelayPacket | Self::DuplicatePacket => {
                Kind::Send..=Kind::CmSidrRep
            }
            Self::FailCreate => Kind::Context..=Kind::Mw,
        };
        kind == Kind::Any || kinds.contains(&kind)
    }
}

words! {
    /// A status as libibverbs names it.
    enum Outcome {
        LocalLength = c"loc_len_err",
        LocalQpOperation = c"loc_qp_op_err",
        LocalProtection = c"loc_prot_err",
        WindowBind = c"mw_bind_err",
        BadResponse = c"bad_resp_err",
        LocalAccess = c"loc_access_err",
        RetryExceeded = c"retry_exc_err",
        RnrRetryExceeded = c"rnr_retry_exc_err",
        Fatal = c"fatal_err",
        General = c"general_err",
        RemoteInvalidRequest = c"rem_inv_req_err",
        RemoteAccess = c"rem_access_err",
        RemoteOperation = c"rem_op_err",
        NotReady = c"rnr",
    }
}

impl Outcome {
    /// Returns the status that a QP can give its own request, without the peer.
    pub(crate) fn status(self) -> Option<Status> {
        Some(match self {
            Self::LocalLength => Status::LocalLength,
            Self::LocalQpOperation => Status::LocalQpOperation,
            Self::LocalProtection => Status::LocalProtection,
            Self::WindowBind => Status::WindowBind,
            Self::BadResponse => Status::BadResponse,
            Self::LocalAccess => Status::LocalAccess,
            Self::RetryExceeded => Status::RetryExceeded,
            Self::RnrRetryExceeded => Status::RnrRetryExceeded,
            Self::Fatal => Status::Fatal,
            Self::General => Status::General,
            _ => return None,
        })
    }

    /// Returns the answer that makes a request of the peer end in this way.
    pub(crate) fn refusal(self) -> Option<Refusal> {
        Some(match self {
            Self::RemoteInvalidRequest => Refusal::Invalid,
            Self::RemoteAccess => Refusal::Access,
            Self::RemoteOperation => Refusal::Operation,
            Self::NotReady => Refusal::NotReady,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Rule {
    pub(crate) action: Action,
    pub(crate) outcome: Outcome,
    /// In microseconds.
    pub(crate) delay: u32,

    pub(crate) kind: Kind,
    /// Zero stands for all QPs.
    pub(crate) qpn: u32,

    /// In percent. While it is zero, the rule does not even count.
    pub(crate) probability: u32,
    /// Only each so many occurrences are candidates.
    pub(crate) interval: u32,
    /// How often it may yet strike. A negative number is no limit.
    pub(crate) times: i32,
    /// Counts down to the first candidate.
    pub(crate) space: u32,
    pub(crate) verbose: u32,

    /// The occurrences since the space was used up.
    count: u64,
    pub(crate) injected: u64,
}

impl Rule {
    pub(crate) fn new(action: Action) -> Self {
        Self {
            action,
            outcome: match action {
                Action::RefuseRequest => Outcome::NotReady,
                _ => Outcome::General,
            },
            delay: 10_000,
            kind: Kind::Any,
            qpn: 0,
            probability: 0,
            interval: 1,
            times: 1,
            space: 0,
            verbose: 1,
            count: 0,
            injected: 0,
        }
    }

    fn matches(&self, qpn: u32, kind: Kind) -> bool {
        // Nobody wants the connection manager's messages, or receive requests, by accident.
        let is_ordinary = qpn != Qpn::GSI.get() && kind != Kind::Receive;
        (self.qpn == 0 || self.qpn == qpn)
            && (self.kind == kind || (self.kind == Kind::Any && is_ordinary))
    }

    /// Takes note of an occurrence of `kind`, and returns whether that is to go wrong.
    pub(super) fn strikes(&mut self, qpn: u32, kind: Kind) -> bool {
        if self.probability == 0 || self.times == 0 || !self.matches(qpn, kind) {
            return false;
        }
        if self.space > 1 {
            self.space -= 1;
            return false;
        }
        self.count = self.count.wrapping_add(1);
        let interval = u64::from(self.interval.max(1));
        if self.count % interval != 0 || percentile(self.count / interval) >= self.probability {
            return false;
        }
        self.times -= i32::from(self.times > 0);
        self.injected = self.injected.wrapping_add(1);
        true
    }
}

/// Stands in for a random number below 100, so that the same settings give the same run.
///
/// The multiples of the golden ratio have no period, yet even a few of them spread evenly.
fn percentile(candidate: u64) -> u32 {
    const GOLDEN_RATIO: u32 = 0x9e37_79b9;
    ((u64::from((candidate as u32).wrapping_mul(GOLDEN_RATIO)) * 100) >> 32) as u32
}
