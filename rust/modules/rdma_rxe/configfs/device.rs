// SPDX-License-Identifier: GPL-2.0

//! The files in the folder of a device.

use super::File;
use crate::{
    fault::event::{
        self,
        Event, //
    },
    qp::state::QueuePairs,
    settings::{
        Mode,
        Settings,
        FIRST_QPN,
        LAST_QPN,
        LIMITS, //
    },
    word::{
        complain,
        number,
        Word, //
    }, //
};
use core::fmt;
use kernel::prelude::*;
use roce::Qpn;

pub(super) fn show(device: &QueuePairs, file: File, out: &mut dyn fmt::Write) -> Result {
    let settings = device.hca.settings();
    let number = match file {
        File::Mode => return Ok(out.write_str(settings.mode.text())?),
        File::Event => {
            let mut names = Event::ALL.iter().map(|event| event.text());
            out.write_str(names.next().unwrap_or_default())?;
            return Ok(names.try_for_each(|name| write!(out, " {name}"))?);
        }
        File::MaxSge => settings.sges,
        File::MaxInlineData => settings.inline_len,
        File::MaxQpWr => settings.requests,
        File::MaxQpRdAtom => settings.outstanding_reads,
        File::PostDelay => settings.post_delay,
        File::CongestionControl => settings.congestion_control.into(),
        File::Ecn => settings.ecn.into(),
        _ => return Err(ENOENT),
    };
    Ok(write!(out, "{number}")?)
}

pub(super) fn store(device: &QueuePairs, file: File, text: &str) -> Result {
    let set = |range, assign: fn(&mut Settings, u32)| {
        let value = number(file.text(), text, range)?;
        device.hca.configure(|settings| assign(settings, value))
    };
    match file {
        File::Mode => set_mode(device, Mode::parse(file.text(), text, |_| true)?),
        File::Event => raise(device, text),
        File::MaxSge => set(1..=LIMITS.sges, |it, value| it.sges = value),
        File::MaxInlineData => set(0..=LIMITS.inline_len, |it, value| it.inline_len = value),
        File::MaxQpWr => set(1..=LIMITS.requests, |it, value| it.requests = value),
        File::MaxQpRdAtom => set(1..=LIMITS.outstanding_reads, |it, value| {
            it.outstanding_reads = value
        }),
        File::PostDelay if !device.hca.is_strict() => Err(complain(
            EINVAL,
            format_args!("post_delay_us: the mode is not strict"),
        )),
        File::PostDelay => set(0..=1_000_000, |it, value| it.post_delay = value),
        File::CongestionControl => set(0..=1, |it, value| it.congestion_control = value != 0),
        File::Ecn => set(0..=1, |it, value| it.ecn = value != 0),
        _ => Err(ENOENT),
    }
}

fn set_mode(device: &QueuePairs, mode: Mode) -> Result {
    // The two ends of a connection within the device must agree on its path.
    if mode != device.hca.settings().mode && device.numbers.first_from(FIRST_QPN).is_some() {
        let reason = format_args!("mode: the device has QPs; see `rdma resource show qp`");
        return Err(complain(EBUSY, reason));
    }
    device
        .hca
        .configure(|settings| *settings = Settings::of(mode))?;
    if let Some(management) = device.numbers.get(Qpn::GSI.get()) {
        management.context.lock().resources.link.flow = None;
    }
    Ok(())
}

/// `text` is the name of an event, and perhaps the number of a QP.
fn raise(device: &QueuePairs, text: &str) -> Result {
    let (name, qpn) = match text.split_once(char::is_whitespace) {
        Some((name, qpn)) => (
            name,
            Some(number("event", qpn.trim(), FIRST_QPN..=LAST_QPN)?),
        ),
        None => (text, None),
    };
    event::raise(device, Event::parse("event", name, |_| true)?, qpn)
}
