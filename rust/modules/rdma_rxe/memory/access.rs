// SPDX-License-Identifier: GPL-2.0

//! The one way from a key to memory.

use super::{
    key::{
        index,
        offset_within,
        Claim,
        WINDOWS, //
    },
    paging::Paging,
    region::Region, //
};
use crate::hca::Hca;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use roce::Qpn;
use transport::{
    Cause,
    Fault, //
};
use verbs::{
    memory::{
        self,
        Memory, //
    },
    Pd, //
};

/// The regions that a QP used last, with their indices. Most keep to one or two.
#[derive(Default)]
pub(crate) struct Recent([Option<(u32, Arc<Region>)>; 2]);

impl Recent {
    /// Returns the region that has the index of `key`.
    #[inline]
    pub(crate) fn get(&mut self, hca: &Hca, key: u32) -> Option<&Arc<Region>> {
        let [first, second] = &mut self.0;
        let matches = |entry: &Option<(u32, Arc<Region>)>| {
            entry
                .as_ref()
                .is_some_and(|(known, region)| *known == index(key) && !region.is_destroyed())
        };
        if !matches(first) {
            core::mem::swap(first, second);
            if !matches(first) {
                *first = Some((index(key), hca.regions.get(index(key))?));
            }
        }
        first.as_ref().map(|(_, region)| region)
    }
}

/// Why a claim was not granted.
#[derive(Clone, Copy)]
pub(crate) struct Denial {
    pub(crate) cause: Cause,
    pub(crate) claim: Claim,
    /// The start and the length of what the key covers, if the claim has missed that.
    pub(crate) extent: Option<(u64, u64)>,
}

/// A QP's access to memory.
pub(crate) struct Keys {
    qp: Qpn,
    pub(crate) regions: Recent,
    pub(crate) paging: Paging,
    /// The bytes that the FLUSH under way has made persistent.
    pub(crate) written_back: u64,
    /// The latest claim that was not granted.
    denied: Option<Claim>,
}

impl Keys {
    pub(crate) fn new(qp: Qpn) -> Self {
        Self {
            qp,
            regions: Recent::default(),
            paging: Paging::default(),
            written_back: 0,
            denied: None,
        }
    }

    /// Runs `access` with the memory and the offset of `claim`, if that is granted.
    ///
    /// If pages are absent, it asks for them to be fetched.
    #[inline]
    pub(crate) fn enter<R>(
        &mut self,
        hca: &Hca,
        claim: &Claim,
        access: impl FnOnce(&Memory, u64) -> Result<R, memory::Fault>,
    ) -> Result<R, Fault> {
        let access = |memory: &Memory, offset| {
            access(memory, offset).map_err(|fault| match fault {
                memory::Fault::Absent => self.paging.request(memory, offset, claim),
                memory::Fault::Denied => fault,
            })
        };
        let result = if WINDOWS.contains(&index(claim.key)) {
            let window = hca.windows.get(index(claim.key));
            window
                .ok_or(memory::Fault::Denied)
                .and_then(|window| window.enter(claim, self.qp, access))
        } else {
            let region = self.regions.get(hca, claim.key);
            region
                .ok_or(memory::Fault::Denied)
                .and_then(|region| region.enter(claim, access))
        };
        result.map_err(|fault| match fault {
            memory::Fault::Denied => {
                self.denied = Some(*claim);
                Fault::Denied
            }
            memory::Fault::Absent => Fault::Later,
        })
    }

    /// Looks into the latest claim that was not granted, so that the checks themselves need not.
    #[cold]
    pub(crate) fn take_denial(&mut self, hca: &Hca) -> Option<Denial> {
        let claim = self.denied.take()?;
        let extent = match index(claim.key) {
            index if !WINDOWS.contains(&index) => hca
                .regions
                .get(index)
                .map(|region| region.extent_for(&claim)),
            index => hca
                .windows
                .get(index)
                .map(|window| window.extent_for(&claim, self.qp)),
        };
        let (cause, extent) = match extent.unwrap_or(Err(Cause::NoSuchKey)) {
            Err(cause) => (cause, None),
            Ok((start, len)) => match offset_within(start, len, claim.address, claim.len.into()) {
                Some(_) => (Cause::MemoryUnavailable, None),
                None => (Cause::OutOfRange, Some((start, len))),
            },
        };
        Some(Denial {
            cause,
            claim,
            extent,
        })
    }

    /// Takes away a fast-registered region's or a window's key, for a QP in `pd`.
    pub(crate) fn invalidate(&self, hca: &Hca, pd: Pd, key: u32) -> Result {
        if WINDOWS.contains(&index(key)) {
            let window = hca.windows.get(index(key)).ok_or(EINVAL)?;
            return window.invalidate(pd, self.qp, key);
        }
        let region = hca.regions.get(index(key)).ok_or(EINVAL)?;
        region.invalidate(pd, key)
    }
}
