// SPDX-License-Identifier: GPL-2.0

//! What can be done with an id.

use super::{
    HandlerGuard,
    State, //
};
use crate::ffi::{
    address::Address,
    bindings,
    explain::{
        invalid,
        refuse, //
    },
    reply::QpAttributes,
    uapi::{
        Bytes,
        ConnParam, //
        Ece,
        Membership,
        Path,
        RejectReason,
        ResolveService,
    }, //
};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*,
    sync::MutexGuard, //
};
use rdma::QpState;

/// QP numbers have 24 bits.
const QP_NUMBER_MASK: u32 = 0xff_ffff;

/// Exclusive use of an id. Its callbacks still run.
///
/// rdma_cm checks that an operation fits the state of the id, but expects its caller to make one
/// call at a time and to know whether the id has a device.
///
/// # Invariants
///
/// `raw` is the live id of `_state`.
pub struct Guard<'a> {
    raw: *mut bindings::rdma_cm_id,
    _state: MutexGuard<'a, State>,
}

impl<'a> Guard<'a> {
    #[inline]
    pub(super) fn new(state: MutexGuard<'a, State>) -> Result<Self> {
        let State::Live(raw) = *state else {
            return Err(refuse(
                ENXIO,
                fmt!("the id has lost its device, or is destroyed"),
            ));
        };
        // INVARIANT: Just checked, and the lock keeps the state.
        Ok(Self {
            raw: raw.as_ptr(),
            _state: state,
        })
    }

    /// Returns the id if it has a device, which it then keeps as long as the guard.
    #[inline]
    fn attached(&self) -> Result<*mut bindings::rdma_cm_id> {
        // SAFETY: The id is live. Address resolution may set the device at this moment, and a
        // volatile read is `READ_ONCE()`. Only a failed bind, under another guard, clears it.
        let device = unsafe { (&raw const (*self.raw).device).read_volatile() };
        let unplaced = || invalid(fmt!("the id has no device; bind it or resolve an address"));
        (!device.is_null()).then_some(self.raw).ok_or_else(unplaced)
    }

    /// Waits for a running callback, and holds off further ones.
    #[inline]
    pub fn lock_handler(&mut self) -> HandlerGuard<'_> {
        // SAFETY: The result borrows this guard.
        unsafe { HandlerGuard::new(self.raw) }
    }

    /// Binds the id to a local address.
    pub fn bind(&mut self, address: &Address) -> Result {
        // SAFETY: The id is live, and the address is only read.
        to_result(unsafe { bindings::rdma_bind_addr(self.raw, address.as_raw()) })
    }

    /// Starts to find the device and link address for `to`. `from` may be unspecified.
    #[inline]
    pub fn resolve_address(&mut self, from: &Address, to: &Address, timeout_ms: u32) -> Result {
        let (from, to) = (from.as_raw(), to.as_raw());
        // SAFETY: The id is live, and the addresses are only read.
        to_result(unsafe { bindings::rdma_resolve_addr(self.raw, from, to, timeout_ms as c_ulong) })
    }

    /// Starts to find a path to the resolved address.
    #[inline]
    pub fn resolve_route(&mut self, timeout_ms: u32) -> Result {
        // SAFETY: The id is live and has a device.
        to_result(unsafe { bindings::rdma_resolve_route(self.attached()?, timeout_ms as c_ulong) })
    }

    /// Starts to look up an InfiniBand service.
    pub fn resolve_service(&mut self, command: &ResolveService) -> Result {
        let mut service = command.ibs;
        // SAFETY: The id is live, and `service` is valid during the call.
        to_result(unsafe { bindings::rdma_resolve_ib_service(self.raw, &raw mut service) })
    }

    /// Takes `path` in place of resolving a route. No event follows.
    pub fn set_path(&mut self, path: &Path) -> Result {
        let raw = self.attached()?;
        let mut packed = path.path_rec;
        let mut record = bindings::sa_path_rec {
            rec_type: bindings::sa_path_rec_type_SA_PATH_REC_TYPE_IB,
            ..Default::default()
        };
        // SAFETY: `packed` has the size of a path record on the wire.
        unsafe { bindings::ib_sa_unpack_path(packed.as_mut_ptr().cast(), &raw mut record) };
        if self
            .lock_handler()
            .port()
            .is_some_and(|port| port.has_opa_ah())
        {
            let mut infiniband = record;
            // SAFETY: Both records are valid.
            unsafe { bindings::sa_convert_path_ib_to_opa(&raw mut record, &raw mut infiniband) };
        }
        // SAFETY: The id is live and has a device. The record is copied.
        to_result(unsafe { bindings::rdma_set_ib_path(raw, &raw mut record) })
    }

    /// Starts to listen.
    pub fn listen(&mut self, backlog: u32) -> Result {
        let backlog = backlog.try_into()?;
        // SAFETY: The id is live.
        to_result(unsafe { bindings::rdma_listen(self.raw, backlog) })
    }

    /// The result points into `param`. The id must have a device, which settles its family.
    #[inline]
    fn convert(&self, param: &ConnParam) -> bindings::rdma_conn_param {
        // SAFETY: The id is live. Once it has an address, the family does not change.
        let family = unsafe {
            let address = &raw const (*self.raw).route.addr.src_addr;
            address.cast::<u16>().read_volatile()
        };
        let chooses_qkey = u32::from(family) == bindings::AF_IB;
        bindings::rdma_conn_param {
            private_data: param.private_data.as_ptr().cast(),
            private_data_len: param.private_data_len,
            responder_resources: param.responder_resources,
            initiator_depth: param.initiator_depth,
            flow_control: param.flow_control,
            retry_count: param.retry_count,
            rnr_retry_count: param.rnr_retry_count,
            srq: param.srq,
            qp_num: param.qp_num & QP_NUMBER_MASK,
            qkey: if chooses_qkey { param.qkey } else { 0 },
        }
    }

    /// Sends a connection request along the resolved route.
    #[inline]
    pub fn connect(&mut self, param: &ConnParam, mut ece: Ece) -> Result {
        let raw = self.attached()?;
        let mut param = self.convert(param);
        // SAFETY: The id is live and has a device. The private data has room for any `u8` length.
        to_result(unsafe { bindings::rdma_connect_ece(raw, &raw mut param, &raw mut ece) })
    }

    /// Accepts a request with `param`, or without that a response.
    ///
    /// The first callback after that waits until the result is dropped.
    #[inline]
    pub fn accept(&mut self, param: Option<&ConnParam>, mut ece: Ece) -> Result<HandlerGuard<'_>> {
        let raw = self.attached()?;
        let mut param = param.map(|param| self.convert(param));
        let param = param.as_mut().map_or(ptr::null_mut(), ptr::from_mut);
        let handler_guard = self.lock_handler();
        // SAFETY: The id is live and has a device, and its handler lock is held. The private data
        // has room for any `u8` length.
        to_result(unsafe { bindings::rdma_accept_ece(raw, param, &raw mut ece) })?;
        Ok(handler_guard)
    }

    /// Turns down a request or a response.
    pub fn reject(&mut self, reason: RejectReason, private_data: &[u8]) -> Result {
        let (data, len) = (private_data.as_ptr().cast(), private_data.len().try_into()?);
        // SAFETY: The id is live and has a device. There are `len` bytes at `data`.
        to_result(unsafe { bindings::rdma_reject(self.attached()?, data, len, reason as u8) })
    }

    /// Ends the connection.
    pub fn disconnect(&mut self) -> Result {
        // SAFETY: The id is live and has a device.
        to_result(unsafe { bindings::rdma_disconnect(self.attached()?) })
    }

    /// Passes on an asynchronous event of the QP, given as an `enum ib_event_type`.
    pub fn notify(&mut self, event: u32) -> Result {
        // SAFETY: The id is live and has a device. Unknown events are refused.
        to_result(unsafe { bindings::rdma_notify(self.attached()?, event) })
    }

    /// Puts the attributes that take a QP to `state` into `reply`.
    #[inline]
    pub fn qp_attributes(&mut self, state: QpState, reply: &mut Bytes<QpAttributes>) -> Result {
        let raw = self.attached()?;
        let mut attributes: bindings::ib_qp_attr = pin_init::zeroed();
        attributes.qp_state = state as u32;
        let mut mask = 0;
        // SAFETY: The id is live and has a device. Both results are valid for writes.
        to_result(unsafe { bindings::rdma_init_qp_attr(raw, &raw mut attributes, &raw mut mask) })?;

        // SAFETY: The id keeps its device valid. Only integers are set in the reply.
        unsafe {
            let fields = reply.fields();
            fields.qp_attr_mask = mask as u32;
            bindings::ib_copy_qp_attr_to_user((*raw).device, fields, &raw mut attributes);
        }
        Ok(())
    }

    /// Starts to join a multicast group. The outcome is an event that carries `token`.
    pub fn join(&mut self, group: &Address, membership: Membership, token: u32) -> Result {
        let raw = self.attached()?;
        let state = match membership {
            Membership::Full => 1 << bindings::ib_sa_mc_join_states_FULLMEMBER_JOIN,
            Membership::SendOnly => 1 << bindings::ib_sa_mc_join_states_SENDONLY_FULLMEMBER_JOIN,
        };
        let context = ptr::without_provenance_mut(token as usize);
        // SAFETY: The id is live and has a device. The address is copied, the context not followed.
        to_result(unsafe { bindings::rdma_join_multicast(raw, group.as_raw(), state, context) })
    }

    /// Leaves a multicast group, if the id is in it.
    pub fn leave(&mut self, group: &Address) {
        // SAFETY: The id is live, and the address is only read.
        unsafe { bindings::rdma_leave_multicast(self.raw, group.as_raw()) }
    }

    /// Sets the type of service for the route to come.
    pub fn set_type_of_service(&mut self, value: u8) {
        // SAFETY: The id is live.
        unsafe { bindings::rdma_set_service_type(self.raw, value.into()) }
    }

    /// Lets the id share its local address with others.
    pub fn set_reuse_address(&mut self, reuse: bool) -> Result {
        // SAFETY: The id is live.
        to_result(unsafe { bindings::rdma_set_reuseaddr(self.raw, reuse.into()) })
    }

    /// Restricts a listener to the family of its address.
    pub fn set_family_only(&mut self, only: bool) -> Result {
        // SAFETY: The id is live.
        to_result(unsafe { bindings::rdma_set_afonly(self.raw, only.into()) })
    }

    /// Sets the ACK timeout of the QP to 4.096 µs × 2^`exponent`. Zero turns the timer off.
    pub fn set_ack_timeout(&mut self, exponent: u8) -> Result {
        // The field has five bits. The C rdma_cm does not check, and then shifts by the value.
        if exponent >= 1 << 5 {
            return Err(invalid(fmt!(
                "the ACK timeout is {exponent}, but the limit is 31"
            )));
        }
        // SAFETY: The id is live.
        to_result(unsafe { bindings::rdma_set_ack_timeout(self.raw, exponent) })
    }
}
