// SPDX-License-Identifier: GPL-2.0

//! An event channel: the state of an open file.

use crate::{
    contexts::{
        Contexts,
        Directory,
        RemovedContext,
        Slot, //
    },
    ffi::{
        explain::refuse,
        id::{
            Handler,
            RdmaCmId, //
        },
        ida::Ida,
        reply::Report,
        uapi::Bytes, //
    }, //
};
use core::mem::MaybeUninit;
use kernel::{
    fs::File,
    new_spinlock,
    prelude::*,
    static_lock_class,
    sync::{
        poll::{
            PollCondVarBox,
            PollTable, //
        },
        Arc,
        SpinLock,
        SpinLockGuard, //
    }, //
};

/// The names of ids and of multicast groups. All files share them, as a name survives migration.
#[derive(Clone)]
pub(crate) struct Numbers {
    pub(crate) ids: Arc<Ida>,
    pub(crate) groups: Arc<Directory>,
}

impl Numbers {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            ids: Ida::new()?,
            groups: Directory::new()?,
        })
    }
}

/// The error for a name that a file does not have: it is another file's, or nobody's.
#[cold]
fn not_here(kind: &str, names: &Ida, number: u32) -> Error {
    if names.is_taken(number) {
        refuse(EINVAL, fmt!("{kind} {number} is not in this event channel"))
    } else {
        refuse(ENOENT, fmt!("{kind} {number} does not exist"))
    }
}

#[pin_data]
pub(crate) struct Channel<T> {
    /// Not a mutex: while its holder was preempted, each event would start a thread.
    #[pin]
    contexts: SpinLock<Contexts<T>>,
    arrivals: PollCondVarBox,
    pub(crate) numbers: Numbers,
}

impl<T: Handler> Channel<T> {
    pub(crate) fn new(numbers: &Numbers) -> Result<Arc<Self>> {
        let arrivals = PollCondVarBox::new(c"Channel::arrivals", static_lock_class!())?;
        let channel = pin_init!(Self {
            contexts <- new_spinlock!(Contexts::new(), "Channel::contexts"),
            arrivals,
            numbers: numbers.clone(),
        });
        Arc::pin_init(channel, GFP_KERNEL_ACCOUNT)
    }

    pub(crate) fn contexts(&self) -> SpinLockGuard<'_, Contexts<T>> {
        self.contexts.lock()
    }

    /// Lets `post` queue an event, and wakes those who wait for one.
    pub(crate) fn announce(
        &self,
        post: impl FnOnce(&mut Contexts<T>, Slot<T>) -> Result,
    ) -> Result {
        let slot = Slot::new(GFP_KERNEL_ACCOUNT)?;
        post(&mut self.contexts(), slot)?;
        self.arrivals.notify_all();
        Ok(())
    }

    /// Takes in an id from another channel.
    pub(crate) fn receive(&self, removed: RemovedContext<T>) {
        self.contexts().receive(removed);
        self.arrivals.notify_all();
    }

    /// Returns the error for an id that is not in the table.
    pub(crate) fn missing(&self, number: u32) -> Error {
        not_here("id", &self.numbers.ids, number)
    }

    pub(crate) fn find(&self, number: u32) -> Result<Arc<RdmaCmId<T>>> {
        let id = self.contexts().get(number).map(|context| context.id());
        id.ok_or_else(|| self.missing(number))
    }

    /// Finds an id for a command that is answered by an event, if there is room for that.
    pub(crate) fn find_with_room(&self, number: u32) -> Result<Arc<RdmaCmId<T>>> {
        match self.contexts().get(number) {
            Some(context) if context.has_room() => Ok(context.id()),
            Some(_) => Err(refuse(
                ENOBUFS,
                fmt!("id {number} has too many unfetched events"),
            )),
            None => Err(self.missing(number)),
        }
    }

    /// Finds the id that is in a multicast group.
    pub(crate) fn find_by_group(&self, group: u32) -> Result<Arc<RdmaCmId<T>>> {
        let groups = &self.numbers.groups;
        let in_table = |number| self.contexts().get(number).map(|context| context.id());
        let id = groups.id_of(group).and_then(in_table);
        id.ok_or_else(|| not_here("group", &groups.numbers, group))
    }

    /// Returns whether an event is queued, and has the next one wake `table`.
    pub(crate) fn poll_events(&self, file: &File, table: &PollTable<'_>) -> bool {
        table.register_wait(file, &self.arrivals);
        self.contexts().has_events()
    }

    /// Destroys all ids.
    pub(crate) fn close(&self) {
        let next = || self.contexts().remove_any();
        while let Some(removed) = next() {
            removed.destroy();
        }
    }

    /// Passes the oldest event to `deliver`. The event stays queued if that fails.
    pub(crate) fn fetch(
        &self,
        may_block: bool,
        deliver: impl Fn(&Bytes<Report>) -> Result,
    ) -> Result {
        let mut contexts = self.contexts();
        loop {
            if let Some((position, notice)) = contexts.peek() {
                let place = &mut MaybeUninit::uninit();
                let report = notice.describe(place);
                drop(contexts);
                deliver(report)?;
                contexts = self.contexts();
                // Another thread may have fetched the event meanwhile, or taken its id away.
                if let Some(_freed_after_the_lock) = contexts.hand_over(position) {
                    drop(contexts);
                    return Ok(());
                }
            } else if !may_block {
                return Err(EAGAIN);
            } else if self.arrivals.wait_interruptible(&mut contexts) {
                return Err(ERESTARTSYS);
            }
        }
    }
}
