// SPDX-License-Identifier: GPL-2.0

//! What an identifier does on a workqueue, because the caller cannot take its handler lock.
//!
//! Scheduling allocates nothing, so no event is lost when memory is short.

use cma::{
    Event,
    EventKind, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::Full,
        Arc, //
    },
    workqueue::WorkItem, //
};

use super::{
    enter,
    Id,
    Locked,
    Phase,
    Progress, //
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Task {
    /// Report how a question about an address, a service or a route came out.
    Settle,
    /// Report the RoCE multicast groups that were joined.
    ReportGroups,
    /// Send a rejected request again with a smaller MTU.
    RepeatRequest,
    /// A bond has moved; see whether its address is still the same.
    CheckLinkAddress,
    /// The peer has another Ethernet address now.
    ReportLostNeighbour,
    /// The consumer has given up the identifier in its handler.
    TearDown,
}

impl Task {
    const ALL: [Self; 6] = [
        Self::Settle,
        Self::ReportGroups,
        Self::RepeatRequest,
        Self::CheckLinkAddress,
        Self::ReportLostNeighbour,
        Self::TearDown,
    ];

    fn bit(self) -> u32 {
        1 << self as u32
    }
}

impl WorkItem for Id {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let due = this.tasks.xchg(0, Full);
        for task in Task::ALL.into_iter().filter(|task| due & task.bit() != 0) {
            match task {
                Task::Settle => this.report(settle),
                Task::ReportGroups => this.report_groups(),
                Task::RepeatRequest => this.repeat_request(),
                Task::CheckLinkAddress => this.report(|state| this.address_change(state)),
                Task::ReportLostNeighbour => {
                    this.report(|_| Some(Event::failed(EventKind::Unreachable, ETIMEDOUT)));
                }
                Task::TearDown => this.tear_down(),
            }
        }
    }
}

impl Id {
    /// Has a task done soon. Works in any context.
    pub(crate) fn schedule(self: &Arc<Self>, task: Task) {
        let mut due = 0;
        while let Err(actual) = self.tasks.cmpxchg(due, due | task.bit(), Full) {
            due = actual;
        }
        let queue = match task {
            Task::TearDown => &self.manager.teardowns,
            _ => &self.manager.events,
        };
        // Work that is queued already will see the task.
        let _ = queue.enqueue(self.clone());
    }

    /// Gives the consumer the event that `decide` makes of the state, unless it has had its last.
    pub(super) fn report<'a>(
        self: &Arc<Self>,
        decide: impl FnOnce(&mut Locked<'_>) -> Option<Event<'a>>,
    ) {
        let handler = self.record.lock_handler();
        let mut state = self.record.lock();
        if state.phase.is_over() {
            return;
        }
        let (event, cgroup) = (decide(&mut state), state.owner_cgroup());
        drop(state);
        if let Some(event) = event {
            cgroup.charge(|| self.deliver(&handler, event));
        }
    }

    fn address_change(&self, state: &Locked<'_>) -> Option<Event<'static>> {
        let link = state.link();
        let address = link.device(self.namespace()).ok()?.address();
        (!link.starts_at(&address)).then(|| Event::new(EventKind::AddressChange))
    }
}

/// Moves on from a question that has its answer, or back if it has failed.
pub(super) fn settle(state: &mut Locked<'_>) -> Option<Event<'static>> {
    use EventKind::*;
    let (phase, kind, result) = match state.phase {
        Phase::ResolvingAddress(Progress::Done(result)) => match result {
            Ok(()) => (Phase::AddressResolved, AddressResolved, result),
            Err(_) => (Phase::Bound, AddressError, result),
        },
        Phase::ResolvingService(Progress::Done(result)) => match result {
            Ok(()) => (Phase::ServiceResolved, ServiceResolved, result),
            Err(_) => (Phase::Bound, ServiceError, result),
        },
        Phase::ResolvingRoute(Progress::Done(result)) => match result {
            Ok(()) => (Phase::RouteResolved, RouteResolved, result),
            Err(_) => (Phase::AddressResolved, RouteError, result),
        },
        _ => return None,
    };
    enter(state, phase);
    Some(Event::with_result(kind, result))
}
