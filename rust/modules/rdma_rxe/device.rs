// SPDX-License-Identifier: GPL-2.0

//! One device, as `ib_core` sees it.

use crate::{
    ah::AddressHandle,
    counter::{
        self,
        Counter,
        Counters,
        Index, //
    },
    cq::CompletionQueue,
    driver::Driver,
    fault,
    hca::Hca,
    memory::{
        region::Region,
        window::Window, //
    },
    qp::state::{
        Qp,
        QueuePairs, //
    },
    settings,
    srq::SharedQueue, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use support::id_table::IdTable;
use verbs::{
    device::{
        CounterName,
        Limits,
        PortStatus,
        Resource,
        Traffic, //
    },
    Provider, //
};

pub(crate) struct Device {
    driver: Arc<Driver>,
    qps: Arc<QueuePairs>,
}

impl Provider for Device {
    const NAME: &'static CStr = c"rxe";
    const LIMITS: Limits = settings::LIMITS;
    const COUNTERS: &'static [CounterName] = &counter::NAMES;

    type Driver = Driver;
    type Ah = AddressHandle;
    type Counters = Counters;
    type Cq = CompletionQueue;
    type Mr = Region;
    type Mw = Window;
    type Qp = Qp;
    type Srq = SharedQueue;

    fn module() -> &'static ThisModule {
        kernel::module::this_module::<crate::Rxe>()
    }

    fn gid_table_len() -> u16 {
        settings::max_gids()
    }

    fn add(driver: Arc<Driver>, core: &rdma::Device, parent: &net::Device) -> Result<Arc<Self>> {
        // `ib_core` would give it no GIDs for its addresses. The device beneath serves a VLAN.
        if parent.is_vlan() {
            let reason = format_args!("the parent is a VLAN; use the interface beneath it");
            return Err(verbs::explain::refusal(EPERM, reason));
        }
        let qps = QueuePairs::new(Hca::new(driver.workers.clone(), core, parent)?)?;
        let this = Arc::new(Self { driver, qps }, GFP_KERNEL)?;
        this.driver.attach(&this.qps).map(|()| this)
    }

    fn has_parent(&self) -> bool {
        self.driver.device_on(&self.qps.hca.parent).is_some()
    }

    fn remove(&self) {
        self.driver.detach(&self.qps);
    }

    fn limits(&self) -> Limits {
        self.qps.hca.settings().limits()
    }

    fn may_create(&self, resource: Resource) -> Result {
        fault::creation(&self.qps.hca, resource)
    }

    fn address_handles(&self) -> &IdTable<AddressHandle> {
        &self.qps.hca.address_handles
    }

    fn regions(&self) -> &IdTable<Region> {
        &self.qps.hca.regions
    }

    fn windows(&self) -> &IdTable<Window> {
        &self.qps.hca.windows
    }

    fn queue_pairs(&self) -> &Arc<QueuePairs> {
        &self.qps
    }

    fn port(&self) -> PortStatus {
        self.qps.hca.port()
    }

    fn reset_qkey_violations(&self) {
        self.qps.hca.reset_qkey_violations();
    }

    fn counter(&self, index: usize) -> u64 {
        self.qps.hca.counters.get(Index(index))
    }

    fn traffic(&self) -> Traffic {
        let hca = &self.qps.hca;
        Traffic {
            sent_packets: hca.total(Counter::SentPackets),
            sent_bytes: hca.total(Counter::SentBytes),
            received_packets: hca.total(Counter::ReceivedPackets),
            received_bytes: hca.total(Counter::ReceivedBytes),
            link_downs: hca.total(Counter::LinkDowns),
        }
    }
}
