// SPDX-License-Identifier: GPL-2.0

//! Saying why a call or a connection has failed, where that takes more than a line.

use kernel::{
    fmt::Arguments,
    prelude::*, //
};

use super::{
    CmaId,
    Locked,
    Phase, //
};
use crate::ffi::{
    ib::{
        self,
        RejectReason, //
    },
    port::{
        self,
        NodeFilter, //
    },
    Address,
    Link, //
};

impl Phase {
    fn describe(&self) -> &'static str {
        match self {
            Self::Idle => "is new",
            Self::Bound => "is bound",
            Self::Listening => "listens",
            Self::ResolvingAddress(_) => "still waits for ADDR_RESOLVED",
            Self::AddressResolved => "has resolved its address",
            Self::ResolvingService(_) => "still waits for ADDRINFO_RESOLVED",
            Self::ServiceResolved => "has resolved a service",
            Self::ResolvingRoute(_) => "still waits for ROUTE_RESOLVED",
            Self::RouteResolved => "has resolved its route",
            Self::Connection => "has been used for a connection",
            Self::Disconnected => "is disconnected",
            Self::DeviceRemoved => "has lost its device",
            Self::Destroyed => "is destroyed",
        }
    }
}

const NO_LISTENER: &str = "nothing listens on that port of the peer";
const DECLINED: &str = "the peer's program has rejected the request, or its listener on that port \
                        is for another address, namespace or QP type";

impl CmaId {
    /// Says why the identifier fails with `error`, and returns that.
    pub(crate) fn fail(&self, error: Error, reason: Arguments<'_>) -> Error {
        self.record.fail(error, reason)
    }

    /// Says which argument has broken which rule, and returns `EINVAL`.
    pub(crate) fn invalid(&self, reason: Arguments<'_>) -> Error {
        self.fail(EINVAL, reason)
    }

    /// Refuses a `call` that needs an identifier which `is` something else.
    #[cold]
    pub(super) fn wrong_phase(&self, state: &Locked<'_>, call: &str, is: &str) -> Error {
        let actual = state.phase.describe();
        self.invalid(fmt!("{call} needs an id that {is}, but this one {actual}"))
    }

    /// Says why a message cannot have `data`, in which it has `room` for so many bytes.
    #[cold]
    pub(super) fn too_much_data(&self, data: &[u8], room: usize) -> Error {
        let len = data.len();
        self.invalid(fmt!("private_data_len is {len}, but the limit is {room}"))
    }

    /// Says why a REQ or SIDR_REQ could not be sent.
    #[cold]
    pub(super) fn cannot_request(&self, error: Error) -> Error {
        let rule = "its path must still start at a GID of the device, and have a route";
        self.fail(error, fmt!("the request cannot be sent: {rule}"))
    }

    /// Says why an answer to the peer, with `room` for private data, could not be sent.
    #[cold]
    pub(super) fn cannot_answer(&self, error: Error, data: &[u8], room: usize) -> Error {
        let reason = match error {
            EINVAL if data.len() > room => return self.too_much_data(data, room),
            EINVAL => "nothing waits for this answer: it has been given, or the peer has given up",
            _ => "the answer to the peer cannot be sent",
        };
        self.fail(error, fmt!("{reason}"))
    }

    #[cold]
    pub(super) fn too_narrow(&self, interface: &net::Device) -> Error {
        let (name, mtu) = (interface.name(), interface.mtu());
        self.invalid(fmt!(
            "the MTU of {name} is {mtu}, which is too small for RoCE"
        ))
    }

    /// Says why the IP stack has found no way to the peer.
    #[cold]
    pub(super) fn failed_lookup(&self, error: Error) -> Error {
        let reason = match error {
            ENOMEM => return error,
            ETIMEDOUT => "the next hop to the peer has not answered ARP or neighbour discovery",
            _ => "there is no route to the peer",
        };
        self.fail(error, fmt!("{reason}"))
    }

    /// Says that a query for a path, a service or a group has failed.
    #[cold]
    pub(super) fn failed_query(&self, error: Error, subject: &str) -> Error {
        self.fail(
            error,
            fmt!("the subnet administrator gives no such {subject}"),
        )
    }

    /// Says why no port has been found for the local address `source` on `link`.
    #[cold]
    pub(super) fn no_port(&self, nodes: NodeFilter, link: &Link, source: &Address) -> Error {
        let Ok(interface) = link.device(self.namespace()) else {
            return self.fail(ENODEV, fmt!("no InfiniBand port has the GID {source}"));
        };
        let serves = self.search(nodes, |_, port, _| {
            port::is_beneath(port, &interface).then_some(Ok(()))
        });
        let name = interface.name();
        match serves {
            Ok(()) => self.fail(
                ENODEV,
                fmt!("the RDMA device of {name} has no GID for {source}"),
            ),
            Err(_) => self.fail(
                ENODEV,
                fmt!("{name}, which has {source}, has no RDMA device"),
            ),
        }
    }

    /// Says what has gone wrong, if `message` ends an attempt to connect or to disconnect.
    pub(super) fn explain_message(&self, state: &Locked<'_>, message: &ib::Event<'_>) {
        let (error, reason) = match *message {
            // Only the active side has a port of its own.
            ib::Event::Unanswered if state.claim.is_some() => {
                (ETIMEDOUT, "the peer has not answered the request in time")
            }
            ib::Event::Unanswered => (ETIMEDOUT, "the peer has not confirmed the accept in time"),
            ib::Event::Disconnected(Err(error)) => {
                (error, "the peer has not confirmed the disconnect in time")
            }
            ib::Event::SidrRejected { status, .. } if status == ib::SIDR_UNSUPPORTED => {
                (ECONNREFUSED, NO_LISTENER)
            }
            ib::Event::SidrRejected { .. } => (ECONNREFUSED, DECLINED),
            ib::Event::Rejected { reason, .. } => match reason {
                RejectReason::NO_LISTENER => (ECONNREFUSED, NO_LISTENER),
                RejectReason::CONSUMER if state.claim.is_some() => (ECONNREFUSED, DECLINED),
                RejectReason::CONSUMER => (ECONNREFUSED, "the peer's program has backed out"),
                _ => {
                    let reason = reason.describe();
                    self.fail(ECONNREFUSED, fmt!("the peer has sent a REJ: {reason}"));
                    return;
                }
            },
            _ => return,
        };
        self.fail(error, fmt!("{reason}"));
    }
}
