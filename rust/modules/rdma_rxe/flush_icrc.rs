// SPDX-License-Identifier: GPL-2.0

//! Getting a FLUSH past C rxe, whose ICRC of that request covers the transport headers twice.
//!
//! Nothing tells what kind a peer is. So the standard ICRC is tried first, and the other one
//! whenever a FLUSH has to be sent again.

use roce::{
    icrc,
    Psn,
    ICRC_LEN, //
};

/// Which ICRC a QP gives its FLUSH requests.
#[derive(Default)]
pub(crate) struct FlushIcrc {
    doubled: bool,
    latest: Option<Psn>,
}

impl FlushIcrc {
    /// Returns whether the request with `psn`, which is about to leave, gets the ICRC of C rxe.
    #[cold]
    pub(crate) fn doubles(&mut self, psn: Psn) -> bool {
        let latest = self.latest.replace(psn);
        self.doubled ^= latest.is_some_and(|latest| psn.distance_from(latest) <= 0);
        self.doubled
    }
}

/// Returns whether a FLUSH `packet` has the ICRC of C rxe. `start` is the state before it.
#[cold]
pub(crate) fn is_doubled(start: u32, packet: &[u8]) -> bool {
    let Some((headers, _)) = packet.split_last_chunk::<ICRC_LEN>() else {
        return false;
    };
    support::crc32(support::crc32(start, headers), packet) == icrc::VALID
}
