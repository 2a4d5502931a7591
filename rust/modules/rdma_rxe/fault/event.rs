// SPDX-License-Identifier: GPL-2.0

//! Asynchronous events on demand, with what comes with each on hardware.

use super::Health;
use crate::{
    counter::Counter,
    qp::state::{
        Qp,
        QueuePairs, //
    },
    settings::FIRST_QPN,
    word::{
        complain,
        words,
        Word, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::QpState;
use transport::Cause;
use verbs::event::{
    DeviceEvent,
    QpEvent, //
};

words! {
    /// An event as libibverbs names it.
    enum Event {
        QpFatal = c"qp_fatal",
        QpInvalidRequest = c"qp_req_err",
        QpAccessViolation = c"qp_access_err",
        Established = c"comm_est",
        Drained = c"sq_drained",
        PathMigrated = c"path_mig",
        PathMigrationFailed = c"path_mig_err",
        LastReceiveReached = c"qp_last_wqe_reached",
        CqError = c"cq_err",
        SrqError = c"srq_err",
        SrqLimitReached = c"srq_limit_reached",
        DeviceFatal = c"device_fatal",
        PortError = c"port_err",
        PortActive = c"port_active",
        LidChange = c"lid_change",
        PkeyChange = c"pkey_change",
        SmChange = c"sm_change",
        ClientReregister = c"client_reregister",
    }
}

/// Returns the QPs that are in use, but for QP 1: `ib_core` never brings that back.
fn ordinary(device: &QueuePairs) -> impl Iterator<Item = Arc<Qp>> + '_ {
    let is_ordinary = |qp: &Arc<Qp>| qp.qpn().get() >= FIRST_QPN && qp.state() != QpState::Reset;
    device.numbers.iter().filter(is_ordinary)
}

/// Raises `event` for the QP with number `qpn`, or else for all QPs or the device itself.
pub(crate) fn raise(device: &QueuePairs, event: Event, qpn: Option<u32>) -> Result {
    let refuse = |error, why| complain(error, format_args!("event: {} {why}", event.text()));
    let of_qp = |event| move |qp: Arc<Qp>| qp.events.raise(event);
    let fail = |event| move |qp: Arc<Qp>| Qp::fail(&qp, Cause::Injected, event);
    let chosen = || ordinary(device).filter(|qp| qpn.is_none_or(|qpn| qp.qpn().get() == qpn));
    let named = || {
        qpn.and_then(|_| chosen().next())
            .ok_or_else(|| refuse(EINVAL, "needs the number of a QP that uses the queue"))
    };
    let shared = || {
        named()?
            .srq
            .clone()
            .ok_or_else(|| refuse(EINVAL, "needs a QP with an SRQ"))
    };
    if event >= Event::DeviceFatal && qpn.is_some() {
        return Err(refuse(EINVAL, "is for the device, and takes no QP"));
    }
    if event < Event::DeviceFatal && chosen().next().is_none() {
        return Err(refuse(ENOENT, "finds no such QP that has left RESET"));
    }

    match event {
        Event::QpFatal => chosen().for_each(fail(Some(QpEvent::Fatal))),
        Event::QpInvalidRequest => chosen().for_each(fail(Some(QpEvent::InvalidRequest))),
        Event::QpAccessViolation => chosen().for_each(fail(Some(QpEvent::AccessViolation))),
        Event::Established => chosen().for_each(of_qp(QpEvent::Established)),
        Event::Drained => chosen().for_each(of_qp(QpEvent::Drained)),
        Event::PathMigrated => chosen().for_each(of_qp(QpEvent::PathMigrated)),
        Event::PathMigrationFailed => chosen().for_each(of_qp(QpEvent::PathMigrationFailed)),
        // A QP with an SRQ raises it by itself when it fails.
        Event::LastReceiveReached => shared().map(|_| chosen().for_each(fail(None)))?,
        Event::CqError => {
            let cq = named()?.send_cq.clone();
            cq.events.overflowed();
            ordinary(device)
                .filter(|qp| Arc::ptr_eq(&qp.send_cq, &cq) || Arc::ptr_eq(&qp.receive_cq, &cq))
                .for_each(fail(Some(QpEvent::Fatal)));
        }
        Event::SrqError => {
            let srq = shared()?;
            srq.events.failed();
            ordinary(device)
                .filter(|qp| qp.srq.as_ref().is_some_and(|own| Arc::ptr_eq(own, &srq)))
                .for_each(fail(Some(QpEvent::Fatal)));
        }
        Event::SrqLimitReached => shared()?.reach_limit(),
        Event::DeviceFatal => {
            set_health(device, Health::Fatal, DeviceEvent::Fatal)?;
            ordinary(device).for_each(fail(None));
        }
        Event::PortError => set_health(device, Health::PortDown, DeviceEvent::PortError)?,
        Event::PortActive => set_health(device, Health::Good, DeviceEvent::PortActive)?,
        Event::LidChange => DeviceEvent::LidChange.raise(&device.hca.core)?,
        Event::PkeyChange => DeviceEvent::PkeyChange.raise(&device.hca.core)?,
        Event::SmChange => DeviceEvent::SmChange.raise(&device.hca.core)?,
        Event::ClientReregister => DeviceEvent::ClientReregister.raise(&device.hca.core)?,
    }
    device.hca.counters.add(Counter::InjectedFaults, 1);
    Ok(())
}

fn set_health(device: &QueuePairs, health: Health, event: DeviceEvent) -> Result {
    let hca = &device.hca;
    if hca.faults.set_health(health) == Health::Good && health != Health::Good {
        hca.counters.add(Counter::LinkDowns, 1);
    }
    event.raise(&hca.core)?;
    // `ib_core` reads the state of the port anew only after an event of the port.
    match health {
        Health::Fatal => DeviceEvent::PortError.raise(&hca.core),
        _ => Ok(()),
    }
}
