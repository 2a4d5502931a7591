// SPDX-License-Identifier: GPL-2.0

//! Turns any bytes into work for our parsers and state machines, and panics if one goes wrong.
//!
//! This crate needs no fuzzer. `targets/` hands its functions to libFuzzer.

pub mod cm_messages;
mod input;
pub mod queue_pairs;
pub mod ring_entries;
pub mod roce_headers;
pub mod ucma_commands;

/// Something to fuzz.
pub struct Target {
    /// Its name under `targets/`.
    pub name: &'static str,
    /// Tries one input.
    pub run: fn(&[u8]),
    /// Returns an input to start from, which a seeded simulation or program made.
    pub example: fn(u64) -> Vec<u8>,
}

macro_rules! targets {
    ($($name:ident),*) => {
        &[$(Target { name: stringify!($name), run: $name::run, example: $name::example }),*]
    };
}

/// All that there is to fuzz.
pub const TARGETS: &[Target] = targets!(
    cm_messages,
    queue_pairs,
    ring_entries,
    roce_headers,
    ucma_commands
);
