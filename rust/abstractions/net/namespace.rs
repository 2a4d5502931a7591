// SPDX-License-Identifier: GPL-2.0

//! Network namespaces.
//!
//! C header: `include/net/net_namespace.h`

use core::{
    ops::RangeInclusive,
    ptr::NonNull, //
};

use kernel::{
    sync::aref::{
        ARef,
        AlwaysRefCounted, //
    },
    types::Opaque, //
};
use rdma_bindings as bindings;

/// A network namespace.
///
/// # Invariants
///
/// The reference count of the `struct net` is not zero.
///
/// # Examples
///
/// ```
/// use net::Namespace;
///
/// let own = Namespace::current().ok_or(ESRCH)?;
/// if *own != *Namespace::initial() {
///     pr_info!("a container with {} ports to choose from\n", own.local_ports().len());
/// }
/// # Ok::<(), Error>(())
/// ```
#[repr(transparent)]
pub struct Namespace(Opaque<bindings::net>);

// SAFETY: Any thread may drop a reference to a namespace.
unsafe impl Send for Namespace {}
// SAFETY: The methods use only C functions that synchronise themselves.
unsafe impl Sync for Namespace {}

// SAFETY: A namespace lives until its count, which `get_net` raises, drops to zero.
unsafe impl AlwaysRefCounted for Namespace {
    #[inline]
    fn inc_ref(&self) {
        // SAFETY: By the type invariant the count is not zero.
        unsafe { bindings::get_net(self.as_raw()) };
    }

    #[inline]
    unsafe fn dec_ref(namespace: NonNull<Self>) {
        // SAFETY: The caller gives up a reference that it owns.
        unsafe { bindings::put_net(namespace.cast().as_ptr()) };
    }
}

/// Tells a namespace from all others that exist at the same time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamespaceId(usize);

impl NamespaceId {
    pub(crate) fn of(net: *const bindings::net) -> Self {
        Self(net.addr())
    }
}

impl Namespace {
    /// Borrows a C namespace.
    ///
    /// # Safety
    ///
    /// `net` must point to a namespace whose reference count is not zero throughout `'a`.
    #[inline]
    pub unsafe fn from_raw<'a>(net: *const bindings::net) -> &'a Self {
        // SAFETY: `Self` is transparent, and the caller vouches for the invariant.
        unsafe { &*net.cast() }
    }

    /// The C namespace.
    #[inline]
    pub fn as_raw(&self) -> *mut bindings::net {
        self.0.get()
    }

    /// The namespace that the system starts in.
    pub fn initial() -> &'static Self {
        // SAFETY: The initial namespace is static and never loses its first reference.
        unsafe { Self::from_raw(&raw const bindings::init_net) }
    }

    /// The namespace of the calling task, unless that task has left it in order to exit.
    #[inline]
    pub fn current() -> Option<ARef<Self>> {
        // SAFETY: Only a task itself changes its `nsproxy`, which holds its namespace.
        unsafe {
            let proxy = (*bindings::get_current()).nsproxy;
            (!proxy.is_null()).then(|| Self::from_raw((*proxy).net_ns.cast()).into())
        }
    }

    /// A key for this namespace.
    #[inline]
    pub fn id(&self) -> NamespaceId {
        NamespaceId::of(self.as_raw())
    }

    /// The ports to choose from when a program names none: `net.ipv4.ip_local_port_range`.
    #[inline]
    pub fn local_ports(&self) -> RangeInclusive<u16> {
        let (mut low, mut high) = (0, 0);
        // SAFETY: The namespace is alive, and both results point to local variables.
        unsafe { bindings::inet_get_local_port_range(self.as_raw(), &mut low, &mut high) };
        low as u16..=high as u16
    }

    /// Whether an IPv6 wildcard excludes IPv4 by default: `net.ipv6.bindv6only`.
    pub fn binds_ipv6_only(&self) -> bool {
        // SAFETY: The namespace is alive.
        unsafe { bindings::net_bindv6only(self.as_raw()) }
    }
}

impl PartialEq for Namespace {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Namespace {}
