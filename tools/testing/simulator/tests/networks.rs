// SPDX-License-Identifier: GPL-2.0

//! Goodput, fairness and latency on bad networks, in simulated time.

use simulator::*;
use transport::*;

fn on(path: Path) -> Setup {
    Setup {
        path,
        ..Setup::default()
    }
}

#[test]
fn random_loss_costs_little() {
    let path = Path {
        mbit: 200,
        delay: 500 * US,
        loss: 0.01,
        ..Path::default()
    };
    for wr in [send(1 << 16), read(0, 1 << 16), write(0, 1 << 16)] {
        let holding = stream(on(path), wr, 16, 2 * SECOND).total();
        let discarding = Setup {
            configs: [Config::NETWORK, Config::PLAIN],
            ..on(path)
        };
        let discarding = stream(discarding, wr, 16, 2 * SECOND).total();
        assert!(holding > 0.9 && discarding > 0.6, "{holding} {discarding}");
    }
}

#[test]
fn a_busy_peer_is_not_taken_for_a_full_queue() {
    let path = Path {
        mbit: 70,
        delay: 500 * US,
        loss: 0.01,
        pauses: 10 * MS,
        ..Path::default()
    };
    for wr in [write(0, 1 << 16), read(0, 1 << 16)] {
        let goodput = |configs| {
            stream(
                Setup {
                    configs,
                    ..on(path)
                },
                wr,
                16,
                10 * SECOND,
            )
            .total()
        };
        assert!(goodput([Config::NETWORK; 2]) > 0.65);
        assert!(goodput([Config::NETWORK, LIKE_C]) > goodput([LIKE_C; 2]));
    }
}

#[test]
fn losses_in_the_first_round_trip_cause_no_stall() {
    let path = Path {
        mbit: 200,
        delay: 500 * US,
        loss: 0.01,
        ..Path::default()
    };
    for wr in [write(0, 1 << 16), read(0, 1 << 16)] {
        for seed in 450..750 {
            let result = stream(Setup { seed, ..on(path) }, wr, 16, 30 * MS);
            // With the first packet and its NAK both lost, nothing is known of the path.
            let unanswered = result.counter(Counter::SequenceNakReceived) == 0
                && result.counter(Counter::Repairs) == 0;
            assert!(result.total() > 0.0 || unanswered, "seed {seed}");
        }
    }
}

#[test]
fn no_seed_makes_random_loss_costly() {
    let path = Path {
        mbit: 200,
        delay: 500 * US,
        loss: 0.01,
        limit: 1000,
        ..Path::default()
    };
    for wr in [write(0, 1 << 16), read(0, 1 << 16)] {
        for seed in 0..150 {
            let total = stream(Setup { seed, ..on(path) }, wr, 16, 500 * MS).total();
            assert!(total > 0.8, "seed {seed}: {total}");
        }
    }
}

#[test]
fn a_long_path_is_filled_without_a_resend() {
    for wr in [write(0, 1 << 20), read(0, 1 << 20)] {
        let result = stream(
            on(Path {
                mbit: 200,
                delay: 20 * MS,
                ..Path::default()
            }),
            wr,
            8,
            10 * SECOND,
        );
        assert!(result.total() > 0.95, "{}", result.total());
        assert_eq!(result.counter(Counter::Resent), 0);
    }
}

#[test]
fn a_short_queue_is_shared() {
    let path = Path {
        mbit: 100,
        delay: 20 * US,
        limit: 100,
        ..Path::default()
    };
    for wr in [write(0, 1 << 16), read(0, 1 << 16)] {
        let result = stream(
            Setup {
                pairs: 16,
                ..on(path)
            },
            wr,
            16,
            10 * SECOND,
        );
        assert!(
            result.total() > 0.9 && result.fairness() > 0.6,
            "{:?}",
            result.shares
        );
    }
}

#[test]
fn ecn_marks_keep_a_queue_from_overflowing() {
    let path = Path {
        mbit: 100,
        delay: 20 * US,
        limit: 100,
        mark_above: 30,
        ..Path::default()
    };
    for (ecn, wr) in [
        (true, write(0, 1 << 16)),
        (true, read(0, 1 << 16)),
        (false, write(0, 1 << 16)),
    ] {
        let result = stream(
            Setup {
                configs: [Config {
                    ecn,
                    ..Config::NETWORK
                }; 2],
                ..on(path)
            },
            wr,
            16,
            2 * SECOND,
        );
        assert!(result.total() > 0.9);
        assert_eq!(
            result.world.links.iter().all(|link| link.overflows == 0),
            ecn
        );
    }
}

#[test]
fn responses_are_paced_for_a_requester_without_a_window() {
    let path = Path {
        mbit: 20,
        delay: 20 * US,
        limit: 10,
        local: true,
        ..Path::default()
    };
    let goodput = |pace_responses| {
        let configs = [
            Config::PLAIN,
            Config {
                pace_responses,
                ..Config::NETWORK
            },
        ];
        stream(
            Setup {
                configs,
                ..on(path)
            },
            read(0, 60_000),
            1,
            5 * SECOND,
        )
        .total()
    };
    assert!(
        goodput(true) > 3.0 * goodput(false),
        "{} {}",
        goodput(true),
        goodput(false)
    );
}

#[test]
fn reordering_is_not_taken_for_congestion() {
    let path = Path {
        mbit: 200,
        delay: 2 * MS,
        jitter: 2 * MS,
        duplication: 0.02,
        ..Path::default()
    };
    for wr in [write(0, 1 << 16), read(0, 1 << 16)] {
        let result = stream(on(path), wr, 8, 5 * SECOND);
        assert!(result.total() > 0.7, "{}", result.total());
        assert!(result.counter(Counter::Reordered) > 0);
    }
}

#[test]
fn loss_adds_milliseconds_to_a_round_trip() {
    let times = ping_pong(
        on(Path {
            delay: 500 * US,
            loss: 0.01,
            ..Path::default()
        }),
        64,
        20_000,
    );
    assert!(times[19_980] < 10 * MS, "{}", times[19_980]);
}
