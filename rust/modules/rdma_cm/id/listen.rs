// SPDX-License-Identifier: GPL-2.0

//! Listening on one adapter, or on all that there are and will be.

use kernel::{
    prelude::*,
    static_lock_class,
    sync::Arc, //
};
use rdma::Device;

use super::{
    bind,
    enter,
    guaranteed,
    CmaId,
    Locked,
    Phase, //
};
use crate::{
    adapter::{
        Adapter,
        Membership, //
    },
    ffi::{
        ib,
        record::{
            Channel,
            Status, //
        },
        Address,
        Family,
        Record, //
    },
    ports::Sharing,
    registry::Subscription,
    wildcard::Wildcard, //
};

/// The adapter of `device`, if the identifier listens there.
pub(super) fn adapter_listened_on(
    state: &Locked<'_>,
    device: &Device,
) -> Option<Arc<Adapter<CmaId>>> {
    let adapter = match (&state.phase, &state.callers.wildcard) {
        (Phase::Listening, None) => state.attachment.as_ref()?.adapter(),
        (Phase::Listening, Some(wildcard)) => wildcard.adapter(device)?,
        _ => return None,
    };
    (adapter.device() == device).then(|| adapter.clone())
}

impl CmaId {
    pub(crate) fn listen(self: &Arc<Self>, backlog: c_int) -> Result {
        // After a failure, the device listeners so far must be dropped after the lock.
        let mut wildcard = None;
        let mut state = self.record.lock();
        let anywhere = Address::unspecified(Family::Ipv4);
        match state.phase {
            Phase::Idle => self.bind_towards(&mut state, anywhere, anywhere)?,
            Phase::Bound => (),
            _ => return Err(self.wrong_phase(&state, "listen", "is new or bound")),
        }
        let source = bind::source(&state)?;
        guaranteed(state.claim.as_mut(), "port")?
            .listen(self)
            .map_err(|error| self.port_unavailable(error, &source))?;
        state.options.reuse_address = false;

        let result = match self.record.device() {
            Some(device) => self.open_listener(&state, device, backlog).map(|channel| {
                drop(state.replace_channel(Some(channel)));
            }),
            None => self.listen_everywhere(&state, backlog, &mut wildcard),
        };
        if result.is_ok() {
            state.callers.wildcard = wildcard.take();
            enter(&mut state, Phase::Listening);
        } else if let Some(claim) = &mut state.claim {
            claim.set_sharing(Sharing::Exclusive);
        }
        result
    }

    fn listen_everywhere(
        self: &Arc<Self>,
        state: &Locked<'_>,
        backlog: c_int,
        place: &mut Option<KBox<Wildcard<Self>>>,
    ) -> Result {
        let subscription = Subscription::new(&self.manager.registry, self)?;
        let wildcard = Wildcard::new(subscription, backlog);
        let wildcard = place.insert(KBox::new(wildcard, GFP_KERNEL_ACCOUNT)?);
        let mut adapters = self.manager.registry.adapters();
        adapters.try_for_each(|adapter| self.listen_on(state, wildcard, &adapter))
    }

    /// Starts to listen on an adapter, if it suits the listener.
    fn listen_on(
        self: &Arc<Self>,
        state: &Locked<'_>,
        wildcard: &mut Wildcard<Self>,
        adapter: &Arc<Adapter<CmaId>>,
    ) -> Result {
        let (source, device) = (bind::source(state)?, adapter.device());
        if !self.may_use(state.options.nodes, adapter)
            || source.family() == Family::Ib && !has_ib_cm(device)
            || wildcard.adapter(device).is_some()
        {
            return Ok(());
        }
        let membership = match Membership::new(adapter, self) {
            Err(ENODEV) => return Ok(()),
            membership => membership?,
        };
        let backlog = wildcard.backlog;
        wildcard.add(membership, || {
            let record = Record::new(state.silent_consumer(), (), static_lock_class!());
            let record = KBox::pin_init(record, GFP_KERNEL_ACCOUNT)?;
            let channel = self.open_listener(state, device, backlog)?;

            let mut shown = record.lock();
            shown.set_source(source);
            shown.set_destination(Address::unspecified(source.family()));
            shown.set_status(Status::Listen);
            shown.attach(device, 0, None);
            drop(shown.replace_channel(Some(channel)));
            drop(shown);
            Ok(record)
        })
    }

    fn open_listener(
        self: &Arc<Self>,
        state: &Locked<'_>,
        device: &Device,
        backlog: c_int,
    ) -> Result<Channel> {
        let refused = |error| self.fail(error, fmt!("an RDMA device cannot listen on the port"));
        if has_ib_cm(device) {
            let service_id = self.record.service_id(&bind::source(state)?);
            return ib::IbCmId::listen::<Self>(device, service_id)
                .map(Channel::Ib)
                .map_err(refused);
        }
        let channel = self.open_iwarp(state, device, None)?;
        channel.listen(backlog).map_err(refused)?;
        Ok(Channel::Iw(channel))
    }

    /// Extends a wildcard listener to a new adapter.
    pub(crate) fn adapter_added(self: &Arc<Self>, adapter: &Arc<Adapter<CmaId>>) -> Result {
        let mut state = self.record.lock();
        if !matches!(state.phase, Phase::Listening) {
            return Ok(());
        }
        let mut wildcard = guaranteed(state.callers.wildcard.take(), "wildcard")?;
        let result = self.listen_on(&state, &mut wildcard, adapter);
        state.callers.wildcard = Some(wildcard);
        result
    }

    /// Withdraws a wildcard listener from an adapter.
    pub(super) fn stop_listening_on(&self, adapter: &Adapter<CmaId>) {
        let mut state = self.record.lock();
        let wildcard = state.callers.wildcard.as_mut();
        let listener = wildcard.and_then(|wildcard| wildcard.remove(adapter.device()));
        drop(state);
        drop(listener);
    }
}

fn has_ib_cm(device: &Device) -> bool {
    device.ports().any(|port| port.has_ib_cm())
}
