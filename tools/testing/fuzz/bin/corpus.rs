// SPDX-License-Identifier: GPL-2.0

//! Usage: `corpus FOLDER`. Writes the inputs that fuzzing starts from, in a folder for each target.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    let top = PathBuf::from(env::args().nth(1).ok_or(io::ErrorKind::InvalidInput)?);
    for target in fuzz::TARGETS {
        let folder = top.join(target.name);
        fs::create_dir_all(&folder)?;
        for seed in 0..200 {
            fs::write(folder.join(format!("seed-{seed}")), (target.example)(seed))?;
        }
    }
    Ok(())
}
