// SPDX-License-Identifier: GPL-2.0

//! An `rdma_cm` that allows any call in any state and has any event, as the input decides.
//!
//! It panics where its consumer breaks the contract: it uses an id that is gone or lacks a device,
//! or waits for a handler that it holds off itself.

pub(crate) mod functions;

use crate::{bindings::*, Device};
use kernel::{error::code::EINVAL, ffi::c_int};
use std::{cell::RefCell, ptr};

/// The most paths and service records that an id gets.
const RECORDS: usize = 2;

/// Pointers to it are pointers to the C id.
#[repr(C)]
struct Id {
    public: rdma_cm_id,
    serial: u32,
    listening: bool,
    handler_locked: bool,
    paths: Vec<sa_path_rec>,
    services: Vec<sa_service_rec>,
}

type Work = (*mut work_struct, unsafe extern "C" fn(*mut work_struct));

#[derive(Default)]
struct State {
    ids: Vec<*mut Id>,
    last_serial: u32,
    /// The serials of the ids that were told of their device's removal.
    unplugged: Vec<u32>,
    queued: Vec<Work>,
    choice: u8,
}

thread_local!(static STATE: RefCell<State> = RefCell::default());

/// Picks the device and the number of records that the next calls find. From 0x80 on they fail.
pub fn answer(choice: u8) {
    STATE.with_borrow_mut(|state| state.choice = choice);
}

/// Returns how many ids and work items there are.
pub fn outstanding() -> usize {
    STATE.with_borrow(|state| state.ids.len() + state.queued.len())
}

/// Tells whether the id `serial` is gone, and not for the loss of its device.
pub fn was_destroyed(serial: u32) -> bool {
    STATE.with_borrow(|state| {
        // SAFETY: The listed ids are live.
        let live = state
            .ids
            .iter()
            .any(|&id| unsafe { (*id).serial } == serial);
        !live && !state.unplugged.contains(&serial)
    })
}

/// Forgets the past, with the ids that a failed run has left.
pub fn reset() {
    STATE.take();
}

/// Runs the oldest work item.
pub fn run_work() {
    let oldest = |state: &mut State| (!state.queued.is_empty()).then(|| state.queued.remove(0));
    if let Some((work, function)) = STATE.with_borrow_mut(oldest) {
        // SAFETY: The item was queued and not cancelled.
        unsafe { function(work) };
    }
}

/// Gives an event to the id that `choice` picks, and returns that id's serial number.
///
/// `token` is the context of a multicast event, in place of `data`.
pub fn report(choice: u8, kind: u8, status: i32, data: &[u8], token: u8) -> Option<u32> {
    let pick = |state: &State| Some(state.ids[usize::from(choice).checked_rem(state.ids.len())?]);
    let id = STATE.with_borrow(pick)?;
    let mut event = rdma_cm_event {
        event: u32::from(kind) % rdma_cm_event_type_RDMA_CM_EVENT_USER,
        status,
        ..Default::default()
    };
    let is_request = event.event == rdma_cm_event_type_RDMA_CM_EVENT_CONNECT_REQUEST;
    let is_multicast = event.event == rdma_cm_event_type_RDMA_CM_EVENT_MULTICAST_JOIN
        || event.event == rdma_cm_event_type_RDMA_CM_EVENT_MULTICAST_ERROR;
    if is_multicast {
        event.param.conn.private_data = ptr::without_provenance(token.into());
    } else {
        event.param.conn.private_data = data.as_ptr().cast();
        event.param.conn.private_data_len = data.len().try_into().ok()?;
    }

    // SAFETY: The ids are live, and their handlers do not destroy them.
    unsafe {
        let (public, serial) = (&raw mut (*id).public, (*id).serial);
        let mut subject = public;
        if is_request {
            (*id).listening.then_some(())?;
            subject = create(
                (*public).event_handler,
                (*public).context,
                (*public).qp_type,
            );
            attach(subject);
        }
        if event.event == rdma_cm_event_type_RDMA_CM_EVENT_DEVICE_REMOVAL {
            STATE.with_borrow_mut(|state| state.unplugged.push(serial));
        }
        rdma_lock_handler(public);
        let refused = (*public).event_handler?(subject, &mut event) != 0;
        rdma_unlock_handler(public);
        if refused {
            assert!(is_request, "only a request may be turned down");
            rdma_destroy_id(subject);
        }
        Some(serial)
    }
}

fn create(
    event_handler: rdma_cm_event_handler,
    context: *mut kernel::ffi::c_void,
    qp_type: ib_qp_type,
) -> *mut rdma_cm_id {
    STATE.with_borrow_mut(|state| {
        state.last_serial += 1;
        let id = Box::into_raw(Box::new(Id {
            public: rdma_cm_id {
                event_handler,
                context,
                qp_type,
                ..Default::default()
            },
            serial: state.last_serial,
            listening: false,
            handler_locked: false,
            paths: Default::default(),
            services: Default::default(),
        }));
        state.ids.push(id);
        id.cast()
    })
}

/// Runs `visit` on a live id, which nothing else uses meanwhile.
fn with_id<R>(raw: *mut rdma_cm_id, visit: impl FnOnce(&mut Id) -> R) -> R {
    let live = STATE.with_borrow(|state| state.ids.contains(&raw.cast()));
    assert!(live, "an id is used after its end");
    // SAFETY: The id is live, and its consumer holds no reference into it.
    visit(unsafe { &mut *raw.cast() })
}

/// Applies `change` unless the call is to fail, and returns the errno.
fn call(raw: *mut rdma_cm_id, change: impl FnOnce(&mut Id)) -> c_int {
    let refuse = STATE.with_borrow(|state| state.choice >= 0x80);
    with_id(raw, |id| match refuse {
        true => EINVAL.to_errno(),
        false => {
            change(id);
            0
        }
    })
}

fn call_with_device(raw: *mut rdma_cm_id, change: impl FnOnce(&mut Id)) -> c_int {
    with_id(raw, |id| assert!(!id.public.device.is_null(), "no device"));
    call(raw, change)
}

fn choose(count: usize) -> usize {
    STATE.with_borrow(|state| usize::from(state.choice) % count)
}

fn attach(raw: *mut rdma_cm_id) {
    let device = &Device::ALL[choose(Device::ALL.len())];
    with_id(raw, |id| {
        id.public.device = ptr::from_ref(device).cast_mut().cast();
        id.public.port_num = device.number();
    });
}
