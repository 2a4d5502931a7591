// SPDX-License-Identifier: GPL-2.0

//! A port that has a CM: its agent, its windows and its limits.

use base::{
    new_irq_lock,
    singleton::Handle,
    sync::IrqLock,
    work::cancel_sync, //
};
use cm::{
    machine::{
        Lane,
        Local, //
    },
    Attempt,
    Mad, //
};
use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    }, //
};
use mad::{
    agent::{
        Agent,
        Destination, //
    },
    counters::{
        Counters,
        Group, //
    },
    id::DeviceKey, //
};
use rdma::Device;

use crate::{
    id::Id,
    inbox::Inbox,
    manager::Manager,
    window::Window, //
};

/// The most requests of peers that may be pending on a port.
const MAX_PENDING: i32 = 32_768;

/// The most destroyed ids that may still be repeating their DREQ on a port.
const MAX_LINGERING: i32 = 16_384;

/// A port. Ids may outlive its removal, so only the agent refers to the device.
#[pin_data]
pub(crate) struct Port {
    pub(crate) manager: Handle<Manager>,
    pub(crate) device_key: DeviceKey,
    pub(crate) number: u32,
    pub(crate) is_roce: bool,
    pub(crate) supports_flush: bool,
    pub(crate) counters: Arc<Counters>,
    pub(crate) inbox: Arc<Inbox>,
    guid: u64,
    ack_delay: u8,
    agent_number: Atomic<u32>,
    #[pin]
    agent: IrqLock<Option<Agent<Self>>>,
    closing: Atomic<bool>,
    requests: Arc<Window>,
    replies: Arc<Window>,
    pending: Atomic<i32>,
    lingering: Atomic<i32>,
}

impl Port {
    pub(crate) fn new(manager: &Handle<Manager>, port: rdma::Port<'_>) -> Result<Arc<Self>> {
        let device = port.device();
        let init = try_pin_init!(Self {
            manager: manager.clone(),
            device_key: device.into(),
            number: port.number(),
            is_roce: port.is_roce(),
            supports_flush: device.supports_flush(),
            counters: Arc::new(Counters::default(), GFP_KERNEL)?,
            inbox: Inbox::new()?,
            guid: device.node_guid(),
            ack_delay: device.ack_delay(),
            agent_number: Atomic::new(0),
            agent <- new_irq_lock!(None, "ib_cm agent"),
            closing: Atomic::new(false),
            requests: Window::new()?,
            replies: Window::new()?,
            pending: Atomic::new(0),
            lingering: Atomic::new(0),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Starts to receive.
    pub(crate) fn open(self: &Arc<Self>, port: rdma::Port<'_>) -> Result {
        let agent = Agent::new(port, self.clone())?;
        self.agent_number.store(agent.number(), Relaxed);
        *self.agent.lock() = Some(agent);
        Ok(())
    }

    /// Lets go of the device, and of the messages that wait.
    pub(crate) fn close(&self) {
        // An id that is destroyed from now on sees this under its lock, and does not linger.
        self.closing.store(true, Relaxed);
        self.manager.for_each_id(Id::review);
        let agent = self.agent.lock().take();
        drop(agent);
        cancel_sync(&self.inbox);
        self.inbox.discard();
    }

    /// Returns the device, unless it has been removed. The caller must be able to sleep.
    pub(crate) fn device(&self) -> Result<ARef<Device>> {
        let agent = self.agent.lock();
        Ok(agent.as_ref().ok_or(ENODEV)?.device().clone())
    }

    pub(crate) fn local(&self) -> Local {
        Local {
            guid: self.guid,
            ack_delay: self.ack_delay,
            agent: self.agent_number.load(Relaxed),
        }
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.closing.load(Relaxed)
    }

    pub(crate) fn window(&self, lane: Lane) -> &Arc<Window> {
        match lane {
            Lane::Request => &self.requests,
            Lane::Reply => &self.replies,
        }
    }

    /// Sends a message on behalf of the id with the communication ID `id`, or zero.
    pub(crate) fn send(
        &self,
        id: u32,
        to: &Destination<'_>,
        mad: &Mad,
        attempt: Attempt,
    ) -> Result {
        let kind = mad.kind().ok_or(EINVAL)?;
        let result = match &*self.agent.lock() {
            Some(agent) => agent.send(to, mad),
            None => Err(ENODEV),
        };
        mad::trace::send(id, kind, mad, attempt, result);
        result?;
        self.counters.count(Group::Sent, kind);
        if attempt == Attempt::Repeat {
            self.counters.count(Group::Resent, kind);
        }
        Ok(())
    }

    /// Counts an id against a limit of the port, unless that is reached.
    pub(crate) fn charge(self: &Arc<Self>, load: Load) -> Option<Charge> {
        let (count, limit) = self.account(load);
        let charge = Charge(self.clone(), load);
        (count.fetch_add(1, Relaxed) < limit).then_some(charge)
    }

    fn account(&self, load: Load) -> (&Atomic<i32>, i32) {
        match load {
            Load::Pending => (&self.pending, MAX_PENDING),
            Load::Lingering => (&self.lingering, MAX_LINGERING),
        }
    }
}

/// The reasons for an id to exist that no consumer has chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Load {
    /// A peer has made a request.
    Pending,
    /// The id is destroyed, but the peer does not know yet.
    Lingering,
}

/// An id's share of a limit, returned on drop.
pub(crate) struct Charge(Arc<Port>, Load);

impl Charge {
    pub(crate) fn load(&self) -> Load {
        self.1
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.account(self.1).0.add(-1, Relaxed);
    }
}
