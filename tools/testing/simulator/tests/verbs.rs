// SPDX-License-Identifier: GPL-2.0

//! What the specification says about states, errors and order, on a link that loses nothing.

use roce::*;
use simulator::*;
use transport::{
    Status::*,
    *, //
};

const OUTSIDE: u64 = 1 << 40;

fn world() -> World {
    World::new(Setup::default())
}

fn datagram(qkey: u32, len: u32) -> SendWr {
    request(
        SendOp::Datagram {
            dest: Qpn::new(17),
            qkey: QKey(qkey),
            immediate: None,
        },
        len,
    )
}

#[test]
fn an_idle_qp_is_small_and_sets_no_timer() {
    assert!(size_of::<Qp>() <= 864, "{} bytes", size_of::<Qp>());
    let mut world = world();
    world.post(A, write(0, 5000), 0);
    world.run_for(MS);
    assert_eq!([A, B].map(|side| world[side].qp.deadline()), [None; 2]);
}

#[test]
fn a_batch_of_small_sends_takes_one_ack() {
    let mut world = world();
    for _ in 0..20 {
        world.post_receive(B, 0, 64);
        world.post(A, send(64), 0);
    }
    world.settle();
    assert_eq!(world[A].device.sent, [Success; 20]);
    assert_eq!(
        [A, B].map(|side| world.links[side].captured().len()),
        [20, 1]
    );
}

#[test]
fn the_longest_message_fills_half_the_sequence_space() {
    for (wr, config, mtu) in [
        (write(0, 1 << 31), Config::NETWORK, Mtu::B4096),
        (read(0, 1 << 31), Config::PLAIN, Mtu::B256),
    ] {
        let mut setup = Setup {
            memory: 0,
            capture: false,
            configs: [config; 2],
            psn: 77,
            ..Setup::default()
        };
        setup.attributes.mtu = mtu;
        let mut world = World::new(setup);
        world.post(A, wr, 0);
        world.post(A, read(0, 1), 0);
        world.post(
            A,
            SendWr {
                len: wr.len + 1,
                ..wr
            },
            0,
        );
        world.settle();
        assert_eq!(world[A].device.sent, [Success, Success, LocalLength]);
        assert_eq!(
            world[B].qp.snapshot().receive_psn,
            Psn::new(77 + wr.len / mtu.bytes() + 1)
        );
    }
}

/// Sends `wr` between two good requests, and checks that it alone fails and writes nothing.
#[track_caller]
fn check_refused(mut world: World, wr: SendWr, status: Status, event: Event) {
    let memory = world[B].device.memory.clone();
    for wr in [read(0, 50_000), wr, write(0, 8)] {
        world.post(A, wr, 0);
    }
    world.settle();
    assert_eq!(world[A].device.sent, [Success, status, Flushed]);
    assert_eq!(world[B].device.events, [event, Event::LastReceiveReached]);
    assert_eq!([A, B].map(|side| world[side].qp.state()), [State::Error; 2]);
    assert!(world[B].device.memory == memory);
}

#[test]
fn a_wrong_key_or_range_is_an_access_error() {
    let stranger = Remote {
        address: 0,
        key: Key(1),
    };
    let end = Setup::default().memory as u64;
    for wr in [
        request(SendOp::Write(stranger, None), 8),
        request(SendOp::Read(stranger), 8),
        request(SendOp::Atomic(stranger, AtomicOp::FetchAdd(1)), 8),
        request(SendOp::AtomicWrite(stranger, [1; 8]), 8),
        write(end - 4999, 5000),
        read(end - 4999, 5000),
        write(u64::MAX - 2000, 5000),
    ] {
        check_refused(world(), wr, RemoteAccess, Event::AccessViolation);
    }
}

#[test]
fn a_request_that_the_qp_forbids_is_invalid() {
    let at = |address| Remote { address, key: KEY };
    let flush = |placement| {
        SendOp::Flush(
            at(0),
            FlushScope {
                placement,
                selectivity: 0,
            },
        )
    };
    for (allowed, op) in [
        (Access::READ, SendOp::Write(at(0), None)),
        (Access::READ, SendOp::Atomic(at(0), AtomicOp::FetchAdd(1))),
        (Access::READ, flush(FlushScope::GLOBAL)),
        (Access(u32::MAX), flush(4)),
        (
            Access(u32::MAX),
            SendOp::Atomic(at(4), AtomicOp::FetchAdd(1)),
        ),
        (Access(u32::MAX), SendOp::AtomicWrite(at(4), [1; 8])),
    ] {
        let mut world = world();
        world[B].qp.attributes_mut().access = allowed;
        check_refused(
            world,
            request(op, 8),
            RemoteInvalidRequest,
            Event::InvalidRequest,
        );
    }
}

#[test]
fn zero_bytes_need_no_key() {
    let mut world = world();
    let stranger = Remote {
        address: OUTSIDE,
        key: Key(1),
    };
    world.post(A, request(SendOp::Write(stranger, None), 0), 0);
    world.post(A, request(SendOp::Read(stranger), 0), 0);
    world.settle();
    assert_eq!(world[A].device.sent, [Success; 2]);
}

#[test]
fn a_receive_request_reports_the_error_that_concerns_it() {
    let immediate = request(
        SendOp::Write(
            Remote {
                address: OUTSIDE,
                key: KEY,
            },
            Some(1),
        ),
        8,
    );
    let invalidate = request(SendOp::Send(SendExtra::Invalidate(Key(0))), 8);
    for (wr, buffer, local, remote) in [
        (send(3001), 0, LocalLength, RemoteInvalidRequest),
        (send(8), OUTSIDE, LocalProtection, RemoteOperation),
        (immediate, 0, LocalAccess, RemoteAccess),
        (invalidate, 0, RemoteInvalidRequest, RemoteAccess),
    ] {
        let mut world = world();
        world.post_receive(B, buffer, 3000);
        world.post_receive(B, 0, 3000);
        world.post(A, wr, 0);
        world.settle();
        assert_eq!(world[A].device.sent, [remote]);
        assert_eq!(world[B].device.received, [Err(local), Err(Flushed)]);
        assert_eq!(world[B].device.events, [Event::LastReceiveReached]);
    }
}

#[test]
fn packets_out_of_place_in_a_message_are_invalid() {
    let send = |position| Op::Send {
        position,
        extra: SendExtra::None,
    };
    let write = |position, len| Op::Write {
        position,
        target: Region {
            address: 0,
            key: KEY,
            len,
        },
        immediate: None,
    };
    for packets in [
        &[(send(Position::Middle), 1024)][..],
        &[(send(Position::First), 1020)],
        &[(send(Position::Only), 1028)],
        &[(send(Position::First), 1024), (send(Position::Last), 0)],
        &[(send(Position::First), 1024), (send(Position::Only), 4)],
        &[(send(Position::First), 1024), (write(Position::Last, 0), 4)],
        &[(write(Position::Only, 8), 4)],
        &[(write(Position::Only, 4), 8)],
        &[(write(Position::First, 1024), 1024)],
    ] {
        let mut world = world();
        world.post_receive(B, 0, 9000);
        for (psn, &(op, len)) in (0..).map(Psn::new).zip(packets) {
            let header = Header {
                service: Service::Rc,
                op,
                dest: Qpn::new(17),
                psn,
                pkey: DEFAULT_PKEY,
                solicited: false,
                ack_request: false,
            };
            world.inject(
                B,
                &Run {
                    header,
                    count: 1,
                    len,
                    payload: vec![0; len as usize],
                },
            );
        }
        world.settle();
        let (_, nak) = world.links[B].captured()[0];
        assert_eq!(
            nak.op,
            Op::Ack(Aeth {
                syndrome: Syndrome::Nak(Nak::InvalidRequest),
                msn: 0
            })
        );
        assert_eq!(nak.psn.get() as usize, packets.len() - 1);
    }
}

#[test]
fn a_local_error_waits_for_earlier_requests() {
    for (wr, status) in [
        (write(0, 8), LocalProtection),
        (read(0, 8), LocalProtection),
        (datagram(7, 8), LocalQpOperation),
        (request(SendOp::Local { revokes: false }, 0), WindowBind),
        (
            request(SendOp::Invalid(LocalLength, Cause::RequestTooLong), 0),
            LocalLength,
        ),
    ] {
        let mut world = world();
        world.post(A, write(0, 50_000), 0);
        world.post(A, wr, OUTSIDE);
        world.post(A, read(0, 8), 0);
        world.settle();
        assert_eq!(world[A].device.sent, [Success, status, Flushed]);
    }
}

#[test]
fn fences_and_invalidations_wait() {
    let mut world = world();
    let local = |revokes, fence| SendWr {
        fence,
        ..request(SendOp::Local { revokes }, 0)
    };
    for wr in [
        read(0, 8),
        local(false, false),
        local(false, true),
        write(0, 8),
        local(true, false),
    ] {
        world.post(A, wr, 0);
    }
    world.settle();
    assert_eq!(world[A].device.local_operations, [(1, 0), (2, 2), (4, 4)]);
}

#[test]
fn a_write_does_not_overtake_a_read() {
    let mut world = World::new(Setup {
        budget: 2,
        batching: 100 * US,
        ..Setup::default()
    });
    let before = world[B].device.memory[..10_000].to_vec();
    world.post(A, read(0, 10_000), 0);
    world.post(A, write(9000, 1000), 20_000);
    world.settle();
    assert!(world[A].device.memory[..10_000] == before);
}

#[test]
fn the_send_queue_drains_and_resumes() {
    let mut world = world();
    world.post(A, write(0, 100_000), 0);
    world.run_for(US);
    world.set_state(A, State::SendQueueDrain);
    world[A].qp.notify_when_drained();
    world.post(A, write(0, 8), 0);
    world.run_for(US);
    assert!(world[A].qp.is_draining() && world[A].device.events.is_empty());
    world.settle();
    assert_eq!(world[A].device.events, [Event::SendQueueDrained]);
    assert_eq!(world[A].device.sent, [Success]);
    world.set_state(A, State::ReadyToSend);
    world.settle();
    assert_eq!(world[A].device.sent, [Success; 2]);
}

#[test]
fn the_first_request_establishes_the_connection() {
    let mut world = world();
    world.set_state(B, State::ReadyToReceive);
    world.post(A, write(0, 5000), 0);
    world.post(B, write(0, 8), 0);
    world.settle();
    assert_eq!(world[B].device.events, [Event::Established]);
    assert_eq!([A, B].map(|side| world[side].device.sent.len()), [1, 0]);
}

#[test]
fn the_error_state_flushes_what_is_posted_before_and_after() {
    let mut world = World::new(Setup {
        budget: 3,
        ..Setup::default()
    });
    for round in 1..=2 {
        for _ in 0..10 {
            world.post(A, send(8), 0);
            world.post_receive(A, 0, 8);
        }
        world.run_for(US);
        world.set_state(A, State::Error);
        world.settle();
        assert_eq!(world[A].device.sent, vec![Flushed; 10 * round]);
        assert_eq!(world[A].device.received, vec![Err(Flushed); 10 * round]);
    }
    assert_eq!(world[A].device.events, [Event::LastReceiveReached]);
}

#[test]
fn datagrams_that_cannot_be_delivered_are_dropped() {
    let mut world = World::new(Setup {
        service: Service::Ud,
        ..Setup::default()
    });
    world.post_receive(B, 0, 140);
    for wr in [
        datagram(8, 1),
        datagram(7, 101),
        datagram(7, 1025),
        datagram(1 << 31, 100),
        datagram(7, 1),
    ] {
        world.post(A, wr, 0);
    }
    world.settle();
    assert_eq!(world[A].device.sent, [Success; 5]);
    let kind = ReceivedKind::Datagram(Qpn::new(16));
    assert_eq!(
        world[B].device.received,
        [Ok(Received {
            kind,
            len: 140,
            extra: SendExtra::None,
            solicited: false
        })]
    );
    assert!(world[B].device.memory[40..140] == world[A].device.memory[..100]);
    let drops = [
        Counter::DropQkey,
        Counter::DropLength,
        Counter::DropNoReceive,
    ];
    assert_eq!(
        drops.map(|counter| world[B].device.counter(counter)),
        [1; 3]
    );
}

#[test]
fn datagrams_wait_in_order_for_page_faults() {
    let mut world = World::new(Setup {
        service: Service::Ud,
        ..Setup::default()
    });
    world[B].device.fault_rate = 0.5;
    for len in 0..50 {
        world.post_receive(B, 0, 100);
        world.post(A, datagram(7, len), 0);
    }
    world.settle();
    assert!(world[B]
        .device
        .received
        .iter()
        .map(|received| received.unwrap().len)
        .eq(40..90));
}

#[test]
fn an_unreliable_qp_survives_a_send_error() {
    let mut world = World::new(Setup {
        service: Service::Uc,
        ..Setup::default()
    });
    for wr in [write(0, 8), read(0, 8), write(0, 8)] {
        world.post(A, wr, 0);
    }
    world.post_receive(A, 0, 8);
    world.post(B, send(8), 0);
    world.settle();
    assert_eq!(world[A].qp.state(), State::SendQueueError);
    assert!(world[A].device.received[0].is_ok());
    world.set_state(A, State::ReadyToSend);
    world.post(A, write(8, 5000), 0);
    world.settle();
    assert_eq!(
        world[A].device.sent,
        [Success, LocalQpOperation, Flushed, Success]
    );
    assert_eq!(world[B].device.filled.first(), Some(&(0..5008)));
}
