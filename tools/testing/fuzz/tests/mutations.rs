// SPDX-License-Identifier: GPL-2.0

//! Each target survives its examples, and seeded changes to them.

use simulator::Rng;

#[test]
fn changed_examples() {
    for target in fuzz::TARGETS {
        for seed in 0..200 {
            let (mut rng, mut input) = (Rng(seed), (target.example)(seed));
            for _ in 0..10 {
                let outcome = std::panic::catch_unwind(|| (target.run)(&input));
                assert!(outcome.is_ok(), "{} fails on {input:?}", target.name);
                for _ in 0..4 {
                    let index = rng.below(input.len() as u64) as usize;
                    input[index] = rng.bits() as u8;
                }
            }
        }
    }
}
