// SPDX-License-Identifier: GPL-2.0

//! Path records in the format of the wire, which is how programs get them.

use crate::bindings;

/// Returns the 16 big-endian words of a record that is not for Omni-Path.
///
/// librdmacm asks for one at each end of each connection, and `ib_sa_pack_path()`, which gives the
/// same bytes, takes ten times as long to interpret its table.
///
/// # Safety
///
/// The union in `path` must be initialised as far as its member for InfiniBand goes.
#[inline]
pub(crate) unsafe fn pack(path: &bindings::sa_path_rec) -> [u32; 16] {
    // SAFETY: Any bytes are a GID or LIDs, and the caller vouches for the union.
    let (link, dgid, sgid) = unsafe { (path.__bindgen_anon_1.ib, path.dgid.raw, path.sgid.raw) };
    let word = |fields: &[(u32, u32)]| {
        let append = |word: u32, &(value, width): &(u32, u32)| {
            (word << width) | (value & ((1 << width) - 1))
        };
        fields.iter().fold(0, append).to_be()
    };
    let half = |value: u16| u32::from(u16::from_be(value));
    let quarters = |gid: [u8; 16]| {
        let gid = u128::from_be_bytes(gid);
        [96, 64, 32, 0].map(|shift| ((gid >> shift) as u32).to_be())
    };

    let service = u64::from_be(path.service_id);
    let ([d0, d1, d2, d3], [s0, s1, s2, s3]) = (quarters(dgid), quarters(sgid));
    [
        ((service >> 32) as u32).to_be(),
        (service as u32).to_be(),
        d0,
        d1,
        d2,
        d3,
        s0,
        s1,
        s2,
        s3,
        word(&[(half(link.dlid), 16), (half(link.slid), 16)]),
        word(&[
            (link.raw_traffic.into(), 1),
            (0, 3),
            (u32::from_be(path.flow_label), 20),
            (path.hop_limit.into(), 8),
        ]),
        word(&[
            (path.traffic_class.into(), 8),
            (path.reversible.into(), 1),
            (path.numb_path.into(), 7),
            (half(path.pkey), 16),
        ]),
        word(&[
            (half(path.qos_class), 12),
            (path.sl.into(), 4),
            (path.mtu_selector.into(), 2),
            (path.mtu.into(), 6),
            (path.rate_selector.into(), 2),
            (path.rate.into(), 6),
        ]),
        word(&[
            (path.packet_life_time_selector.into(), 2),
            (path.packet_life_time.into(), 6),
            (path.preference.into(), 8),
            (0, 16),
        ]),
        0,
    ]
}
