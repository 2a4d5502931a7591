// SPDX-License-Identifier: GPL-2.0

//! The faults that root injects into a device.
//!
//! A [`rule`] waits for the Nth request, packet or creation of a kind.
//! An [`event`] happens at once.

pub(crate) mod event;
pub(crate) mod rule;

use crate::{
    counter::Counter,
    hca::Hca,
    kind::Kind,
    word::Word, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            AtomicFlag,
            Relaxed, //
        },
        new_spinlock_irq,
        Arc,
        SpinLockIrq, //
    }, //
};
use rule::{
    Action,
    Rule, //
};
use verbs::device::Resource;

pub(crate) const MAX_RULES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Health {
    Good,
    PortDown,
    /// The port is down too.
    Fatal,
}

struct State {
    rules: [Option<Rule>; MAX_RULES],
    health: Health,
}

#[pin_data]
pub(crate) struct Faults {
    /// There is a rule, or the port is down. The data path looks at nothing else.
    is_armed: AtomicFlag,
    #[pin]
    state: SpinLockIrq<State>,
}

impl Faults {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let state = State {
            rules: [None; MAX_RULES],
            health: Health::Good,
        };
        let this = pin_init!(Self {
            is_armed: AtomicFlag::new(false),
            state <- new_spinlock_irq!(state, "Faults::state"),
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    #[inline]
    pub(crate) fn is_armed(&self) -> bool {
        self.is_armed.load(Relaxed)
    }

    #[inline]
    pub(crate) fn is_port_down(&self) -> bool {
        self.is_armed() && self.health() != Health::Good
    }

    #[cold]
    pub(crate) fn health(&self) -> Health {
        self.state.lock().health
    }

    /// Returns the former health.
    fn set_health(&self, health: Health) -> Health {
        self.change(|state| core::mem::replace(&mut state.health, health))
    }

    fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state);
        let is_armed = state.health != Health::Good || state.rules.iter().any(Option::is_some);
        self.is_armed.store(is_armed, Relaxed);
        result
    }
}

/// A rule's place in a device, which it keeps until this is dropped.
pub(crate) struct Slot {
    pub(crate) faults: Arc<Faults>,
    index: usize,
}

impl Slot {
    /// Returns `None` if all are taken.
    pub(crate) fn take(faults: Arc<Faults>, rule: Rule) -> Option<Self> {
        let index = faults.change(|state| {
            let (index, place) = (0..).zip(&mut state.rules).find(|(_, it)| it.is_none())?;
            *place = Some(rule);
            Some(index)
        })?;
        Some(Self { faults, index })
    }

    /// Runs `visit` under a spinlock.
    pub(crate) fn with<R>(&self, visit: impl FnOnce(&mut Rule) -> R) -> Result<R> {
        let mut state = self.faults.state.lock();
        let rule = state.rules.get_mut(self.index).and_then(Option::as_mut);
        rule.map(visit).ok_or(ENOENT)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.faults
            .change(|state| state.rules.get_mut(self.index).map(Option::take));
    }
}

/// Shows one occurrence of `kind` to each rule with one of `actions`, and returns the first that
/// strikes. `qpn` is zero for a creation.
#[cold]
pub(crate) fn strike(hca: &Hca, actions: &[Action], qpn: u32, kind: Kind) -> Option<Rule> {
    let mut first = None;
    for rule in hca.faults.state.lock().rules.iter_mut().flatten() {
        if actions.contains(&rule.action) && rule.strikes(qpn, kind) {
            first.get_or_insert(*rule);
        }
    }
    first.inspect(|rule| {
        hca.counters.add(Counter::InjectedFaults, 1);
        if rule.verbose != 0 {
            let (action, kind) = (rule.action.text(), kind.text());
            support::ratelimited!(pr_info!("injecting {action}: {kind}, QP {qpn}\n"));
        }
    })
}

/// Returns the error with which the creation of `resource` is to fail, if any.
pub(crate) fn creation(hca: &Hca, resource: Resource) -> Result {
    let refuse = |error, why| {
        Err(verbs::explain::refusal(
            error,
            format_args!("root has {why}"),
        ))
    };
    if !hca.faults.is_armed() {
        Ok(())
    } else if hca.faults.health() == Health::Fatal {
        refuse(EIO, "made the device fail")
    } else if strike(hca, &[Action::FailCreate], 0, resource.into()).is_some() {
        refuse(ENOMEM, "made this creation fail")
    } else {
        Ok(())
    }
}
