// SPDX-License-Identifier: GPL-2.0

//! The network and the consumers.

use crate::node::{News, Node};
use cm::{
    machine::{Lifetimes, State},
    message::{Payload, Rep, Req, SidrRep, SidrReq},
    time::Millis,
    Kind, Machine, Mad, Message, Pacing, Reason,
};
use simulator::Rng;
use std::collections::{BTreeMap, BTreeSet};

/// An id, and the index of its node.
type Who = (usize, u32);

#[derive(Clone, Copy, Debug)]
enum Call {
    Connect,
    Resolve,
    Accept,
    Confirm,
    Defer,
    Reject,
    Disconnect,
    Agree,
    Answer,
    Close,
}

enum Happening {
    Arrival(usize, Box<Mad>),
    Call(Who, Call),
}

/// How often each outcome came about.
pub type Tally = BTreeMap<String, u32>;

/// One seeded run.
pub struct World {
    rng: Rng,
    now: Millis,
    nodes: [Node; 2],
    agenda: BTreeMap<(Millis, u64), Happening>,
    scheduled: u64,
    loss: f64,
    duplication: f64,
    jitter: Millis,
    retries: u8,
    /// The ids that the network has kept a REJ or a DREQ from, and not delivered another since.
    uninformed: BTreeSet<Who>,
    /// The ids that have started something whose outcome they have not heard.
    expectant: BTreeSet<Who>,
    tally: Tally,
    /// Each message that was sent, with the time and the node that it was for.
    sent: Vec<(Millis, usize, Mad)>,
    /// When everything must have come to rest.
    horizon: Millis,
}

impl World {
    /// Plans some connections and resolutions, in both directions.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng(seed);
        let retries = rng.pick(&[0, 2, 7, 15, 15, 15]);
        let nodes = [1, 2]
            .map(|guid| Node::new(guid, rng.pick(&[Pacing::Early, Pacing::Nominal]), retries));
        let mut world = Self {
            loss: rng.pick(&[0.0, 0.05, 0.3, 0.7]),
            duplication: rng.pick(&[0.0, 0.1, 0.5]),
            jitter: rng.pick(&[1, 50, 400, 9000]),
            rng,
            now: 0,
            nodes,
            agenda: BTreeMap::new(),
            scheduled: 0,
            retries,
            uninformed: BTreeSet::new(),
            expectant: BTreeSet::new(),
            tally: Tally::new(),
            sent: Vec::new(),
            horizon: 3_600_000,
        };
        for _ in 0..12 {
            let side = world.rng.pick(&[0, 1]);
            let who = (side, world.nodes[side].create());
            let call =
                world
                    .rng
                    .pick(&[Call::Connect, Call::Connect, Call::Connect, Call::Resolve]);
            world.plan(who, call);
        }
        world
    }

    /// Runs to the end, and panics if the two nodes disagree or anything is left over.
    pub fn run(mut self) -> Tally {
        self.run_until_quiet();
        assert!(
            self.expectant.is_empty(),
            "no outcome for {:?}",
            self.expectant
        );
        self.check_agreement();
        self.close_all();
        self.tally
    }

    /// Has a message that no node sent arrive at `side` after `delay`.
    pub fn inject(&mut self, delay: Millis, side: usize, mad: Mad) {
        self.schedule(delay, Happening::Arrival(side, Box::new(mad)));
    }

    /// Like [`World::run`], where injected messages may keep the nodes from agreeing.
    ///
    /// Returns each message that the nodes sent, with the time and the side that it was for.
    pub fn endure(mut self) -> Vec<(Millis, usize, Mad)> {
        // A message can ask for the most retries, and for hours of patience.
        self.nodes.iter_mut().for_each(|node| node.max_retries = 15);
        self.horizon *= 48;
        self.run_until_quiet();
        self.close_all();
        self.sent
    }

    fn close_all(&mut self) {
        for side in 0..2 {
            for id in self.nodes[side].ends.keys().copied().collect::<Vec<_>>() {
                self.plan((side, id), Call::Close);
            }
        }
        self.run_until_quiet();
        for node in &self.nodes {
            assert!(
                node.ends.is_empty() && node.keys.is_empty(),
                "something is left over"
            );
        }
    }

    fn check_agreement(&mut self) {
        let mut outcomes = Vec::new();
        for (side, node) in self.nodes.iter().enumerate() {
            for (&id, end) in &node.ends {
                let machine = &end.machine;
                if machine.state() == State::Idle {
                    continue;
                }
                assert_eq!(machine.state(), State::Established, "{side}/{id} is stuck");
                let peer = self.nodes[1 - side].ends.get(&machine.remote_id());
                let peer = peer
                    .map(|end| &end.machine)
                    .filter(|peer| peer.state() == State::Established && peer.remote_id() == id);
                // No protocol can make sure that the last message arrives.
                let excused = self.uninformed.contains(&(side, id));
                assert!(peer.is_some() || excused, "{side}/{id} is half open");
                peer.inspect(|peer| check_terms(machine, peer));
                outcomes.push(if peer.is_some() {
                    "connected"
                } else {
                    "uninformed"
                });
            }
        }
        for outcome in outcomes {
            *self.tally.entry(outcome.into()).or_default() += 1;
        }
    }

    fn run_until_quiet(&mut self) {
        loop {
            let planned = self.agenda.keys().next().map(|&(time, _)| time);
            let timers = self.nodes.iter().filter_map(Node::wake_at);
            let Some(next) = timers.chain(planned).min() else {
                return;
            };
            self.now = self.now.max(next);
            assert!(self.now < self.horizon, "it does not come to rest");
            match self
                .agenda
                .first_entry()
                .filter(|entry| entry.key().0 <= self.now)
            {
                Some(entry) => match entry.remove() {
                    Happening::Arrival(side, mad) => self.nodes[side].receive(self.now, &mad),
                    Happening::Call(who, call) => self.call(who, call),
                },
                None => self.nodes.iter_mut().for_each(|node| node.wake(self.now)),
            }
            for side in 0..2 {
                self.nodes[side].settle(self.now);
                for mad in std::mem::take(&mut self.nodes[side].outbox) {
                    self.carry(1 - side, mad);
                }
                for (id, news) in std::mem::take(&mut self.nodes[side].news) {
                    self.react((side, id), news);
                }
            }
        }
    }

    fn schedule(&mut self, delay: Millis, happening: Happening) {
        self.scheduled += 1;
        self.agenda
            .insert((self.now + delay, self.scheduled), happening);
    }

    fn carry(&mut self, to: usize, mad: Mad) {
        self.sent.push((self.now, to, mad.clone()));
        let lost = self.rng.chance(self.loss);
        let farewell = match mad.parse() {
            Some(Message::Rej(rej)) => Some(rej.remote_id),
            Some(Message::Dreq(dreq)) => Some(dreq.remote_id),
            _ => None,
        };
        match farewell {
            Some(id) if lost => drop(self.uninformed.insert((to, id))),
            Some(id) if mad.kind() == Some(Kind::Dreq) => drop(self.uninformed.remove(&(to, id))),
            _ => {}
        }
        let copies = if lost {
            0
        } else {
            1 + u8::from(self.rng.chance(self.duplication))
        };
        for _ in 0..copies {
            let delay = self.rng.below(self.jitter);
            self.schedule(delay, Happening::Arrival(to, Box::new(mad.clone())));
        }
    }

    fn plan(&mut self, who: Who, call: Call) {
        let patience = self.rng.pick(&[1, 1, 20, 20, 300, 6000, 100_000]);
        let delay = self.rng.below(patience);
        self.schedule(delay, Happening::Call(who, call));
    }

    /// Plans the consumer's next moves. Each list has one that ends the wait of the peer.
    fn react(&mut self, who: Who, news: News) {
        use Call::*;
        let outcome = match news {
            News::Message(kind) => format!("{kind:?}"),
            News::Event(event) => format!("{event:?}"),
        };
        *self.tally.entry(outcome).or_default() += 1;
        let choices: &[&[Call]] = match news {
            News::Message(Kind::Mra) => return,
            News::Message(Kind::Req) => &[
                &[Accept],
                &[Accept],
                &[Defer, Accept],
                &[Accept, Reject],
                &[Close],
            ],
            News::Message(Kind::Rep) => &[
                &[Confirm],
                &[Confirm],
                &[Defer, Confirm],
                &[Confirm, Disconnect],
                &[Confirm, Close],
                &[Reject],
            ],
            News::Message(Kind::Rtu) => &[&[], &[], &[Disconnect], &[Close]],
            News::Message(Kind::Dreq) => &[&[Agree], &[Agree], &[Close]],
            News::Message(Kind::SidrReq) => &[&[Answer], &[Close]],
            _ => &[&[], &[Close]],
        };
        self.expectant.remove(&who);
        for &call in self.rng.pick(choices) {
            self.plan(who, call);
        }
    }

    /// Makes a call, which the state may well not allow by now.
    fn call(&mut self, who @ (side, id): Who, call: Call) {
        let (now, local, none) = (self.now, self.nodes[side].local, Payload::default());
        let Some(machine) = self.nodes[side].machine(id) else {
            return;
        };
        // Now and then a QP that is in use, which makes a connection stale.
        let qpn = if self.rng.chance(0.05) { 1 } else { id };
        let psn = self.rng.below(1 << 24) as u32;
        let result = match call {
            Call::Connect => {
                let req = Req {
                    qpn,
                    psn,
                    remote_response_timeout: 20,
                    local_response_timeout: 20,
                    max_retries: self.retries,
                    ..Req::default()
                };
                let lifetimes = Lifetimes {
                    primary: 16,
                    alternate: None,
                };
                machine.connect(now, local, req, lifetimes, none)
            }
            Call::Resolve => {
                machine.resolve(now, local, SidrReq::default(), (4096, self.retries), &[])
            }
            Call::Accept => machine.accept(
                now,
                Rep {
                    qpn,
                    psn,
                    ..Rep::default()
                },
                none,
            ),
            Call::Confirm => machine.confirm(&[]),
            Call::Defer => machine.defer(),
            Call::Reject => machine.reject(now, Reason::CONSUMER, none),
            Call::Disconnect => machine.disconnect(now, &[]),
            Call::Agree => machine.confirm_disconnect(now, &[]),
            Call::Answer => machine.answer(now, SidrRep::default(), none),
            Call::Close => {
                machine.close(now);
                Ok(())
            }
        };
        match (call, result) {
            (Call::Connect | Call::Resolve | Call::Accept | Call::Disconnect, Ok(())) => {
                self.expectant.insert(who);
            }
            (Call::Reject | Call::Close, Ok(())) => drop(self.expectant.remove(&who)),
            _ => {}
        }
    }
}

fn check_terms(ours: &Machine, theirs: &Machine) {
    let (ours, theirs) = (ours.terms().unwrap(), theirs.terms().unwrap());
    assert_eq!(ours.remote_qpn, theirs.local_qpn);
    assert_eq!(ours.send_psn, theirs.receive_psn);
    assert_ne!(ours.passive, theirs.passive);
}
