// SPDX-License-Identifier: GPL-2.0

//! Between the attributes that consumers set and query, and the engine's.

use super::{
    host::Host,
    state::{
        Context,
        Qp, //
    }, //
};
use crate::{
    failure::{
        Failure,
        Failures,
        Side, //
    },
    rx::out_of_order::Queue,
    tx::{
        link::Link,
        output::Output, //
    }, //
};
use kernel::prelude::*;
use rdma::{
    QpAttrMask as Mask,
    QpState, //
};
use roce::{
    Psn,
    QKey,
    Qpn,
    Service,
    TimerCode, //
};
use transport::{
    Cause,
    Snapshot,
    State,
    Wait, //
};
use verbs::{
    explain,
    qp::{
        Attributes,
        Modification, //
    },
    Report, //
};

/// Retry counts have three bits.
const MOST_RETRIES: u8 = 7;

// Access rights pass between the engine and the verbs as they are.
static_assert!(transport::Access::WRITE.0 == verbs::Access::REMOTE_WRITE.0);
static_assert!(transport::Access::READ.0 == verbs::Access::REMOTE_READ.0);
static_assert!(transport::Access::ATOMIC.0 == verbs::Access::REMOTE_ATOMIC.0);
static_assert!(transport::Access::FLUSH_GLOBAL.0 == verbs::Access::FLUSH_GLOBAL.0);
static_assert!(transport::Access::FLUSH_PERSISTENT.0 == verbs::Access::FLUSH_PERSISTENT.0);

pub(super) fn verbs_state(state: State) -> QpState {
    match state {
        State::Reset => QpState::Reset,
        State::Init => QpState::Init,
        State::ReadyToReceive => QpState::Rtr,
        State::ReadyToSend => QpState::Rts,
        State::SendQueueDrain => QpState::Sqd,
        State::SendQueueError => QpState::Sqe,
        State::Error => QpState::Error,
    }
}

fn engine_state(state: QpState) -> State {
    match state {
        QpState::Reset => State::Reset,
        QpState::Init => State::Init,
        QpState::Rtr => State::ReadyToReceive,
        QpState::Rts => State::ReadyToSend,
        QpState::Sqd => State::SendQueueDrain,
        QpState::Sqe => State::SendQueueError,
        QpState::Error => State::Error,
    }
}

#[inline]
pub(super) fn engine_mtu(mtu: rdma::Mtu) -> transport::Mtu {
    transport::Mtu::from_bytes(mtu.bytes()).unwrap_or_default()
}

fn engine_attributes(attributes: &Attributes, shares_receives: bool) -> transport::Attributes {
    transport::Attributes {
        dest: Qpn::new(attributes.dest_qpn),
        mtu: attributes.mtu.map(engine_mtu).unwrap_or_default(),
        qkey: QKey(attributes.qkey),
        access: transport::Access(attributes.access.0),
        ack_timeout: attributes.timeout,
        retry_count: attributes.retry_count.min(MOST_RETRIES),
        rnr_retry: attributes.rnr_retry.min(MOST_RETRIES),
        min_rnr_timer: TimerCode::new(attributes.min_rnr_timer),
        max_rd_atomic: attributes.max_rd_atomic,
        shares_receives,
    }
}

impl Context {
    /// Returns the attributes, with those that traffic changes brought up to date.
    pub(super) fn attributes(&self) -> Attributes {
        let snapshot = self.engine.snapshot();
        Attributes {
            state: verbs_state(self.engine.state()),
            draining: self.engine.is_draining(),
            send_psn: snapshot.send_psn.get(),
            receive_psn: snapshot.receive_psn.get(),
            ..*self.attributes
        }
    }
}

impl Qp {
    /// Puts the QP into error for a `cause` that no request has.
    pub(super) fn break_down(&self, context: &mut Context, cause: Cause) {
        let resources = &mut context.resources;
        if resources.failures.first.is_none() {
            resources.failures.send = Some(Failure::of_qp(cause));
            self.blame(resources, Side::Send);
        }
        self.set_state(context, State::Error);
    }

    /// Moves the engine to `state`. A reset also empties the queues, without completions.
    pub(super) fn set_state(&self, context: &mut Context, state: State) {
        let mut output = Output::new(self, &context.resources);
        context.engine.set_state(
            &mut Host::new(self, &mut context.resources, &mut output),
            state,
        );
        output.flush(&mut context.resources.link);
        if matches!(state, State::Reset | State::Error) {
            context.resources.lender.recall();
        }
        if matches!(state, State::Reset | State::ReadyToSend)
            && context.resources.failures.first.is_some()
        {
            *context.resources.failures = Failures::default();
        }
        if state == State::Reset {
            self.inbox.clear();
            while context
                .resources
                .out_of_order
                .take(Queue::Delayed)
                .is_some()
            {}
            context.resources.sends.clear();
            context.resources.keys.written_back = 0;
            context.resources.keys.paging.forget_failure();
            context.resources.link = Link::default();
            if let Some(queue) = &mut *self.receives.lock() {
                queue.clear();
            }
        }
    }

    /// Makes every later poll do nothing, and drops the route and any pending page fault.
    pub(super) fn stop(&self) {
        let mut context = self.context.lock();
        context.destroyed = true;
        self.set_state(&mut context, State::Reset);
        let fetch = context.resources.keys.paging.take_request();
        drop(context);
        drop(fetch);
    }

    pub(super) fn change_attributes(&self, change: &Modification<'_>) -> Result {
        let settings = self.hca.settings();
        // C rxe rounds its own limit up to a power of two, so a peer may send that many.
        let room = |count: u8| match count {
            _ if count == 0 || settings.is_strict() => count.into(),
            _ => usize::from(count).next_power_of_two(),
        };
        let replies = change
            .max_dest_rd_atomic()
            .map(|count| KVec::from_elem(Default::default(), room(count), GFP_KERNEL_ACCOUNT));
        let replies = replies.transpose()?;

        let mut guard = self.context.lock();
        let context = &mut *guard;
        let new = change.apply(&context.attributes())?;
        let address = new.address.filter(|_| change.sets(Mask::AV));
        // The port also has the GIDs of interfaces whose packets go to another device.
        if address.is_some_and(|address| self.hca.interfaces.get(address.interface).is_none()) {
            let reason = format_args!("the packets for sgid_index go to another device");
            return Err(explain::refusal(EADDRNOTAVAIL, reason));
        }
        let (asked, active) = (new.mtu.map_or(0, rdma::Mtu::bytes), self.hca.mtu().bytes());
        if settings.is_strict() && change.sets(Mask::PATH_MTU) && asked > active {
            return Err(verbs::invalid!(
                "path_mtu is {asked} bytes, but the port has {active}"
            ));
        }
        match engine_state(new.state) {
            State::Error => self.break_down(context, Cause::MovedToError),
            state => self.set_state(context, state),
        }
        *context.engine.attributes_mut() = engine_attributes(&new, self.srq.is_some());
        if new.notify_drained {
            context.engine.notify_when_drained();
        }
        if change.sets(Mask::SQ_PSN) {
            context.engine.set_send_psn(Psn::new(new.send_psn));
        }
        if change.sets(Mask::RQ_PSN) {
            context.engine.set_receive_psn(Psn::new(new.receive_psn));
        }
        if let Some(replies) = replies {
            context.resources.replies = replies;
            context.engine.forget_replies();
        }
        if let Some(address) = address {
            let link = &mut context.resources.link;
            link.aim(
                &self.hca,
                (self.qpn(), self.service),
                address,
                Qpn::new(new.dest_qpn),
            );
            let config = settings.transport(link.is_local());
            context.engine.set_config(config);
            if config.ecn && self.service == Service::Rc {
                link.declare_ecn();
            }
        }
        *context.attributes = new;
        Ok(())
    }
}

impl Qp {
    pub(super) fn report(&self, report: &mut Report<'_>) -> Result {
        let context = self.context.lock();
        let (snapshot, failure) = (
            context.engine.snapshot(),
            context.resources.failures.first(),
        );
        drop(context);
        describe(&snapshot, report)?;
        if let Some(failure) = failure {
            let text = self.sentence(&failure, report.is_privileged());
            report.number(c"vendor_err", failure.cause as u64)?;
            report.text(c"cause", failure.cause.name())?;
            report.sentence(c"error", format_args!("{text}"))?;
        }
        Ok(())
    }
}

fn describe(snapshot: &Snapshot, report: &mut Report<'_>) -> Result {
    report.number(c"unacked_psn", snapshot.unacked_psn.get().into())?;
    report.number(c"started_wrs", snapshot.started.into())?;
    report.number(c"window_pkts", snapshot.window.into())?;
    report.number(c"rtt_ns", snapshot.rtt.as_nanos())?;
    report.number(c"min_rtt_ns", snapshot.min_rtt.as_nanos())?;
    report.number(c"timeouts", snapshot.timeouts.into())?;
    let wait = match snapshot.wait {
        Wait::Work if snapshot.started > 0 => c"ack",
        Wait::Work => c"work",
        Wait::Window => c"window",
        Wait::Pacing => c"pacing",
        Wait::ReadDepth => c"read_depth",
        Wait::Fence => c"fence",
        Wait::Receiver => c"receiver",
        Wait::Host => c"memory",
        Wait::Budget => c"budget",
        Wait::Failure => c"failure",
    };
    report.text(c"waits_for", wait)
}
