// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of the data path. One that is off costs a no-op: `fields` is not called.
//!
//! C header: `include/trace/events/rdma_rxe.h`

use crate::{
    bindings,
    Status, //
};
use kernel::prelude::*;
use rdma::{
    Device,
    QpState, //
};

/// A value as C takes it.
trait Field {
    type Raw;

    fn raw(self) -> Self::Raw;
}

macro_rules! fields {
    ($($type:ty => $raw:ty, $convert:expr;)*) => {$(
        impl Field for $type {
            type Raw = $raw;

            fn raw(self) -> $raw {
                $convert(self)
            }
        }
    )*};
}

fields! {
    u32 => u32, u32::from;
    u64 => u64, u64::from;
    &CStr => *const c_char, CStr::as_char_ptr;
    Status => u32, |status| status as u32;
    QpState => u32, |state| state as u32;
}

macro_rules! tracepoints {
    ($($(#[$doc:meta])* $name:ident($($field:ident: $type:ty),*);)*) => {$(
        kernel::macros::paste! {
            $(#[$doc])*
            ///
            /// `fields` returns, for QP number `qpn`:
            $(#[doc = concat!("- `", stringify!($field), "`")])*
            #[inline(always)]
            pub fn $name(device: &Device, qpn: u32, fields: impl FnOnce() -> ($($type),*)) {
                #[cfg(not(CONFIG_TRACEPOINTS))]
                let is_on = false;
                #[cfg(CONFIG_TRACEPOINTS)]
                // SAFETY: C defines the tracepoint, and with it the key.
                let is_on = unsafe {
                    kernel::jump_label::static_branch_unlikely!(
                        bindings::[<__tracepoint_rxe_ $name>],
                        bindings::tracepoint,
                        key
                    )
                };
                if is_on {
                    let ($($field),*) = fields();
                    // SAFETY: The device is alive, the names are C strings, and both are only read.
                    unsafe {
                        bindings::[<trace_rxe_ $name>](device.as_raw(), qpn, $($field.raw()),*)
                    }
                }
            }
        }
    )*};
}

tracepoints! {
    /// The device has taken a work request from its queue.
    post(id: u64, opcode: &'static CStr, len: u32);
    /// A work request has ended, with a completion.
    completion(id: u64, opcode: &'static CStr, len: u32, status: Status, vendor_error: u32);
    /// Packets with consecutive PSNs have arrived, and passed the checks of their headers.
    packet_in(kind: &'static CStr, psn: u32, count: u32, len: u32);
    /// Packets with consecutive PSNs leave.
    packet_out(kind: &'static CStr, psn: u32, count: u32, len: u32);
    /// The packets that have just left had been sent before.
    resend(psn: u32, count: u32);
    /// Packets are dropped, under the counter that `reason` names.
    drop(reason: &'static CStr, count: u32);
    /// The QP has changed its state.
    qp_state(from: QpState, to: QpState);
}
