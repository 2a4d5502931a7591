// SPDX-License-Identifier: GPL-2.0

//! The lists of work requests that kernel consumers post.
//!
//! They go into the same rings as a program's requests, so that there is one way out of those.

use crate::{
    abi::{
        Geometry,
        Producer, //
    },
    ah::{
        self,
        AhObject, //
    },
    bindings,
    SendFlags, //
};
use core::{
    marker::PhantomData,
    slice, //
};
use kernel::{
    error::from_result,
    prelude::*, //
};
use support::span::Span;

/// Returns the buffers of a request, if there are at most `most`.
///
/// # Safety
///
/// `list` must point to `count` elements, if that is positive, for `'a`.
unsafe fn buffers<'a>(
    list: *const bindings::ib_sge,
    count: c_int,
    most: u32,
) -> Result<&'a [bindings::ib_sge]> {
    match u32::try_from(count) {
        Ok(0) => Ok(&[]),
        // SAFETY: The caller guarantees it.
        Ok(count) if count <= most => Ok(unsafe { slice::from_raw_parts(list, count as usize) }),
        _ => Err(crate::invalid!(
            "num_sge is {count}, but the limit is {most}"
        )),
    }
}

/// Returns the bytes of `list`, which are laid out as a ring's entry wants them.
#[inline]
fn as_span(list: &[bindings::ib_sge]) -> Span<'_> {
    static_assert!(size_of::<bindings::ib_sge>() == size_of::<bindings::rxe_sge>());
    // SAFETY: The slice is borrowed, and its elements have no padding.
    unsafe { Span::from_raw(list.as_ptr().cast(), size_of_val(list)) }
}

/// Receive requests that are not posted yet.
///
/// # Invariants
///
/// `next` is null or heads a list that is valid for `'a`.
///
/// # Examples
///
/// ```
/// use verbs::abi::Producer;
/// use verbs::post::ReceiveList;
///
/// /// After an error, the consumer is told which request was the first that has not been posted.
/// fn post(requests: &mut ReceiveList<'_>, ring: &mut Producer) -> Result {
///     const MAX_BUFFERS: u32 = 4;
///     requests.move_to(ring, MAX_BUFFERS)
/// }
/// ```
pub struct ReceiveList<'a> {
    next: *const bindings::ib_recv_wr,
    _list: PhantomData<&'a ()>,
}

impl ReceiveList<'_> {
    /// Lets `post` take the requests, and tells the consumer where it stopped.
    ///
    /// # Safety
    ///
    /// `first` must head a valid list, and `failed` be writable.
    pub(crate) unsafe fn post(
        first: *const bindings::ib_recv_wr,
        failed: *mut *const bindings::ib_recv_wr,
        post: impl FnOnce(&mut ReceiveList<'_>) -> Result,
    ) -> c_int {
        let mut list = ReceiveList {
            next: first,
            _list: PhantomData,
        };
        // SAFETY: The caller guarantees that `failed` is writable.
        let report = |result: Result, next| result.inspect_err(|_| unsafe { failed.write(next) });
        from_result(|| report(post(&mut list), list.next).map(|()| 0))
    }

    /// Moves the requests into `ring`, up to one with more than `sges` buffers or without room.
    pub fn move_to(&mut self, ring: &mut Producer, sges: u32) -> Result {
        // SAFETY: The list is valid by the type invariant.
        while let Some(request) = unsafe { self.next.as_ref() } {
            let mut entry: bindings::rxe_recv_wqe = Default::default();
            // SAFETY: A valid request has its buffers, and both members of the union are one word.
            let list = unsafe {
                entry.wr_id = request.__bindgen_anon_1.wr_id;
                buffers(request.sg_list, request.num_sge, sges)?
            };
            entry.dma.num_sge = list.len() as u32;
            ring.push(&entry, [as_span(list)])?;
            self.next = request.next;
        }
        Ok(())
    }
}

/// Send requests that are not posted yet.
///
/// # Invariants
///
/// `next` is null or heads a list that is valid for `'a`, from a kernel consumer, for a QP that
/// is a datagram QP if `datagram` says so, and whose device has address handles of the type `A`.
pub struct SendList<'a, A> {
    pub(crate) next: *const bindings::ib_send_wr,
    datagram: bool,
    _list: PhantomData<&'a A>,
}

impl<A: ah::Operations> SendList<'_, A> {
    /// # Safety
    ///
    /// The type invariant must hold.
    pub(crate) unsafe fn new(first: *const bindings::ib_send_wr, datagram: bool) -> Self {
        Self {
            next: first,
            datagram,
            _list: PhantomData,
        }
    }

    /// Moves the requests into `ring`, up to one that is malformed or finds no room.
    pub fn move_to(&mut self, ring: &mut Producer, geometry: Geometry) -> Result {
        // SAFETY: The list is valid by the type invariant.
        while let Some(request) = unsafe { self.next.as_ref() } {
            let mut entry = bindings::rxe_send_wqe {
                wr: self.translate(request)?,
                ..Default::default()
            };
            // SAFETY: A valid request has its buffers.
            let list = unsafe { buffers(request.sg_list, request.num_sge, geometry.sges()) }?;
            if SendFlags(entry.wr.send_flags).inline() {
                let len = list
                    .iter()
                    .try_fold(0u32, |sum, sge| sum.checked_add(sge.length));
                entry.dma.length = len
                    .filter(|&len| len <= geometry.inline_len())
                    .ok_or_else(|| crate::invalid!("the inline data exceeds max_inline_data"))?;
                // SAFETY: A kernel consumer's inline buffers are kernel addresses.
                let bytes = |sge: &bindings::ib_sge| unsafe {
                    Span::from_raw(sge.addr as usize as *const u8, sge.length as usize)
                };
                ring.push(&entry, list.iter().map(bytes))?;
            } else {
                entry.dma.num_sge = list.len() as u32;
                ring.push(&entry, [as_span(list)])?;
            }
            self.next = request.next;
        }
        Ok(())
    }

    /// Rewrites `request`, which is the next one, as a program's provider would have written it.
    fn translate(&self, request: &bindings::ib_send_wr) -> Result<bindings::rxe_send_wr> {
        let mut out = bindings::rxe_send_wr {
            opcode: request.opcode,
            send_flags: request.send_flags as u32,
            ..Default::default()
        };
        // SAFETY: The members of both unions are plain words. The opcode and the kind of QP say
        // which larger structure starts with the request, and the handle or region that it names
        // is live and belongs to this device.
        unsafe {
            out.wr_id = request.__bindgen_anon_1.wr_id;
            out.ex.imm_data = request.ex.imm_data;
            match request.opcode {
                bindings::ib_wr_opcode_IB_WR_SEND | bindings::ib_wr_opcode_IB_WR_SEND_WITH_IMM
                    if self.datagram =>
                {
                    let request = &*self.next.cast::<bindings::ib_ud_wr>();
                    out.wr.ud.remote_qpn = request.remote_qpn;
                    out.wr.ud.remote_qkey = request.remote_qkey;
                    out.wr.ud.ah_num = AhObject::<A>::value(request.ah).number();
                }
                bindings::ib_wr_opcode_IB_WR_SEND
                | bindings::ib_wr_opcode_IB_WR_SEND_WITH_IMM
                | bindings::ib_wr_opcode_IB_WR_SEND_WITH_INV
                | bindings::ib_wr_opcode_IB_WR_LOCAL_INV => (),
                bindings::ib_wr_opcode_IB_WR_RDMA_WRITE
                | bindings::ib_wr_opcode_IB_WR_RDMA_WRITE_WITH_IMM
                | bindings::ib_wr_opcode_IB_WR_RDMA_READ => {
                    let request = &*self.next.cast::<bindings::ib_rdma_wr>();
                    out.wr.rdma.remote_addr = request.remote_addr;
                    out.wr.rdma.rkey = request.rkey;
                }
                bindings::ib_wr_opcode_IB_WR_ATOMIC_CMP_AND_SWP
                | bindings::ib_wr_opcode_IB_WR_ATOMIC_FETCH_AND_ADD => {
                    let request = &*self.next.cast::<bindings::ib_atomic_wr>();
                    out.wr.atomic.remote_addr = request.remote_addr;
                    out.wr.atomic.compare_add = request.compare_add;
                    out.wr.atomic.swap = request.swap;
                    out.wr.atomic.rkey = request.rkey;
                }
                // The fields of a window's binding say all of this, and hold no pointer.
                bindings::ib_wr_opcode_IB_WR_REG_MR => {
                    let request = &*self.next.cast::<bindings::ib_reg_wr>();
                    out.wr.mw.addr = (*request.mr).iova;
                    out.wr.mw.length = (*request.mr).length;
                    out.wr.mw.rkey = request.key;
                    out.wr.mw.access = request.access as u32;
                }
                opcode => return Err(crate::invalid!("opcode {opcode} is not supported")),
            }
        }
        Ok(out)
    }
}
