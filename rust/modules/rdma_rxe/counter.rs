// SPDX-License-Identifier: GPL-2.0

//! A device's counters: the transport's, followed by those of the link.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use verbs::device::CounterName;

macro_rules! counters {
    ($($variant:ident = $name:literal,)*) => {
        /// What the transport does not see. Those that start with `Drop` count refused packets.
        #[derive(Clone, Copy)]
        pub(crate) enum Counter {
            $($variant,)*
        }

        const LINK_NAMES: &[&CStr] = &[$($name),*];
    };
}

counters! {
    SentPackets = c"sent_pkts",
    SentBytes = c"sent_bytes",
    OffloadedPackets = c"offloaded_pkts",
    ReceivedPackets = c"rcvd_pkts",
    ReceivedBytes = c"rcvd_bytes",
    SendErrors = c"send_err",
    SendOverMtu = c"send_over_mtu",
    LinkDowns = c"link_downed",
    DropMalformed = c"drop_malformed",
    DropIcrc = c"drop_icrc",
    DropPkey = c"drop_pkey",
    DropAddress = c"drop_address",
    DropNoQp = c"drop_no_qp",
    DropBacklog = c"drop_backlog",
    DropInjected = c"drop_injected",
    InjectedFaults = c"injected_faults",
    QpErrors = c"qp_errors",
    CqOverflows = c"cq_overflows",
    PageFaults = c"odp_faults",
}

const FIRST_LINK: usize = transport::Counter::ALL.len();
const COUNT: usize = FIRST_LINK + LINK_NAMES.len();

#[expect(clippy::indexing_slicing, reason = "evaluated at compile time")]
const fn name(index: usize) -> &'static CStr {
    match index.checked_sub(FIRST_LINK) {
        Some(link) => LINK_NAMES[link],
        None => transport::Counter::ALL[index].name(),
    }
}

/// The names, also in the form that `ib_core` takes, and a bit for each that counts lost packets.
#[expect(clippy::indexing_slicing, reason = "evaluated at compile time")]
const TABLE: ([&CStr; COUNT], [CounterName; COUNT], u64) = {
    let (mut table, mut index) = (([c""; COUNT], [CounterName::new(c""); COUNT], 0), 0);
    while index < COUNT {
        (table.0[index], table.1[index]) = (name(index), CounterName::new(name(index)));
        if let [b'd', b'r', b'o', b'p', ..] | b"send_err" | b"send_over_mtu" =
            name(index).to_bytes()
        {
            table.2 |= 1 << index;
        }
        index += 1;
    }
    table
};

pub(crate) const NAMES: [CounterName; COUNT] = TABLE.1;

/// A place in [`NAMES`].
#[derive(Clone, Copy)]
pub(crate) struct Index(pub(crate) usize);

impl Index {
    #[inline]
    pub(crate) fn is_drop(self) -> bool {
        TABLE.2.checked_shr(self.0 as u32).unwrap_or(0) & 1 != 0
    }

    #[inline(never)]
    pub(crate) fn name(self) -> &'static CStr {
        static ALL: [&CStr; COUNT] = TABLE.0;
        ALL.get(self.0).copied().unwrap_or_default()
    }
}

impl From<Counter> for Index {
    #[inline]
    fn from(counter: Counter) -> Self {
        Self(FIRST_LINK + counter as usize)
    }
}

impl From<transport::Counter> for Index {
    #[inline]
    fn from(counter: transport::Counter) -> Self {
        Self(counter as usize)
    }
}

pub(crate) struct Counters(support::counters::Counters<COUNT>);

impl Counters {
    pub(crate) fn new() -> Result<Self> {
        support::counters::Counters::new().map(Self)
    }

    #[inline]
    pub(crate) fn add(&self, counter: impl Into<Index>, amount: usize) {
        self.0.add(counter.into().0, amount as u64);
    }

    pub(crate) fn get(&self, counter: impl Into<Index>) -> u64 {
        self.0.sum(counter.into().0)
    }
}

impl verbs::counter::Operations for Counters {
    fn create() -> Result<Arc<Self>> {
        Ok(Arc::new(Self::new()?, GFP_KERNEL)?)
    }

    fn read(&self, index: usize) -> u64 {
        self.get(Index(index))
    }
}
