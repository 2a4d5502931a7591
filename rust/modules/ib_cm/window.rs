// SPDX-License-Identifier: GPL-2.0

//! Limits how many of a port's messages are on their way to a reply at once.
//!
//! Each takes a credit. Messages of one type to one service at one peer form a *flow*. Each flow
//! has a [share](crate::share) of the credits and a queue of its own, and moves as fast as its
//! messages give their credits back. So a peer or a program that does not answer holds up no other.

use cm::{
    machine::Progress,
    time::{
        Duration,
        Instant, //
    },
    Kind, //
};
use kernel::{
    pr_warn_once,
    prelude::*,
    rbtree::{
        Entry,
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::{
        new_spinlock_irq,
        Arc,
        SpinLockIrq, //
    }, //
};

use crate::share::{
    Digest,
    Limit, //
};

/// One flow gets 128, a quarter of the default receive queue of the peer's MAD layer.
const CREDITS: Limit = Limit {
    total: 256,
    assured: 1,
};

/// For how many flows the time of the latest answer to a REQ outlives the flow.
const ANSWER_TIMES: usize = 64;

/// One who may have to wait for a credit.
pub(crate) trait Waiter: Send + Sync + 'static {
    /// Takes the credit that `window` offers for the wait at `position`, unless that is over.
    fn take_credit(self: Arc<Self>, window: &Arc<Window>, position: u64) -> bool;
}

#[derive(Default)]
struct Flow {
    /// The ids that await a reply.
    members: u32,
    in_flight: u32,
    answered_at: Instant,
    /// The ids that wait for a credit, by their positions in line.
    waiting: RBTree<u64, Arc<dyn Waiter>>,
}

struct State {
    flows: RBTree<Digest, Flow>,
    in_flight: u32,
    next_position: u64,
    answer_times: [Option<(Digest, Duration)>; ANSWER_TIMES],
}

#[pin_data]
pub(crate) struct Window {
    #[pin]
    state: SpinLockIrq<State>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Credit {
    None,
    Waiting(u64),
    Granted,
}

/// An id's part in a flow, for as long as it awaits a reply.
pub(crate) struct FlowMember {
    window: Arc<Window>,
    /// Without memory for its flow, a message goes past the window.
    flow: Option<Digest>,
    credit: Credit,
    /// When a REQ was first sent, or else [`Instant::MAX`]. An `Option` would take more room.
    sent_at: Instant,
    ahead: u32,
    question: Kind,
    answered: bool,
}

/// A flow that has a credit for an id that waits.
#[must_use]
pub(crate) struct Wakeup {
    window: Arc<Window>,
    flow: Digest,
}

impl Flow {
    fn has_room(&self, total: u32) -> bool {
        CREDITS.allows(self.in_flight, total)
    }
}

impl State {
    /// Returns how many were in the flow before.
    fn join(&mut self, flow: Digest) -> Result<u32> {
        let flow = match self.flows.entry(flow) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(Flow::default(), RBTreeNodeReservation::new(GFP_ATOMIC)?)
            }
        };
        flow.members += 1;
        Ok(flow.members - 1)
    }

    fn ask_for_credit(&mut self, flow: Digest, id: &Arc<impl Waiter>) -> Option<Credit> {
        let flow = self.flows.get_mut(&flow)?;
        if !flow.waiting.is_empty() || !flow.has_room(self.in_flight) {
            let position = self.next_position;
            self.next_position += 1;
            // Without memory to wait in, the id overdraws the window.
            if let Ok(node) = RBTreeNodeReservation::new(GFP_ATOMIC) {
                let waiter: Arc<dyn Waiter> = id.clone();
                flow.waiting.insert(node.into_node(position, waiter));
                return Some(Credit::Waiting(position));
            }
        }
        flow.in_flight += 1;
        self.in_flight += 1;
        Some(Credit::Granted)
    }

    /// Takes back `credit` and as many `members`. Returns whether an id can now be woken.
    fn take_back(&mut self, flow: Digest, credit: Credit, members: u32) -> bool {
        let Some(mut entry) = self.flows.find_mut(&flow) else {
            pr_warn_once!("BUG: a flow has gone before its members\n");
            return false;
        };
        let flow = entry.get_mut();
        flow.members -= members;
        match credit {
            Credit::None => {}
            Credit::Waiting(position) => drop(flow.waiting.remove_node(&position)),
            Credit::Granted => {
                flow.in_flight -= 1;
                self.in_flight -= 1;
            }
        }
        let can_wake = !flow.waiting.is_empty() && flow.has_room(self.in_flight);
        if flow.members == 0 && flow.in_flight == 0 {
            entry.remove_node();
        }
        can_wake
    }

    /// Takes a credit for the id that has waited longest.
    fn next_in_line(&mut self, flow: Digest) -> Option<(u64, Arc<dyn Waiter>)> {
        let total = self.in_flight;
        let flow = self.flows.get_mut(&flow)?;
        if !flow.has_room(total) {
            return None;
        }
        let (_, first) = flow.waiting.cursor_front_mut()?.remove_current();
        flow.in_flight += 1;
        self.in_flight += 1;
        Some(first.to_key_value())
    }

    fn answer_time(&mut self, flow: Digest) -> Option<&mut Option<(Digest, Duration)>> {
        self.answer_times.get_mut(flow.index(ANSWER_TIMES))
    }
}

impl Window {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let state = init!(State {
            flows: RBTree::new(),
            in_flight: 0,
            next_position: 0,
            answer_times <- pin_init::init_array_from_fn(|_| None),
        });
        let init = pin_init!(Self { state <- new_spinlock_irq!(state, "ib_cm window") });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Adds `id`, whose `question` is due, to `flow`, and asks for a credit.
    pub(crate) fn join(
        self: &Arc<Self>,
        id: &Arc<impl Waiter>,
        question: Kind,
        flow: Digest,
    ) -> FlowMember {
        let mut state = self.state.lock();
        let ahead = state.join(flow).ok();
        let credit = ahead.and_then(|_| state.ask_for_credit(flow, id));
        FlowMember {
            window: self.clone(),
            flow: ahead.map(|_| flow),
            credit: credit.unwrap_or(Credit::Granted),
            sent_at: Instant::MAX,
            ahead: ahead.unwrap_or(0),
            question,
            answered: false,
        }
    }
}

impl Wakeup {
    /// Hands the free credits to those that wait. No id's lock may be held.
    pub(crate) fn wake(self) {
        let next = || self.window.state.lock().next_in_line(self.flow);
        while let Some((position, id)) = next() {
            if !id.take_credit(&self.window, position) {
                self.window
                    .state
                    .lock()
                    .take_back(self.flow, Credit::Granted, 0);
            }
        }
    }
}

impl FlowMember {
    pub(crate) fn question(&self) -> Kind {
        self.question
    }

    /// Returns whether `id` has a credit. If not, it is in line for [`Waiter::take_credit`].
    pub(crate) fn ask_for_credit(&mut self, id: &Arc<impl Waiter>) -> bool {
        if let (Credit::None, Some(flow)) = (self.credit, self.flow) {
            let credit = self.window.state.lock().ask_for_credit(flow, id);
            self.credit = credit.unwrap_or(Credit::Granted);
        }
        !matches!(self.credit, Credit::Waiting(_))
    }

    /// Turns the wait into a credit, if it is the wait that [`Wakeup::wake`] means.
    pub(crate) fn redeem(&mut self, window: &Arc<Window>, position: u64) -> bool {
        let meant = Arc::ptr_eq(&self.window, window) && self.credit == Credit::Waiting(position);
        if meant {
            self.credit = Credit::Granted;
        }
        meant
    }

    /// Notes that the message goes out. For a REQ, returns how long the flow's last answer took.
    pub(crate) fn note_sending(&mut self, now: Instant) -> Option<Duration> {
        let flow = self.flow.filter(|_| self.question == Kind::Req)?;
        self.sent_at = self.sent_at.min(now);
        let (owner, time) = (*self.window.state.lock().answer_time(flow)?)?;
        (owner == flow).then_some(time)
    }

    /// Notes that the peer has answered the message, if only with an MRA.
    pub(crate) fn note_answer(&mut self, now: Instant) {
        let Some(flow) = self.flow else { return };
        let first = !core::mem::replace(&mut self.answered, true);
        let mut state = self.window.state.lock();
        if let Some(flow) = state.flows.get_mut(&flow) {
            flow.answered_at = now;
        }
        if let (true, Some(slot)) = (first && self.sent_at <= now, state.answer_time(flow)) {
            *slot = Some((flow, now - self.sent_at));
        }
    }

    pub(crate) fn progress(&self) -> Option<Progress> {
        Some(Progress {
            answered_at: self.window.state.lock().flows.get(&self.flow?)?.answered_at,
            ahead: self.ahead,
        })
    }

    /// Gives up the credit, or the wait for one.
    pub(crate) fn return_credit(&mut self) -> Option<Wakeup> {
        let credit = core::mem::replace(&mut self.credit, Credit::None);
        let flow = self.flow.filter(|_| credit != Credit::None)?;
        let can_wake = self.window.state.lock().take_back(flow, credit, 0);
        can_wake.then(|| Wakeup {
            window: self.window.clone(),
            flow,
        })
    }

    pub(crate) fn leave(self) -> Option<Wakeup> {
        let flow = self.flow?;
        let can_wake = self.window.state.lock().take_back(flow, self.credit, 1);
        can_wake.then_some(Wakeup {
            window: self.window,
            flow,
        })
    }
}
