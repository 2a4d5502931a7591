// SPDX-License-Identifier: GPL-2.0

//! Prints what the engine achieves on a range of simulated paths, for tuning.

use simulator::*;
use transport::{
    Config,
    Counter, //
};

fn row(name: &str, setup: Setup, len: u32, depth: usize) {
    for (verb, wr) in [("WRITE", write(0, len)), ("READ", read(0, len))] {
        let result = stream(setup, wr, depth, 10 * SECOND);
        println!(
            "{name:36} {verb:5} {:6.1}% {:8.2} {:7} {:7} {:7} {:8} {:7}",
            100.0 * result.total(),
            result.fairness(),
            result.world[A].qp.snapshot().window,
            result.counter(Counter::Resent),
            result.counter(Counter::Probes),
            result.counter(Counter::Timeouts),
            result
                .world
                .links
                .iter()
                .map(|link| link.overflows)
                .sum::<u64>(),
        );
    }
}

fn main() {
    println!(
        "{:42} goodput fairness  window  resent  probes timeouts dropped",
        "path"
    );
    let on = |path| Setup {
        path,
        ..Setup::default()
    };
    let lan = Path {
        mbit: 200,
        delay: 500 * US,
        limit: 1000,
        ..Path::default()
    };
    for percent in [0.0, 0.1, 1.0, 2.0, 5.0, 10.0] {
        row(
            &format!("200 Mbit/s, 1 ms, {percent}% loss"),
            on(Path {
                loss: percent / 100.0,
                ..lan
            }),
            1 << 16,
            16,
        );
    }
    let lossy = on(Path { loss: 0.01, ..lan });
    row(
        "  1%, the peer discards",
        Setup {
            configs: [Config::NETWORK, Config::PLAIN],
            ..lossy
        },
        1 << 16,
        16,
    );
    row(
        "  1%, both to the letter",
        Setup {
            configs: [Config::PLAIN; 2],
            ..lossy
        },
        1 << 16,
        4,
    );
    for pauses in [0, 3, 10] {
        for (name, configs) in [
            ("ours", [Config::NETWORK; 2]),
            ("to C", [Config::NETWORK, LIKE_C]),
            ("C", [LIKE_C; 2]),
        ] {
            let path = Path {
                mbit: 70,
                pauses: pauses * MS,
                ..lossy.path
            };
            let name = format!("70 Mbit/s, 1%, {pauses} ms pauses, {name}");
            row(
                &name,
                Setup {
                    configs,
                    ..on(path)
                },
                1 << 16,
                16,
            );
        }
    }
    let mut shallow = lossy;
    shallow.attributes.max_rd_atomic = 1;
    row("  1%, one READ at a time", shallow, 1 << 16, 16);

    let long = Path {
        mbit: 200,
        delay: 20 * MS,
        ..Path::default()
    };
    row("200 Mbit/s, 40 ms", on(long), 1 << 20, 8);
    row(
        "  1000 frames",
        on(Path {
            limit: 1000,
            ..long
        }),
        1 << 20,
        8,
    );
    row(
        "  0.1% loss",
        on(Path {
            loss: 0.001,
            ..long
        }),
        1 << 20,
        8,
    );

    let shared = Path {
        mbit: 100,
        delay: 20 * US,
        limit: 100,
        ..Path::default()
    };
    row(
        "100 Mbit/s, 100 frames, 16 QPs",
        Setup {
            pairs: 16,
            ..on(shared)
        },
        1 << 16,
        16,
    );
    row(
        "  ECN above 30, 4 QPs",
        Setup {
            pairs: 4,
            ..on(Path {
                mark_above: 30,
                ..shared
            })
        },
        1 << 16,
        16,
    );
    row(
        "20 Mbit/s, 10 frames",
        on(Path {
            mbit: 20,
            limit: 10,
            ..shared
        }),
        60_000,
        1,
    );
    row(
        "2 Gbit/s, 50 frames",
        on(Path {
            mbit: 2000,
            limit: 50,
            ..shared
        }),
        1 << 20,
        4,
    );
    row(
        "200 Mbit/s, 4 ms, reordering",
        on(Path {
            delay: 2 * MS,
            jitter: 2 * MS,
            ..lan
        }),
        1 << 16,
        16,
    );
}
