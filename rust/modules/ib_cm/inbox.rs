// SPDX-License-Identifier: GPL-2.0

//! The messages of a port whose handling may have to wait.
//!
//! Finding a return address can take a second, and a listener's handler as long as it likes. So
//! there is a queue for each sender and for each listener, and each queue has a work item of its
//! own. A request passes through one of either kind, and waits only behind its like.

use cm::{
    lookup::{
        self,
        Refusal, //
    },
    time::{
        Duration,
        Instant, //
    },
    Attempt,
    Kind, //
};
use kernel::{
    impl_has_work,
    new_mutex,
    new_work,
    pr_warn_once,
    prelude::*,
    rbtree::{
        Entry,
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::{
        Arc,
        Mutex, //
    },
    workqueue::{
        Work,
        WorkItem, //
    }, //
};
use rdma::AhAttr;
use support::work::{
    self,
    OwnedQueue, //
};

use crate::{
    clock,
    ffi::received::{
        Received,
        Sender, //
    },
    id::CmId,
    port::Port,
    route::Route,
    share::{
        Digest,
        Limit, //
    }, //
};

/// The messages in all queues. Peers choose the queues, so none is assured of anything.
const MESSAGES: Limit = Limit {
    total: 16_384,
    assured: 0,
};

/// How long the result of a search for a return address serves the same sender's next messages.
const ADDRESS_LIFETIME: Duration = Duration::from_millis(100);

/// What to do with a message once the way back is known.
pub(crate) enum Job {
    /// Offer this id to this listener. The message is its request.
    Announce(Arc<CmId>, Digest),
    /// Tell the sender that no id takes the message.
    Refuse(Refusal),
}

struct Item {
    job: Job,
    message: Received,
    /// Known once the item is in the queue of a listener.
    back: Option<AhAttr>,
}

/// Whom the items of a queue wait for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum QueueKey {
    Sender(Sender),
    Listener(Digest),
}

/// It exists for as long as its [`Worker`] does.
#[derive(Default)]
struct Queue {
    items: KVVec<Item>,
    /// Also counts those that the worker has taken out.
    len: u32,
}

struct State {
    queues: RBTree<QueueKey, Queue>,
    len: u32,
    /// Gone once the port is closed.
    workqueue: Option<OwnedQueue>,
}

#[pin_data]
pub(crate) struct Inbox {
    port: Arc<Port>,
    #[pin]
    state: Mutex<State>,
}

#[pin_data]
struct Worker {
    inbox: Arc<Inbox>,
    key: QueueKey,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for Worker { self.work }
}

impl Inbox {
    pub(crate) fn new(port: Arc<Port>) -> Result<Arc<Self>> {
        let inbox = try_pin_init!(Self {
            port,
            state <- new_mutex!(
                State {
                    queues: RBTree::new(),
                    len: 0,
                    workqueue: Some(OwnedQueue::new(c"ib_cm_inbox", work::Kind::PerCpu)?),
                },
                "ib_cm inbox"
            ),
        });
        Arc::pin_init(inbox, GFP_KERNEL)
    }

    /// Queues a job, or drops it and leaves the peer to repeat the message.
    pub(crate) fn push(self: &Arc<Self>, job: Job, message: Received) {
        let key = QueueKey::Sender(message.sender());
        let back = None;
        self.post(key, Item { job, message, back });
    }

    fn post(self: &Arc<Self>, key: QueueKey, item: Item) {
        let mut state = self.state.lock();
        let refused = match state.make_room(self, key) {
            Ok(items) => items.push_within_capacity(item).err().map(|full| full.0),
            Err(_) => Some(item),
        };
        drop(state);
        refused.into_iter().for_each(Item::cancel);
    }

    /// Takes no more items, and sleeps until those that it has are dealt with.
    pub(crate) fn close(&self) {
        let workqueue = self.state.lock().workqueue.take();
        drop(workqueue);
    }
}

impl State {
    /// Counts an item for `key`, and returns where it goes.
    fn make_room(&mut self, inbox: &Arc<Inbox>, key: QueueKey) -> Result<&mut KVVec<Item>> {
        let workqueue = self.workqueue.as_ref().ok_or(ENODEV)?;
        let queue = match self.queues.entry(key) {
            Entry::Occupied(entry) if MESSAGES.allows(entry.get().len, self.len) => {
                entry.into_mut()
            }
            Entry::Vacant(entry) if MESSAGES.allows(0, self.len) => {
                let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
                let worker = pin_init!(Worker {
                    inbox: inbox.clone(),
                    key,
                    work <- new_work!("ib_cm inbox"),
                });
                workqueue.enqueue(KBox::pin_init(worker, GFP_KERNEL)?);
                entry.insert(Queue::default(), node)
            }
            _ => return Err(ENOBUFS),
        };
        queue.items.reserve(1, GFP_KERNEL)?;
        queue.len += 1;
        self.len += 1;
        Ok(&mut queue.items)
    }

    fn take(&mut self, key: QueueKey) -> KVVec<Item> {
        let queue = self.queues.get_mut(&key);
        queue.map_or_else(KVVec::new, |queue| core::mem::take(&mut queue.items))
    }

    /// Notes that `done` items are dealt with. Returns whether the queue has more.
    fn count_off(&mut self, key: QueueKey, done: u32) -> bool {
        let Some(mut queue) = self.queues.find_mut(&key) else {
            pr_warn_once!("BUG: a queue has gone before its worker\n");
            return false;
        };
        self.len -= done;
        queue.get_mut().len -= done;
        let more = queue.get().len > 0;
        if !more {
            queue.remove_node();
        }
        more
    }
}

impl WorkItem for Worker {
    type Pointer = Pin<KBox<Self>>;

    fn run(this: Pin<KBox<Self>>) {
        let (inbox, key) = (this.inbox.clone(), this.key);
        loop {
            let items = inbox.state.lock().take(key);
            let done = items.len() as u32;
            handle(&inbox, items);

            let mut state = inbox.state.lock();
            if !state.count_off(key, done) {
                return;
            }
            // The other queues go first, unless the port is closing.
            if let Some(workqueue) = &state.workqueue {
                return workqueue.enqueue(this);
            }
        }
    }
}

fn handle(inbox: &Arc<Inbox>, items: KVVec<Item>) {
    let port = &inbox.port;
    let device = port.device().ok();
    let raw = device.as_ref().and_then(|device| device.port(port.number));
    let mut search = None;
    for item in items {
        match raw.filter(|_| !port.is_closing()) {
            Some(raw) => item.handle(inbox, raw, &mut search),
            None => item.cancel(),
        }
    }
}

/// The latest search for a return address. Even one that failed is worth keeping.
struct Search {
    expires: Instant,
    result: Result<AhAttr>,
}

impl Item {
    fn cancel(self) {
        if let Job::Announce(id, _) = self.job {
            id.discard();
        }
    }

    fn handle(mut self, inbox: &Arc<Inbox>, raw: rdma::Port<'_>, search: &mut Option<Search>) {
        let was_known = self.back.is_some();
        let Some(address) = self
            .back
            .take()
            .or_else(|| self.return_address(raw, search))
        else {
            return self.cancel();
        };
        let route = |address| Route {
            port: inbox.port.clone(),
            address,
            pkey_index: self.message.pkey_index(),
            data_lid: None,
        };
        match &self.job {
            Job::Refuse(refusal) => send_refusal(&route(address), &self.message, *refusal),
            Job::Announce(id, _) if was_known => id.announce(raw, route(address), &self.message),
            &Job::Announce(_, listener) => {
                self.back = Some(address);
                inbox.post(QueueKey::Listener(listener), self);
            }
        }
    }

    fn return_address(&self, port: rdma::Port<'_>, last: &mut Option<Search>) -> Option<AhAttr> {
        // Only RoCE has to search, and only there does the sender alone decide the way back.
        if !port.is_roce() {
            return self.message.return_address(port).ok();
        }
        last.take_if(|search| clock::now() >= search.expires);
        let search = last.get_or_insert_with(|| Search {
            result: self.message.return_address(port),
            expires: clock::now() + ADDRESS_LIFETIME,
        });
        search.result.as_ref().ok().cloned()
    }
}

fn send_refusal(back: &Route, message: &Received, refusal: Refusal) {
    let Some(reply) = lookup::refuse(message.mad(), refusal) else {
        return;
    };
    let attempt = match reply.kind() {
        Some(Kind::Drep) => Attempt::Repeat,
        _ => Attempt::First,
    };
    // If it is lost, the peer asks again.
    let _ = back.port.send(0, &back.destination(1), &reply, attempt);
}
