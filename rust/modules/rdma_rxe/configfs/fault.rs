// SPDX-License-Identifier: GPL-2.0

//! The folder of a fault, which is called `<action>` or `<action>.<anything>`.

use super::{
    File,
    Name, //
};
use crate::{
    fault::{
        rule::{
            Action,
            Outcome,
            Rule, //
        },
        Slot,
        MAX_RULES, //
    },
    kind::Kind,
    settings::LAST_QPN,
    word::{
        complain,
        number,
        Word, //
    }, //
};
use core::fmt;
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// The longest delay of a packet, in microseconds.
const MAX_DELAY: u32 = 60_000_000;

pub(crate) struct FaultFolder {
    device: Name,
    action: Action,
    slot: Slot,
}

impl FaultFolder {
    pub(super) fn new(device: Name, name: &str) -> Result<Self> {
        let action = Action::parse("mkdir", name.split('.').next().unwrap_or(name), |_| true)?;
        let slot = Slot::take(device.device()?.hca.faults.clone(), Rule::new(action));
        let full = || {
            complain(
                ENOSPC,
                format_args!("a device takes at most {MAX_RULES} faults"),
            )
        };
        Ok(Self {
            device,
            action,
            slot: slot.ok_or_else(full)?,
        })
    }

    pub(super) fn has(&self, file: File) -> bool {
        match file {
            File::Qp => self.action != Action::FailCreate,
            File::Status => matches!(self.action, Action::FailRequest | Action::RefuseRequest),
            File::Delay => self.action == Action::DelayPacket,
            _ => true,
        }
    }

    pub(super) fn show(&self, file: File, out: &mut dyn fmt::Write) -> Result {
        let rule = self.slot.with(|rule| *rule)?;
        let value: &dyn fmt::Display = match file {
            File::Match => &rule.kind.text(),
            File::Qp => &rule.qpn,
            File::Status => &rule.outcome.text(),
            File::Delay => &rule.delay,
            File::Probability => &rule.probability,
            File::Interval => &rule.interval,
            File::Times => &rule.times,
            File::Space => &rule.space,
            File::Verbose => &rule.verbose,
            File::Injected => &rule.injected,
            _ => return Err(ENOENT),
        };
        Ok(write!(out, "{value}")?)
    }

    pub(super) fn store(&self, file: File, text: &str) -> Result {
        let what = file.text();
        if !Arc::ptr_eq(&self.device.device()?.hca.faults, &self.slot.faults) {
            let reason = format_args!("the folder is that of an earlier device; make it anew");
            return Err(complain(ENODEV, reason));
        }
        let set = |range, assign: fn(&mut Rule, u32)| {
            let value = number(what, text, range)?;
            self.slot.with(|rule| assign(rule, value))
        };
        match file {
            File::Match => {
                let kind = Kind::parse(what, text, |kind| self.action.suits(kind))?;
                self.slot.with(|rule| rule.kind = kind)
            }
            File::Status => {
                let is_remote = self.action == Action::RefuseRequest;
                let outcome = Outcome::parse(what, text, |it| it.refusal().is_some() == is_remote)?;
                self.slot.with(|rule| rule.outcome = outcome)
            }
            File::Times => {
                let times = number(what, text, -1..=i32::MAX)?;
                self.slot.with(|rule| rule.times = times)
            }
            File::Qp => set(0..=LAST_QPN, |rule, value| rule.qpn = value),
            File::Delay => set(0..=MAX_DELAY, |rule, value| rule.delay = value),
            File::Probability => set(0..=100, |rule, value| rule.probability = value),
            File::Interval => set(0..=u32::MAX, |rule, value| rule.interval = value),
            File::Space => set(0..=u32::MAX, |rule, value| rule.space = value),
            File::Verbose => set(0..=2, |rule, value| rule.verbose = value),
            _ => Err(complain(EPERM, format_args!("{what}: it can only be read"))),
        }
    }
}
