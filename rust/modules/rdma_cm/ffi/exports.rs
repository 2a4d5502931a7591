// SPDX-License-Identifier: GPL-2.0

//! The C functions of `include/rdma/rdma_cm.h` and `include/rdma/rdma_cm_ib.h`.
//!
//! # Safety
//!
//! Each function demands what its C declaration documents. In particular an `id` must come from
//! this module and must not be destroyed before the call returns, and each other pointer must be
//! valid for its type, or null where the header allows that.

#![allow(clippy::missing_safety_doc)]

use core::{
    mem::{
        forget,
        ManuallyDrop, //
    },
    ptr, //
};

use kernel::{
    container_of,
    prelude::*,
    sync::{
        Arc,
        ArcBorrow, //
    }, //
};
use net::Namespace;
use rdma::{
    c::{
        bytes,
        status, //
    },
    PathRec,
    QpAttr, //
};
use rdma_bindings::{
    self as bindings,
    rdma_cm_id,
    rdma_conn_param,
    sockaddr, //
};

use crate::{
    ffi::{
        self,
        event::GroupContext,
        ib::RejectReason,
        port::NodeFilter,
        record::{
            Consumer,
            Owner, //
        },
        trace,
        Address,
        ConnParam,
        Ece,
        EventKind,
        Record, //
    },
    groups::GroupName,
    id::CmaId, //
};

/// Borrows an identifier. Works in any context.
///
/// # Safety
///
/// `id` must come from this module, and must not be destroyed during `'a`.
unsafe fn borrow<'a>(id: *mut rdma_cm_id) -> ArcBorrow<'a, CmaId> {
    // SAFETY: Each identifier that a consumer sees is the record of a `CmaId` in an `Arc`, and a
    // reference is kept for the consumer until it is destroyed.
    unsafe { ArcBorrow::from_raw(container_of!(Record::containing(id), CmaId, record)) }
}

/// Takes a reference, since an event that a call sets off may destroy the identifier at once.
///
/// # Safety
///
/// `id` must come from this module, and must not have been destroyed.
unsafe fn hold(id: *mut rdma_cm_id) -> Arc<CmaId> {
    // SAFETY: The caller vouches for it.
    unsafe { borrow(id) }.into()
}

fn unknown_family(id: &CmaId, error: Error, argument: &str) -> Error {
    id.fail(
        error,
        fmt!("{argument} must be of AF_INET, AF_INET6 or AF_IB"),
    )
}

fn create(consumer: Consumer<'_>) -> *mut rdma_cm_id {
    CmaId::create(consumer).map_or_else(Error::to_ptr, |id| id.record.as_id())
}

#[no_mangle]
unsafe extern "C" fn __rdma_create_kernel_id(
    net: *mut bindings::net,
    handler: bindings::rdma_cm_event_handler,
    context: *mut c_void,
    space: bindings::rdma_ucm_port_space,
    qp_type: bindings::ib_qp_type,
    caller: *const c_char,
) -> *mut rdma_cm_id {
    // SAFETY: The caller holds the namespace, and its name and handler outlive the identifier.
    create(unsafe {
        let owner = Owner::Kernel(CStr::from_char_ptr(caller));
        Consumer::new(
            Namespace::from_raw(net),
            handler,
            context,
            space,
            qp_type,
            owner,
        )
    })
}

#[no_mangle]
unsafe extern "C" fn rdma_create_user_id(
    handler: bindings::rdma_cm_event_handler,
    context: *mut c_void,
    space: bindings::rdma_ucm_port_space,
    qp_type: bindings::ib_qp_type,
) -> *mut rdma_cm_id {
    let Some(namespace) = Namespace::current() else {
        return ESRCH.to_ptr();
    };
    // SAFETY: The caller's handler outlives the identifier.
    create(unsafe {
        Consumer::new(
            &namespace,
            handler,
            context,
            space,
            qp_type,
            Owner::CurrentTask,
        )
    })
}

#[no_mangle]
unsafe extern "C" fn rdma_destroy_id(id: *mut rdma_cm_id) {
    // SAFETY: The identifier is valid.
    unsafe { hold(id) }.destroy();
}

#[no_mangle]
unsafe extern "C" fn rdma_lock_handler(id: *mut rdma_cm_id) {
    // SAFETY: The identifier is valid.
    forget(unsafe { borrow(id) }.record.lock_handler());
}

#[no_mangle]
unsafe extern "C" fn rdma_unlock_handler(id: *mut rdma_cm_id) {
    // SAFETY: The identifier is valid, and the caller has locked it with `rdma_lock_handler()`.
    unsafe { drop(hold(id).record.assume_handler_locked()) };
}

#[no_mangle]
unsafe extern "C" fn rdma_set_service_type(id: *mut rdma_cm_id, tos: c_int) {
    // SAFETY: The identifier is valid.
    unsafe { borrow(id) }.set_tos(tos as u8);
}

/// Sets the ACK timeout of the identifier's queue pair to 4.096 µs × 2^`timeout`.
///
/// The value replaces the one that `rdma_init_qp_attr()` would return. It sets how long this end
/// waits for an acknowledgement, so it covers one direction and is not negotiated with the peer.
/// Zero disables the timer. It applies to the primary path only.
///
/// On the active side, call this before `rdma_connect()`. If it is called before
/// `rdma_resolve_route()`, it also sets the packet lifetime of a RoCE path, from which the peer
/// derives its default. On the passive side, call it before `rdma_accept()`, or on the listener,
/// whose value each new identifier inherits.
///
/// Returns `-EINVAL` for a value over 31, and unless the identifier is for a reliable connection
/// or the sending end of an extended one.
#[no_mangle]
unsafe extern "C" fn rdma_set_ack_timeout(id: *mut rdma_cm_id, timeout: u8) -> c_int {
    // SAFETY: The identifier is valid.
    status(|| unsafe { borrow(id) }.set_ack_timeout(timeout))
}

#[no_mangle]
unsafe extern "C" fn rdma_set_min_rnr_timer(id: *mut rdma_cm_id, timer: u8) -> c_int {
    // SAFETY: The identifier is valid.
    status(|| unsafe { borrow(id) }.set_min_rnr_timer(timer))
}

#[no_mangle]
unsafe extern "C" fn rdma_set_reuseaddr(id: *mut rdma_cm_id, reuse: c_int) -> c_int {
    // SAFETY: The identifier is valid.
    status(|| unsafe { borrow(id) }.set_reuse_address(reuse != 0))
}

#[no_mangle]
unsafe extern "C" fn rdma_set_afonly(id: *mut rdma_cm_id, afonly: c_int) -> c_int {
    // SAFETY: The identifier is valid.
    status(|| unsafe { borrow(id) }.set_only_family(afonly != 0))
}

#[no_mangle]
unsafe extern "C" fn rdma_restrict_node_type(id: *mut rdma_cm_id, node_type: u8) -> c_int {
    // SAFETY: The identifier is valid.
    let id = unsafe { borrow(id) };
    let unknown = || id.invalid(fmt!("node_type is {node_type}, but must be IB_CA or RNIC"));
    status(|| id.restrict_nodes(NodeFilter::from_raw(node_type).ok_or_else(unknown)?))
}

#[no_mangle]
unsafe extern "C" fn rdma_bind_addr(id: *mut rdma_cm_id, address: *mut sockaddr) -> c_int {
    // SAFETY: The identifier and the address are valid.
    let (id, address) = unsafe { (hold(id), Address::read(address)) };
    status(|| id.bind(address.ok_or_else(|| unknown_family(&id, EAFNOSUPPORT, "addr"))?))
}

#[no_mangle]
unsafe extern "C" fn rdma_listen(id: *mut rdma_cm_id, backlog: c_int) -> c_int {
    // SAFETY: The identifier is valid.
    status(|| unsafe { hold(id) }.listen(backlog))
}

#[no_mangle]
unsafe extern "C" fn rdma_resolve_addr(
    id: *mut rdma_cm_id,
    source: *mut sockaddr,
    peer: *const sockaddr,
    timeout_ms: c_ulong,
) -> c_int {
    // SAFETY: The identifier and the addresses are valid. The source may be null or of no family.
    let (id, source, peer) = unsafe {
        let named = !source.is_null() && source.cast::<u16>().read_unaligned() != 0;
        (
            hold(id),
            named.then(|| Address::read(source)),
            Address::read(peer),
        )
    };
    status(|| {
        let known = |address: Option<Address>, argument| {
            address.ok_or_else(|| unknown_family(&id, EAFNOSUPPORT, argument))
        };
        let source = source.map(|source| known(source, "src_addr")).transpose()?;
        id.resolve_address(source, known(peer, "dst_addr")?, timeout_ms)
    })
}

#[no_mangle]
unsafe extern "C" fn rdma_resolve_ib_service(
    id: *mut rdma_cm_id,
    filter: *mut bindings::rdma_ucm_ib_service,
) -> c_int {
    // SAFETY: The identifier and the filter are valid.
    status(|| unsafe { hold(id).resolve_service(&*filter) })
}

#[no_mangle]
unsafe extern "C" fn rdma_resolve_route(id: *mut rdma_cm_id, timeout_ms: c_ulong) -> c_int {
    // SAFETY: The identifier is valid.
    status(|| unsafe { hold(id) }.resolve_route(timeout_ms))
}

#[no_mangle]
unsafe extern "C" fn rdma_set_ib_path(
    id: *mut rdma_cm_id,
    path: *mut bindings::sa_path_rec,
) -> c_int {
    // SAFETY: The identifier and the path are valid.
    let (id, path) = unsafe { (hold(id), PathRec::from_raw(path)) };
    status(|| id.set_path(*path.ok_or_else(|| id.invalid(fmt!("path_rec is null")))?))
}

#[no_mangle]
unsafe extern "C" fn rdma_create_qp(
    id: *mut rdma_cm_id,
    pd: *mut bindings::ib_pd,
    attr: *mut bindings::ib_qp_init_attr,
) -> c_int {
    // SAFETY: The identifier, the protection domain and the attributes are valid.
    status(|| unsafe {
        let id = hold(id);
        id.record.create_qp(pd, attr, |qp| id.install_qp(qp))
    })
}

#[no_mangle]
unsafe extern "C" fn rdma_destroy_qp(id: *mut rdma_cm_id) {
    // SAFETY: The identifier is valid.
    let id = unsafe { hold(id) };
    trace::step(&id.record, trace::Step::QpDestroy);
    // SAFETY: With this call the consumer gives up the queue pair.
    let qp = unsafe { id.record.lock().take_qp() };
    drop(qp);
}

#[no_mangle]
unsafe extern "C" fn rdma_init_qp_attr(
    id: *mut rdma_cm_id,
    attr: *mut bindings::ib_qp_attr,
    mask: *mut c_int,
) -> c_int {
    // SAFETY: The identifier and the attributes are valid. Only their state is read, which the
    // caller has set.
    let (id, attr) = unsafe { (borrow(id), QpAttr::from_raw_mut(attr)) };
    status(|| {
        attr.state()
            .ok_or_else(|| id.invalid(fmt!("qp_state is no state of a QP")))?;
        let selected = id.qp_update(&id.record.lock(), attr)?.mask();
        // SAFETY: The mask is writable.
        unsafe { mask.write(selected.0) };
        Ok(())
    })
}

/// # Safety
///
/// The identifier must be valid, and the others valid or null.
unsafe fn connect(id: *mut rdma_cm_id, param: *mut rdma_conn_param, ece: *mut Ece) -> c_int {
    // SAFETY: The caller vouches for all three.
    let (id, param, ece) = unsafe { (hold(id), ConnParam::from_raw(param), ece.as_ref()) };
    status(|| {
        id.connect(
            &id.record.lock_handler(),
            param.unwrap_or_default(),
            ece.copied(),
        )
    })
}

#[no_mangle]
unsafe extern "C" fn rdma_connect(id: *mut rdma_cm_id, param: *mut rdma_conn_param) -> c_int {
    // SAFETY: The identifier and the parameters are valid.
    unsafe { connect(id, param, ptr::null_mut()) }
}

#[no_mangle]
unsafe extern "C" fn rdma_connect_ece(
    id: *mut rdma_cm_id,
    param: *mut rdma_conn_param,
    ece: *mut Ece,
) -> c_int {
    // SAFETY: The identifier, the parameters and the options are valid.
    unsafe { connect(id, param, ece) }
}

#[no_mangle]
unsafe extern "C" fn rdma_connect_locked(
    id: *mut rdma_cm_id,
    param: *mut rdma_conn_param,
) -> c_int {
    // SAFETY: The identifier and the parameters are valid.
    let (id, param) = unsafe { (hold(id), ConnParam::from_raw(param)) };
    // SAFETY: The caller is the identifier's handler, and this guard is never dropped.
    let handler = ManuallyDrop::new(unsafe { id.record.assume_handler_locked() });
    status(|| id.connect(&handler, param.unwrap_or_default(), None))
}

#[no_mangle]
unsafe extern "C" fn rdma_accept(id: *mut rdma_cm_id, param: *mut rdma_conn_param) -> c_int {
    // SAFETY: The identifier is valid, and the parameters are valid or null.
    status(|| unsafe { borrow(id).accept(ConnParam::from_raw(param), None) })
}

#[no_mangle]
unsafe extern "C" fn rdma_accept_ece(
    id: *mut rdma_cm_id,
    param: *mut rdma_conn_param,
    ece: *mut Ece,
) -> c_int {
    // SAFETY: The identifier and the options are valid, and the parameters are valid or null.
    status(|| unsafe { borrow(id).accept(ConnParam::from_raw(param), Some(*ece)) })
}

#[no_mangle]
unsafe extern "C" fn rdma_reject(
    id: *mut rdma_cm_id,
    data: *const c_void,
    len: u8,
    reason: u8,
) -> c_int {
    // SAFETY: The identifier is valid, and the private data is valid or null.
    let (id, private_data) = unsafe { (hold(id), bytes(data, len)) };
    status(|| id.reject(RejectReason(reason.into()), private_data))
}

#[no_mangle]
unsafe extern "C" fn rdma_notify(id: *mut rdma_cm_id, event: bindings::ib_event_type) -> c_int {
    // SAFETY: The identifier is valid.
    status(|| unsafe { borrow(id) }.record.notify(event))
}

#[no_mangle]
unsafe extern "C" fn rdma_disconnect(id: *mut rdma_cm_id) -> c_int {
    // SAFETY: The identifier is valid.
    status(|| unsafe { hold(id) }.disconnect())
}

/// # Safety
///
/// The address must be valid.
unsafe fn group_name(address: *mut sockaddr) -> Option<GroupName> {
    Some(GroupName {
        // SAFETY: The caller vouches for it.
        address: unsafe { Address::read(address) }?,
        kept_at: address.addr(),
    })
}

#[no_mangle]
unsafe extern "C" fn rdma_join_multicast(
    id: *mut rdma_cm_id,
    address: *mut sockaddr,
    join_state: u8,
    context: *mut c_void,
) -> c_int {
    // SAFETY: The identifier and the address are valid.
    let (id, name) = unsafe { (hold(id), group_name(address)) };
    // SAFETY: The consumer passes the context in order to get it back.
    let context = unsafe { GroupContext::new(context) };
    let name = name.ok_or_else(|| unknown_family(&id, EINVAL, "addr"));
    status(|| id.join(name?, join_state, context))
}

#[no_mangle]
unsafe extern "C" fn rdma_leave_multicast(id: *mut rdma_cm_id, address: *mut sockaddr) {
    // SAFETY: The identifier and the address are valid.
    if let (id, Some(name)) = unsafe { (hold(id), group_name(address)) } {
        id.leave(&name);
    }
}

#[no_mangle]
unsafe extern "C" fn rdma_get_service_id(id: *mut rdma_cm_id, address: *mut sockaddr) -> u64 {
    // SAFETY: The identifier and the address are valid.
    let (id, address) = unsafe { (borrow(id), Address::read(address)) };
    let address = address.unwrap_or(Address::unspecified(ffi::Family::Ipv4));
    id.record.service_id(&address).to_be()
}

#[no_mangle]
unsafe extern "C" fn rdma_read_gids(
    id: *mut rdma_cm_id,
    source: *mut bindings::ib_gid,
    destination: *mut bindings::ib_gid,
) {
    // SAFETY: The identifier is valid.
    let gids = unsafe { borrow(id) }.record.gids();
    for (place, gid) in [(source, gids.0), (destination, gids.1)] {
        if !place.is_null() {
            // SAFETY: Each result is writable or null. Some lie in packed structures.
            unsafe { place.write_unaligned(gid.to_raw()) };
        }
    }
}

#[no_mangle]
unsafe extern "C" fn rdma_iw_cm_id(id: *mut rdma_cm_id) -> *mut bindings::iw_cm_id {
    // SAFETY: The identifier is valid. It may come from a resource list, and then be no `CmaId`.
    unsafe { ffi::record::iw_id(id) }
}

#[no_mangle]
unsafe extern "C" fn rdma_event_msg(event: bindings::rdma_cm_event_type) -> *const c_char {
    EventKind::describe(event).as_char_ptr()
}

#[no_mangle]
unsafe extern "C" fn rdma_reject_msg(id: *mut rdma_cm_id, reason: c_int) -> *const c_char {
    // SAFETY: The identifier is valid.
    match unsafe { borrow(id) }.record.port() {
        Some(port) if port.is_iwarp() => ffi::iw::describe_rejection(reason),
        Some(_) => RejectReason(reason as u32).describe(),
        None => c"unrecognized transport",
    }
    .as_char_ptr()
}

#[no_mangle]
unsafe extern "C" fn rdma_consumer_reject_data(
    id: *mut rdma_cm_id,
    event: *mut bindings::rdma_cm_event,
    len: *mut u8,
) -> *const c_void {
    // SAFETY: The identifier is valid, and the event is a rejection, with these parameters.
    let (id, reason, param) = unsafe { (borrow(id), (*event).status, (*event).param.conn) };
    let by_consumer = match id.record.port() {
        Some(port) if port.is_iwarp() => reason == ECONNREFUSED.to_errno(),
        Some(_) => RejectReason(reason as u32) == RejectReason::CONSUMER,
        None => false,
    };
    let param = if by_consumer {
        param
    } else {
        Default::default()
    };
    // SAFETY: The result is writable.
    unsafe { len.write(param.private_data_len) };
    param.private_data
}

/// Fails to compile unless each function has the signature that its header declares.
macro_rules! check_signatures {
    ($($name:ident),* $(,)?) => {
        const _: () = { $(let _ = [bindings::$name, $name];)* };
    };
}

check_signatures!(
    __rdma_create_kernel_id,
    rdma_accept,
    rdma_accept_ece,
    rdma_bind_addr,
    rdma_connect,
    rdma_connect_ece,
    rdma_connect_locked,
    rdma_consumer_reject_data,
    rdma_create_qp,
    rdma_create_user_id,
    rdma_destroy_id,
    rdma_destroy_qp,
    rdma_disconnect,
    rdma_event_msg,
    rdma_get_service_id,
    rdma_init_qp_attr,
    rdma_iw_cm_id,
    rdma_join_multicast,
    rdma_leave_multicast,
    rdma_listen,
    rdma_lock_handler,
    rdma_notify,
    rdma_read_gids,
    rdma_reject,
    rdma_reject_msg,
    rdma_resolve_addr,
    rdma_resolve_ib_service,
    rdma_resolve_route,
    rdma_restrict_node_type,
    rdma_set_ack_timeout,
    rdma_set_afonly,
    rdma_set_ib_path,
    rdma_set_min_rnr_timer,
    rdma_set_reuseaddr,
    rdma_set_service_type,
    rdma_unlock_handler,
);
