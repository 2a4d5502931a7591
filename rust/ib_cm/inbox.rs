// SPDX-License-Identifier: GPL-2.0

//! The messages of a port that need a return address, which can take a second to find.

use cm::{
    lookup::{
        self,
        Refusal, //
    },
    time::Millis,
    Attempt,
    Kind, //
};
use kernel::{
    impl_has_work,
    new_mutex,
    new_work,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    },
    workqueue::{
        Work,
        WorkItem, //
    }, //
};
use mad::received::{
    Received,
    Sender, //
};
use rdma::AhAttr;

use crate::{
    id::{
        self,
        Id, //
    },
    port::Port,
    route::Route, //
};

/// The most messages that may wait, besides as many that are being worked on.
const MAX_WAITING: usize = 4096;

/// How long the result of a search for a return address serves the same sender's next messages.
const ADDRESS_LIFETIME: Millis = 100;

pub(crate) enum Job {
    /// Offer this id to the listener for the message, which is a request.
    Announce(Arc<Id>),
    /// Tell the sender that no id takes the message.
    Refuse(Refusal),
}

struct Letter {
    port: Arc<Port>,
    job: Job,
    message: Received,
}

#[pin_data]
pub(crate) struct Inbox {
    #[pin]
    letters: Mutex<KVVec<Letter>>,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for Inbox { self.work }
}

impl Inbox {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let init = pin_init!(Self {
            letters <- new_mutex!(KVVec::new(), "ib_cm inbox"),
            work <- new_work!("ib_cm inbox"),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Queues a job, or drops it and leaves the peer to repeat the message.
    pub(crate) fn push(self: &Arc<Self>, port: &Arc<Port>, job: Job, message: Received) {
        let mut letters = self.letters.lock();
        if letters.len() >= MAX_WAITING || letters.reserve(1, GFP_KERNEL).is_err() {
            drop(letters);
            return job.cancel();
        }
        let letter = Letter {
            port: port.clone(),
            job,
            message,
        };
        // There is room, and work that is pending already will find the letter.
        let _ = letters.push_within_capacity(letter);
        drop(letters);
        let _ = port.manager.queue.enqueue(self.clone());
    }

    fn take(&self) -> KVVec<Letter> {
        core::mem::take(&mut *self.letters.lock())
    }

    pub(crate) fn discard(&self) {
        self.take()
            .into_iter()
            .for_each(|letter| letter.job.cancel());
    }
}

impl Job {
    fn cancel(self) {
        if let Self::Announce(id) = self {
            id.discard();
        }
    }
}

impl WorkItem for Inbox {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let mut last = None;
        for letter in this.take() {
            letter.handle(&mut last);
        }
    }
}

/// The latest search for a return address. Even one that failed is worth keeping.
struct Search {
    sender: Sender,
    expires: Millis,
    result: Result<AhAttr>,
}

impl Letter {
    fn handle(self, last: &mut Option<Search>) {
        let Ok(device) = self.port.device() else {
            return self.job.cancel();
        };
        let Some((port, address)) = device
            .port(self.port.number)
            .and_then(|port| Some((port, self.return_address(port, last)?)))
        else {
            return self.job.cancel();
        };
        let back = Route {
            port: self.port,
            address,
            pkey_index: self.message.pkey_index(),
            data_lid: None,
        };
        match self.job {
            Job::Announce(id) => id.announce(port, back, &self.message),
            Job::Refuse(refusal) => send_refusal(&back, &self.message, refusal),
        }
    }

    fn return_address(&self, port: rdma::Port<'_>, last: &mut Option<Search>) -> Option<AhAttr> {
        // Only RoCE has to search, and only there does the sender alone decide the way back.
        if !port.is_roce() {
            return self.message.return_address(port).ok();
        }
        let sender = self.message.sender();
        last.take_if(|search| search.sender != sender || id::now() >= search.expires);
        let search = last.get_or_insert_with(|| Search {
            sender,
            result: self.message.return_address(port),
            expires: id::now() + ADDRESS_LIFETIME,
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
