// SPDX-License-Identifier: GPL-2.0

//! The id of a peer's request, from the message to the listener's handler.

use cm::{
    message::{
        Payload,
        Req,
        SidrRep, //
    },
    Message,
    Reason, //
};
use kernel::{
    pr_warn_once,
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    }, //
};
use rdma::Gid;

use super::{
    destroy::IdHold,
    CmId,
    Inner, //
};
use crate::{
    ffi::{
        event::{
            Arrival,
            Details,
            Event, //
        },
        id::PublicId,
        received::Received, //
    },
    manager::Conflict,
    path::Offer,
    port::{
        Charge,
        Port, //
    },
    route::Route, //
};

/// Why no listener is offered a request.
enum Objection {
    NoListener,
    /// A path does not start here. The GID is one that would do.
    Path(Reason, Option<Gid>),
}

impl CmId {
    /// Makes a new id the passive end for `message`, or destroys it.
    pub(crate) fn take_request(
        self: &Arc<Self>,
        port: &Port,
        charge: Charge,
        transaction: u64,
        message: &Message,
        sender: u64,
    ) -> Result<(), Conflict<Self>> {
        // Nothing is sent or timed until the consumer answers.
        let claim = |inner: &mut Inner| {
            match message {
                Message::Req(req) => inner.machine.take_req(port.local(), transaction, req),
                Message::SidrReq(req) => inner.machine.take_sidr_req(transaction, req, sender),
                _ => {
                    pr_warn_once!("BUG: an id is made for a message that is no request\n");
                    return Err(Conflict::Drop);
                }
            }
            inner.charge = Some(charge);
            inner.events.paused = true;
            self.public.show(&inner.machine);
            self.manager
                .claim(self, inner.machine.keys(), &mut inner.keys)
        };
        let claimed = claim(&mut self.inner.lock());
        claimed.inspect_err(|_| self.discard())
    }

    /// Offers the id to the listener for the request `received`, which came to `port` by `back`.
    pub(crate) fn announce(
        self: &Arc<Self>,
        port: rdma::Port<'_>,
        back: Route,
        received: &Received,
    ) {
        if let Err(objection) = self.try_announce(port, &back, received) {
            self.step(|inner, now| {
                inner.route = Some(back);
                let (reason, gid) = match objection {
                    Objection::NoListener => (Reason::SERVICE_ID, None),
                    Objection::Path(reason, gid) => (reason, gid),
                };
                let info = Payload::info(gid.as_ref().map_or(&[], |gid| &gid.0));
                let unsupported = SidrRep {
                    status: SidrRep::UNSUPPORTED,
                    ..SidrRep::default()
                };
                // The state allows one of the two, or neither if the peer has given up.
                let _ = inner.machine.reject(now, reason, info);
                let _ = inner.machine.answer(now, unsupported, Payload::default());
                self.close(inner, now);
            });
        }
    }

    fn try_announce(
        self: &Arc<Self>,
        port: rdma::Port<'_>,
        back: &Route,
        received: &Received,
    ) -> Result<(), Objection> {
        let message = received.mad().parse();
        let listener = match &message {
            Some(Message::Req(req)) => self.hold_listener(req.service_id),
            Some(Message::SidrReq(req)) => self.hold_listener(req.service_id),
            _ => None,
        };
        let listener = listener.ok_or(Objection::NoListener)?;

        let mut details = Details::default();
        let (route, alternate) = match &message {
            Some(Message::Req(req)) => {
                self.resolve_offer(port, back, req, received, &mut details)?
            }
            _ => (back.clone(), None),
        };
        let source = route.address.source().map(ARef::from);
        details.source = source.as_deref();
        details.arrival = Some(Arrival {
            listener: PublicId::as_listener(&listener),
            port: route.port.number,
            pkey: port.pkey(received.pkey_index()).unwrap_or(0),
        });

        let hold = {
            let inner = &mut *self.inner.lock();
            (inner.route, inner.alternate) = (Some(route), alternate);
            // The peer may have given up meanwhile.
            inner
                .machine
                .is_pending_request()
                .then(|| IdHold::new(self, inner))
        };
        let Some(hold) = hold.flatten() else {
            self.discard();
            return Ok(());
        };
        let event = Event::Received(received.mad(), &message, &mut details);
        if PublicId::deliver(hold, event) {
            let mut inner = self.inner.lock();
            inner.events.paused = false;
            self.schedule_events(&inner);
        }
        Ok(())
    }

    fn hold_listener(&self, service: u64) -> Option<IdHold> {
        let listener = self.manager.find_listener(self.public.device(), service)?;
        let mut inner = listener.inner.lock();
        IdHold::new(&listener, &mut inner)
    }

    /// Returns the routes for the paths in `req`, and puts the paths into `details`.
    fn resolve_offer(
        &self,
        port: rdma::Port<'_>,
        back: &Route,
        req: &Req,
        received: &Received,
        details: &mut Details<'_>,
    ) -> Result<(Route, Option<KBox<Route>>), Objection> {
        let (ports, device) = (&self.manager.ports, self.public.device());
        let mut offer = Offer::new(port, req, received, &back.address);
        offer.follow(received, &back.address);
        let route = match back.address.source() {
            // The message was sent to this GID, so it is one of the port's.
            Some(source) => {
                Route::from_port(back.port.clone(), port, &mut offer.primary, Some(source))
            }
            None => Route::resolve(ports, device, &mut offer.primary, None),
        };
        let mut route = route.map_err(|_| Objection::Path(Reason::GID, port.gid(0).ok()))?;
        route.data_lid = Some(offer.data_lid);
        let alternate = Route::resolve_alternate(ports, device, offer.alternate.as_mut())
            .map_err(|_| Objection::Path(Reason::ALTERNATE_GID, Some(offer.primary.sgid())))?;
        offer.restore_source_gids(port);
        (details.primary, details.alternate) = (Some(offer.primary), offer.alternate);
        Ok((route, alternate))
    }
}
