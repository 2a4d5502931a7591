// SPDX-License-Identifier: GPL-2.0

//! Joining and leaving multicast groups.

use core::net::{
    IpAddr,
    Ipv6Addr, //
};

use kernel::{
    prelude::*,
    rbtree::RBTreeNodeReservation,
    sync::Arc, //
};
use net::igmp::WeakMembership;
use rdma::{
    AhAttr,
    Gid,
    GidType,
    PortSpace, //
};

use super::{
    bind,
    tasks::Task,
    CmaId,
    Locked,
    Phase, //
};
use crate::{
    ffi::{
        self,
        event::GroupContext,
        sa::multicast::{
            Member,
            Membership,
            SEND_ONLY, //
        },
        Address,
        Event,
        EventKind,
        Link, //
    },
    groups::{
        Group,
        GroupName,
        Join,
        Joiner,
        Reporter,
        Serial, //
    }, //
};

/// The queue pair number that all groups have.
const MULTICAST_QPN: u32 = (1 << 24) - 1;

/// The hop limit of a group that routers can forward.
const ROUTED_HOP_LIMIT: u8 = 64;

/// The GID of a group on Ethernet.
fn roce_gid(address: &Address, kind: GidType) -> Gid {
    let mut gid = address.gid();
    if address.is_wildcard() {
        gid = Gid::default();
    } else if kind != GidType::RoceV2 && gid.to_ip().is_ipv4() {
        // RoCEv1 has no IPv4 header to tell that this is a group.
        [gid.0[0], gid.0[1]] = [0xff, 0x0e];
    }
    gid
}

/// The GID of a group on InfiniBand. An IP group is mapped as in RFC 4391, and kept apart from
/// those of IP over InfiniBand unless it is to be `shared`.
fn infiniband_gid(address: &Address, link: &Link, shared: bool) -> Gid {
    let assigned = |ip: Ipv6Addr| ip.segments()[0] & 0xfff0 == 0xff10 && ip.segments()[1] == 0xa01b;
    let (signature, group) = match address {
        // The administrator picks a GID for a group that has none.
        _ if address.is_wildcard() => return Gid::default(),
        Address::Ib(address) => return address.gid,
        Address::Ip(address) => match address.ip() {
            IpAddr::V6(ip) if assigned(ip) => return Gid(ip.octets()),
            IpAddr::V6(ip) => (0x60, ip.to_bits() & ((1 << 80) - 1)),
            IpAddr::V4(ip) => (0x40, (ip.to_bits() & ((1 << 28) - 1)).into()),
        },
    };
    let scope = link.broadcast_gid().0[1] & 0x0f;
    let prefix = u32::from_be_bytes([
        0xff,
        0x10 | scope,
        signature,
        if shared { 0x1b } else { 0x01 },
    ]);
    Gid((u128::from(prefix) << 96 | u128::from(link.pkey()) << 80 | group).to_be_bytes())
}

impl Joiner for CmaId {
    fn joined(this: &Arc<Self>, group: Serial, result: Result<Member>) {
        this.report_group(group, result);
    }
}

impl CmaId {
    pub(crate) fn join(
        self: &Arc<Self>,
        name: GroupName,
        join_state: u8,
        context: GroupContext,
    ) -> Result {
        let node = RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT)?;
        let port = self.port()?;
        // Joining on Ethernet takes the RTNL, and so does undoing it, so the lock comes after.
        let mut roce = None;
        if port.is_roce() {
            roce = Some(self.join_roce(&name.address, join_state)?);
        }
        let mut state = self.record.lock();
        self.check_may_join(&state)?;
        let serial = state.callers.groups.new_serial();
        let join = match roce.take() {
            Some(join) => {
                self.schedule(Task::ReportGroups);
                join
            }
            None if port.has_sa() => self
                .join_ib(&state, &name.address, join_state, serial)
                .map_err(|error| self.failed_query(error, "group"))?,
            None => return Err(self.fail(ENOSYS, fmt!("the device has no multicast"))),
        };
        let group = Group {
            name,
            context,
            join,
        };
        state.callers.groups.insert(node.into_node(serial, group));
        Ok(())
    }

    /// Groups are for the datagram queue pairs of user programs.
    fn check_may_join(&self, state: &Locked<'_>) -> Result {
        match state.phase {
            Phase::Bound | Phase::AddressResolved if self.is_datagram() && !state.has_qp() => {
                Ok(())
            }
            Phase::Bound | Phase::AddressResolved => {
                Err(self.invalid(fmt!("a join needs a UD id without a kernel QP")))
            }
            _ => Err(self.wrong_phase(state, "a join", "is bound or has resolved its address")),
        }
    }

    fn join_roce(&self, address: &Address, join_state: u8) -> Result<Join<Self>> {
        let state = self.record.lock();
        self.check_may_join(&state)?;
        if address.is_unspecified() {
            return Err(self.invalid(fmt!("on RoCE, addr must name a group")));
        }
        let kind = state.attachment()?.gid_type;
        let (source, link) = (bind::source(&state)?, state.link());
        drop(state);

        let device = self.interface(&link)?;
        let mtu = ffi::port::roce_mtu(device.mtu()).ok_or_else(|| self.too_narrow(&device))?;
        let (hop_limit, announced) = match (kind, address) {
            (GidType::RoceV2, Address::Ip(core::net::SocketAddr::V4(group))) => (
                ROUTED_HOP_LIMIT,
                (join_state != SEND_ONLY).then_some(*group.ip()),
            ),
            (GidType::RoceV2, _) => {
                return Err(self.fail(EOPNOTSUPP, fmt!("on RoCEv2, a group must be IPv4")))
            }
            _ => (1, None),
        };
        let announce = |group| WeakMembership::join(self.namespace(), link.interface(), group);
        let refused = |error| self.fail(error, fmt!("the IP stack cannot join {address}"));
        Ok(Join::Roce {
            member: Member::for_roce(roce_gid(address, kind), source.gid(), mtu, hop_limit),
            _igmp: announced.map(announce).transpose().map_err(refused)?,
        })
    }

    /// A new group gets the properties of the link's broadcast group.
    fn join_ib(
        self: &Arc<Self>,
        state: &Locked<'_>,
        address: &Address,
        join_state: u8,
        group: Serial,
    ) -> Result<Join<Self>> {
        let (port, link, space) = (self.port()?, state.link(), self.record.port_space());
        let member = Member::cached(port, link.broadcast_gid())?.derive(
            infiniband_gid(address, &link, space != Some(PortSpace::Udp)),
            link.source_gid(),
            link.pkey(),
            self.qkey(state)?,
            join_state,
        );
        let exact = space == Some(PortSpace::Ipoib);
        let reporter = Reporter {
            id: self.clone(),
            group,
        };
        Ok(Join::Ib {
            _membership: Membership::join(&self.manager.sa, port, member, exact, reporter)?,
        })
    }

    /// Leaves a group. Afterwards no event names it, so the consumer may free its context.
    pub(crate) fn leave(&self, name: &GroupName) {
        let handler = self.record.lock_handler();
        let group = self.record.lock().callers.groups.remove(name);
        drop(handler);
        drop(group);
    }

    pub(super) fn report_groups(self: &Arc<Self>) {
        let next = || self.record.lock().callers.groups.next_unreported();
        while let Some((group, member)) = next() {
            self.report_group(group, Ok(member));
        }
    }

    fn report_group(self: &Arc<Self>, group: Serial, result: Result<Member>) {
        let route = &mut None;
        self.report(move |state| {
            let context = state.callers.groups.context(group)?;
            let result = result.map_err(|error| self.failed_query(error, "group"));
            let event = match result.and_then(|member| self.route_to_group(state, member)) {
                Ok((found, qkey)) => Event::new(EventKind::MulticastJoin).with_destination(
                    Option::insert(route, found),
                    MULTICAST_QPN,
                    qkey,
                ),
                Err(error) => Event::failed(EventKind::MulticastError, error),
            };
            Some(event.with_group(context))
        });
    }

    fn route_to_group(&self, state: &Locked<'_>, member: Member) -> Result<(AhAttr, u32)> {
        let port = self.port()?;
        if !port.is_roce() {
            self.agree_on_qkey(state, member.qkey())?;
        }
        let device = state.link().device(self.namespace()).ok();
        let kind = state.attachment()?.gid_type;
        Ok((
            member.route(port, device.as_deref(), kind)?,
            self.qkey(state)?,
        ))
    }
}
