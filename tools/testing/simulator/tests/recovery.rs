// SPDX-License-Identifier: GPL-2.0

//! Timers and repairs, packet by packet.

use roce::*;
use simulator::*;
use transport::{
    Status::*,
    *, //
};

/// The default ACK timeout of the simulator.
const TIMEOUT: u64 = 4096 << 14;

fn world_with(change: impl FnOnce(&mut Attributes)) -> World {
    let mut setup = Setup::default();
    change(&mut setup.attributes);
    World::new(setup)
}

/// Returns QPs that have measured the round trip with PSN 0.
fn warm(configs: [Config; 2]) -> World {
    let mut world = World::new(Setup {
        configs,
        ..Setup::default()
    });
    world.post(A, write(0, 0), 0);
    world.settle();
    world
}

/// Runs `wr` while the link of `side` drops `psns`, and returns how long it took.
#[track_caller]
fn time_with_drops(world: &mut World, wr: SendWr, side: usize, psns: &[u32]) -> u64 {
    let start = world.now;
    world.links[side].drop_psns(psns);
    world.post(A, wr, 0);
    world.settle();
    assert_eq!(world[A].device.sent.last(), Some(&Success));
    assert!(world[A].device.memory[..wr.len as usize] == world[B].device.memory[..wr.len as usize]);
    world.now - start
}

#[test]
fn a_nak_uses_up_a_retry_only_by_the_letter() {
    let by_the_letter = Config {
        selective_repeat: false,
        early_probes: false,
        ..Config::NETWORK
    };
    for (config, status) in [(Config::NETWORK, Success), (by_the_letter, RetryExceeded)] {
        let mut setup = Setup {
            configs: [config; 2],
            ..Setup::default()
        };
        setup.attributes.retry_count = 0;
        let mut world = World::new(setup);
        world.links[A].drop_psns(&[1]);
        world.post(A, write(0, 5000), 0);
        world.run_for(TIMEOUT / 2);
        assert_eq!(world[A].device.sent, [status]);
    }
}

fn rnr_world() -> World {
    let mut world = world_with(|attributes| {
        (attributes.min_rnr_timer, attributes.ack_timeout) = (TimerCode::new(0), 10);
        (attributes.rnr_retry, attributes.retry_count) = (3, 0);
    });
    world.post(A, send(8), 0);
    world
}

#[test]
fn the_rnr_wait_outlasts_the_ack_timeout() {
    let mut world = rnr_world();
    world.run_for(MS);
    world.post(A, write(0, 8), 0);
    world.settle();
    assert_eq!(world[A].device.sent, [RnrRetryExceeded, Flushed]);
    let sent = world.links[A].captured();
    assert_eq!(sent.len(), 4);
    assert!(sent
        .windows(2)
        .all(|pair| pair[1].0 - pair[0].0 >= 655_360 * US));
}

#[test]
fn a_receive_posted_during_the_rnr_wait_is_used() {
    let mut world = rnr_world();
    world.run_for(SECOND);
    world.post_receive(B, 0, 8);
    world.settle();
    assert_eq!(world[A].device.sent, [Success]);
    assert_eq!(world.links[A].captured().len(), 3);
}

#[test]
fn a_reset_clears_the_rnr_wait() {
    let mut world = rnr_world();
    world.run_for(MS);
    let attributes = *world[A].qp.attributes();
    world.set_state(A, State::Reset);
    *world[A].qp.attributes_mut() = attributes;
    world.set_state(A, State::ReadyToSend);
    world.post(A, write(0, 8), 0);
    world.run_for(MS);
    assert_eq!(world[A].device.sent, [Success]);
}

#[test]
fn endless_rnr_retries_cost_little() {
    let mut world = world_with(|attributes| attributes.min_rnr_timer = TimerCode::new(1));
    world.post(A, send(100_000), 0);
    world.run_for(SECOND);
    assert!(world[A].device.sent.is_empty());
    assert!((500..1000).contains(&world.links[A].captured().len()));
}

#[test]
fn probes_use_up_no_rnr_retry() {
    let mut world = warm([Config::NETWORK; 2]);
    world[A].qp.attributes_mut().rnr_retry = 1;
    world.links[B].path.delay = 20 * MS;
    world.post(A, send(8), 0);
    world.run_for(19 * MS);
    world.post_receive(B, 0, 8);
    world.settle();
    assert!(world[A].device.counter(Counter::RnrNakReceived) > 2);
    assert_eq!(world[A].device.sent, [Success; 2]);
}

#[test]
fn a_silent_peer_gets_all_its_time_despite_probes() {
    for retry_count in [0, 3, 7] {
        let mut world = warm([Config::NETWORK; 2]);
        world[A].qp.attributes_mut().retry_count = retry_count;
        world.links[A].drop_if(|_| true);
        world.post(A, write(0, 8), 0);
        world.settle();
        let least = TIMEOUT * (u64::from(retry_count) + 1);
        assert!((least..4 * least).contains(&world.now));
        assert_eq!(world[A].device.sent, [Success, RetryExceeded]);
        assert!(world[A].device.counter(Counter::Probes) > 2);
    }
}

#[test]
fn ack_timeout_zero_leaves_only_naks() {
    let mut world = warm([Config::NETWORK; 2]);
    world[A].qp.attributes_mut().ack_timeout = 0;
    time_with_drops(&mut world, write(0, 5000), A, &[2]);
    world.links[A].drop_psns(&[6]);
    world.post(A, write(0, 8), 0);
    world.settle();
    assert_eq!(world[A].device.pending(), 1);
}

#[test]
fn only_what_is_missing_is_sent_again() {
    for (wr, side) in [(write(0, 16 << 10), A), (read(0, 16 << 10), B)] {
        let mut world = warm([Config::NETWORK; 2]);
        assert!(time_with_drops(&mut world, wr, side, &[3, 9]) < MS);
        assert_eq!(world[side].device.counter(Counter::Resent), 2);
    }
}

#[test]
fn the_requester_goes_back_for_a_peer_that_discards() {
    let mut world = warm([Config::NETWORK, Config::PLAIN]);
    assert!(time_with_drops(&mut world, write(0, 16 << 10), A, &[3]) < MS);
    assert_eq!(world[A].device.counter(Counter::Resent), 14);
}

/// Returns QPs that have completed a WRITE with PSNs 1 to 8.
fn after_a_write() -> World {
    let mut world = warm([Config::NETWORK; 2]);
    time_with_drops(&mut world, write(0, 8 << 10), A, &[]);
    world
}

/// Returns packet `psn` of that WRITE.
fn packet(world: &World, psn: u32, ack_request: bool) -> Run<Vec<u8>> {
    let mut sent = world.links[A].captured().iter().map(|(_, header)| *header);
    let mut header = sent.find(|header| header.psn.get() == psn).unwrap();
    header.ack_request = ack_request;
    Run {
        header,
        count: 1,
        len: 1024,
        payload: vec![0; 1024],
    }
}

/// Has `run` arrive, and returns the PSNs of the ACKs within `time`.
fn acks_for(world: &mut World, run: &Run<Vec<u8>>, time: u64) -> Vec<u32> {
    let before = world.links[B].captured().len();
    world.inject(B, run);
    world.run_for(time);
    let answers = world.links[B].captured()[before..].iter();
    answers.map(|(_, header)| header.psn.get()).collect()
}

fn acks_for_duplicate(world: &mut World, psn: u32, ack_request: bool, time: u64) -> Vec<u32> {
    acks_for(world, &packet(world, psn, ack_request), time)
}

#[test]
fn no_ack_runs_ahead_of_a_requester_that_has_gone_back() {
    let mut world = after_a_write();
    for psn in 2..=8 {
        let acks = acks_for_duplicate(&mut world, psn, psn % 4 == 0, 20 * MS);
        assert_eq!(acks, Vec::from_iter((psn == 8).then_some(psn)));
    }
}

#[test]
fn a_rerun_can_start_with_the_missing_packet() {
    let mut world = warm([Config::NETWORK; 2]);
    world.links[B].drop_if(|_| true);
    world[A].qp.attributes_mut().ack_timeout = 0;
    world.links[A].drop_psns(&[3]);
    world.post(A, write(0, 8 << 10), 0);
    world.run_for(10 * MS);
    assert_eq!(acks_for_duplicate(&mut world, 3, false, MS), [8]);
    assert_eq!(acks_for_duplicate(&mut world, 4, true, MS), [4]);
}

#[test]
fn a_requester_that_falls_silent_is_reminded_a_few_times() {
    let mut world = after_a_write();
    assert_eq!(
        acks_for_duplicate(&mut world, 7, false, 60 * SECOND),
        [8; 8]
    );
    assert_eq!(world[B].qp.deadline(), None);

    assert!(acks_for_duplicate(&mut world, 7, false, MS).is_empty());
    time_with_drops(&mut world, write(0, 8), A, &[]);
    let answers = world.links[B].captured().iter().rev().take(2);
    let times: Vec<u64> = answers.map(|(time, _)| *time).collect();
    assert!(
        times[0] - times[1] > 45 * SECOND,
        "only the new request is answered"
    );
}

#[test]
fn no_ack_for_a_rerun_falls_behind_a_response() {
    let mut world = after_a_write();
    time_with_drops(&mut world, read(0, 2 << 10), A, &[]);
    assert!(acks_for_duplicate(&mut world, 7, false, MS).is_empty());
    assert!(acks_for_duplicate(&mut world, 8, true, SECOND).is_empty());

    time_with_drops(&mut world, write(0, 8), A, &[]);
    assert!(acks_for_duplicate(&mut world, 7, false, MS).is_empty());
    assert_eq!(acks_for_duplicate(&mut world, 8, true, MS), [11]);
}

#[test]
fn a_new_packet_does_not_cancel_the_ack_for_a_rerun() {
    let mut world = after_a_write();
    acks_for_duplicate(&mut world, 7, false, MS);
    let last = packet(&world, 8, true);
    let mut next = packet(&world, 1, false);
    next.header.psn = last.header.psn.after(1);
    world.inject(B, &last);
    assert_eq!(acks_for(&mut world, &next, MS), [9]);
}

#[test]
fn a_probe_gets_the_full_ack_at_once() {
    let mut world = after_a_write();
    assert_eq!(acks_for_duplicate(&mut world, 3, true, SECOND), [8]);
    assert!(acks_for_duplicate(&mut world, 5, false, MS).is_empty());
    assert_eq!(acks_for_duplicate(&mut world, 3, true, SECOND), [8]);
}

#[test]
fn probes_find_lost_tails_acks_naks_and_repairs() {
    let (write, read) = (write(0, 8 << 10), read(0, 8 << 10));
    for (wr, side, psns) in [
        (write, A, &[8][..]),
        (write, A, &[5, 6, 7, 8]),
        (write, A, &[3, 3]),
        (write, B, &[8]),
        (read, A, &[1]),
        (read, B, &[7, 8]),
        (read, B, &[3, 3]),
    ] {
        for peer in [Config::NETWORK, Config::PLAIN] {
            let mut world = warm([Config::NETWORK, peer]);
            assert!(
                time_with_drops(&mut world, wr, side, psns) < 5 * MS,
                "{psns:?}"
            );
        }
    }
    let mut world = warm([Config::NETWORK; 2]);
    world.links[B].drop_psns(&[3]);
    assert!(time_with_drops(&mut world, write, A, &[3]) < 10 * MS);
}

#[test]
fn with_the_switches_off_the_specification_rules() {
    let mut world = warm([Config::PLAIN; 2]);
    assert!(time_with_drops(&mut world, write(0, 8), A, &[1]) >= TIMEOUT);
    time_with_drops(&mut world, read(0, 100 << 10), B, &[12]);
    let requests: Vec<u32> = world.links[A]
        .captured()
        .iter()
        .map(|(_, header)| header.psn.get())
        .collect();
    assert_eq!(requests, [0, 1, 1, 2, 12]);
    assert_eq!(world[B].device.counter(Counter::Resent), 90);
}

#[test]
fn a_repeated_read_of_a_region_that_is_gone_is_harmless() {
    let mut world = warm([Config::NETWORK; 2]);
    time_with_drops(&mut world, read(0, 8), A, &[]);
    world[B].device.revoked = true;
    let (_, header) = world.links[A].captured()[1];
    world.inject(
        B,
        &Run {
            header,
            count: 1,
            len: 0,
            payload: Vec::new(),
        },
    );
    world.settle();
    assert_eq!(world[B].qp.state(), State::ReadyToSend);
    assert_eq!(world[B].device.counter(Counter::DropStale), 1);
}

#[test]
fn a_region_that_goes_during_a_read_fails_it() {
    let mut world = World::new(Setup {
        configs: [Config::PLAIN; 2],
        budget: 4,
        ..Setup::default()
    });
    world.post(A, read(0, 50_000), 0);
    while world.links[B].captured().is_empty() {
        world.step(SECOND);
    }
    world[B].device.revoked = true;
    world.settle();
    assert_eq!(world[A].device.sent, [RemoteAccess]);
}
