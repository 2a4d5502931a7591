// SPDX-License-Identifier: GPL-2.0

//! What a program gets back.
//!
//! Every reply is a [`Bytes`] that starts as zeros, so no stale kernel memory can show in it.

use crate::ffi::{
    bindings,
    uapi::{
        structs,
        Bytes,
        OwnEvent, //
    }, //
};
use core::mem::MaybeUninit;
use kernel::prelude::*;

structs! {
    /// An event.
    Report = rdma_ucm_event_resp;
    /// The addresses, device and paths of an id.
    Route = rdma_ucm_query_route_resp;
    /// The addresses or GIDs, and the device of an id.
    Addresses = rdma_ucm_query_addr_resp;
    /// The attributes for a change of a QP's state.
    QpAttributes = ib_uverbs_qp_attr;
    /// What precedes a list of [`Path`](crate::ffi::uapi::Path)s.
    Paths = rdma_ucm_query_path_resp;
    /// What precedes a list of [`Service`]s.
    Services = rdma_ucm_query_ib_service_resp;
    /// An InfiniBand service record.
    Service = ib_user_service_rec;
}

/// An event that waits to be fetched. Most are only a type and a status, and need no more memory.
#[derive(Default)]
pub struct Notice {
    /// The kernel's name for what the event is about.
    pub number: u32,
    /// The program's name for it.
    pub tag: u64,
    event: u32,
    status: u32,
    /// The other fields, unless they are all zero.
    details: Option<KBox<Bytes<Report>>>,
}

impl Notice {
    #[inline]
    pub(super) fn new(event: u32, status: u32) -> Self {
        Self {
            event,
            status,
            ..Self::default()
        }
    }

    /// Makes the event that says that an id has a route.
    pub fn route_resolved() -> Self {
        Self::new(bindings::rdma_cm_event_type_RDMA_CM_EVENT_ROUTE_RESOLVED, 0)
    }

    /// Makes an event that a program asked for.
    pub fn own(event: OwnEvent, status: u32, argument: u64) -> Result<Self> {
        let mut notice = Self::new(event as u32, status);
        let [a, b, c, d, rest @ ..] = argument.to_ne_bytes();
        let words = [[a, b, c, d], rest].map(u32::from_ne_bytes);
        // SAFETY: Only an array of integers is set.
        unsafe { notice.add_details()?.fields() }.param.arg32 = words;
        Ok(notice)
    }

    /// Returns zeros, in which to set the fields that `self` lacks.
    pub(super) fn add_details(&mut self) -> Result<&mut Bytes<Report>> {
        Ok(self.details.insert(Bytes::boxed(GFP_KERNEL_ACCOUNT)?))
    }

    /// Builds the event as a program gets it in `place`, which saves a copy.
    #[inline]
    pub fn describe<'a>(&self, place: &'a mut MaybeUninit<Bytes<Report>>) -> &'a Bytes<Report> {
        let report = match &self.details {
            Some(details) => place.write(Bytes::clone(details)),
            None => place.write(Bytes::zeroed()),
        };
        // SAFETY: Only integers are set.
        let fields = unsafe { report.fields() };
        (fields.id, fields.uid) = (self.number, self.tag);
        (fields.event, fields.status) = (self.event, self.status);
        report
    }
}

impl Bytes<Paths> {
    /// Makes the header for an id that has `count` paths.
    #[inline]
    pub fn new(count: u32) -> Self {
        let mut header = Self::zeroed();
        // SAFETY: Only an integer is set.
        unsafe { header.fields() }.num_paths = count;
        header
    }
}

impl Bytes<Services> {
    /// Makes the header for an id that has `count` service records.
    #[inline]
    pub fn new(count: u32) -> Self {
        let mut header = Self::zeroed();
        // SAFETY: Only an integer is set.
        unsafe { header.fields() }.num_service_recs = count;
        header
    }
}
