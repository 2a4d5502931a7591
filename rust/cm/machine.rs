// SPDX-License-Identifier: GPL-2.0

//! One end of a connection or of a service ID resolution.
//!
//! After each input (a call of the consumer, [`Machine::receive`] or [`Machine::wake`]) the driver
//!
//! 1. sends what [`Machine::poll_send`] returns,
//! 2. meets the [`Machine::demand`] for a place, and with one calls [`Machine::take_turn`],
//! 3. gives up the keys that are no longer among [`Machine::keys`], and
//! 4. sets its timer to [`Machine::wake_at`].
//!
//! A message that cannot be sent is no different from one that the network loses.

mod calls;
mod receive;
mod state;

pub use state::*;

use crate::{
    lookup::Keys,
    message::{
        Ids,
        Payload,
        Rej,
        Service,
        Subject,
        MAD_SIZE, //
    },
    resend::{
        Schedule,
        Timing, //
    },
    time::{
        self,
        Millis, //
    },
    Attempt,
    Kind,
    Mad,
    Message,
    Pacing,
    Reason, //
};

/// What a machine waits for besides its consumer.
#[derive(Clone, Copy, Debug)]
enum Wait {
    Nothing,
    Reply(Schedule),
    Until(Millis),
}

/// The state machine of one communication ID.
#[derive(Clone, Debug)]
pub struct Machine {
    state: State,
    lap: LapState,
    wait: Wait,
    /// Whether the consumer has let go.
    closed: bool,
    id: u32,
    /// Zero until the peer has named itself.
    remote_id: u32,
    /// The peer's communication ID in a REP that was refused as stale.
    stale_id: Option<u32>,
    service_id: u64,
    keys: Keys,
    local: Local,
    terms: Terms,
    timing: Timing,
    pacing: Pacing,
    /// The transaction that replies belong to.
    transaction: u64,
    /// How many transactions this side has begun.
    begun: u8,
    /// The latest message, which is the only one that may have to be repeated.
    latest: Mad,
    /// Set when `latest` awaits no reply and is to go out now.
    unsent: Option<Attempt>,
}

impl Machine {
    /// Creates an idle machine. Its communication ID must not be zero.
    #[inline]
    pub fn new(id: u32, pacing: Pacing) -> Self {
        Self {
            state: State::Idle,
            lap: LapState::Unused,
            wait: Wait::Nothing,
            closed: false,
            id,
            remote_id: 0,
            stale_id: None,
            service_id: 0,
            keys: [None; 2],
            local: Local::default(),
            terms: Terms::default(),
            timing: Timing::default(),
            pacing,
            transaction: 0,
            begun: 0,
            latest: Mad([0; MAD_SIZE]),
            unsent: None,
        }
    }

    /// Returns the state.
    #[inline]
    pub fn state(&self) -> State {
        self.state
    }

    /// Returns the state of the alternate path.
    #[inline]
    pub fn lap_state(&self) -> LapState {
        self.lap
    }

    /// Returns the peer's communication ID, or zero.
    #[inline]
    pub fn remote_id(&self) -> u32 {
        self.remote_id
    }

    /// Returns the service that the machine offers or uses.
    #[inline]
    pub fn service_id(&self) -> u64 {
        self.service_id
    }

    /// Returns the transport service of the present or the last connection.
    #[inline]
    pub fn service(&self) -> Service {
        self.terms.service
    }

    /// Returns the terms, from the first message of a connection until its disconnection begins.
    pub fn terms(&self) -> Option<&Terms> {
        use State::*;
        let connecting = matches!(
            self.state,
            ReqSent | ReqAcknowledged | RepReceived | RepDeferred | Established
        );
        (connecting || self.is_pending_connection()).then_some(&self.terms)
    }

    fn is_pending_connection(&self) -> bool {
        use State::*;
        matches!(
            self.state,
            ReqReceived | ReqDeferred | RepSent | RepAcknowledged
        )
    }

    /// Tells whether the machine exists for a peer's request that has not come to an end.
    #[inline]
    pub fn is_pending_request(&self) -> bool {
        self.is_pending_connection() || self.state == State::SidrReceived
    }

    /// Tells whether the machine waits for the reply to its REQ.
    #[inline]
    pub fn awaits_rep(&self) -> bool {
        matches!(self.state, State::ReqSent | State::ReqAcknowledged)
    }

    /// Tells whether the consumer has called [`Machine::close`].
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Tells whether the machine is closed and has nothing left to do.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.closed && self.state == State::Idle
    }

    /// Returns the number of retries times their nominal interval.
    pub fn retry_time(&self) -> Millis {
        self.timing
            .interval
            .saturating_mul(self.timing.retries.into())
    }

    /// Returns the keys that messages must find this machine by.
    #[inline]
    pub fn keys(&self) -> Keys {
        let [id, _] = self.keys;
        match self.state {
            _ if self.closed => [None; 2],
            State::Idle => [None; 2],
            // Programs reuse a QP without waiting, but a late REQ must not look new.
            State::Timewait => [id, None],
            _ => self.keys,
        }
    }

    /// Returns a message that awaits no reply, once.
    #[inline]
    pub fn poll_send(&mut self) -> Option<(&Mad, Attempt)> {
        self.unsent.take().map(|attempt| (&self.latest, attempt))
    }

    /// Says what the machine needs of its lane.
    #[inline]
    pub fn demand(&self) -> Demand {
        match &self.wait {
            Wait::Reply(schedule) if schedule.due().is_some() => Demand::Place(match self.state {
                State::RepSent | State::RepAcknowledged => Lane::Reply,
                _ => Lane::Request,
            }),
            Wait::Reply(schedule) if schedule.is_in_flight() => Demand::Keep,
            _ => Demand::None,
        }
    }

    /// Returns the message that awaits a reply, if it is due, for the driver to send.
    #[inline]
    pub fn take_turn(&mut self, now: Millis) -> Option<(&Mad, Attempt)> {
        match &mut self.wait {
            Wait::Reply(schedule) => Some((&self.latest, schedule.send(now)?)),
            _ => None,
        }
    }

    /// Says when to call [`Machine::wake`].
    #[inline]
    pub fn wake_at(&self) -> Option<Millis> {
        match &self.wait {
            Wait::Nothing => None,
            Wait::Reply(schedule) => Some(schedule.wake_at()),
            Wait::Until(end) => Some(*end),
        }
    }

    /// Lets time pass. A call before [`Machine::wake_at`] does no harm.
    pub fn wake(&mut self, now: Millis) -> Option<Event> {
        match &mut self.wait {
            Wait::Reply(schedule) if schedule.has_expired(now) => self.give_up(now),
            Wait::Reply(schedule) => {
                schedule.advance(now);
                None
            }
            Wait::Until(end) if now >= *end && self.state == State::DreqCrossed => {
                self.send_empty_drep();
                self.enter_timewait(now);
                None
            }
            Wait::Until(end) if now >= *end => {
                let event = (self.state == State::Timewait).then_some(Event::TimewaitOver);
                self.enter(State::Idle);
                event
            }
            _ => None,
        }
    }

    fn give_up(&mut self, now: Millis) -> Option<Event> {
        let kind = self.latest.kind()?;
        match kind {
            Kind::Dreq => self.stop_disconnecting(now),
            Kind::SidrReq => self.enter(State::Idle),
            _ => {
                self.send_timeout_rej();
                self.enter(State::Idle);
            }
        }
        Some(Event::Unanswered(kind))
    }

    fn stop_disconnecting(&mut self, now: Millis) {
        self.stop_repeating_dreq();
        self.enter_timewait(now);
    }

    /// A DREQ that never had its turn still goes out once.
    fn stop_repeating_dreq(&mut self) {
        if matches!(&self.wait, Wait::Reply(schedule) if schedule.due() == Some(Attempt::First)) {
            self.unsent = Some(Attempt::First);
        }
        self.wait = Wait::Nothing;
    }

    fn enter(&mut self, state: State) {
        self.state = state;
        self.wait = Wait::Nothing;
    }

    fn enter_timewait(&mut self, now: Millis) {
        if self.closed {
            // Nobody is left to tell when it is over.
            return self.enter(State::Idle);
        }
        self.state = State::Timewait;
        self.wait = Wait::Until(now + time::from_exponent(self.terms.ack_timeout));
    }

    fn ids(&self) -> Ids {
        Ids {
            local_id: self.id,
            remote_id: self.remote_id,
        }
    }

    /// Returns the ID of this side's `count`th transaction.
    fn own_transaction(&self, count: u8) -> u64 {
        (u64::from(self.local.agent) << 32) | u64::from(self.id ^ (u32::from(count) << 24))
    }

    fn begin_transaction(&mut self) {
        self.begun = self.begun.wrapping_add(1);
        self.transaction = self.own_transaction(self.begun);
    }

    fn compose(&mut self, message: &Message, payload: Payload<'_>) {
        self.latest.rewrite(self.transaction, message, payload);
        self.unsent = None;
    }

    fn send(&mut self, message: &Message, payload: Payload<'_>) {
        self.compose(message, payload);
        self.unsent = Some(Attempt::First);
    }

    /// Sends a message that awaits a reply in `state`.
    #[inline]
    fn ask(&mut self, now: Millis, state: State, message: &Message, payload: Payload<'_>) {
        // A peer may forget a SIDR_REQ with its answer, and take an early resend for a new request.
        let pacing = match state {
            State::SidrSent => Pacing::Nominal,
            _ => self.pacing,
        };
        self.compose(message, payload);
        self.state = state;
        self.wait = Wait::Reply(Schedule::new(now, self.timing, pacing));
    }

    fn send_rej(&mut self, reason: Reason, payload: Payload<'_>) {
        let (local_id, subject) = match self.state {
            // The peer has not been told this side's ID.
            State::ReqReceived => (0, Subject::Req),
            State::ReqDeferred => (self.id, Subject::Req),
            State::RepReceived | State::RepDeferred => (self.id, Subject::Rep),
            _ => (self.id, Subject::Other),
        };
        let rej = Rej {
            local_id,
            remote_id: self.remote_id,
            subject,
            info_len: payload.info.len() as u8,
            reason,
        };
        self.send(&Message::Rej(rej), payload);
    }

    fn send_timeout_rej(&mut self) {
        self.send_rej(
            Reason::TIMEOUT,
            Payload::info(&self.local.guid.to_be_bytes()),
        );
    }

    fn send_empty_drep(&mut self) {
        self.send(&Message::Drep(self.ids()), Payload::default());
    }
}
