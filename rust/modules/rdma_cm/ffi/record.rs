// SPDX-License-Identifier: GPL-2.0

//! The C side of a connection identifier.
//!
//! Consumers read the public `struct rdma_cm_id` directly, and `ib_core` reads the
//! `struct rdma_id_private` around it for `rdma resource show cm_id`. Neither takes a lock. So
//! whatever these point to is set once, is complete before it is published, and stays until the
//! [`Record`] is dropped.
//!
//! C headers: `include/rdma/rdma_cm.h`, `drivers/infiniband/core/cma_priv.h`

use core::{
    ops::{
        Deref,
        DerefMut, //
    },
    ptr::{
        self,
        NonNull, //
    }, //
};

use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            Acquire,
            Atomic,
            AtomicFlag,
            Relaxed,
            Release, //
        },
        Arc,
        LockClassKey,
        Mutex,
        MutexGuard, //
    },
    types::Opaque, //
};
use net::Namespace;
use rdma::{
    Device,
    GidEntry,
    Port,
    PortSpace,
    QpType, //
};

use crate::ffi::{
    bindings,
    ib,
    iw,
    port::NodeFilter,
    Address, //
};

/// A raw pointer to a field of a record's C struct.
macro_rules! field {
    ($record:expr, $($field:ident).+) => {
        &raw mut (*$record.as_raw()).$($field).+
    };
}

mod handler;
mod qp;
mod route;

pub use handler::{
    Consumer,
    HandlerGuard,
    Owner, //
};
pub use qp::Qp;

/// The states that `rdma resource show cm_id` knows.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[expect(missing_docs)]
pub enum Status {
    Idle = bindings::rdma_cm_state_RDMA_CM_IDLE,
    AddressQuery = bindings::rdma_cm_state_RDMA_CM_ADDR_QUERY,
    AddressResolved = bindings::rdma_cm_state_RDMA_CM_ADDR_RESOLVED,
    RouteQuery = bindings::rdma_cm_state_RDMA_CM_ROUTE_QUERY,
    RouteResolved = bindings::rdma_cm_state_RDMA_CM_ROUTE_RESOLVED,
    Connect = bindings::rdma_cm_state_RDMA_CM_CONNECT,
    Disconnect = bindings::rdma_cm_state_RDMA_CM_DISCONNECT,
    Bound = bindings::rdma_cm_state_RDMA_CM_ADDR_BOUND,
    Listen = bindings::rdma_cm_state_RDMA_CM_LISTEN,
    DeviceRemoval = bindings::rdma_cm_state_RDMA_CM_DEVICE_REMOVAL,
    Destroying = bindings::rdma_cm_state_RDMA_CM_DESTROYING,
    ServiceQuery = bindings::rdma_cm_state_RDMA_CM_ADDRINFO_QUERY,
    ServiceResolved = bindings::rdma_cm_state_RDMA_CM_ADDRINFO_RESOLVED,
}

/// An identifier of the connection manager underneath. Dropping it waits for its handlers.
pub enum Channel {
    /// InfiniBand and RoCE.
    Ib(ib::IbCmId),
    /// iWARP. It is shared because disconnecting waits for handlers, so no lock may be held.
    Iw(Arc<iw::IwCmId>),
}

struct Guarded<S> {
    channel: Option<Channel>,
    /// Whether the record has left the resource list for good.
    retired: bool,
    state: S,
}

// Nothing in it is pinned.
impl<S> Unpin for Guarded<S> {}

/// What has no room beside the C struct, which alone nearly fills a slab object of 1 KiB.
#[pin_data]
struct Extension<S> {
    /// The memory for a primary path that has no alternate.
    #[pin]
    path: Opaque<bindings::sa_path_rec>,
    #[pin]
    guarded: Mutex<Guarded<S>>,
}

/// A C identifier, with a lock that guards it and the Rust state `S`.
///
/// # Invariants
///
/// - `raw` owns a reference to its namespace, and to its device and source GID unless they are
///   null. Its path and service records are null, in the extension or allocated by `kmalloc`.
/// - Once there is a device, `has_port` says whether it has a port with the number in `raw`.
/// - Only the holder of `guarded` writes to `raw`, apart from the consumer's own fields.
/// - `raw.cm_id` is null or the C identifier of the channel. It changes under `raw.lock` too.
#[pin_data(PinnedDrop)]
#[repr(C)]
pub struct Record<S> {
    #[pin]
    raw: Opaque<bindings::rdma_id_private>,
    extension: Pin<KBox<Extension<S>>>,
    has_port: AtomicFlag,
}

// SAFETY: Nothing in the C struct belongs to a thread, and `S` is `Send`.
unsafe impl<S: Send> Send for Record<S> {}
// SAFETY: Shared access goes through the locks, or reads what is set only once.
unsafe impl<S: Send> Sync for Record<S> {}

impl<S> Record<S> {
    /// Creates an idle identifier. `class` is the lock class of [`Self::lock`].
    pub fn new<'a, I: Init<S>>(
        consumer: Consumer<'a>,
        state: I,
        class: Pin<&'static LockClassKey>,
    ) -> impl PinInit<Self, Error> + use<'a, S, I> {
        let guarded = init!(Guarded {
            channel: None,
            retired: false,
            state <- state,
        });
        let extension = pin_init!(Extension {
            path <- Opaque::ffi_init(|_| ()),
            guarded <- Mutex::new(guarded, c"rdma_cm_id", class),
        });
        try_pin_init!(Self {
            has_port: AtomicFlag::new(false),
            extension: KBox::pin_init(extension, GFP_KERNEL_ACCOUNT)?,
            raw <- Opaque::ffi_init(|raw: *mut bindings::rdma_id_private| {
                // SAFETY: `raw` is writable and pinned, and all zeros is a valid value for it.
                // Nothing can fail after this, so `drop` will release what it is given.
                unsafe {
                    raw.write_bytes(0, 1);
                    bindings::cma_init_handler_mutex(raw);
                    bindings::cma_init_channel_lock(raw);
                    bindings::rdma_restrack_new(
                        &raw mut (*raw).res,
                        bindings::rdma_restrack_type_RDMA_RESTRACK_CM_ID,
                    );
                    consumer.install(raw);
                }
            }),
        })
    }

    /// The record around an identifier that a consumer holds.
    pub fn containing(id: *mut bindings::rdma_cm_id) -> *mut Self {
        const_assert!(core::mem::offset_of!(bindings::rdma_id_private, id) == 0);
        id.cast()
    }

    /// The identifier that a consumer holds.
    pub fn as_id(&self) -> *mut bindings::rdma_cm_id {
        self.as_raw().cast()
    }

    pub(super) fn as_raw(&self) -> *mut bindings::rdma_id_private {
        self.raw.get()
    }

    /// Takes the lock for the state. It nests inside [`Self::lock_handler`].
    pub fn lock(&self) -> Locked<'_, S> {
        Locked {
            record: self,
            guard: self.extension.guarded.lock(),
        }
    }

    /// The namespace that the identifier was created in.
    pub fn namespace(&self) -> &Namespace {
        // SAFETY: The field never changes, and owns a reference.
        unsafe { Namespace::from_raw(*field!(self, id.route.addr.dev_addr.net)) }
    }

    /// The port space, unless the consumer named an unknown one.
    pub fn port_space(&self) -> Option<PortSpace> {
        // SAFETY: The field never changes.
        PortSpace::from_raw(unsafe { *field!(self, id.ps) })
    }

    /// The kind of queue pair, unless the consumer named an unknown one.
    pub fn qp_type(&self) -> Option<QpType> {
        // SAFETY: The field never changes.
        QpType::from_raw(unsafe { *field!(self, id.qp_type) })
    }

    /// The service ID that `address` stands for.
    pub fn service_id(&self, address: &Address) -> u64 {
        match address {
            Address::Ib(address) => address.service_id,
            Address::Ip(address) => {
                let space = self.port_space().map_or(0, PortSpace::first_service_id);
                space | u64::from(address.port())
            }
        }
    }

    fn device_pointer(&self) -> &Atomic<*mut bindings::ib_device> {
        // SAFETY: The field lives as long as `self`, and Rust accesses it only through here.
        unsafe { Atomic::from_ptr(field!(self, id.device)) }
    }

    /// The device that the identifier is attached to.
    pub fn device(&self) -> Option<&Device> {
        let device = NonNull::new(self.device_pointer().load(Acquire))?;
        // SAFETY: The field is set once, and owns a reference until `self` is dropped.
        Some(unsafe { Device::from_raw(device.as_ptr()) })
    }

    /// The port that the identifier is attached to.
    pub fn port(&self) -> Option<Port<'_>> {
        let device = self.device().filter(|_| self.has_port.load(Relaxed))?;
        // SAFETY: The number is set once, before the device is published, and was checked then.
        Some(unsafe { device.known_port(*field!(self, id.port_num)) })
    }

    /// Passes an event of the queue pair to the channel. Works in any context.
    pub fn notify(&self, event: bindings::ib_event_type) -> Result {
        let has_ib_cm = self.port().is_some_and(Port::has_ib_cm);
        // SAFETY: The channel cannot be replaced while the spinlock is held. On a port with the
        // InfiniBand connection manager it is one of its identifiers.
        let status = unsafe {
            let flags = bindings::spin_lock_irqsave(field!(self, lock));
            let status = match *field!(self, cm_id.ib) {
                id if id.is_null() => EINVAL.to_errno(),
                id if has_ib_cm => bindings::ib_cm_notify(id, event),
                _ => 0,
            };
            bindings::spin_unlock_irqrestore(field!(self, lock), flags);
            status
        };
        kernel::error::to_result(status).map_err(|error| {
            let rule = "COMM_EST needs a connection that waits for its RTU, and PATH_MIG one with \
                        an alternate path";
            self.fail(error, fmt!("QP event {event} does not apply: {rule}"))
        })
    }
}

/// The iWARP identifier beneath an identifier of any kind of [`Record`], or null.
///
/// # Safety
///
/// `id` must be that of a live record.
pub unsafe fn iw_id(id: *mut bindings::rdma_cm_id) -> *mut bindings::iw_cm_id {
    let raw = id.cast::<bindings::rdma_id_private>();
    // SAFETY: The record is alive, and holds its device if it has one.
    unsafe {
        let device = (&raw const (*raw).id.device).read_volatile();
        if device.is_null() || !NodeFilter::Rnic.admits(Device::from_raw(device)) {
            return ptr::null_mut();
        }
        (&raw const (*raw).cm_id.iw).read_volatile()
    }
}

#[pinned_drop]
impl<S> PinnedDrop for Record<S> {
    fn drop(self: Pin<&mut Self>) {
        let mut locked = self.lock();
        locked.retire();
        locked.release_source_gid();
        drop(locked);
        let device = NonNull::new(self.device_pointer().load(Relaxed));
        // SAFETY: By the type invariant the record owns all this, and it is not used again.
        unsafe {
            let route = field!(self, id.route);
            if (*route).path_rec != self.extension.path.get() {
                bindings::kfree((*route).path_rec.cast());
            }
            bindings::kfree((*route).path_rec_inbound.cast());
            bindings::kfree((*route).path_rec_outbound.cast());
            bindings::kfree((*route).service_recs.cast());
            bindings::put_net((*route).addr.dev_addr.net);
            drop(device.map(|device| ARef::<Device>::from_raw(device.cast())));
        }
    }
}

/// A locked [`Record`]. It dereferences to the Rust state.
pub struct Locked<'a, S> {
    record: &'a Record<S>,
    guard: MutexGuard<'a, Guarded<S>>,
}

impl<S> Deref for Locked<'_, S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.guard.state
    }
}

impl<S> DerefMut for Locked<'_, S> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.guard.state
    }
}

impl<S> Locked<'_, S> {
    /// Publishes the state of the identifier.
    pub fn set_status(&mut self, status: Status) {
        // SAFETY: The lock is held.
        unsafe { field!(self.record, state).write_volatile(status as u32) };
        // SAFETY: The tracepoint only reads the record, which is alive.
        unsafe { bindings::cma_trace_state_change(self.record.as_raw()) };
    }

    /// Publishes the type of service, which tracepoints print.
    pub fn set_traced_tos(&mut self, tos: u8) {
        // SAFETY: The lock is held.
        unsafe { field!(self.record, tos).write_volatile(tos) };
    }

    /// Attaches the identifier to a device for good, and adds it to the device's resource list.
    ///
    /// `port` is zero for a listener on all ports. An identifier that is attached stays as it is.
    pub fn attach(&mut self, device: &Device, port: u32, source: Option<ARef<GidEntry>>) {
        let record = self.record;
        if record.device().is_some() || self.guard.retired {
            return;
        }
        let source = source.map_or(ptr::null(), |gid| ARef::into_raw(gid).as_ptr().cast_const());
        // SAFETY: The lock is held, and nothing reads these fields before the device is set.
        unsafe {
            *field!(record, id.port_num) = port;
            *field!(record, id.route.addr.dev_addr.sgid_attr) = source.cast();
            *field!(record, id.route.addr.dev_addr.transport) =
                bindings::rdma_node_get_transport(device.node_type().into());
        }
        // INVARIANT: The port is checked here, and the store below publishes the flag.
        record.has_port.store(device.port(port).is_some(), Relaxed);
        // INVARIANT: The field takes over a new reference.
        let reference = ARef::into_raw(ARef::from(device)).as_ptr().cast();
        record.device_pointer().store(reference, Release);
        // SAFETY: The entry is initialised and not yet listed. `retire` removes it, at the latest
        // when the record is dropped.
        unsafe { bindings::rdma_restrack_add(field!(record, res)) };
        // SAFETY: The tracepoint only reads its arguments, which are alive.
        unsafe { bindings::cma_trace_id_attach(record.as_raw(), device.as_raw()) };
    }

    /// Takes the identifier off the resource list for good. Waits for those who read it there.
    pub fn retire(&mut self) {
        self.guard.retired = true;
        // SAFETY: The lock is held. The function copes with an entry that is not listed.
        unsafe { bindings::rdma_restrack_del(field!(self.record, res)) };
    }

    /// The entry of the GID table that the identifier sends from.
    pub fn source_gid(&self) -> Option<&GidEntry> {
        // SAFETY: The field is null or owns a reference, and changing it needs `&mut self`.
        unsafe { GidEntry::from_raw(*field!(self.record, id.route.addr.dev_addr.sgid_attr)) }
    }

    /// Gives up [`Self::source_gid`], as must happen before the device is removed.
    pub fn release_source_gid(&mut self) {
        // SAFETY: The lock is held, and the field is null or owns a reference.
        drop(unsafe {
            let entry = field!(self.record, id.route.addr.dev_addr.sgid_attr).replace(ptr::null());
            GidEntry::from_raw(entry).map(|entry| ARef::<GidEntry>::from_raw(entry.into()))
        });
    }

    /// The identifier of the connection manager underneath.
    pub fn channel(&self) -> Option<&Channel> {
        self.guard.channel.as_ref()
    }

    /// Replaces the channel. Drop the old one without any lock that its handlers take.
    #[must_use]
    pub fn replace_channel(&mut self, channel: Option<Channel>) -> Option<Channel> {
        let has_ib_cm = self.record.port().is_some_and(Port::has_ib_cm);
        let id = match &channel {
            Some(Channel::Ib(id)) if has_ib_cm => id.as_raw(),
            Some(Channel::Iw(id)) if !has_ib_cm => id.as_raw().cast(),
            _ => ptr::null_mut(),
        };
        // SAFETY: Both locks are held for the change, and the channel is stored below.
        unsafe {
            let flags = bindings::spin_lock_irqsave(field!(self.record, lock));
            field!(self.record, cm_id.ib).write_volatile(id);
            bindings::spin_unlock_irqrestore(field!(self.record, lock), flags);
        }
        core::mem::replace(&mut self.guard.channel, channel)
    }
}
