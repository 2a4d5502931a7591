// SPDX-License-Identifier: GPL-2.0

//! The events of an id.

use crate::ffi::{
    bindings,
    reply::{
        Notice,
        Report, //
    },
    uapi::Bytes, //
};
use core::ptr;
use kernel::prelude::*;

/// What a consumer must know to deliver an event.
#[derive(Clone, Copy)]
pub enum Kind {
    /// The outcome of the join that was given this token.
    Multicast(u32),
    /// A change in the network. These are the only events that can come without end.
    Network,
    /// The outcome of a command, or a step in the life of a connection.
    Progress,
}

/// An event, during its callback.
///
/// # Invariants
///
/// `raw` is an event of an id on `device`, as rdma_cm reports it. `device` is null or valid.
pub struct Event<'a> {
    raw: &'a bindings::rdma_cm_event,
    device: *mut bindings::ib_device,
    datagram: bool,
}

impl<'a> Event<'a> {
    /// # Safety
    ///
    /// The type invariant holds for `'a`.
    pub(super) unsafe fn new(
        raw: &'a bindings::rdma_cm_event,
        device: *mut bindings::ib_device,
        datagram: bool,
    ) -> Self {
        Self {
            raw,
            device,
            datagram,
        }
    }

    pub(super) fn is_request(&self) -> bool {
        self.raw.event == bindings::rdma_cm_event_type_RDMA_CM_EVENT_CONNECT_REQUEST
    }

    pub(super) fn is_removal(&self) -> bool {
        self.raw.event == bindings::rdma_cm_event_type_RDMA_CM_EVENT_DEVICE_REMOVAL
    }

    /// Returns the kind of the event.
    #[inline]
    pub fn kind(&self) -> Kind {
        match self.raw.event {
            bindings::rdma_cm_event_type_RDMA_CM_EVENT_MULTICAST_JOIN
            | bindings::rdma_cm_event_type_RDMA_CM_EVENT_MULTICAST_ERROR => {
                // SAFETY: These events carry the context of the join in this field.
                let context = unsafe { self.raw.param.ud.private_data };
                Kind::Multicast(context.addr() as u32)
            }
            bindings::rdma_cm_event_type_RDMA_CM_EVENT_ADDR_CHANGE
            | bindings::rdma_cm_event_type_RDMA_CM_EVENT_UNREACHABLE => Kind::Network,
            _ => Kind::Progress,
        }
    }

    /// Returns the event as a program gets it, but for its subject.
    #[inline]
    pub fn describe(&self) -> Result<Notice> {
        let mut notice = Notice::new(self.raw.event, self.raw.status as u32);
        if self.has_details() {
            self.describe_details(notice.add_details()?);
        }
        Ok(notice)
    }

    #[inline]
    fn has_details(&self) -> bool {
        // SAFETY: rdma_cm zeroes an event before it fills it in, so either variant can be read.
        let (param, ece) = (unsafe { &self.raw.param.conn }, self.raw.ece);
        let small = param.private_data_len
            | param.srq
            | param.responder_resources
            | param.initiator_depth
            | param.flow_control
            | param.retry_count
            | param.rnr_retry_count;
        self.datagram || small != 0 || param.qp_num | ece.vendor_id | ece.attr_mod != 0
    }

    fn describe_details(&self, report: &mut Bytes<Report>) {
        // SAFETY: Only integers, arrays of them and structs without padding are set.
        let fields = unsafe { report.fields() };
        fields.ece = self.raw.ece;
        if self.datagram {
            // SAFETY: All bytes of the union are initialised, and any value is valid.
            self.describe_datagram(unsafe { &mut fields.param.ud });
        } else {
            // SAFETY: All bytes of the union are initialised, and any value is valid.
            self.describe_connection(unsafe { &mut fields.param.conn });
        }
    }

    fn describe_connection(&self, to: &mut bindings::rdma_ucm_conn_param) {
        // SAFETY: rdma_cm zeroes an event before it fills it in, so either variant can be read.
        let from = unsafe { &self.raw.param.conn };
        to.qp_num = from.qp_num;
        to.srq = from.srq;
        to.responder_resources = from.responder_resources;
        to.initiator_depth = from.initiator_depth;
        to.flow_control = from.flow_control;
        to.retry_count = from.retry_count;
        to.rnr_retry_count = from.rnr_retry_count;
        to.private_data_len = self.copy_private_data(&mut to.private_data);
    }

    fn describe_datagram(&self, to: &mut bindings::rdma_ucm_ud_param) {
        // SAFETY: rdma_cm zeroes an event before it fills it in, so either variant can be read.
        let from = unsafe { &self.raw.param.ud };
        to.qp_num = from.qp_num;
        to.qkey = from.qkey;
        to.private_data_len = self.copy_private_data(&mut to.private_data);
        let attributes = (&raw const from.ah_attr).cast_mut();
        // SAFETY: The function only reads `attributes`. It uses the device only for an OPA
        // address, which an id without a device cannot have.
        unsafe { bindings::ib_copy_ah_attr_to_user(self.device, &raw mut to.ah_attr, attributes) };
    }

    fn copy_private_data(&self, to: &mut [u8; bindings::RDMA_MAX_PRIVATE_DATA as usize]) -> u8 {
        const_assert!(bindings::RDMA_MAX_PRIVATE_DATA >= u8::MAX as u32);
        // SAFETY: Both variants begin with the pointer and the length.
        let from = unsafe { &self.raw.param.conn };
        let (data, len) = (from.private_data.cast::<u8>(), from.private_data_len);
        if len != 0 {
            // SAFETY: The event has `len` bytes at `data`, and `to` has room for any `u8` count.
            unsafe { ptr::copy_nonoverlapping(data, to.as_mut_ptr(), len.into()) };
        }
        len
    }
}
