// SPDX-License-Identifier: GPL-2.0

//! A UDP port whose datagrams are received in softirq context, a batch at a time.
//!
//! The stack splits batches for any socket with an encapsulation handler. So the port has plain
//! sockets, which are drained as soon as they have data. Those have locks, so each CPU has its own.
//!
//! C header: [`include/net/udp.h`](srctree/include/net/udp.h)

use crate::{
    address,
    datagram::Datagrams,
    gro::{
        self,
        Bursts, //
    },
    namespace_guard::NamespaceGuard,
    skb::Skb,
    Namespace, //
};
use core::{
    mem::offset_of,
    net::SocketAddr,
    ptr::{
        self,
        NonNull, //
    }, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        atomic::{
            atomic_load,
            atomic_store,
            Acquire,
            Release, //
        },
        Arc, //
    }, //
};
use rdma_bindings as bindings;

// bindgen can get the size of a lock before this field wrong, and nothing would ever arrive.
static_assert!(offset_of!(bindings::sock, sk_user_data) == bindings::SOCK_USER_DATA_OFFSET);

/// Bytes that may wait in the socket. They pile up only while CPUs contend for it.
const RECEIVE_BUFFER: c_int = 8 << 20;

/// The consumer of one socket of a [`Port`]. It must be aligned to eight bytes to compile.
pub trait Receiver: Bursts + Send + Sync + 'static {
    /// Called in softirq context once for each arrival, now and then on several CPUs at once.
    fn data_ready(&self, queue: &Queue);
}

/// The receive queue of a socket.
///
/// # Invariants
///
/// The pointer is a UDP socket, and it and its namespace are valid while this value is.
pub struct Queue(*mut bindings::sock);

impl Queue {
    /// Takes the oldest arrival. It is `Err` if there was no memory to make it readable.
    #[inline]
    pub fn pop(&self) -> Option<Result<Datagrams>> {
        loop {
            let (mut offset, mut error) = (0, 0);
            let flags = bindings::MSG_DONTWAIT;
            // SAFETY: The socket is valid, the call does not sleep, and the buffer passes to us.
            let skb = unsafe {
                Skb::from_raw(bindings::__skb_recv_udp(
                    self.0,
                    flags,
                    &mut offset,
                    &mut error,
                ))
            };
            match skb {
                // SAFETY: It comes from the socket's queue.
                Some(skb) => return Some(unsafe { Datagrams::new(skb) }.ok_or(ENOMEM)),
                None if error == EAGAIN.to_errno() => return None,
                // An error, such as `ss --kill` leaves, is reported once and ahead of the data.
                None => (),
            }
        }
    }
}

/// Returns how many sockets a port takes for no two CPUs to share one.
pub fn sockets_wanted() -> usize {
    // SAFETY: It can be called at any time.
    unsafe { bindings::num_online_cpus() as usize }
}

/// Whose datagrams a [`Port`] gets.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// The namespace.
    pub namespace: &'a Namespace,
    /// The index of a VRF, or zero for the devices that are in none.
    pub vrf: c_int,
    /// The caller has the port already in another of the namespace's VRFs, or outside of them.
    pub is_held: bool,
}

/// A UDP socket of the kernel's.
///
/// # Invariants
///
/// The pointer is owned.
struct Socket(NonNull<bindings::socket>);

// SAFETY: Any thread may release a socket.
unsafe impl Send for Socket {}
// SAFETY: The C functions that are called on it take its lock.
unsafe impl Sync for Socket {}

impl Socket {
    fn new(namespace: &Namespace, ipv6: bool) -> Result<Self> {
        let family = if ipv6 {
            bindings::AF_INET6
        } else {
            bindings::AF_INET
        };
        let (kind, mut socket) = (bindings::sock_type_SOCK_DGRAM as c_int, ptr::null_mut());
        // SAFETY: Both pointers are valid.
        to_result(unsafe {
            bindings::sock_create_kern(namespace.as_raw(), family as c_int, kind, 0, &mut socket)
        })?;
        // INVARIANT: The socket is new.
        let this = Self(NonNull::new(socket).ok_or(ENOMEM)?);
        let sk = this.sk();
        // SAFETY: It is a UDP socket of that family, and nobody else knows it.
        unsafe {
            if ipv6 {
                bindings::udp6_set_options(sk);
            }
            bindings::sock_set_rcvbuf(sk, RECEIVE_BUFFER);
            bindings::udp_accept_batches(sk);
            // Writeback needs its acknowledgements most when frames come from the memory reserves.
            bindings::sk_set_memalloc(sk);
            // With `net.core.busy_read`, an empty queue would poll the device from its own softirq.
            #[cfg(CONFIG_NET_RX_BUSY_POLL)]
            (&raw mut (*sk).sk_ll_usec).write_volatile(0);
        }
        Ok(this)
    }

    fn sk(&self) -> *mut bindings::sock {
        // SAFETY: The socket is valid by the type invariant.
        unsafe { (*self.0.as_ptr()).sk.cast() }
    }

    fn bind(&self, address: SocketAddr) -> Result {
        let mut storage = address::to_storage(address);
        let len = size_of_val(&storage) as c_int;
        // SAFETY: The socket is valid, and the address is that long.
        to_result(unsafe { bindings::kernel_bind(self.0.as_ptr(), (&raw mut storage).cast(), len) })
    }

    /// Sends each datagram to one of the `count` sockets that share the port, by its CPU.
    fn steer_by_cpu(&self, count: u32) -> Result {
        let mut program = ptr::null_mut();
        // SAFETY: The socket is valid. The program passes to the socket on success.
        unsafe {
            to_result(bindings::bpf_prog_create_cpu_modulo(&mut program, count))?;
            to_result(bindings::reuseport_attach_prog(self.sk(), program))
                .inspect_err(|_| bindings::bpf_prog_destroy(program))
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // SAFETY: `self` owns the socket.
        unsafe {
            bindings::sk_clear_memalloc(self.sk());
            bindings::sock_release(self.0.as_ptr());
        }
    }
}

/// A port that is bound on all addresses of one family.
///
/// It does not keep its namespace alive, or no namespace with a device could ever go away.
///
/// # Invariants
///
/// The user data of each socket point to the receiver beside it.
///
/// # Examples
///
/// ```
/// use core::net::Ipv4Addr;
/// use kernel::sync::Arc;
/// use net::gro::Bursts;
/// use net::udp::{Port, Queue, Receiver, Scope};
/// use net::Namespace;
/// use support::counters::Counters;
///
/// struct Discard(Counters<1>);
///
/// impl Bursts for Discard {
///     const PREFIX_LEN: usize = 1;
///
///     fn belong_together(first: &[u8], next: &[u8]) -> bool {
///         first == next
///     }
///
///     fn is_last(_prefix: &[u8]) -> bool {
///         false
///     }
/// }
///
/// impl Receiver for Discard {
///     fn data_ready(&self, queue: &Queue) {
///         if let Some(Ok(datagrams)) = queue.pop() {
///             self.0.add(0, datagrams.count() as u64);
///         }
///     }
/// }
///
/// fn listen(namespace: &Namespace) -> Result<Port<Discard>> {
///     let receiver = Arc::new(Discard(Counters::new()?), GFP_KERNEL)?;
///     let scope = Scope {
///         namespace,
///         vrf: 0,
///         is_held: false,
///     };
///     Port::bind(scope, (Ipv4Addr::UNSPECIFIED, 9).into(), &[receiver])
/// }
/// ```
pub struct Port<R: Receiver> {
    sockets: KVVec<(Socket, Arc<R>)>,
    _namespace: NamespaceGuard,
}

impl<R: Receiver> Port<R> {
    /// Binds the port of `address`, which is unspecified, with a socket for each of `receivers`.
    /// Datagrams without a checksum are accepted, and multicast goes to the first.
    ///
    /// The clean-up of the namespace waits for the port, so drop it when the last device that needs
    /// it leaves. Binding and dropping sleep.
    pub fn bind(scope: Scope<'_>, address: SocketAddr, receivers: &[Arc<R>]) -> Result<Self> {
        let namespace = scope.namespace;
        // The stack takes the lowest three bits of a socket's user data for flags.
        const { assert!(align_of::<R>() >= 8) };
        let mut this = Self {
            sockets: KVVec::with_capacity(receivers.len(), GFP_KERNEL)?,
            // SAFETY: The namespace is valid.
            _namespace: unsafe { NamespaceGuard::new(namespace.as_raw()) }?,
        };
        for (index, receiver) in receivers.iter().enumerate() {
            let socket = Socket::new(namespace, address.is_ipv6())?;
            let sk = socket.sk();
            this.sockets
                .push_within_capacity((socket, receiver.clone()))?;
            let mut config = bindings::udp_tunnel_sock_cfg {
                sk_user_data: ptr::from_ref::<R>(receiver).cast_mut().cast(),
                gro_receive: Some(gro::receive::<R>),
                ..Default::default()
            };
            // SAFETY: The socket is valid, and gets no datagram before it is bound.
            // INVARIANT: The user data are set here.
            unsafe {
                (*sk).sk_data_ready = Some(Self::data_ready);
                bindings::udp_confine_to_vrf(sk, scope.vrf);
                bindings::setup_udp_tunnel_sock(namespace.as_raw(), sk, &mut config);
                if index > 0 {
                    // GRO finds a namespace's only tunnel socket without a search.
                    bindings::udp_tunnel_update_gro_lookup(namespace.as_raw(), sk, false);
                    bindings::udp_ignore_multicast(sk);
                }
                if index > 0 || scope.is_held {
                    bindings::sock_set_reuseport(sk);
                }
            }
            if let Some((socket, _)) = this.sockets.last() {
                socket.bind(address)?;
            }
            // SAFETY: The socket is valid. The first shares the port only once it has it alone.
            unsafe { bindings::sock_set_reuseport(sk) };
        }
        if let [(first, _), _, ..] = &*this.sockets {
            first.steer_by_cpu(receivers.len() as u32)?;
        }
        Ok(this)
    }

    /// # Safety
    ///
    /// `sk` must belong to a `Self`, and the caller be the stack's receive path.
    unsafe extern "C" fn data_ready(sk: *mut bindings::sock) {
        // SAFETY: The receive path is an RCU section, which `drop` waits for before it releases
        // the receiver. The socket is valid as long.
        let receiver = unsafe {
            atomic_load(&raw mut (*sk).sk_user_data, Acquire)
                .cast::<R>()
                .as_ref()
        };
        if let Some(receiver) = receiver {
            // INVARIANT: The packet's device keeps the namespace alive.
            receiver.data_ready(&Queue(sk));
        }
    }
}

impl<R: Receiver> Drop for Port<R> {
    fn drop(&mut self) {
        // SAFETY: The sockets are valid. After a grace period nobody has their user data, not even
        // another tunnel's GRO callback, to which the stack may pass a socket that is closing.
        unsafe {
            for (socket, _) in &self.sockets {
                // `sk_clear_memalloc` does not take the lock under which arrivals are charged.
                bindings::udp_unhash(socket.sk());
                atomic_store(
                    &raw mut (*socket.sk()).sk_user_data,
                    ptr::null_mut(),
                    Release,
                );
            }
            bindings::synchronize_net();
        }
        self.sockets.clear();
        // SAFETY: It may sleep here. Afterwards no callback runs, and their code may go away.
        unsafe { bindings::synchronize_net() };
    }
}
