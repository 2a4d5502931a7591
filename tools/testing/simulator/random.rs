// SPDX-License-Identifier: GPL-2.0

//! What the tests with random inputs share.

use crate::Rng;
use transport::Config;

/// Runs `test` with `default` seeds, or those that `SEEDS=N` or `SEED=N` in the environment say.
pub fn for_each_seed(default: u64, test: impl Fn(u64) + std::panic::RefUnwindSafe) {
    let number = |name| {
        std::env::var(name)
            .ok()
            .map(|text| text.parse::<u64>().expect("a number"))
    };
    let seeds = number("SEED").map_or(0..number("SEEDS").unwrap_or(default), |seed| seed..seed + 1);
    for seed in seeds {
        assert!(
            std::panic::catch_unwind(|| test(seed)).is_ok(),
            "failed with SEED={seed}"
        );
    }
}

/// Returns some setting of the switches.
pub fn random_config(rng: &mut Rng) -> Config {
    let mixed = Config {
        selective_repeat: rng.chance(0.5),
        early_probes: rng.chance(0.5),
        congestion_control: rng.chance(0.5),
        ecn: rng.chance(0.5),
        split_reads: rng.chance(0.5),
        pace_responses: rng.chance(0.5),
        delay_acks: rng.chance(0.5),
        fence_reads: rng.chance(0.5),
        early_rnr_retries: rng.chance(0.5),
        strict: false,
        max_window: rng.pick(&[1, 3, 16, 4096]),
    };
    rng.pick(&[Config::NETWORK, Config::NETWORK, Config::PLAIN, mixed])
}
