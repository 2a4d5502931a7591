// SPDX-License-Identifier: GPL-2.0

//! The callbacks for queue pairs.

use super::{
    cq::CqObject,
    srq::SrqObject,
    state::state, //
};
use crate::{
    bindings,
    device::{
        Resource,
        PORT, //
    },
    event::{
        Source,
        Target, //
    },
    invalid,
    object::Object,
    post::{
        ReceiveList,
        SendList, //
    },
    qp::{
        Capacity,
        Init,
        Modification,
        Operations as _, //
    },
    Pd,
    Provider,
    Report,
    UserData, //
};
use kernel::{
    error::from_result,
    prelude::*,
    sync::Arc, //
};
use rdma::{
    Gid,
    QpType, //
};

struct Qp<P: Provider> {
    value: Arc<P::Qp>,
    _events: Source<bindings::ib_qp>,
}

type QpObject<P> = Object<bindings::ib_qp, Qp<P>>;

/// # Safety
///
/// `qp` must be a QP of `P` that is live for `'a`.
#[inline]
pub(super) unsafe fn value<'a, P: Provider>(qp: *mut bindings::ib_qp) -> &'a Arc<P::Qp> {
    // SAFETY: The caller guarantees it.
    &unsafe { QpObject::<P>::value(qp) }.value
}

pub(super) fn fill_ops<P: Provider>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_qp = QpObject::<P>::SIZE;
    ops.create_qp = Some(create::<P>);
    ops.modify_qp = Some(modify::<P>);
    ops.query_qp = Some(query::<P>);
    ops.post_send = Some(post_send::<P>);
    ops.post_recv = Some(post_receive::<P>);
    ops.attach_mcast = Some(attach::<P>);
    ops.detach_mcast = Some(detach::<P>);
    ops.fill_res_qp_entry = Some(describe::<P>);
    ops.destroy_qp = Some(destroy::<P>);
}

/// # Safety
///
/// Only `ib_core` may call this, as `create_qp` of a device of `P`.
unsafe extern "C" fn create<P: Provider>(
    qp: *mut bindings::ib_qp,
    attr: *mut bindings::ib_qp_init_attr,
    user: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The arguments are valid for the call, and the queues that they name are live and of
    // this device. The QP is new, has the size that `fill_ops` asked for, and outlives what is
    // attached to it.
    from_result(|| unsafe {
        let attr = &mut *attr;
        let kind = QpType::from_raw(attr.qp_type)
            .filter(|kind| matches!(kind, QpType::Rc | QpType::Uc | QpType::Ud | QpType::Gsi))
            .filter(|_| attr.create_flags == 0)
            .ok_or(EOPNOTSUPP)?;
        if attr.send_cq.is_null() || attr.recv_cq.is_null() {
            return Err(invalid!("a QP needs both send_cq and recv_cq"));
        }
        if kind == QpType::Gsi && attr.port_num != PORT {
            return Err(invalid!(
                "port_num is {}, but the only port is {PORT}",
                attr.port_num
            ));
        }
        let srq = (!attr.srq.is_null()).then(|| &SrqObject::<P>::value(attr.srq).value);
        let (device, events) = (state::<P>((*qp).device), Source::new(qp, Target::Qp)?);
        let init = Init {
            kind,
            pd: Pd::of((*qp).pd),
            send_cq: &CqObject::<P>::value(attr.send_cq).value,
            receive_cq: &CqObject::<P>::value(attr.recv_cq).value,
            srq,
            capacity: Capacity::from_raw(&attr.cap, srq.is_some(), &device.provider.limits())?,
            signal_all: attr.sq_sig_type == bindings::ib_sig_type_IB_SIGNAL_ALL_WR,
            events: events.events(),
            user: UserData::from_raw(user),
            address: qp as usize,
        };
        let value = device.admit(Resource::Qp, || {
            P::Qp::create(device.provider.queue_pairs(), init)
        })?;
        (*qp).qp_num = value.number();
        value.capacity().store(&mut attr.cap);
        QpObject::<P>::attach(
            qp,
            Qp {
                value,
                _events: events,
            },
        );
        Ok(0)
    })
}

/// # Safety
///
/// Only `ib_core` may call this, as `modify_qp` of a device of `P`.
unsafe extern "C" fn modify<P: Provider>(
    qp: *mut bindings::ib_qp,
    attr: *mut bindings::ib_qp_attr,
    mask: c_int,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The QP is live, and `ib_core` has resolved the attributes' addresses.
    from_result(|| unsafe {
        let limits = state::<P>((*qp).device).provider.limits();
        let change = Modification::new(&*attr, mask, (*qp).qp_type, &limits)?;
        P::Qp::modify(value::<P>(qp), &change).map(|()| 0)
    })
}

/// # Safety
///
/// Only `ib_core` may call this, as `query_qp` of a device of `P`.
unsafe extern "C" fn query<P: Provider>(
    qp: *mut bindings::ib_qp,
    attr: *mut bindings::ib_qp_attr,
    _: c_int,
    init: *mut bindings::ib_qp_init_attr,
) -> c_int {
    // SAFETY: The QP is live, and both results are writable.
    unsafe {
        let this = value::<P>(qp);
        attr.write(this.query().to_raw());
        this.capacity().store(&mut (*attr).cap);
        init.write(bindings::ib_qp_init_attr {
            event_handler: (*qp).registered_event_handler,
            qp_context: (*qp).qp_context,
            send_cq: (*qp).send_cq,
            recv_cq: (*qp).recv_cq,
            srq: (*qp).srq,
            cap: (*attr).cap,
            sq_sig_type: match this.signals_all() {
                true => bindings::ib_sig_type_IB_SIGNAL_ALL_WR,
                false => bindings::ib_sig_type_IB_SIGNAL_REQ_WR,
            },
            qp_type: (*qp).qp_type,
            port_num: PORT,
            ..Default::default()
        });
    }
    0
}

/// # Safety
///
/// Only a consumer may call this, as `post_send` of a device of `P`.
unsafe extern "C" fn post_send<P: Provider>(
    qp: *mut bindings::ib_qp,
    first: *const bindings::ib_send_wr,
    failed: *mut *const bindings::ib_send_wr,
) -> c_int {
    // SAFETY: The QP is live, `failed` is writable, and the list is valid for the call. It is read
    // only if it is a kernel consumer's, since inline data are kernel addresses.
    from_result(|| unsafe {
        let this = value::<P>(qp);
        let datagram = matches!(
            QpType::from_raw((*qp).qp_type),
            Some(QpType::Ud | QpType::Gsi)
        );
        let mut list = SendList::<P::Ah>::new(first, datagram);
        let result = match ((*qp).uobject.is_null(), first.is_null()) {
            (true, _) => P::Qp::post_send(this, &mut list),
            (false, true) => P::Qp::doorbell(this),
            (false, false) => Err(invalid!(
                "a program posts its requests in the mapped send queue"
            )),
        };
        result.inspect_err(|_| failed.write(list.next)).map(|()| 0)
    })
}

/// # Safety
///
/// Only a consumer may call this, as `post_recv` of a device of `P`.
unsafe extern "C" fn post_receive<P: Provider>(
    qp: *mut bindings::ib_qp,
    first: *const bindings::ib_recv_wr,
    failed: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: The QP is live, `failed` is writable, and the list is valid for the call.
    unsafe {
        ReceiveList::post(first, failed, |list| {
            P::Qp::post_receive(value::<P>(qp), list)
        })
    }
}

/// # Safety
///
/// Only `ib_core` may call this, as `attach_mcast` of a device of `P`.
unsafe extern "C" fn attach<P: Provider>(
    qp: *mut bindings::ib_qp,
    group: *mut bindings::ib_gid,
    _: u16,
) -> c_int {
    // SAFETY: The QP is live, and the group is valid for the call.
    from_result(|| unsafe { P::Qp::attach(value::<P>(qp), Gid::from_raw(&*group)) }.map(|()| 0))
}

/// # Safety
///
/// Only `ib_core` may call this, as `detach_mcast` of a device of `P`.
unsafe extern "C" fn detach<P: Provider>(
    qp: *mut bindings::ib_qp,
    group: *mut bindings::ib_gid,
    _: u16,
) -> c_int {
    // SAFETY: The QP is live, and the group is valid for the call.
    from_result(|| unsafe { P::Qp::detach(value::<P>(qp), Gid::from_raw(&*group)) }.map(|()| 0))
}

/// # Safety
///
/// Only `ib_core` may call this, as `fill_res_qp_entry` of a device of `P`.
unsafe extern "C" fn describe<P: Provider>(
    message: *mut bindings::sk_buff,
    qp: *mut bindings::ib_qp,
) -> c_int {
    // SAFETY: The QP is live, and the message is being built by the caller.
    from_result(|| unsafe {
        Report::fill(message, |report| value::<P>(qp).describe(report)).map(|()| 0)
    })
}

/// # Safety
///
/// Only `ib_core` may call this, as `destroy_qp` of a device of `P`.
unsafe extern "C" fn destroy<P: Provider>(
    qp: *mut bindings::ib_qp,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The QP is live, and if this succeeds, it was its last use.
    from_result(|| unsafe {
        P::Qp::destroy(value::<P>(qp));
        drop(QpObject::<P>::detach(qp));
        Ok(0)
    })
}
