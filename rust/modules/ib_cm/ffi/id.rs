// SPDX-License-Identifier: GPL-2.0

//! The part of a communication ID that its consumer sees.
//!
//! C header: [`include/rdma/ib_cm.h`](srctree/include/rdma/ib_cm.h)

use core::marker::PhantomData;

use cm::{
    machine::{
        LapState,
        State, //
    },
    Machine, //
};
use kernel::{
    pr_warn_once,
    prelude::*,
    types::Opaque, //
};
use rdma::Device;

use crate::ffi::{
    bindings,
    event::{
        Event,
        Listener, //
    }, //
};

/// Tells devices apart without keeping one alive.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeviceKey(usize);

impl From<&Device> for DeviceKey {
    fn from(device: &Device) -> Self {
        Self(device.as_raw() as usize)
    }
}

/// A consumer's callback and its context.
///
/// # Invariants
///
/// The function, if any, takes the events of an id that carries this context, until that id is
/// destroyed.
#[derive(Clone, Copy)]
pub struct Handler {
    function: bindings::ib_cm_handler,
    context: *mut c_void,
}

/// Compares the functions by their addresses, as C does.
impl PartialEq for Handler {
    fn eq(&self, other: &Self) -> bool {
        let addresses = |it: &Self| (it.function.map(|function| function as usize), it.context);
        addresses(self) == addresses(other)
    }
}

impl Handler {
    /// The handler of an id that no consumer knows yet.
    pub const NONE: Self = Self {
        function: None,
        context: core::ptr::null_mut(),
    };

    /// Takes a handler from C.
    ///
    /// # Safety
    ///
    /// The arguments must meet the type's invariants.
    #[inline]
    pub unsafe fn new(function: bindings::ib_cm_handler, context: *mut c_void) -> Self {
        Self { function, context }
    }
}

/// A `struct ib_cm_id`.
///
/// The consumer may replace the handler, the context and the remote QP number, and reads the
/// rest. It is thus shared without a lock, and accessed only with volatile reads and writes of
/// whole fields, as C does with `READ_ONCE` and `WRITE_ONCE`.
///
/// # Invariants
///
/// The inner value is initialised. Its handler and context meet the invariants of [`Handler`].
#[pin_data]
#[repr(transparent)]
pub struct PublicId {
    #[pin]
    raw: Opaque<bindings::ib_cm_id>,
}

/// Keeps a [`PublicId`] from being destroyed. Only through one does an event show an id's address.
///
/// # Safety
///
/// - [`Self::public`] must always return the same id, which the exported functions take.
/// - `ib_destroy_cm_id` must not end that id while the hold exists.
/// - No hold may be taken on an id after it was destroyed, or after [`Self::close`].
pub unsafe trait Hold {
    /// Returns the id.
    fn public(&self) -> &PublicId;

    /// Destroys the id, because its handler has returned `error`.
    fn close(self, error: Error);
}

// SAFETY: Consumers expect their callbacks on any thread.
unsafe impl Send for PublicId {}
// SAFETY: The fields are accessed as described above.
unsafe impl Sync for PublicId {}

macro_rules! get {
    ($id:ident.$field:ident) => {
        // SAFETY: By the invariants the field is valid and may be accessed in this way.
        unsafe { (&raw const (*$id.as_raw()).$field).read_volatile() }
    };
}

macro_rules! set {
    ($id:ident.$field:ident = $value:expr) => {{
        let value = $value;
        // SAFETY: By the invariants the field is valid and may be accessed in this way.
        unsafe { (&raw mut (*$id.as_raw()).$field).write_volatile(value) }
    }};
}

impl PublicId {
    /// Creates an idle id in place, so that it can never move.
    #[inline]
    pub fn new(device: DeviceKey, local_id: u32, handler: Handler) -> impl PinInit<Self> {
        let id = bindings::ib_cm_id {
            cm_handler: handler.function,
            context: handler.context,
            device: device.0 as *mut _,
            local_id: local_id.to_be(),
            remote_cm_qpn: 1,
            ..Default::default()
        };
        // INVARIANT: The handler comes from a `Handler`.
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes.
            raw <- Opaque::ffi_init(move |slot: *mut bindings::ib_cm_id| unsafe { slot.write(id) }),
        })
    }

    /// Returns the pointer that the consumer knows.
    #[inline]
    pub(super) fn as_raw(&self) -> *mut bindings::ib_cm_id {
        self.raw.get()
    }

    /// Names the id of `hold` as the listener in an event.
    pub fn as_listener(hold: &impl Hold) -> Listener<'_> {
        // INVARIANT: The hold is borrowed.
        Listener(hold.public().as_raw(), PhantomData)
    }

    /// Returns the device.
    #[inline]
    pub fn device(&self) -> DeviceKey {
        DeviceKey(get!(self.device) as usize)
    }

    /// Returns the communication ID.
    #[inline]
    pub fn local_id(&self) -> u32 {
        u32::from_be(get!(self.local_id))
    }

    /// Returns the QP that the peer's CM listens on.
    #[inline]
    pub fn remote_cm_qpn(&self) -> u32 {
        get!(self.remote_cm_qpn)
    }

    /// Tells whether `handler` is the id's now.
    pub fn has_handler(&self, handler: Handler) -> bool {
        self.handler() == handler
    }

    fn handler(&self) -> Handler {
        // INVARIANT: The same holds for the fields.
        Handler {
            function: get!(self.cm_handler),
            context: get!(self.context),
        }
    }

    /// Gives the id of a request the handler of the listener that it is for.
    fn inherit(&self, listener: &Listener<'_>) {
        // SAFETY: By its invariants the listener is a valid id, and `Self` is transparent.
        let handler = unsafe { &*listener.0.cast::<Self>() }.handler();
        // INVARIANT: A listener's handler takes the events of the requests for it.
        set!(self.cm_handler = handler.function);
        set!(self.context = handler.context);
    }

    /// Shows the state of the id's machine.
    #[inline]
    pub fn show(&self, machine: &Machine) {
        set!(self.remote_id = machine.remote_id().to_be());
        set!(self.service_id = machine.service_id().to_be());
        set!(self.lap_state = raw_lap_state(machine.lap_state()));
        let (old, new) = (get!(self.state), raw_state(machine.state()));
        if old != new {
            set!(self.state = new);
            // SAFETY: The id is valid.
            unsafe { bindings::trace_icm_state(self.as_raw(), old) };
        }
    }

    /// Calls the handler, which may sleep. Returns whether the consumer keeps the id.
    ///
    /// A request goes to the handler of its listener.
    pub fn deliver(hold: impl Hold, mut event: Event<'_>) -> bool {
        let id = hold.public();
        if let Some(listener) = event.listener() {
            id.inherit(listener);
        }
        let raw = event.as_raw();
        let function = get!(id.cm_handler);
        // SAFETY: The id is held, and `event` keeps alive all that `raw` points to. So by the
        // invariants the function takes the id's events.
        let status = function.map(|function| unsafe {
            bindings::trace_icm_event(id.as_raw(), &raw);
            function(id.as_raw(), &raw)
        });
        match status {
            Some(0) => return true,
            Some(status) if status == ENOMEM.to_errno() => hold.close(ENOMEM),
            Some(_) => hold.close(ECANCELED),
            None => {
                pr_warn_once!("BUG: an id without a handler has an event\n");
                hold.close(ECANCELED);
            }
        }
        false
    }
}

fn raw_state(state: State) -> bindings::ib_cm_state {
    use bindings::*;
    match state {
        State::Idle | State::RepExpired | State::Rejected | State::SidrAnswered => {
            ib_cm_state_IB_CM_IDLE
        }
        State::Listening => ib_cm_state_IB_CM_LISTEN,
        State::ReqSent => ib_cm_state_IB_CM_REQ_SENT,
        State::ReqAcknowledged => ib_cm_state_IB_CM_MRA_REQ_RCVD,
        State::ReqReceived => ib_cm_state_IB_CM_REQ_RCVD,
        State::ReqDeferred => ib_cm_state_IB_CM_MRA_REQ_SENT,
        State::RepSent => ib_cm_state_IB_CM_REP_SENT,
        State::RepAcknowledged => ib_cm_state_IB_CM_MRA_REP_RCVD,
        State::RepReceived => ib_cm_state_IB_CM_REP_RCVD,
        State::RepDeferred => ib_cm_state_IB_CM_MRA_REP_SENT,
        State::Established => ib_cm_state_IB_CM_ESTABLISHED,
        State::DreqSent => ib_cm_state_IB_CM_DREQ_SENT,
        State::DreqReceived | State::DreqCrossed => ib_cm_state_IB_CM_DREQ_RCVD,
        State::Timewait | State::RepWithdrawn => ib_cm_state_IB_CM_TIMEWAIT,
        State::SidrSent => ib_cm_state_IB_CM_SIDR_REQ_SENT,
        State::SidrReceived => ib_cm_state_IB_CM_SIDR_REQ_RCVD,
    }
}

fn raw_lap_state(state: LapState) -> bindings::ib_cm_lap_state {
    use bindings::*;
    match state {
        LapState::Unused => ib_cm_lap_state_IB_CM_LAP_UNINIT,
        LapState::Migrated => ib_cm_lap_state_IB_CM_LAP_IDLE,
        LapState::Received => ib_cm_lap_state_IB_CM_LAP_RCVD,
        LapState::Deferred => ib_cm_lap_state_IB_CM_MRA_LAP_SENT,
    }
}
