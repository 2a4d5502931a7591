// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of the system `rdma_cma`.
//!
//! The reasons for failures go to dynamic debug too. C gets them as arguments for `%pA`, so they
//! are formatted only if someone listens.
//!
//! C header: `include/trace/events/rdma_cma.h`

use kernel::{
    fmt::Arguments,
    prelude::*, //
};
use rdma::Device;

use crate::ffi::{
    bindings,
    Record, //
};

macro_rules! steps {
    ($($(#[$doc:meta])* $name:ident = $function:ident,)*) => {
        /// Something that an identifier does.
        #[derive(Clone, Copy)]
        pub enum Step {
            $($(#[$doc])* $name,)*
        }

        /// Traces a step.
        #[inline]
        pub fn step<S>(record: &Record<S>, step: Step) {
            match step {
                // SAFETY: The tracepoint only reads the record, which is alive.
                $(Step::$name => unsafe { bindings::$function(record.as_raw()) },)*
            }
        }
    };
}

steps! {
    /// It is a listener, and gets a request.
    Request = cma_trace_req_handler,
    /// It sends a REQ.
    SendReq = cma_trace_send_req,
    /// It sends a REP.
    SendRep = cma_trace_send_rep,
    /// It sends an RTU.
    SendRtu = cma_trace_send_rtu,
    /// It sends a REJ.
    SendRej = cma_trace_send_rej,
    /// It sends a SIDR_REQ.
    SendSidrReq = cma_trace_send_sidr_req,
    /// It sends a SIDR_REP.
    SendSidrRep = cma_trace_send_sidr_rep,
    /// It prepares an MRA.
    PrepareMra = cma_trace_prepare_mra,
    /// Its consumer disconnects.
    Disconnect = cma_trace_disconnect,
    /// It has sent a DREQ.
    SentDreq = cma_trace_sent_dreq,
    /// It has sent a DREP.
    SentDrep = cma_trace_sent_drep,
    /// Its queue pair is destroyed.
    QpDestroy = cma_trace_qp_destroy,
    /// It is destroyed.
    Destroy = cma_trace_id_destroy,
}

impl<S> Record<S> {
    /// Says why the identifier fails with `error`, and returns that. Works in any context.
    #[cold]
    pub fn fail(&self, error: Error, reason: Arguments<'_>) -> Error {
        let (errno, format) = (error.to_errno(), c"%pA".as_char_ptr());
        // SAFETY: The record is alive and only read. `%pA` takes a pointer to `Arguments`.
        unsafe { bindings::cma_explain_failure(self.as_raw(), errno, format, &raw const reason) };
        error
    }
}

/// Says why a request is turned down with `error`.
#[cold]
pub fn request_refused(device: &Device, service_id: u64, error: Error, reason: Arguments<'_>) {
    let (device, errno, format) = (device.as_raw(), error.to_errno(), c"%pA".as_char_ptr());
    // SAFETY: The device is alive and only read. `%pA` takes a pointer to `Arguments`.
    unsafe { bindings::cma_explain_refusal(device, service_id, errno, format, &raw const reason) };
}

/// Traces the arrival of a device.
pub fn device_added(device: &Device) {
    // SAFETY: The tracepoint only reads the device, which is alive.
    unsafe { bindings::cma_trace_add_one(device.as_raw()) };
}

/// Traces the removal of a device.
pub fn device_removed(device: &Device) {
    // SAFETY: The tracepoint only reads the device, which is alive.
    unsafe { bindings::cma_trace_remove_one(device.as_raw()) };
}
