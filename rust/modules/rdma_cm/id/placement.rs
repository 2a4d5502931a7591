// SPDX-License-Identifier: GPL-2.0

//! Choosing the RDMA port that an identifier uses.

use core::net::{
    IpAddr,
    SocketAddr,
    SocketAddrV6, //
};

use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    }, //
};
use rdma::{
    Gid,
    GidEntry,
    GidType,
    Port,
    PortSpace, //
};

use super::{
    CmaId,
    Locked, //
};
use crate::{
    adapter::{
        Adapter,
        Attachment,
        Defaults, //
    },
    ffi::{
        port::{
            self,
            NodeFilter, //
        },
        Address,
        Family,
        IbAddress,
        Link, //
    }, //
};

/// A port that has been chosen, but that the consumer cannot see yet.
pub(super) struct Placement {
    source: Option<ARef<GidEntry>>,
    attachment: Attachment<CmaId>,
}

impl Placement {
    pub(super) fn apply(self, state: &mut Locked<'_>) {
        let Self { source, attachment } = self;
        state.attach(attachment.adapter().device(), attachment.port, source);
        state.attachment = Some(attachment);
    }
}

/// How an identifier that is not bound to a device reaches its own host.
pub(super) enum Loopback {
    /// Both ends use this address of a RoCE port.
    Through(SocketAddr),
    /// Other links loop a port's own GID back.
    At(Placement, Link),
}

impl CmaId {
    fn placement(
        self: &Arc<Self>,
        adapter: &Arc<Adapter<CmaId>>,
        port: Port<'_>,
        source: Option<ARef<GidEntry>>,
    ) -> Result<Placement> {
        let attachment = Attachment::new(adapter, port.number(), self)?;
        Ok(Placement { source, attachment })
    }

    pub(super) fn may_use(&self, nodes: NodeFilter, adapter: &Adapter<CmaId>) -> bool {
        nodes.admits(adapter.device()) && port::is_visible(adapter.device(), self.namespace())
    }

    /// Returns the first result that `probe` has for a port that the identifier may use.
    pub(super) fn search<T>(
        &self,
        nodes: NodeFilter,
        mut probe: impl FnMut(&Arc<Adapter<CmaId>>, Port<'_>, &Defaults) -> Option<Result<T>>,
    ) -> Result<T> {
        let found = self.manager.registry.find(|adapter| {
            let mut ports = adapter.ports().filter(|_| self.may_use(nodes, adapter));
            ports.find_map(|(port, defaults)| probe(adapter, port, defaults))
        });
        found.unwrap_or(Err(ENODEV))
    }

    /// Finds the port that `link` starts at.
    pub(super) fn place(
        self: &Arc<Self>,
        nodes: NodeFilter,
        link: &Link,
        source: &Address,
    ) -> Result<Placement> {
        self.check_link(link)?;
        let placement = self.search(nodes, |adapter, port, defaults| {
            let entry = self.source_entry(port, defaults, link, source)?;
            if port.device().is_software_roce()
                && !port::is_nearest(port, &*entry.net_device().ok()?)
            {
                return None;
            }
            Some(self.placement(adapter, port, Some(entry)))
        });
        placement.map_err(|error| match error {
            ENODEV => self.no_port(nodes, link, source),
            error => error,
        })
    }

    /// Finds a RoCE port on the loopback device that has the loopback address `source`.
    pub(super) fn place_on_loopback(
        self: &Arc<Self>,
        nodes: NodeFilter,
        source: &Address,
    ) -> Result<Option<(Link, Placement)>> {
        let link = match source {
            Address::Ip(ip) if source.is_loopback() => self.own_link(*ip),
            _ => None,
        };
        let Some(link) = link.filter(|link| self.suits(link)) else {
            return Ok(None);
        };
        let placement = self.search(nodes, |adapter, port, defaults| {
            let entry = self.source_entry(port, defaults, &link, source);
            let entry = entry.filter(|_| port.is_roce())?;
            Some(self.placement(adapter, port, Some(entry)))
        });
        match placement {
            Err(ENODEV) => Ok(None),
            placement => Ok(Some((link, placement?))),
        }
    }

    /// Checks that `link` starts at the port with this `number`.
    pub(super) fn place_at(
        self: &Arc<Self>,
        adapter: &Arc<Adapter<CmaId>>,
        number: u32,
        link: &Link,
        source: &Address,
    ) -> Result<Placement> {
        self.check_link(link)?;
        let (port, defaults) = adapter.port(number)?;
        let entry = self
            .source_entry(port, defaults, link, source)
            .ok_or(ENODEV)?;
        self.placement(adapter, port, Some(entry))
    }

    fn suits(&self, link: &Link) -> bool {
        link.is_infiniband() || self.record.port_space() != Some(PortSpace::Ipoib)
    }

    fn check_link(&self, link: &Link) -> Result {
        if !self.suits(link) {
            return Err(self.invalid(fmt!("RDMA_PS_IPOIB needs an address on InfiniBand")));
        }
        Ok(())
    }

    /// The entry of a port's GID table that `link` starts at.
    fn source_entry(
        &self,
        port: Port<'_>,
        defaults: &Defaults,
        link: &Link,
        source: &Address,
    ) -> Option<ARef<GidEntry>> {
        // Software RoCE runs on whatever carries IP.
        let any_link = port.device().is_software_roce();
        if link.is_infiniband() != port.is_ib() && !any_link {
            return None;
        }
        if port.is_ib() {
            return port::find_gid(port, link.source_gid(), GidType::Ib, None).ok();
        }
        let device = link.device(self.namespace()).ok()?;
        if port.is_iwarp() {
            // An iWARP port has one GID, which also serves the VLANs of its device.
            let entry = port.gid_entry(0).ok()?;
            let own = entry.net_device().ok()?;
            let is_on = |vlan: &net::Device, parent| vlan.vlan_parent().as_deref() == Some(parent);
            let related = *own == *device || is_on(&device, &*own) || is_on(&own, &*device);
            return (related && own.is_in(self.namespace())).then_some(entry);
        }
        if link.is_ethernet() || any_link {
            return port::find_gid(port, source.gid(), defaults.gid_type(), Some(&device)).ok();
        }
        None
    }

    /// Finds a port that has the GID of `peer`, or failing that, one in its subnet.
    pub(super) fn place_near(
        self: &Arc<Self>,
        nodes: NodeFilter,
        peer: &IbAddress,
    ) -> Result<(Placement, Gid)> {
        let with_gid = |wanted: &dyn Fn(Port<'_>, Gid) -> bool| {
            self.search(nodes, |adapter, port, _| {
                if !port.has_af_ib() || port.find_pkey(peer.pkey).is_err() {
                    return None;
                }
                let gid = gid_entries(port)
                    .map(|entry| entry.gid())
                    .find(|&gid| wanted(port, gid))?;
                Some(
                    self.placement(adapter, port, None)
                        .map(|placement| (placement, gid)),
                )
            })
        };
        with_gid(&|_, gid| gid == peer.gid).or_else(|_| {
            with_gid(&|port, gid| {
                port.is_active() && gid.subnet_prefix() == peer.gid.subnet_prefix()
            })
        })
    }

    /// Finds a way to this host: through a port on the loopback device, else the first active port
    /// that has one, else the first port.
    pub(super) fn find_loopback(
        self: &Arc<Self>,
        nodes: NodeFilter,
        family: Family,
    ) -> Result<Loopback> {
        if let host @ Address::Ip(ip) = Address::unspecified(family).on_loopback() {
            if self.place_on_loopback(nodes, &host)?.is_some() {
                return Ok(Loopback::Through(ip));
            }
        }
        let among = |eligible: fn(Port<'_>) -> bool| {
            self.search(nodes, |adapter, port, _| match family {
                _ if !eligible(port) => None,
                Family::Ib => port.has_ib_cm().then(|| self.loop_at(adapter, port)),
                _ if port.is_roce() => self
                    .own_address(port, family)
                    .map(Loopback::Through)
                    .map(Ok),
                _ => Some(self.loop_at(adapter, port)),
            })
        };
        among(|port| port.is_active()).or_else(|_| among(|_| true))
    }

    fn loop_at(
        self: &Arc<Self>,
        adapter: &Arc<Adapter<CmaId>>,
        port: Port<'_>,
    ) -> Result<Loopback> {
        let gid = port.gid(0)?;
        let link = if port.is_ib() {
            Link::of_ib_port(gid, port.pkey(0)?)
        } else {
            // iWARP has no partitions.
            Link::of_ethernet_port(gid, port.pkey(0).unwrap_or(u16::MAX))
        };
        Ok(Loopback::At(self.placement(adapter, port, None)?, link))
    }

    /// An address that a RoCE port has in the identifier's namespace; link-local only if need be.
    fn own_address(&self, port: Port<'_>, family: Family) -> Option<SocketAddr> {
        let mut link_local = None;
        for entry in gid_entries(port) {
            let Some(address) = self.address_of_gid(&entry) else {
                continue;
            };
            match Address::Ip(address) {
                found if found.family() != family || found.is_wildcard() => (),
                found if found.link_scope().is_none() => return Some(address),
                _ => link_local = link_local.or(Some(address)),
            }
        }
        link_local
    }

    fn address_of_gid(&self, entry: &GidEntry) -> Option<SocketAddr> {
        let device = entry.net_device().ok()?;
        let address = match entry.gid().to_ip() {
            IpAddr::V6(ip) if ip.is_unicast_link_local() => {
                SocketAddrV6::new(ip, 0, 0, device.index().try_into().ok()?).into()
            }
            ip => (ip, 0).into(),
        };
        // A port has a link-local GID whether or not its device has that address.
        let assigned = || Link::of_local_address(self.namespace(), address, 0).is_ok();
        (device.is_in(self.namespace()) && device.is_up() && assigned()).then_some(address)
    }
}

fn gid_entries(port: Port<'_>) -> impl Iterator<Item = ARef<GidEntry>> + '_ {
    (0..port.gid_table_len()).filter_map(move |index| port.gid_entry(index).ok())
}
