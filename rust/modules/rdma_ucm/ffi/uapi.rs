// SPDX-License-Identifier: GPL-2.0

//! What a program writes to the device.
//!
//! C header: [`include/uapi/rdma/rdma_user_cm.h`](srctree/include/uapi/rdma/rdma_user_cm.h)

use crate::ffi::{
    address::{
        copy_prefix,
        Address, //
    },
    bindings, //
};
use core::{
    mem::MaybeUninit,
    ops::{
        Deref,
        Range, //
    },
    ptr,
    slice, //
};
use kernel::{
    alloc::Flags,
    prelude::*,
    transmute,
    uaccess::UserSlice, //
};

/// A struct of the user ABI.
///
/// # Safety
///
/// Every bit pattern is a valid value, and the type has no interior mutability.
pub unsafe trait Plain: Sized {}

/// A `T` of which every byte is initialised, padding and unions included.
///
/// # Invariants
///
/// All bytes of the field are initialised. Unlike a bare `T`, it keeps them when it is moved.
#[repr(transparent)]
pub struct Bytes<T: Plain>(MaybeUninit<T>);

impl<T: Plain> Bytes<T> {
    /// Returns a value that is all zeros.
    #[inline]
    pub const fn zeroed() -> Self {
        // INVARIANT: All bytes are zero.
        Self(MaybeUninit::zeroed())
    }

    /// Allocates a value that is all zeros.
    #[inline]
    pub(super) fn boxed(flags: Flags) -> Result<KBox<Self>> {
        Ok(KBox::zeroed(flags)?)
    }

    /// Copies a whole `T` from user space.
    #[inline]
    pub fn read(from: UserPtr) -> Result<Self> {
        UserSlice::new(from, size_of::<T>()).reader().read()
    }

    /// Replaces the first `len` bytes with those in user space.
    #[inline]
    pub fn read_prefix(&mut self, from: UserPtr, len: usize) -> Result {
        let bytes = self.as_bytes_mut().get_mut(..len).ok_or(EINVAL)?;
        UserSlice::new(from, len).reader().read_slice(bytes)
    }

    /// Copies the value to user space, cut off after `limit` bytes.
    pub fn write(&self, to: UserPtr, limit: usize) -> Result {
        match self.as_bytes().get(..limit) {
            Some(bytes) if limit < size_of::<T>() => {
                UserSlice::new(to, limit).writer().write_slice(bytes)
            }
            // A copy of a whole value is spared the hardening checks.
            _ => UserSlice::new(to, size_of::<T>()).writer().write(self),
        }
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        // SAFETY: All bytes are initialised by the type invariant.
        unsafe { slice::from_raw_parts(self.0.as_ptr().cast(), size_of::<T>()) }
    }

    pub(super) fn as_bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: All bytes are initialised, and the slice can only store initialised ones.
        unsafe { slice::from_raw_parts_mut(self.as_mut_ptr().cast(), size_of::<T>()) }
    }

    /// Returns a pointer through which only initialised bytes may be stored.
    pub(super) fn as_mut_ptr(&mut self) -> *mut T {
        self.0.as_mut_ptr()
    }

    /// Returns the value, to set fields in it.
    ///
    /// # Safety
    ///
    /// The caller assigns only to integers and to arrays and structs that have no padding.
    pub(super) unsafe fn fields(&mut self) -> &mut T {
        // SAFETY: All bytes are initialised, and any bit pattern is a valid `T`.
        unsafe { self.0.assume_init_mut() }
    }

    fn locate<F>(&self, select: impl FnOnce(&T) -> &F) -> Range<usize> {
        let field = ptr::from_ref(select(self)).addr();
        let start = field.wrapping_sub(self.0.as_ptr().addr());
        start..start.saturating_add(size_of::<F>())
    }

    /// Returns the address in the field that `select` picks.
    pub fn address<F>(&self, select: impl FnOnce(&T) -> &F) -> Address {
        Address::new(self.as_bytes().get(self.locate(select)).unwrap_or_default())
    }

    /// Stores as much of `address` as fits in the field that `select` picks.
    pub(super) fn set_address<F>(&mut self, select: impl FnOnce(&T) -> &F, address: &Address) {
        let field = self.locate(select);
        let field = self.as_bytes_mut().get_mut(field).unwrap_or_default();
        copy_prefix(field, address.as_bytes());
    }
}

// SAFETY: Zeros are initialised bytes.
unsafe impl<T: Plain> Zeroable for Bytes<T> {}

// SAFETY: Any initialised bytes meet the invariant, and `T` has no interior mutability.
unsafe impl<T: Plain> transmute::FromBytes for Bytes<T> {}
// SAFETY: All bytes are initialised by the invariant, and `T` has no interior mutability.
unsafe impl<T: Plain> transmute::AsBytes for Bytes<T> {}

impl<T: Plain> Clone for Bytes<T> {
    fn clone(&self) -> Self {
        // SAFETY: `T` is plain data, so a copy of its bytes is a value of its own.
        Self(unsafe { ptr::read(&self.0) })
    }
}

impl<T: Plain> Deref for Bytes<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: All bytes are initialised, and any bit pattern is a valid `T`.
        unsafe { self.0.assume_init_ref() }
    }
}

impl Bytes<WriteEvent> {
    /// Returns the value that the program wants to get back with the event.
    pub fn argument(&self) -> u64 {
        // SAFETY: All bytes of the union are initialised.
        unsafe { self.param.arg }
    }
}

macro_rules! structs {
    ($($(#[$doc:meta])* $name:ident = $c:ident;)*) => {$(
        $(#[$doc])*
        pub type $name = $crate::ffi::bindings::$c;

        // SAFETY: A uapi struct consists of integers, and of pointers that are never followed.
        unsafe impl $crate::ffi::uapi::Plain for $name {}
    )*};
}
pub(super) use structs;

structs! {
    /// What precedes every command.
    Header = rdma_ucm_cmd_hdr;
    /// Creates an id.
    Create = rdma_ucm_create_id;
    /// Destroys an id, or leaves a multicast group.
    Destroy = rdma_ucm_destroy_id;
    /// Binds to an IP address.
    BindIp = rdma_ucm_bind_ip;
    /// Binds to an address of any family.
    Bind = rdma_ucm_bind;
    /// Resolves an IP address.
    ResolveIp = rdma_ucm_resolve_ip;
    /// Resolves an address of any family.
    ResolveAddress = rdma_ucm_resolve_addr;
    /// Resolves the route to a resolved address.
    ResolveRoute = rdma_ucm_resolve_route;
    /// Looks up an InfiniBand service.
    ResolveService = rdma_ucm_resolve_ib_service;
    /// Asks about an id.
    Query = rdma_ucm_query;
    /// Connects.
    Connect = rdma_ucm_connect;
    /// Listens.
    Listen = rdma_ucm_listen;
    /// Accepts a request or a response.
    Accept = rdma_ucm_accept;
    /// Rejects a request or a response.
    Reject = rdma_ucm_reject;
    /// Disconnects.
    Disconnect = rdma_ucm_disconnect;
    /// Asks for the attributes that take a QP to a state.
    InitQpAttr = rdma_ucm_init_qp_attr;
    /// Passes on an event of the QP.
    Notify = rdma_ucm_notify;
    /// Joins an IP multicast group.
    JoinIp = rdma_ucm_join_ip_mcast;
    /// Joins a multicast group of any family.
    Join = rdma_ucm_join_mcast;
    /// Fetches an event.
    GetEvent = rdma_ucm_get_event;
    /// Queues an event of the program's own.
    WriteEvent = rdma_ucm_write_cm_event;
    /// Sets an option.
    SetOption = rdma_ucm_set_option;
    /// Moves an id to another file.
    Migrate = rdma_ucm_migrate_id;
    /// The parameters of a connection.
    ConnParam = rdma_ucm_conn_param;
    /// Vendor options for enhanced connection establishment.
    Ece = rdma_ucm_ece;
    /// A path record in wire format, with its uses.
    Path = ib_path_rec_data;
    /// An address of the family `AF_IB`.
    InfiniBandAddress = sockaddr_ib;
}

// SAFETY: Every bit pattern is a valid integer.
unsafe impl Plain for u8 {}
// SAFETY: Every bit pattern is a valid integer.
unsafe impl Plain for u32 {}

macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $c:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq)]
        #[repr(u32)]
        pub enum $name {$(
            #[doc = concat!("`", stringify!($c), "`.")]
            $variant = bindings::$c,
        )*}

        impl $name {
            /// All variants.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Returns the variant that has the number `raw`.
            pub fn from_raw(raw: u32) -> Option<Self> {
                match raw {
                    $(bindings::$c => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

numbered! {
    /// The commands.
    Opcode {
        Create = RDMA_USER_CM_CMD_CREATE_ID,
        Destroy = RDMA_USER_CM_CMD_DESTROY_ID,
        BindIp = RDMA_USER_CM_CMD_BIND_IP,
        ResolveIp = RDMA_USER_CM_CMD_RESOLVE_IP,
        ResolveRoute = RDMA_USER_CM_CMD_RESOLVE_ROUTE,
        QueryRoute = RDMA_USER_CM_CMD_QUERY_ROUTE,
        Connect = RDMA_USER_CM_CMD_CONNECT,
        Listen = RDMA_USER_CM_CMD_LISTEN,
        Accept = RDMA_USER_CM_CMD_ACCEPT,
        Reject = RDMA_USER_CM_CMD_REJECT,
        Disconnect = RDMA_USER_CM_CMD_DISCONNECT,
        InitQpAttr = RDMA_USER_CM_CMD_INIT_QP_ATTR,
        GetEvent = RDMA_USER_CM_CMD_GET_EVENT,
        GetOption = RDMA_USER_CM_CMD_GET_OPTION,
        SetOption = RDMA_USER_CM_CMD_SET_OPTION,
        Notify = RDMA_USER_CM_CMD_NOTIFY,
        JoinIp = RDMA_USER_CM_CMD_JOIN_IP_MCAST,
        Leave = RDMA_USER_CM_CMD_LEAVE_MCAST,
        Migrate = RDMA_USER_CM_CMD_MIGRATE_ID,
        Query = RDMA_USER_CM_CMD_QUERY,
        Bind = RDMA_USER_CM_CMD_BIND,
        ResolveAddress = RDMA_USER_CM_CMD_RESOLVE_ADDR,
        Join = RDMA_USER_CM_CMD_JOIN_MCAST,
        ResolveService = RDMA_USER_CM_CMD_RESOLVE_IB_SERVICE,
        WriteEvent = RDMA_USER_CM_CMD_WRITE_CM_EVENT,
    }
}

numbered! {
    /// What a [`Query`] asks for.
    Subject {
        Addresses = RDMA_USER_CM_QUERY_ADDR,
        Paths = RDMA_USER_CM_QUERY_PATH,
        Gids = RDMA_USER_CM_QUERY_GID,
        Services = RDMA_USER_CM_QUERY_IB_SERVICE,
    }
}

numbered! {
    /// The groups of options.
    Level {
        Id = RDMA_OPTION_ID,
        InfiniBand = RDMA_OPTION_IB,
    }
}

numbered! {
    /// The options of [`Level::Id`].
    IdOption {
        TypeOfService = RDMA_OPTION_ID_TOS,
        ReuseAddress = RDMA_OPTION_ID_REUSEADDR,
        FamilyOnly = RDMA_OPTION_ID_AFONLY,
        AckTimeout = RDMA_OPTION_ID_ACK_TIMEOUT,
    }
}

numbered! {
    /// The options of [`Level::InfiniBand`].
    InfiniBandOption {
        Path = RDMA_OPTION_IB_PATH,
    }
}

numbered! {
    /// The ways to be in a multicast group.
    Membership {
        Full = RDMA_MC_JOIN_FLAG_FULLMEMBER,
        SendOnly = RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER,
    }
}

numbered! {
    /// The reasons that a program may give for a reject.
    RejectReason {
        Consumer = ib_cm_rej_reason_IB_CM_REJ_CONSUMER_DEFINED,
        VendorOption = ib_cm_rej_reason_IB_CM_REJ_VENDOR_OPTION_NOT_SUPPORTED,
    }
}

numbered! {
    /// The events that a program may queue itself.
    OwnEvent {
        User = rdma_cm_event_type_RDMA_CM_EVENT_USER,
        Internal = rdma_cm_event_type_RDMA_CM_EVENT_INTERNAL,
    }
}

/// The flags of the [`Path`] that a connection uses: primary, both ways, also for CM messages.
pub const PRIMARY_PATH: u32 =
    bindings::IB_PATH_GMP | bindings::IB_PATH_PRIMARY | bindings::IB_PATH_BIDIRECTIONAL;

/// The largest [`SetOption::optlen`].
pub const MAX_OPTION_LEN: usize = bindings::KMALLOC_MAX_SIZE;
