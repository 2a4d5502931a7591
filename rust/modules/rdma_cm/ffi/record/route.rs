// SPDX-License-Identifier: GPL-2.0

//! The addresses, paths and service records that consumers read from an identifier.

use kernel::{
    prelude::*,
    sync::barrier::{
        smp_mb,
        Write, //
    }, //
};
use rdma::{
    Gid,
    PathRec, //
};

use super::{
    Locked,
    Record, //
};
use crate::ffi::{
    bindings,
    sa::Service,
    Address,
    Link, //
};

impl<S> Record<S> {
    /// The index of the network interface as it was a moment ago, or zero.
    pub fn interface(&self) -> c_int {
        // SAFETY: The field is part of the record. It may change, so it is read once.
        unsafe { field!(self, id.route.addr.dev_addr.bound_dev_if).read_volatile() }
    }

    /// The GIDs of the local and the remote end, or zeros. Works in any context.
    pub fn gids(&self) -> (Gid, Gid) {
        let (mut source, mut destination) = (Gid::default().to_raw(), Gid::default().to_raw());
        if let Some(port) = self.port() {
            // SAFETY: The functions copy plain bytes from within the record.
            unsafe {
                let address = field!(self, id.route.addr);
                if port.is_roce() {
                    bindings::cma_ip2gid(&raw mut (*address).src_addr, &mut source);
                    bindings::cma_ip2gid(&raw mut (*address).dst_addr, &mut destination);
                } else {
                    bindings::rdma_addr_get_sgid(&raw mut (*address).dev_addr, &mut source);
                    bindings::rdma_addr_get_dgid(&raw mut (*address).dev_addr, &mut destination);
                }
            }
        }
        (Gid::from_raw(&source), Gid::from_raw(&destination))
    }
}

/// Points `field`, which must be null, to a copy of `items` that `kfree` can release.
///
/// # Safety
///
/// `field` must be writable.
unsafe fn publish<T: Copy>(field: *mut *mut T, items: &[T]) -> Result {
    let mut copy = KVec::with_capacity(items.len(), GFP_KERNEL_ACCOUNT)?;
    copy.extend_from_slice(items, GFP_KERNEL_ACCOUNT)?;
    if !copy.is_empty() {
        smp_mb(Write);
        // SAFETY: The caller vouches for the field.
        unsafe { field.write_volatile(copy.into_raw_parts().0) };
    }
    Ok(())
}

/// Stores `path` in the record that `field` points to, allocating one if need be.
///
/// # Safety
///
/// `field` must be one of the path pointers of a locked record.
unsafe fn store_path(field: *mut *mut bindings::sa_path_rec, path: &PathRec) -> Result {
    // SAFETY: The field is writable, and null or the owner of at least one record.
    unsafe {
        if (*field).is_null() {
            return publish(field, core::slice::from_ref(path.as_raw()));
        }
        **field = *path.as_raw();
    }
    Ok(())
}

impl<S> Locked<'_, S> {
    /// The local address, once there is one.
    pub fn source(&self) -> Option<Address> {
        // SAFETY: The lock is held.
        Address::from_storage(unsafe { &*field!(self.record, id.route.addr.src_addr) })
    }

    /// Sets the local address.
    pub fn set_source(&mut self, address: Address) {
        // SAFETY: The lock is held.
        unsafe { address.store(field!(self.record, id.route.addr.src_addr)) };
    }

    /// The peer's address, once there is one.
    pub fn destination(&self) -> Option<Address> {
        // SAFETY: The lock is held.
        Address::from_storage(unsafe { &*field!(self.record, id.route.addr.dst_addr) })
    }

    /// Sets the peer's address.
    pub fn set_destination(&mut self, address: Address) {
        // SAFETY: The lock is held.
        unsafe { address.store(field!(self.record, id.route.addr.dst_addr)) };
    }

    /// The link-layer addresses.
    pub fn link(&self) -> Link {
        // SAFETY: The lock is held.
        Link::from_raw(unsafe { *field!(self.record, id.route.addr.dev_addr) })
    }

    /// Sets the link-layer addresses.
    pub fn set_link(&mut self, link: &Link) {
        // SAFETY: The lock is held. The fields that own references are left alone.
        unsafe {
            let raw = field!(self.record, id.route.addr.dev_addr);
            (*raw).src_dev_addr = link.0.src_dev_addr;
            (*raw).dst_dev_addr = link.0.dst_dev_addr;
            (*raw).broadcast = link.0.broadcast;
            (*raw).dev_type = link.0.dev_type;
            (*raw).network = link.0.network;
            (*raw).hoplimit = link.0.hoplimit;
            (&raw mut (*raw).bound_dev_if).write_volatile(link.0.bound_dev_if);
        }
    }

    /// The primary path, with any change that the consumer has made to it.
    pub fn path(&self) -> Option<PathRec> {
        // SAFETY: The lock is held, and the field is null or points to a path record.
        unsafe { PathRec::from_raw(*field!(self.record, id.route.path_rec)) }.copied()
    }

    /// Sets the primary path.
    pub fn set_path(&mut self, path: &PathRec) {
        // SAFETY: The lock is held. The field is null and the extension unused, or it points
        // to at least one record.
        unsafe {
            let field = field!(self.record, id.route.path_rec);
            let place = match *field {
                place if place.is_null() => self.record.extension.path.get(),
                place => place,
            };
            place.write(*path.as_raw());
            smp_mb(Write);
            field.write_volatile(place);
        }
        self.count_paths(1);
    }

    /// Sets the primary and the alternate path of an identifier that has none yet.
    pub fn set_path_pair(&mut self, primary: &PathRec, alternate: &PathRec) -> Result {
        if self.path().is_some() {
            return Err(EEXIST);
        }
        let pair = [*primary.as_raw(), *alternate.as_raw()];
        // SAFETY: The lock is held, and the field is null.
        unsafe { publish(field!(self.record, id.route.path_rec), &pair) }?;
        self.count_paths(2);
        Ok(())
    }

    fn count_paths(&mut self, count: c_int) {
        // Consumers read the count first, and then as many records.
        smp_mb(Write);
        // SAFETY: The lock is held.
        unsafe { field!(self.record, id.route.num_pri_alt_paths).write_volatile(count) };
    }

    /// The paths that data takes towards and away from this end, if they differ from the primary.
    pub fn data_paths(&self) -> (Option<PathRec>, Option<PathRec>) {
        // SAFETY: The lock is held, and each field is null or points to a path record.
        unsafe {
            (
                PathRec::from_raw(*field!(self.record, id.route.path_rec_inbound)).copied(),
                PathRec::from_raw(*field!(self.record, id.route.path_rec_outbound)).copied(),
            )
        }
    }

    /// Sets the path that data takes towards this end.
    pub fn set_inbound_path(&mut self, path: &PathRec) -> Result {
        // SAFETY: The lock is held.
        unsafe { store_path(field!(self.record, id.route.path_rec_inbound), path) }
    }

    /// Sets the path that data takes away from this end.
    pub fn set_outbound_path(&mut self, path: &PathRec) -> Result {
        // SAFETY: The lock is held.
        unsafe { store_path(field!(self.record, id.route.path_rec_outbound), path) }
    }

    /// Sets the service records, which can be done once.
    pub fn set_services(&mut self, services: &[Service]) -> Result {
        let count = u32::try_from(services.len())?;
        // SAFETY: The lock is held. `Service` is transparent, and the field is null when it is set.
        unsafe {
            let records = field!(self.record, id.route.service_recs);
            if !(*records).is_null() {
                return Err(EALREADY);
            }
            publish(records.cast(), services)?;
            smp_mb(Write);
            field!(self.record, id.route.num_service_recs).write_volatile(count);
        }
        Ok(())
    }
}
