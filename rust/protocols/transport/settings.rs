// SPDX-License-Identifier: GPL-2.0

//! What a program and an administrator choose for a QP.

use crate::Duration;
use roce::{
    Header,
    Op,
    Psn,
    QKey,
    Qpn,
    Service,
    TimerCode, //
};

/// The least ACK timeout, 17 ms, which the specification leaves to the device. Shorter ones suit
/// hardware, but would end connections over a wide-area link or to a peer that waits for a CPU.
const MIN_ACK_TIMEOUT: u8 = 12;

/// The most time that a gap gets to close.
const MAX_GAP_TIMEOUT: Duration = Duration::from_millis(500);

/// The attributes of a QP that the engine acts on, as `ib_modify_qp` gives them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// The peer of a connected QP.
    pub dest: Qpn,
    /// The path MTU; for a datagram QP, the port's.
    pub mtu: Mtu,
    /// The key of a datagram QP. QP 1 always uses [`QKey::GSI`].
    pub qkey: QKey,
    /// What the peer may do.
    pub access: Access,
    /// The ACK timeout is 4.096 us times two to this power, at most 31. Zero means none.
    pub ack_timeout: u8,
    /// How many ACK timeouts in a row are survived.
    pub retry_count: u8,
    /// How many RNR NAKs in a row are survived. Seven means any number.
    pub rnr_retry: u8,
    /// The wait that this QP's RNR NAKs ask for.
    pub min_rnr_timer: TimerCode,
    /// How many READ, atomic and FLUSH requests may be outstanding. Zero counts as one.
    pub max_rd_atomic: u8,
    /// Its receive requests come from a shared queue.
    pub shares_receives: bool,
}

impl Attributes {
    /// Returns the nominal ACK timeout, if there is one.
    #[inline]
    pub(crate) fn ack_timeout_duration(&self) -> Option<Duration> {
        let exponent = self.ack_timeout.clamp(MIN_ACK_TIMEOUT, 31);
        (self.ack_timeout != 0).then(|| Duration::from_nanos(4096 << exponent))
    }

    /// Returns the nominal ACK timeouts of all tries together, if there is a timeout. A requester
    /// takes twice as long to give up, and a responder takes its peer to have the same attributes.
    pub(crate) fn all_tries(&self) -> Option<Duration> {
        let tries = u64::from(self.retry_count) + 1;
        self.ack_timeout_duration().map(|timeout| timeout * tries)
    }

    /// Returns how long a responder holds packets beyond a gap, so that they are gone when the
    /// requester gives up. Even one that never retries gets time for a repair.
    pub(crate) fn gap_timeout(&self) -> Duration {
        let least = Self {
            retry_count: self.retry_count.max(1),
            ..*self
        };
        least
            .all_tries()
            .map_or(MAX_GAP_TIMEOUT, |all| all.min(MAX_GAP_TIMEOUT))
    }
}

/// The switches for everything that goes beyond the InfiniBand specification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// Hold packets that arrive out of order, and resend only what is missing.
    pub selective_repeat: bool,
    /// Send tail loss probes, which find a loss well before the ACK timeout.
    pub early_probes: bool,
    /// If RNR retries are endless, do not sit out the long wait that is the default.
    pub early_rnr_retries: bool,
    /// Adapt the window to the path. Otherwise it is `max_window`.
    pub congestion_control: bool,
    /// Answer ECN marks with CNPs, and slow down for CNPs.
    pub ecn: bool,
    /// Request a READ that exceeds the window in several parts.
    pub split_reads: bool,
    /// Space out READ responses after signs of congestion.
    pub pace_responses: bool,
    /// In a quick exchange, send each ACK behind the answer to its message.
    pub delay_acks: bool,
    /// Send nothing but READs while a READ is outstanding.
    pub fence_reads: bool,
    /// Refuse what hardware refuses: a datagram above the MTU, and more READ and atomic requests
    /// than the responder has room for.
    pub strict: bool,
    /// The most packets that a QP has outstanding, unless a single READ request asks for more.
    pub max_window: u32,
}

impl Config {
    /// For packets that cross a network.
    pub const NETWORK: Self = Self {
        selective_repeat: true,
        early_probes: true,
        early_rnr_retries: true,
        congestion_control: true,
        ecn: true,
        split_reads: true,
        pace_responses: true,
        delay_acks: true,
        fence_reads: false,
        strict: false,
        max_window: 4096,
    };

    /// The letter of the specification.
    pub const PLAIN: Self = Self {
        selective_repeat: false,
        early_probes: false,
        early_rnr_retries: false,
        congestion_control: false,
        ecn: false,
        split_reads: false,
        pace_responses: false,
        delay_acks: false,
        ..Self::NETWORK
    };

    /// For a path that loses nothing and takes no time. The responder then never has to hold
    /// requests behind a READ, which could be more than it has room for.
    pub const LOCAL: Self = Self {
        early_rnr_retries: true,
        fence_reads: true,
        ..Self::PLAIN
    };
}

/// A path MTU. The values are those of `enum ib_mtu`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mtu {
    /// 256 bytes.
    #[default]
    B256 = 1,
    /// 512 bytes.
    B512,
    /// 1024 bytes.
    B1024,
    /// 2048 bytes.
    B2048,
    /// 4096 bytes.
    B4096,
}

impl Mtu {
    /// Returns the MTU of exactly this many bytes.
    #[inline]
    pub fn from_bytes(bytes: u32) -> Option<Self> {
        [
            Self::B256,
            Self::B512,
            Self::B1024,
            Self::B2048,
            Self::B4096,
        ]
        .into_iter()
        .find(|mtu| mtu.bytes() == bytes)
    }

    /// Returns the payload of a full packet, in bytes.
    #[inline]
    pub const fn bytes(self) -> u32 {
        1 << self.shift()
    }

    /// Returns how many packets carry a message of `len` bytes.
    #[inline]
    pub const fn packets(self, len: u32) -> u32 {
        (len.saturating_sub(1) >> self.shift()) + 1
    }

    /// Returns the payload of `count` full packets.
    #[inline]
    pub(crate) const fn payload(self, count: u64) -> u64 {
        count << self.shift()
    }

    /// Returns the offset and length of the packets `from..to` of a message of `len` bytes.
    #[inline]
    pub(crate) fn slice(self, len: u32, from: u64, to: u64) -> (u32, u32) {
        let offset = |packet| self.payload(packet).min(len.into()) as u32;
        (offset(from), offset(to).saturating_sub(offset(from)))
    }

    #[inline]
    const fn shift(self) -> u32 {
        self as u32 + 7
    }
}

/// A set of remote access rights. The bits are those of `enum ib_access_flags`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access(pub u32);

impl Access {
    /// RDMA WRITE and ATOMIC WRITE.
    pub const WRITE: Self = Self(1 << 1);
    /// RDMA READ.
    pub const READ: Self = Self(1 << 2);
    /// Compare-and-swap and fetch-and-add.
    pub const ATOMIC: Self = Self(1 << 3);
    /// FLUSH to global visibility.
    pub const FLUSH_GLOBAL: Self = Self(1 << 8);
    /// FLUSH to persistence.
    pub const FLUSH_PERSISTENT: Self = Self(1 << 9);

    /// Returns the rights that a FLUSH with these placement types needs.
    #[inline]
    pub const fn for_flush(placement: u8) -> Self {
        Self(placement as u32 * Self::FLUSH_GLOBAL.0)
    }

    /// Whether every right in `other` is in the set.
    #[inline]
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

/// All that stays the same from one packet to the next.
#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) service: Service,
    pub(crate) qpn: Qpn,
    pub(crate) attributes: Attributes,
    pub(crate) config: Config,
}

impl Settings {
    /// Returns the header of a packet for the connected peer, with no flag set.
    #[inline]
    pub(crate) fn header(&self, op: Op, psn: Psn) -> Header {
        Header {
            service: self.service,
            op,
            dest: self.attributes.dest,
            psn,
            pkey: roce::DEFAULT_PKEY,
            solicited: false,
            ack_request: false,
        }
    }

    #[inline]
    pub(crate) fn is_reliable(&self) -> bool {
        self.service == Service::Rc
    }

    #[inline]
    pub(crate) fn qkey(&self) -> QKey {
        if self.qpn == Qpn::GSI {
            QKey::GSI
        } else {
            self.attributes.qkey
        }
    }
}
