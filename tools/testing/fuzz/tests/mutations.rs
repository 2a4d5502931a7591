// SPDX-License-Identifier: GPL-2.0

//! Each target survives its examples, seeded changes to them, and what the fuzzer has found.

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

/// Losses shrink the window until the pacer holds a resend back, which then meets a page fault.
#[test]
fn no_timer_is_overdue_after_a_pause() {
    let setup = [0, 0, 0, 0, 1, 0, 0, 0, 1, 2];
    let two_sends = [0; 26];
    let waits = [4, 0, 4, 0, 4, 0, 4, 15, 4, 15, 4, 15, 4, 15, 4, 15];
    let receive_and_wait = [3, 0, 0, 0, 0, 0, 0, 4, 16];
    let mut targets = fuzz::TARGETS.iter();
    let target = targets.find(|target| target.name == "queue_pairs").unwrap();
    (target.run)(&[&setup[..], &two_sends, &waits, &receive_and_wait].concat());
}
