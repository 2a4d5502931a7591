// SPDX-License-Identifier: GPL-2.0

//! Finding the route and the next hop to an IP address.
//!
//! C header: `include/rdma/ib_addr.h`

use core::net::SocketAddr;

use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    },
    types::Opaque, //
};
use net::Namespace;

use crate::ffi::{
    bindings,
    Link, //
};

/// Receives the result of a [`Lookup`].
pub trait Handler: Send + Sync + 'static {
    /// Gets the source address that the route chose, and the link. May sleep.
    fn looked_up(this: &Arc<Self>, result: Result<(SocketAddr, Link)>);
}

#[pin_data]
struct Request<T> {
    #[pin]
    link: Opaque<bindings::rdma_dev_addr>,
    handler: Arc<T>,
    _namespace: ARef<Namespace>,
}

/// A lookup, running or finished.
///
/// Dropping it waits for its handler, so the handler must not do that itself.
pub struct Lookup<T: Handler>(Pin<KBox<Request<T>>>);

// SAFETY: Any thread may cancel a lookup, and the other fields are `Send`.
unsafe impl<T: Handler> Send for Lookup<T> {}

impl<T: Handler> Lookup<T> {
    /// Starts a lookup. `link` may confine it to an interface.
    pub fn start(
        handler: Arc<T>,
        namespace: &Namespace,
        link: &Link,
        source: SocketAddr,
        destination: SocketAddr,
        timeout_ms: usize,
    ) -> Result<Self> {
        let request = Request {
            link: Opaque::new(bindings::rdma_dev_addr {
                net: namespace.as_raw(),
                ..link.0
            }),
            handler,
            _namespace: namespace.into(),
        };
        let request = KBox::pin(request, GFP_KERNEL_ACCOUNT)?;
        let mut source = net::address::to_storage(source);
        let destination = net::address::to_storage(destination);
        // SAFETY: The addresses are complete, and are copied. The request holds the namespace,
        // and `drop` cancels the lookup before it frees the request.
        to_result(unsafe {
            bindings::rdma_resolve_ip(
                (&raw mut source).cast(),
                (&raw const destination).cast(),
                request.link.get(),
                timeout_ms,
                Some(Self::finished),
                false,
                core::ptr::from_ref::<Request<T>>(&request)
                    .cast_mut()
                    .cast(),
            )
        })?;
        Ok(Self(request))
    }

    /// # Safety
    ///
    /// Only `ib_core` may call this, with the context that [`Self::start`] gave it.
    unsafe extern "C" fn finished(
        status: c_int,
        source: *mut bindings::sockaddr,
        link: *mut bindings::rdma_dev_addr,
        context: *mut c_void,
    ) {
        // SAFETY: The request lives until cancelling has waited for this call.
        let request = unsafe { &*context.cast::<Request<T>>() };
        // SAFETY: `ib_core` has finished writing to both, and keeps them valid for the call.
        let (source, link) = unsafe { (net::address::read(source), Link::from_raw(*link)) };
        let result = to_result(status).and(source.ok_or(EAFNOSUPPORT));
        T::looked_up(&request.handler, result.map(|source| (source, link)));
    }
}

impl<T: Handler> Drop for Lookup<T> {
    fn drop(&mut self) {
        // SAFETY: The pointer only identifies the lookup. Afterwards `ib_core` no longer uses it.
        unsafe { bindings::rdma_addr_cancel(self.0.link.get()) };
    }
}
