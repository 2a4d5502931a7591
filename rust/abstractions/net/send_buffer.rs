// SPDX-License-Identifier: GPL-2.0

//! Counting what a sender has in this machine's queues, and telling it when that has gone.
//!
//! Only a socket's claim on a packet survives segmentation, so the count is that of a socket which
//! serves nothing else. Its packets call only into the core kernel, and may outlive the module.
//!
//! C header: [`include/net/sock.h`](srctree/include/net/sock.h)

use crate::batch::Outgoing;
use core::ptr::{
    self,
    NonNull, //
};
use kernel::{
    container_of,
    prelude::*,
    sync::{
        atomic::{
            AtomicFlag,
            Full,
            Relaxed, //
        },
        Arc, //
    },
    types::Opaque, //
};
use rdma_bindings as bindings;

/// The owner of a [`SendBuffer`].
pub trait Wake: Send + Sync + 'static {
    /// Called once after [`SendBuffer::wait`], in any context.
    fn wake(self: Arc<Self>);
}

/// The stack finds this under RCU, by its first field.
#[repr(C)]
struct Shared {
    queue: Opaque<bindings::socket_wq>,
    entry: Opaque<bindings::wait_queue_entry>,
    waiting: AtomicFlag,
    owner: Option<Arc<dyn Wake>>,
}

/// The bytes of one sender that the stack has not passed on yet.
///
/// It must not be dropped with interrupts off.
///
/// # Invariants
///
/// - `self` owns a reference to `socket`, and the `kmalloc` allocation `shared`, whose `queue` is
///   the socket's.
/// - `entry` is on that queue exactly if there is an `owner`, which does not change meanwhile.
///
/// # Examples
///
/// ```
/// use kernel::sync::Arc;
/// use net::batch::Outgoing;
/// use net::send_buffer::{SendBuffer, Wake};
///
/// const SIZE: u32 = 64 << 10;
///
/// /// Counts `packets`, and returns whether more may follow. If not, `sender` is woken later.
/// fn admit(buffer: &mut SendBuffer, packets: &mut Outgoing, sender: Arc<dyn Wake>) -> bool {
///     buffer.charge(packets, 1024);
///     let has_room = buffer.used() < SIZE;
///     if !has_room {
///         buffer.wait(sender);
///     }
///     has_room
/// }
/// ```
pub struct SendBuffer {
    socket: NonNull<bindings::sock>,
    shared: NonNull<Shared>,
}

// SAFETY: Neither the socket nor the owner is tied to a thread.
unsafe impl Send for SendBuffer {}

impl SendBuffer {
    /// Creates one that has room again when less than half of `size` is in use. Does not sleep.
    pub fn new(size: u32) -> Result<Self> {
        let shared = Shared {
            queue: Opaque::zeroed(),
            entry: Opaque::zeroed(),
            waiting: AtomicFlag::new(false),
            owner: None,
        };
        let shared = KBox::new(shared, GFP_ATOMIC | __GFP_NOWARN)?;
        // SAFETY: The flags suit any context.
        let socket =
            unsafe { bindings::alloc_udp_sock(bindings::GFP_ATOMIC | bindings::__GFP_NOWARN) };
        let socket = NonNull::new(socket).ok_or(ENOMEM)?;
        let shared = KBox::leak(shared);
        // SAFETY: The socket is new and ours, and the queue stays in place until it is freed.
        unsafe {
            bindings::sock_init_data(ptr::null_mut(), socket.as_ptr());
            bindings::sock_set_send_buffer(socket.as_ptr(), size.min(i32::MAX as u32) as c_int);
            bindings::sock_set_queue(socket.as_ptr(), shared.queue.get());
        }
        // INVARIANT: Both are new, and there is no owner yet.
        Ok(Self {
            socket,
            shared: shared.into(),
        })
    }

    #[inline]
    fn waiting(&self) -> &AtomicFlag {
        // SAFETY: The allocation is live by the type invariant.
        unsafe { &(*self.shared.as_ptr()).waiting }
    }

    /// Counts `packets`, as at least `least` bytes, until the stack has passed them on.
    ///
    /// The count is also what keeps the socket alive, so `least` is too small to be taken for a
    /// negative number.
    #[inline]
    pub fn charge(&self, packets: &mut Outgoing, least: u16) {
        let skb = packets.skb.as_raw();
        // SAFETY: The buffer is exclusive, and its size is counted nowhere if it has no socket.
        // The socket is live, and stays so for as long as anything is charged to it.
        unsafe {
            if (*skb).sk.is_null() {
                (*skb).truesize = (*skb).truesize.max(least.into());
                bindings::skb_set_owner_w(skb, self.socket.as_ptr());
            }
        }
    }

    /// Returns the bytes in use.
    #[inline]
    pub fn used(&self) -> u32 {
        // SAFETY: The socket is live by the type invariant.
        unsafe { bindings::sk_wmem_alloc_get(self.socket.as_ptr()) as u32 }
    }

    /// Returns whether a [`SendBuffer::wait`] is going on.
    #[inline]
    pub fn is_awaited(&self) -> bool {
        self.waiting().load(Relaxed)
    }

    /// Wakes the owner as soon as there is room. The first `owner` is kept until `self` is dropped.
    pub fn wait(&mut self, owner: Arc<dyn Wake>) {
        let shared = self.shared.as_ptr();
        // SAFETY: Without an owner, the entry is on no queue and nobody else looks at either.
        // INVARIANT: The entry joins the queue when the owner is there.
        unsafe {
            if (*shared).owner.is_none() {
                (*shared).owner = Some(owner.clone());
                let entry = (*shared).entry.get();
                (*entry).func = Some(Self::callback);
                bindings::add_wait_queue(&raw mut (*(*shared).queue.get()).wait, entry);
            }
        }
        // Either the stack sees the flag, or this sees the room.
        self.waiting().xchg(true, Full);
        // SAFETY: The socket is live by the type invariant.
        let has_room = unsafe { bindings::sock_writeable(self.socket.as_ptr()) };
        if has_room && self.waiting().xchg(false, Relaxed) {
            owner.wake();
        }
    }

    /// # Safety
    ///
    /// Only the wait queue may call this, for the `entry` of a [`Shared`].
    unsafe extern "C" fn callback(
        entry: *mut bindings::wait_queue_entry,
        _: c_uint,
        _: c_int,
        _: *mut c_void,
    ) -> c_int {
        // SAFETY: The queue's lock is held, so the entry stays on it, and the rest stays as it is.
        let shared = unsafe { &*container_of!(Opaque::cast_from(entry), Shared, entry) };
        if let (true, Some(owner)) = (shared.waiting.xchg(false, Full), &shared.owner) {
            owner.clone().wake();
        }
        0
    }
}

impl Drop for SendBuffer {
    fn drop(&mut self) {
        let shared = self.shared.as_ptr();
        // SAFETY: Once the entry has left the queue, no callback runs or can start. Once the socket
        // is an orphan, only RCU sections that have begun can reach the queue, which starts the
        // allocation.
        unsafe {
            let queue = (*shared).queue.get();
            if (*shared).owner.is_some() {
                bindings::remove_wait_queue(&raw mut (*queue).wait, (*shared).entry.get());
                (*shared).owner = None;
            }
            bindings::sock_orphan(self.socket.as_ptr());
            bindings::sock_put(self.socket.as_ptr());
            bindings::free_socket_queue(queue);
        }
    }
}
