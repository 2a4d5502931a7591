// SPDX-License-Identifier: GPL-2.0

//! What an identifier does on a workqueue, because the caller cannot take its handler lock.
//!
//! Scheduling cannot fail, so no event is lost when memory is short.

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
    CmaId,
    Locked,
    Phase,
    Progress,
    TASK_WORK,
    TEARDOWN_WORK, //
};
use crate::{
    ffi::{
        Event,
        EventKind, //
    },
    neighbours::Watcher, //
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
}

impl Task {
    const ALL: [Self; 5] = [
        Self::Settle,
        Self::ReportGroups,
        Self::RepeatRequest,
        Self::CheckLinkAddress,
        Self::ReportLostNeighbour,
    ];

    fn bit(self) -> u32 {
        1 << self as u32
    }
}

/// Teardown has a work item and a queue of its own, so that it never holds up events.
impl WorkItem<TEARDOWN_WORK> for CmaId {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.tear_down();
    }
}

impl WorkItem<TASK_WORK> for CmaId {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let due = this.tasks.xchg(0, Full);
        for task in Task::ALL.into_iter().filter(|task| due & task.bit() != 0) {
            match task {
                Task::Settle => this.report(settle),
                Task::ReportGroups => this.report_groups(),
                Task::RepeatRequest => this.repeat_request(),
                Task::CheckLinkAddress => this.report(|state| this.address_change(state)),
                Task::ReportLostNeighbour => this.report(|_| {
                    let error = this.fail(ETIMEDOUT, fmt!("the peer has a new Ethernet address"));
                    Some(Event::failed(EventKind::Unreachable, error))
                }),
            }
        }
    }
}

impl Watcher for CmaId {
    fn neighbour_changed(this: &Arc<Self>) {
        this.schedule(Task::ReportLostNeighbour);
    }
}

impl CmaId {
    /// Has a task done soon. Works in any context.
    pub(crate) fn schedule(self: &Arc<Self>, task: Task) {
        let mut due = 0;
        while let Err(actual) = self.tasks.cmpxchg(due, due | task.bit(), Full) {
            due = actual;
        }
        // Work that is pending already will see the task.
        let _ = self.manager.events.enqueue::<_, TASK_WORK>(self.clone());
    }

    /// Has a closed identifier torn down soon.
    pub(super) fn tear_down_later(self: &Arc<Self>) {
        let _ = self
            .manager
            .teardowns
            .enqueue::<_, TEARDOWN_WORK>(self.clone());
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
