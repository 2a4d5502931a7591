// SPDX-License-Identifier: GPL-2.0

//! The header that puts IP addresses into the private data of a REQ or SIDR_REQ.
//!
//! It is defined in annex A11 of the InfiniBand specification, the RDMA IP CM service. Its fields
//! are a version, the IP version in the upper half of a byte, the source port, and the source and
//! destination addresses.

use core::net::{
    IpAddr,
    Ipv4Addr,
    SocketAddr, //
};

use kernel::prelude::*;

use crate::ffi::Address;

const VERSION: u8 = 0;

/// Takes a field of `N` bytes from the front of `data`.
fn take<const N: usize>(data: &mut &[u8]) -> Result<[u8; N]> {
    let (field, rest) = data.split_first_chunk().ok_or(EINVAL)?;
    *data = rest;
    Ok(*field)
}

/// An IPv4 address is in the last four bytes.
fn encode(ip: IpAddr) -> [u8; 16] {
    match ip {
        IpAddr::V4(ip) => ip.to_ipv6_compatible().octets(),
        IpAddr::V6(ip) => ip.octets(),
    }
}

/// The content of a header, from the view of the listener.
pub(crate) struct Addresses<'a> {
    pub(crate) local: SocketAddr,
    pub(crate) peer: SocketAddr,
    /// What follows the header.
    pub(crate) private_data: &'a [u8],
}

impl<'a> Addresses<'a> {
    /// Parses the private data of a request to `port`. One from `AF_IB` may have no addresses.
    pub(crate) fn parse(mut data: &'a [u8], port: u16) -> Result<Option<Self>> {
        let [version, ip_version] = take(&mut data)?;
        let source_port = u16::from_be_bytes(take(&mut data)?);
        let (source, destination) = (take(&mut data)?, take(&mut data)?);
        if version != VERSION {
            return Err(EINVAL);
        }
        let decode: fn([u8; 16]) -> IpAddr = match ip_version >> 4 {
            4 => |[.., a, b, c, d]| Ipv4Addr::new(a, b, c, d).into(),
            6 => IpAddr::from,
            _ => return Ok(None),
        };
        Ok(Some(Self {
            local: (decode(destination), port).into(),
            peer: (decode(source), source_port).into(),
            private_data: data,
        }))
    }
}

/// Why there can be no [`RequestData`].
pub(crate) enum Unfit {
    /// The header cannot name a peer that has only a GID.
    Families,
    /// The consumer's data are longer than this.
    Data { room: usize },
}

/// The private data of an outgoing request that has room for `N` bytes.
pub(crate) struct RequestData<const N: usize> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> RequestData<N> {
    /// Puts a header in front of the consumer's `data`, unless the source is `AF_IB`.
    pub(crate) fn new(source: Address, destination: Address, data: &[u8]) -> Result<Self, Unfit> {
        let mut this = Self {
            bytes: [0; N],
            len: 0,
        };
        match (source, destination) {
            (Address::Ip(source), Address::Ip(destination)) => {
                let ip_version = if source.is_ipv4() { 4 } else { 6 };
                this.append(&[VERSION, ip_version << 4])?;
                this.append(&source.port().to_be_bytes())?;
                this.append(&encode(source.ip()))?;
                this.append(&encode(destination.ip()))?;
            }
            (Address::Ip(_), Address::Ib(_)) => return Err(Unfit::Families),
            (Address::Ib(_), _) => (),
        }
        this.append(data)?;
        // A listener takes the first byte for a version even when there is no header.
        if let Some(first) = this.bytes.first_mut() {
            *first = VERSION;
        }
        Ok(this)
    }

    fn append(&mut self, data: &[u8]) -> Result<(), Unfit> {
        let end = self.len + data.len();
        self.bytes
            .get_mut(self.len..end)
            .ok_or(Unfit::Data { room: N - self.len })?
            .copy_from_slice(data);
        self.len = end;
        Ok(())
    }

    pub(crate) fn as_slice(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or_default()
    }
}
