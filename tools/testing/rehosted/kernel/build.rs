// SPDX-License-Identifier: GPL-2.0

//! Generates the bindings from the kernel's headers.

use std::{env, path::PathBuf, process::Command};

const WANTED: &str =
    "rdma_(ucm|cm|conn)_.*|rxe_.*|mminfo|sockaddr(_ib|_in6?)?|work_(struct|func_t)|\
    ib_(uverbs_(wc|qp_attr)|qp_attr|wc|path_rec_data|user_service_rec|wr_opcode)|\
    ib_((send|access|wc)_flags|cm_rej_reason|sa_mc_join_states)|rdma_network_type|wq_misc_consts|\
    (AF|RDMA|IB_PATH)_.*|E[A-Z]+|LARGEST_KMALLOC";
/// These would pull in most of the kernel.
const OPAQUE: &str = "ib_(device|qp|mr|cqe|gid_attr)(__.*)?|net|net_device|work_struct";

fn folder(variable: &str) -> PathBuf {
    env::var_os(variable)
        .expect("run cargo through scripts/enter")
        .into()
}

fn main() {
    let here = folder("CARGO_MANIFEST_DIR");
    let script = here.join("../../../../scripts/bind-for-host");
    let header = here.join("bindings.h");
    for input in [&script, &header, &folder("RDMA_RUST_CACHE").join("release")] {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    let status = Command::new(script)
        .arg(header)
        .arg(folder("OUT_DIR").join("bindings.rs"))
        .args(["--allowlist-item", WANTED, "--opaque-type", OPAQUE])
        .status();
    assert!(status.is_ok_and(|status| status.success()), "no bindings");
}
