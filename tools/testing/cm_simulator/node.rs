// SPDX-License-Identifier: GPL-2.0

//! A driver for the machines of one node, in the manner of `ib_cm`.

use cm::{
    lookup::{self, Key, KeyKind, Keys, Recipient, Refusal},
    machine::{Demand, Event, Lane, Local, Verdict},
    time::Millis,
    Attempt, Kind, Machine, Mad, Message, Pacing,
};
use std::collections::BTreeMap;

/// So few that messages often wait for one.
const PLACES: usize = 2;

pub(crate) struct End {
    pub(crate) machine: Machine,
    place: Option<Lane>,
    /// How often the message that awaits a reply has been sent again.
    resends: u8,
}

/// What a consumer hears.
#[derive(Clone, Copy, Debug)]
pub(crate) enum News {
    Message(Kind),
    Event(Event),
}

pub(crate) struct Node {
    pub(crate) local: Local,
    pub(crate) ends: BTreeMap<u32, End>,
    pub(crate) keys: BTreeMap<Key, u32>,
    pub(crate) outbox: Vec<Mad>,
    pub(crate) news: Vec<(u32, News)>,
    pacing: Pacing,
    pub(crate) max_retries: u8,
    last_id: u32,
}

impl Node {
    pub(crate) fn new(guid: u64, pacing: Pacing, max_retries: u8) -> Self {
        Self {
            local: Local {
                guid,
                ack_delay: 15,
                agent: 1,
            },
            ends: BTreeMap::new(),
            keys: BTreeMap::new(),
            outbox: Vec::new(),
            news: Vec::new(),
            pacing,
            max_retries,
            last_id: 0,
        }
    }

    pub(crate) fn create(&mut self) -> u32 {
        self.last_id += 1;
        let end = End {
            machine: Machine::new(self.last_id, self.pacing),
            place: None,
            resends: 0,
        };
        self.ends.insert(self.last_id, end);
        self.last_id
    }

    pub(crate) fn machine(&mut self, id: u32) -> Option<&mut Machine> {
        self.ends.get_mut(&id).map(|end| &mut end.machine)
    }

    pub(crate) fn wake_at(&self) -> Option<Millis> {
        self.ends
            .values()
            .filter_map(|end| end.machine.wake_at())
            .min()
    }

    pub(crate) fn wake(&mut self, now: Millis) {
        for (&id, end) in &mut self.ends {
            let event = end.machine.wake(now);
            self.news
                .extend(event.map(|event| (id, News::Event(event))));
        }
    }

    /// Does what the machines ask for.
    pub(crate) fn settle(&mut self, now: Millis) {
        for end in self.ends.values_mut() {
            self.outbox
                .extend(end.machine.poll_send().map(|(mad, _)| mad.clone()));
            end.place.take_if(|_| end.machine.demand() != Demand::Keep);
        }
        for lane in [Lane::Request, Lane::Reply] {
            let taken = self
                .ends
                .values()
                .filter(|end| end.place == Some(lane))
                .count();
            let due = self.ends.values_mut();
            let due = due.filter(|end| end.machine.demand() == Demand::Place(lane));
            for end in due.take(PLACES - taken) {
                let (mad, attempt) = end.machine.take_turn(now).expect("the message is due");
                end.resends = match attempt {
                    Attempt::First => 0,
                    Attempt::Repeat => end.resends + 1,
                };
                assert!(end.resends <= self.max_retries, "too many resends");
                self.outbox.push(mad.clone());
                end.place = Some(lane);
            }
        }
        self.keys
            .retain(|key, id| self.ends[id].machine.keys().contains(&Some(*key)));
        self.ends.retain(|_, end| !end.machine.is_finished());
    }

    pub(crate) fn receive(&mut self, now: Millis, mad: &Mad) {
        let message = mad.parse().expect("the peer sends known messages");
        let id = match lookup::recipient(&message, mad, 0) {
            Recipient::Id(id) => self.ends.contains_key(&id).then_some(id),
            Recipient::Key(key) => self.keys.get(&key).copied(),
        };
        let transaction = mad.header().transaction;
        let outcome = match id {
            Some(id) => self.pass_on(now, id, transaction, &message),
            None => self.admit(now, transaction, &message),
        };
        match outcome {
            Ok(id) => self.news.push((id, News::Message(message.kind()))),
            Err(refusal) => self
                .outbox
                .extend(refusal.and_then(|why| lookup::refuse(mad, why))),
        }
    }

    fn pass_on(
        &mut self,
        now: Millis,
        id: u32,
        transaction: u64,
        message: &Message,
    ) -> Result<u32, Option<Refusal>> {
        if let Some(keys) = self.ends[&id].machine.keys_needed(message) {
            self.claim(now, id, keys).inspect_err(|&refusal| {
                let machine = self.machine(id).unwrap();
                let event = refusal.and_then(|_| machine.note_stale(message));
                self.news
                    .extend(event.map(|event| (id, News::Event(event))));
            })?;
        }
        match self.machine(id).unwrap().receive(now, transaction, message) {
            Verdict::Accepted => Ok(id),
            Verdict::Unknown => Err(Some(Refusal::Unknown)),
            Verdict::Duplicate | Verdict::Ignored => Err(None),
        }
    }

    fn admit(
        &mut self,
        now: Millis,
        transaction: u64,
        message: &Message,
    ) -> Result<u32, Option<Refusal>> {
        if !matches!(message.kind(), Kind::Req | Kind::SidrReq) {
            return Err(Some(Refusal::Unknown));
        }
        let (id, local) = (self.create(), self.local);
        let machine = self.machine(id).unwrap();
        match message {
            Message::Req(req) => machine.take_req(local, transaction, req),
            Message::SidrReq(req) => machine.take_sidr_req(transaction, req, 0),
            _ => unreachable!(),
        }
        let keys = machine.keys();
        self.claim(now, id, keys).map(|()| id).inspect_err(|_| {
            let machine = self.machine(id).unwrap();
            machine.abandon(now);
            machine.close(now);
        })
    }

    fn claim(&mut self, now: Millis, id: u32, keys: Keys) -> Result<(), Option<Refusal>> {
        for key in keys.into_iter().flatten() {
            match (*self.keys.entry(key).or_insert(id), key) {
                (owner, _) if owner == id => {}
                (
                    rival,
                    Key {
                        kind: KeyKind::Qp, ..
                    },
                ) => {
                    let _ = self.machine(rival).unwrap().disconnect(now, &[]);
                    return Err(Some(Refusal::Stale));
                }
                _ => return Err(None),
            }
        }
        Ok(())
    }
}
