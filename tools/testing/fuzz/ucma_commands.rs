// SPDX-License-Identifier: GPL-2.0

//! Any commands to `rdma_ucm`, among any events, failed allocations and other threads' commands.

mod session;

pub use session::example;

use crate::input::{encode, Input};
use kernel::{alloc, bindings::*, error::code::EAGAIN, sync::references, uaccess::Memory};
use rehosted::{program::Files, stand_in::rdma_cm};
use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    mem::offset_of,
    rc::Rc,
};

/// A command is at address 0, and the memory from here on is free for its reply.
const REPLY: usize = 1024;
const MEMORY_LEN: usize = 2048;
const MAX_THREADS: u8 = 3;

#[derive(Clone, Copy)]
enum Step {
    Command,
    Event,
    Work,
    Reopen,
}

const STEPS: [Step; 4] = [Step::Command, Step::Event, Step::Work, Step::Reopen];

struct World {
    input: Vec<u8>,
    position: Cell<usize>,
    files: Files,
    threads: Cell<u8>,
    /// The id of each event so far. An event's status is one more than its index.
    subjects: RefCell<Vec<u32>>,
    /// The status of the last event that was fetched for each id.
    fetched: RefCell<HashMap<u32, u32>>,
}

fn word_at(bytes: &[u8], offset: usize) -> u32 {
    Input(&bytes[offset..]).word().swap_bytes()
}

impl World {
    fn parse<'a, R>(&'a self, parse: impl FnOnce(&mut Input<'a>) -> R) -> R {
        let mut input = Input(&self.input[self.position.get()..]);
        let result = parse(&mut input);
        self.position.set(self.input.len() - input.0.len());
        result
    }

    /// Returns whether there was a step left.
    fn step(self: &Rc<Self>) -> bool {
        let Some(step) = self.parse(|input| (!input.is_empty()).then(|| input.pick(&STEPS))) else {
            return false;
        };
        let [target, failure, choice] = self.parse(Input::array);
        alloc::fail_after(failure.checked_sub(1));
        rdma_cm::answer(choice);
        match step {
            Step::Command => self.command(target),
            Step::Event => self.event(target),
            Step::Work => rdma_cm::run_work(),
            Step::Reopen => self.files.reopen(target),
        }
        true
    }

    fn event(&self, id: u8) {
        let ([kind, token], data) = self.parse(|input| (input.array(), input.counted()));
        let status = self.subjects.borrow().len() as i32 + 1;
        let subject = rdma_cm::report(id, kind, status, data, token);
        self.subjects.borrow_mut().extend(subject);
    }

    /// Each bit of `stalls` stands for an access to the program's memory. If it is set, another
    /// thread takes the next step meanwhile.
    fn command(self: &Rc<Self>, fd: u8) {
        let (stalls, command) = self.parse(|input| (Cell::new(input.byte()), input.counted()));
        let world = self.clone();
        let on_fault = move || {
            let threads = world.threads.get();
            if stalls.replace(stalls.get() >> 1) & 1 != 0 && threads < MAX_THREADS {
                world.threads.set(threads + 1);
                world.step();
                world.threads.set(threads);
            }
        };
        let _ = self.write(fd, command, Some(Rc::new(on_fault)));
    }

    fn write(
        &self,
        fd: u8,
        command: &[u8],
        on_fault: Option<Rc<dyn Fn()>>,
    ) -> kernel::error::Result {
        let mut bytes = command.to_vec();
        bytes.resize(MEMORY_LEN, 0);
        let opcode = word_at(&bytes, offset_of!(rdma_ucm_cmd_hdr, cmd));
        let room = match opcode {
            // The ABI has this reply whatever the header says.
            RDMA_USER_CM_CMD_MIGRATE_ID => size_of::<rdma_ucm_migrate_resp>(),
            _ => usize::from(word_at(&bytes, offset_of!(rdma_ucm_cmd_hdr, out)) as u16),
        };
        let mut memory = Memory {
            bytes,
            written: None,
            on_fault,
        };
        // Another thread's close would end the ids between the call and its checks.
        let _file = self.files.hold(fd);
        let result = self.files.write(fd, &mut memory, command.len(), fd >= 0x80);
        let reply = &memory.bytes[memory.written.unwrap_or_default()];
        assert!(reply.len() <= room, "a reply overruns its buffer");
        if opcode == RDMA_USER_CM_CMD_GET_EVENT && result.is_ok() {
            self.check_order(reply);
        }
        result
    }

    /// No event of rdma_cm comes twice, before an older one of its id, or after the id's end.
    fn check_order(&self, report: &[u8]) {
        let kind = word_at(report, offset_of!(rdma_ucm_event_resp, event));
        let status = word_at(report, offset_of!(rdma_ucm_event_resp, status));
        if kind < rdma_cm_event_type_RDMA_CM_EVENT_USER && status != 0 {
            let id = self.subjects.borrow()[status as usize - 1];
            assert!(!rdma_cm::was_destroyed(id), "an event outlives its id");
            let previous = self.fetched.borrow_mut().insert(id, status);
            assert!(previous < Some(status), "events are out of order");
        }
    }

    /// Fetches all events. `poll()` must agree about each.
    fn drain(&self, fd: u8) {
        let mut command = encode!(rdma_ucm_cmd_hdr {
            cmd: RDMA_USER_CM_CMD_GET_EVENT,
            out: size_of::<rdma_ucm_event_resp>(),
        });
        command.extend(encode!(rdma_ucm_get_event { response: REPLY }));
        while self.files.is_readable(fd) {
            assert_eq!(self.write(fd, &command, None), Ok(()));
        }
        assert!(self
            .write(fd, &command, None)
            .is_err_and(|error| error == EAGAIN));
    }
}

/// The input is steps, each behind its file or id, the allocation that fails and rdma_cm's answer.
/// When the files are closed, nothing may be left.
pub fn run(bytes: &[u8]) {
    rdma_cm::reset();
    alloc::fail_after(None);
    let world = Rc::new(World {
        input: bytes.to_vec(),
        position: Cell::new(0),
        files: Files::new().unwrap(),
        threads: Cell::new(1),
        subjects: RefCell::default(),
        fetched: RefCell::default(),
    });
    (0..2).for_each(|fd| world.files.reopen(fd));
    while world.step() {}

    alloc::fail_after(None);
    // The others are closed with their events unread.
    if world.files.is_open(0) {
        world.drain(0);
    }
    drop(world);
    assert_eq!((rdma_cm::outstanding(), references()), (0, 0), "a leak");
}
