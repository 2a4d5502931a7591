// SPDX-License-Identifier: GPL-2.0

//! Links that are crowded, slow or changing, and receivers that are.

use simulator::*;
use transport::{
    Status::*,
    *, //
};

fn on(mbit: u64, delay: u64, limit: usize) -> Setup {
    Setup {
        path: Path {
            mbit,
            delay,
            limit,
            ..Path::default()
        },
        ..Setup::default()
    }
}

fn set_delay(world: &mut World, delay: u64) {
    for link in &mut world.links {
        link.path.delay = delay;
    }
}

/// Prints what a failing test needs to be understood.
fn report(result: Stream) -> Stream {
    let counters = [
        Counter::Resent,
        Counter::Probes,
        Counter::Timeouts,
        Counter::SpuriousTimeouts,
        Counter::GoBackN,
        Counter::WindowCuts,
    ];
    println!(
        "total {:.3}, fairness {:.2}, window {}, overflows {:?}, {:?}",
        result.total(),
        result.fairness(),
        result.world[A].qp.snapshot().window,
        result.world.links.each_ref().map(|link| link.overflows),
        counters.map(|counter| (counter, result.counter(counter))),
    );
    result
}

#[test]
fn a_round_trip_beyond_the_ack_timeout_is_learnt() {
    for wr in [write(0, 1 << 16), read(0, 1 << 16)] {
        let result = report(stream(on(10, 300 * MS, 0), wr, 16, 30 * SECOND));
        assert!(result.total() > 0.7);
        assert!(result.counter(Counter::Resent) < 200);
    }
}

#[test]
fn a_qp_that_joins_tcp_in_a_deep_queue_is_not_starved() {
    const DURATION: u64 = 20 * SECOND;
    let mut total = 0;
    // TCP's queue rises and falls, and the QP may find it at any point of that.
    for start in (2..14).map(|seconds| seconds * SECOND) {
        let mut world = World::new(Setup {
            memory: 0,
            capture: false,
            ..on(20, 50 * US, 1000)
        });
        let (mut tcp, mut before) = (Tcp::new(1000.0), 0);
        while world.now < start + DURATION {
            tcp.poll(world.now, &mut world.links[A]);
            if world.now < start {
                before = tcp.delivered;
            } else if world[A].device.pending() < 16 {
                world.post(A, write(0, 1 << 16), 0);
            }
            world.run_for(500 * US);
        }
        let sent = &world[A].device.sent;
        assert!(sent.iter().all(|&status| status == Success));
        let rates = [(sent.len() as u64) << 16, tcp.delivered - before];
        let rates = rates.map(|bytes| bytes * SECOND / DURATION);
        assert!(rates[0] > 80_000 && rates[1] > 450_000, "{rates:?}");
        total += rates[0];
    }
    assert!(total / 12 > 250_000, "{total}");
}

#[test]
fn qps_that_fill_a_deep_queue_all_get_on() {
    for wr in [write(0, 1 << 16), read(0, 1 << 16)] {
        let setup = Setup {
            pairs: 16,
            ..on(20, 50 * US, 1000)
        };
        let result = report(stream_with(setup, wr, 4, 20 * SECOND, |_| 16));
        assert!(result.total() > 0.9 && result.fairness() > 0.1);
    }
}

#[test]
fn more_qps_than_the_queue_has_room_for_stay_alive() {
    for (wr, pairs, limit) in [(write(0, 1 << 14), 256, 100), (read(0, 1 << 14), 64, 20)] {
        let setup = Setup {
            pairs,
            ..on(50, 50 * US, limit)
        };
        let result = report(stream_with(setup, wr, 4, 10 * SECOND, |_| pairs));
        assert!(result.total() > 0.85 && result.fairness() > 0.0);
    }
}

#[test]
fn a_longer_route_is_not_taken_for_a_queue() {
    let mut setup = on(20, 100 * US, 1000);
    (setup.path.loss, setup.attributes.ack_timeout) = (0.001, 17);
    for wr in [write(0, 1 << 16), read(0, 1 << 16)] {
        let result = report(stream_with(setup, wr, 16, 20 * SECOND, |world| {
            if world.now > SECOND {
                set_delay(world, 25 * MS);
            }
            1
        }));
        assert!(result.total() > 0.8);
    }
}

#[test]
fn a_long_lossy_link_repairs_a_gap_in_each_round_trip() {
    let mut setup = on(50, 15 * MS, 1000);
    (setup.path.loss, setup.attributes.ack_timeout) = (0.01, 17);
    let result = report(stream(setup, write(0, 1 << 16), 16, 20 * SECOND));
    // A round trip can then move on by the 100 packets between two losses, 0.58 of this link.
    assert_eq!(result.counter(Counter::GoBackN), 0);
    assert!(result.total() > 0.45);
}

#[test]
fn an_early_timeout_is_undone() {
    for wr in [write(0, 1 << 16), read(0, 1 << 16)] {
        let mut window = 0;
        let result = stream_with(on(100, MS, 0), wr, 16, 1400 * MS, |world| {
            if world.now < SECOND {
                window = world[A].qp.snapshot().window;
            } else {
                set_delay(world, 150 * MS);
            }
            1
        });
        let result = report(result);
        assert_eq!(result.counter(Counter::SpuriousTimeouts), 1);
        assert!(result.world[A].qp.snapshot().window >= window);
    }
}

#[test]
fn an_ack_timeout_that_is_too_short_for_the_link_does_no_harm() {
    for (ack_timeout, delay) in [(5, 5 * MS), (8, 40 * MS)] {
        let mut setup = on(100, delay, 0);
        setup.attributes.ack_timeout = ack_timeout;
        let result = report(stream(setup, send(1 << 16), 16, 5 * SECOND));
        assert!(result.total() > 0.7);
    }
}

#[test]
fn a_dead_peer_is_found_about_as_soon_as_asked() {
    let asked = 8 * 2 * (4096 << 14);
    for delay in [50 * US, 20 * MS, 100 * MS] {
        let mut world = stream(on(100, delay, 0), write(0, 4096), 1, 5 * SECOND).world;
        world.settle();
        world.links[0].drop_if(|_| true);
        world.post(A, write(0, 4096), 0);
        let start = world.now;
        while world[A].device.pending() != 0 {
            assert!(world.step(u64::MAX));
        }
        assert_eq!(world[A].device.sent.last(), Some(&RetryExceeded));
        let took = world.now - start;
        assert!((asked..asked * 5 / 4).contains(&took), "{took}");
    }
}

#[test]
fn a_slow_receiver_is_not_flooded() {
    const MESSAGES: usize = 4000;
    for code in [1, 12] {
        let mut setup = on(100, 50 * US, 1000);
        setup.attributes.min_rnr_timer = roce::TimerCode::new(code);
        let mut world = World::new(setup);
        (0..MESSAGES).for_each(|_| world.post(A, send(1024), 0));
        while world[A].device.pending() != 0 {
            while world[B].device.receive_queue.len() < 4 {
                world.post_receive(B, 0, 1024);
            }
            world.run_for(500 * US);
        }
        assert_eq!(world[A].device.sent, [Success; MESSAGES]);
        let packets = world.links[0].captured().len();
        println!("{packets} packets in {} ms", world.now / MS);
        assert!(packets < 3 * MESSAGES && world.now < 2 * SECOND);
    }
}

#[test]
fn the_default_rnr_wait_is_cut_short_only_for_endless_retries() {
    for (rnr_retry, late, took) in [
        (7, 2 * MS, 2 * MS..5 * MS),
        (7, 10 * SECOND, 10 * SECOND..11 * SECOND),
        (6, 2 * MS, 655 * MS..660 * MS),
    ] {
        let mut setup = Setup::default();
        setup.attributes.min_rnr_timer = roce::TimerCode::new(0);
        setup.attributes.rnr_retry = rnr_retry;
        let mut world = World::new(setup);
        world.post(A, send(8), 0);
        world.run_for(late);
        world.post_receive(B, 0, 8);
        world.settle();
        assert_eq!(world[A].device.sent, [Success]);
        assert!(took.contains(&world.now), "{}", world.now);
        assert!(world.links[0].captured().len() < 30);
    }
}
