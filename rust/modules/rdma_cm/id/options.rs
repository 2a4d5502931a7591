// SPDX-License-Identifier: GPL-2.0

//! Setting the options of an identifier.

use kernel::prelude::*;
use rdma::QpType;

use super::{
    bind,
    CmaId,
    Phase, //
};
use crate::{
    ffi::port::NodeFilter,
    ports::Sharing, //
};

/// The largest value of a timer field, which has five bits.
const MAX_TIMER: u8 = 31;

impl CmaId {
    pub(crate) fn set_tos(&self, tos: u8) {
        let mut state = self.record.lock();
        state.options.tos = Some(tos);
        state.set_traced_tos(tos);
    }

    pub(crate) fn set_ack_timeout(&self, timeout: u8) -> Result {
        self.check_timer("the ACK timeout", timeout, QpType::XrcInitiator)?;
        self.record.lock().options.ack_timeout = Some(timeout);
        Ok(())
    }

    pub(crate) fn set_min_rnr_timer(&self, timer: u8) -> Result {
        self.check_timer("min_rnr_timer", timer, QpType::XrcTarget)?;
        self.record.lock().options.min_rnr_timer = Some(timer);
        Ok(())
    }

    /// A reliable connection has both timers, and each end of an extended one has one of them.
    fn check_timer(&self, name: &str, value: u8, extended: QpType) -> Result {
        if value > MAX_TIMER {
            return Err(self.invalid(fmt!("{name} is {value}, but the limit is {MAX_TIMER}")));
        }
        match self.record.qp_type() {
            Some(kind) if kind == QpType::Rc || kind == extended => Ok(()),
            _ => Err(self.invalid(fmt!("{name} is only for reliable connections"))),
        }
    }

    /// Reuse can be allowed until the identifier listens, but forbidden only until it is bound.
    pub(crate) fn set_reuse_address(&self, reuse: bool) -> Result {
        let mut state = self.record.lock();
        match state.phase {
            Phase::Idle => (),
            Phase::Listening => return Err(self.invalid(fmt!("REUSEADDR must come before listen"))),
            _ if !reuse => return Err(self.wrong_phase(&state, "clearing REUSEADDR", "is new")),
            _ => (),
        }
        state.options.reuse_address = reuse;
        if let Some(claim) = &mut state.claim {
            claim.set_sharing(Sharing::Reusable);
        }
        Ok(())
    }

    pub(crate) fn set_only_family(&self, only_family: bool) -> Result {
        let mut state = self.record.lock();
        if !matches!(state.phase, Phase::Idle | Phase::Bound) {
            return Err(self.wrong_phase(&state, "AFONLY", "is new or bound"));
        }
        state.options.only_family = Some(only_family);
        bind::update_claim(&state);
        Ok(())
    }

    pub(crate) fn restrict_nodes(&self, nodes: NodeFilter) -> Result {
        let mut state = self.record.lock();
        if !matches!(state.phase, Phase::Idle) {
            return Err(self.fail(
                EALREADY,
                fmt!("node_type must be set before the id is bound"),
            ));
        }
        state.options.nodes = nodes;
        Ok(())
    }
}
