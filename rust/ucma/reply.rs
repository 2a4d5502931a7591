// SPDX-License-Identifier: GPL-2.0

//! What a program gets back.
//!
//! Every reply is a [`Bytes`] that starts as zeros, so no stale kernel memory can show in it.

use crate::{
    bindings,
    uapi::{
        structs,
        Bytes,
        OwnEvent, //
    }, //
};

structs! {
    /// An event.
    Report = rdma_ucm_event_resp;
    /// The addresses, device and paths of an id.
    Route = rdma_ucm_query_route_resp;
    /// The addresses or GIDs, and the device of an id.
    Addresses = rdma_ucm_query_addr_resp;
    /// The attributes for a change of a QP's state.
    QpAttributes = ib_uverbs_qp_attr;
    /// What precedes a list of [`Path`](crate::uapi::Path)s.
    Paths = rdma_ucm_query_path_resp;
    /// What precedes a list of [`Service`]s.
    Services = rdma_ucm_query_ib_service_resp;
    /// An InfiniBand service record.
    Service = ib_user_service_rec;
}

impl Bytes<Report> {
    pub(crate) fn new(event: u32, status: u32) -> Self {
        let mut report = Self::zeroed();
        // SAFETY: Only integers are set.
        let fields = unsafe { report.fields() };
        fields.event = event;
        fields.status = status;
        report
    }

    /// Makes the event that says that an id has a route.
    pub fn route_resolved() -> Self {
        Self::new(bindings::rdma_cm_event_type_RDMA_CM_EVENT_ROUTE_RESOLVED, 0)
    }

    /// Makes an event that a program asked for.
    pub fn own(event: OwnEvent, status: u32, argument: u64) -> Self {
        let mut report = Self::new(event as u32, status);
        // SAFETY: Only an array of integers is set.
        unsafe { report.fields() }.param.arg32 = zerocopy::transmute!(argument);
        report
    }

    /// Says what the event is about: the kernel's name for it, and the program's.
    pub fn set_subject(&mut self, number: u32, tag: u64) {
        // SAFETY: Only integers are set.
        let fields = unsafe { self.fields() };
        fields.id = number;
        fields.uid = tag;
    }
}

impl Bytes<Paths> {
    /// Makes the header for an id that has `count` paths.
    pub fn new(count: u32) -> Self {
        let mut header = Self::zeroed();
        // SAFETY: Only an integer is set.
        unsafe { header.fields() }.num_paths = count;
        header
    }
}

impl Bytes<Services> {
    /// Makes the header for an id that has `count` service records.
    pub fn new(count: u32) -> Self {
        let mut header = Self::zeroed();
        // SAFETY: Only an integer is set.
        unsafe { header.fields() }.num_service_recs = count;
        header
    }
}
