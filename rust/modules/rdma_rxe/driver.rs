// SPDX-License-Identifier: GPL-2.0

//! What all devices share: the worker threads, and the network devices that they serve.

use crate::{
    qp::state::QueuePairs,
    topology::Topology,
    workers::Workers, //
};
use kernel::{
    prelude::*,
    sync::{
        new_mutex,
        Arc,
        Mutex, //
    }, //
};
use net::{
    notifier::{
        Event,
        Handler, //
    },
    rtnl::Rtnl, //
};

#[pin_data]
pub(crate) struct Driver {
    pub(crate) workers: Arc<Workers>,
    #[pin]
    topology: Mutex<Topology>,
}

impl Driver {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let this = try_pin_init!(Self {
            workers: Arc::new(Workers::new()?, GFP_KERNEL)?,
            topology <- new_mutex!(Topology::default()),
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    /// Starts to pass `device` its packets.
    pub(crate) fn attach(&self, device: &Arc<QueuePairs>) -> Result {
        let rtnl = Rtnl::lock();
        self.topology.lock().add(&rtnl, device)
    }

    /// Undoes [`Driver::attach`], if that has not happened yet.
    pub(crate) fn detach(&self, device: &QueuePairs) {
        let rtnl = Rtnl::lock();
        self.topology.lock().remove(&rtnl, device);
    }

    /// Returns the attached device on `parent`.
    pub(crate) fn device_on(&self, parent: &net::Device) -> Option<Arc<QueuePairs>> {
        self.topology.lock().device_on(parent).cloned()
    }

    /// Returns the attached device that has `name` at present.
    pub(crate) fn device_named(&self, name: &CStr) -> Option<Arc<QueuePairs>> {
        self.topology.lock().device_named(name).cloned()
    }
}

/// The module's reference to the driver, through which it hears of network devices.
pub(crate) struct Owner(pub(crate) Arc<Driver>);

impl Handler for Owner {
    fn device_event(&self, rtnl: &Rtnl, interface: &net::Device, event: Event) {
        let device = || self.0.device_on(interface);
        match event {
            Event::Up | Event::Down | Event::Change => {
                device().inspect(|device| device.hca.note_link());
            }
            Event::Register | Event::Restack => self.0.topology.lock().review(rtnl, interface),
            Event::Unregister => {
                if let Some(device) = device() {
                    self.0.topology.lock().remove(rtnl, &device);
                    device.lose_parent();
                }
                self.0.topology.lock().release(interface);
                // A parent that has moved can have two devices. The event repeats for the second.
                verbs::device::unregister_later(interface);
            }
            Event::BondFailover => (),
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // Left-over work must not hold the last reference to its own queue.
        self.0.workers.flush();
    }
}
