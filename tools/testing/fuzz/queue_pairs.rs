// SPDX-License-Identifier: GPL-2.0

//! Two connected QPs that get any work requests, any packets and any changes of state.

use crate::input::Input;
use roce::{
    AtomicOp, FlushScope, Header, Key, QKey, Qpn, SendExtra, Service, ICRC_LEN, MAX_HEADER_LEN,
};
use simulator::{Frame, Path, Rng, Setup, World, A, B, KEY, US};
use std::{cell::RefCell, rc::Rc};
use transport::{Config, Instant, Mtu, Remote, Reply, Run, SendOp, SendWr, State, Status};

/// The first byte of a step is twice one of these, plus the side that it concerns.
const SEND: u8 = 0;
const RECEIVE: u8 = 1;
const WAIT: u8 = 2;
const PACKET: u8 = 3;
const CHANGE: u8 = 4;

const SETUP_LEN: usize = 10;
const MEMORY: usize = 1 << 13;

fn new_world(input: &mut Input<'_>) -> World {
    let defaults = Setup::default();
    let mut setup = Setup {
        service: input.pick(&[Service::Rc, Service::Rc, Service::Uc, Service::Ud]),
        configs: [(); 2].map(|()| input.pick(&[Config::NETWORK, Config::PLAIN])),
        psn: input.pick(&[0, 0xff_fffe]),
        memory: MEMORY,
        path: Path {
            loss: input.pick(&[0.0, 0.2, 1.0]),
            ..defaults.path
        },
        budget: input.pick(&[256, 1, 5]),
        capture: false,
        ..defaults
    };
    setup.attributes.mtu = input.pick(&[Mtu::B256, Mtu::B1024]);
    setup.attributes.max_rd_atomic = input.pick(&[16, 1, 2]);
    setup.attributes.ack_timeout = input.byte() % 32;
    let mut world = World::new(setup);
    let fault_rate = input.pick(&[0.0, 0.0, 0.3]);
    for side in [A, B] {
        world[side].device.fault_rate = fault_rate;
        world[side].device.hold_limit = 8;
    }
    world
}

/// Takes 12 bytes.
fn work_request(input: &mut Input<'_>) -> (SendWr, u64) {
    let (kind, flags, len) = (input.byte(), input.byte(), input.word());
    let (address, key) = (input.short().into(), input.pick(&[KEY, Key(0)]));
    let (remote, detail) = (Remote { address, key }, input.byte());
    let immediate = (detail % 2 == 1).then_some(1);
    let op = match kind % 10 {
        0 => SendOp::Send(immediate.into()),
        1 => SendOp::Write(remote, immediate),
        2 => SendOp::Read(remote),
        3 => SendOp::Atomic(remote, AtomicOp::FetchAdd(1)),
        4 => SendOp::AtomicWrite(remote, [0; 8]),
        5 => SendOp::Flush(
            remote,
            FlushScope {
                placement: detail % 4,
                selectivity: detail / 64,
            },
        ),
        6 => SendOp::Send(SendExtra::Invalidate(key)),
        7 => SendOp::Datagram {
            dest: Qpn::default(),
            qkey: QKey(7),
            immediate,
        },
        8 => SendOp::Local {
            revokes: detail % 2 == 1,
        },
        _ => SendOp::Invalid(Status::LocalQpOperation, transport::Cause::MalformedRequest),
    };
    let wr = SendWr {
        op,
        len,
        fence: flags & 1 != 0,
        solicited: flags & 2 != 0,
    };
    (wr, input.short().into())
}

/// Takes the headers, the length of the payload, a number of packets and an ECN mark.
fn inject(world: &mut World, side: usize, input: &mut Input<'_>) {
    let (bytes, len) = (input.array::<MAX_HEADER_LEN>(), input.short() % 8192);
    let (count, marked) = (input.byte() % 8 + 1, input.byte() % 2 == 1);
    let Ok(parsed) = Header::parse(&bytes, 2 * MAX_HEADER_LEN + ICRC_LEN) else {
        return;
    };
    let len = u32::from(len) * u32::from(count);
    let run = Run {
        header: parsed.header,
        count: count.into(),
        len,
        payload: vec![0; len as usize],
    };
    world.inject(side, &run);
    if marked {
        let (now, end) = (Instant::from_nanos(world.now), &mut world[side]);
        end.qp.handle_ecn_mark(&mut end.device, now, &run.header.op);
    }
}

/// Makes a change that a program may make in the QP's state.
fn change(world: &mut World, side: usize, input: &mut Input<'_>) {
    let (attributes, value) = (*world[side].qp.attributes(), input.byte());
    match (input.byte() % 5, world[side].qp.state()) {
        (0, State::ReadyToSend) => world.set_state(side, State::SendQueueDrain),
        (0, State::SendQueueDrain | State::SendQueueError) if !world[side].qp.is_draining() => {
            world.set_state(side, State::ReadyToSend);
        }
        (1, State::SendQueueDrain) if !world[side].qp.is_draining() => {
            let end = &mut world[side];
            end.device.replies = vec![Reply::default(); usize::from(value % 4)];
            end.qp.forget_replies();
            end.qp.attributes_mut().max_rd_atomic = value / 64;
        }
        (2, _) => {
            world.set_state(side, State::Reset);
            *world[side].qp.attributes_mut() = attributes;
            let state = [State::ReadyToSend, State::ReadyToReceive][usize::from(value % 2)];
            world.set_state(side, state);
        }
        (3, _) => world.set_state(side, State::Error),
        _ => world[side].device.revoked = value % 2 == 1,
    }
}

/// Lets time pass, but only so much happen: a QP may retry for ever.
fn wait(world: &mut World, duration: u64) {
    let end = world.now + duration;
    for _ in 0..100 {
        if !world.step(end) {
            world.now = end;
            return;
        }
    }
}

fn play(world: &mut World, input: &mut Input<'_>) {
    while !input.is_empty() {
        let step = input.byte();
        let side = usize::from(step % 2);
        match step / 2 % 5 {
            SEND => {
                let (wr, address) = work_request(input);
                world.post(side, wr, address);
            }
            RECEIVE => world.post_receive(side, input.short().into(), input.word()),
            WAIT => wait(world, US << (input.byte() % 24)),
            PACKET => inject(world, side, input),
            _ => change(world, side, input),
        }
    }
}

/// The input is a set-up, and then steps. The simulated host checks each call of the engine, and in
/// the end every request must complete.
pub fn run(bytes: &[u8]) {
    let mut input = Input(bytes);
    let mut world = new_world(&mut input);
    play(&mut world, &mut input);
    for side in [A, B] {
        world.set_state(side, State::Error);
    }
    world.settle();
    for device in [&world[A].device, &world[B].device] {
        assert_eq!((device.pending(), device.held()), (0, 0));
        assert!(device.receive_queue.is_empty());
    }
}

/// Returns an input with seeded requests, and the packets that they cause with their receivers.
pub(crate) fn record(seed: u64) -> (Vec<u8>, Vec<(usize, Frame)>) {
    let mut rng = Rng(seed);
    let mut bytes = rng.bytes(SETUP_LEN);
    let kinds: &[u8] = match bytes[0] % 4 {
        2 => &[0, 1],
        3 => &[7],
        _ => &[0, 1, 2, 3, 4, 5, 6],
    };
    for side in [0, 1, 0, 0] {
        let len = rng.pick(&[8u32, 200, 250, 3000][..if kinds == [7] { 3 } else { 4 }]);
        bytes.extend([2 * RECEIVE + 1 - side, 0, 0, 0, 0, 0x10, 0]);
        bytes.extend([2 * SEND + side, rng.pick(kinds), 0]);
        bytes.extend(len.to_be_bytes());
        bytes.extend([0x10, 0, 0, 1, 0, 0]);
    }
    bytes.extend([2 * WAIT, 5]);

    let (mut input, frames) = (Input(&bytes), Rc::new(RefCell::new(Vec::new())));
    let mut world = new_world(&mut input);
    for (link, to) in world.links.iter_mut().zip([B, A]) {
        let frames = frames.clone();
        link.path.loss = 0.0;
        link.drop_if(move |frame| {
            frames.borrow_mut().push((to, frame.clone()));
            false
        });
    }
    play(&mut world, &mut input);
    wait(&mut world, US << (4 + rng.below(8)));
    (bytes, frames.take())
}

/// Returns some requests, followed by the packets that they cause.
pub fn example(seed: u64) -> Vec<u8> {
    let (mut bytes, frames) = record(seed);
    for (to, frame) in frames.into_iter().take(24) {
        bytes.push(2 * PACKET + to as u8);
        bytes.extend(Input(frame.header.encode(frame.len).as_bytes()).array::<MAX_HEADER_LEN>());
        bytes.extend((frame.len as u16).to_be_bytes());
        bytes.extend([0, 0, 2 * WAIT, 0]);
    }
    bytes.extend([2 * CHANGE, 0, 0, 2 * WAIT, 20]);
    bytes
}
