# SPDX-License-Identifier: GPL-2.0
"""The commands that users type: scripts/vm and the make targets."""

import json
import os
import pty
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import MODULES, TOP, C, GuestError
from harness.machine import cache_path


def run(*command, **options):
    options.setdefault("input", "")
    options.setdefault("cwd", TOP)
    return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)


def vm(*arguments, **options):
    return run(TOP / "scripts/vm", "--stack", "c", *arguments, **options)


def test_vm_passes_streams_status_and_options(tmp_path):
    share = tmp_path / "a, b"
    share.mkdir()
    (share / "file").write_text("shared\n")
    script = """
        cat; cat "$1/file"; touch "$1/new" 2>/dev/null || echo read-only
        touch /run/x /tmp/x && nproc; ls /sys/class/net /sys/class/infiniband/ | xargs
        awk '/MemTotal/ { print ($2 < 524288) }' /proc/meminfo
        seq 100000 | tee /dev/stderr; sleep 1000 & exit 42
    """
    options = "--cpus", "3", "--memory=512M", "--share", share
    result = vm(*options, "--", "bash", "-c", script, "-", share, input="typed\n")

    numbers = "".join(f"{number}\n" for number in range(1, 100001))
    devices = "/sys/class/infiniband/: /sys/class/net: lo"
    assert result.stdout == f"typed\nshared\nread-only\n3\n{devices}\n1\n{numbers}"
    assert result.stderr.endswith(numbers)
    assert result.returncode == 42


def test_vm_builds_and_tests_another_project(tmp_path):
    project = tmp_path / "my project"
    (project / "tests").mkdir(parents=True)
    (project / "tests/count.c").write_text(
        "#include <infiniband/verbs.h>\n"
        "int main(void) { int count; ibv_get_device_list(&count); return count; }\n"
    )
    script = 'cc count.c -libverbs && printf %s "$1" >said && ./a.out'
    words = 'it\'s "$HOME"  `and` *'
    options = "--stack=rust", "--write", "..", "--net", "Pair", "--timeout", "600"
    result = vm(*options, "--", "sh", "-c", script, "-", words, cwd=project / "tests")

    assert result.returncode == 2, result.stderr
    assert (project / "tests/said").read_text() == words
    assert (project / "tests/a.out").stat().st_uid == os.getuid()


def test_vm_ends_a_hung_guest_and_shows_its_qps():
    options = "--stack=rust", "--clock=count", "--net=local", "--timeout=60"
    result = vm(*options, "--", "bash", "-c", "mkfifo /tmp/never; exec cat /tmp/never")
    assert result.returncode == 124
    assert "cat /tmp/never" in result.stderr and "type GSI" in result.stderr


def test_vm_shares_a_folder_behind_a_link_of_the_guest():
    with tempfile.TemporaryDirectory(dir="/var/run") as share:
        Path(share, "file").write_text("shared")
        assert vm("--share", share, "--", "cat", f"{share}/file").stdout == "shared"


def test_vm_keeps_its_output_for_a_slow_reader(tmp_path):
    """Nothing is read until the guest has ended."""
    log = tmp_path / "console"
    wait = f"until grep -qs 'Power down' {log}; do sleep 0.2; done"
    guest = f"scripts/vm --stack c --verbose -- seq 100000 2>{log} || echo Power down >>{log}"
    assert run("bash", "-c", f"{{ {guest}; }} | {{ {wait}; wc -l; }}").stdout == "100000\n"


def test_vm_skips_idle_time_on_the_counted_clock():
    result = vm("--clock", "count", "--", "bash", "-c", "sleep 60; nproc; cat /proc/uptime")
    cpus, uptime, _ = result.stdout.split()
    assert cpus == "1" and float(uptime) > 60


def test_vm_gives_a_terminal_a_shell():
    master, terminal = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with subprocess.Popen(["timeout", "600", TOP / "scripts/vm", "--stack=c"], **streams) as shell:
        os.close(terminal)
        seen = b""
        for prompt, typed in (b"root@guest", b"tty\n"), (b"/dev/hvc0", b"exit 7\n"):
            while prompt not in seen:
                seen += os.read(master, 4096)
            os.write(master, typed)
    os.close(master)
    assert shell.returncode == 7


@pytest.mark.parametrize(("fatal", "report"), [(0, "a warning on purpose"), (1, "kernel BUG at")])
def test_vm_fails_on_a_kernel_report(fatal, report):
    result = vm("--with", "warn", "--", "load-test-module", "warn", f"fatal={fatal}")
    assert result.returncode == 125 and report in result.stderr


def test_tests_fail_on_a_kernel_report(boot):
    guest = boot(C)
    guest.load_module("warn")
    with pytest.raises(GuestError, match="a warning on purpose"):
        guest.check_log()


@pytest.mark.parametrize(
    "arguments",
    [
        "--stack go",
        "--kernel old",
        "--linux latest",
        "--arch riscv64",
        "--flavour mint",
        "--arch amd64 --flavour 16k",
        "--clock x",
        "--cpus 0",
        "--memory x",
        "--cards x",
        "--share /none",
        "--write /none",
        "--package a;b",
        "--net ring",
        "--timeout 1m",
        "ls",
    ],
)
def test_vm_names_the_cure_for_a_bad_option(arguments):
    result = vm(*arguments.split())
    assert result.returncode == 1
    assert arguments.split()[-1] in result.stderr and "to fix it" in result.stderr


@pytest.mark.parametrize("choice", ["LINUX=latest", "ARCH=riscv64", "FLAVOUR=mint"])
def test_make_passes_the_choice_of_kernel_on(choice):
    result = run("make", "demo", choice)
    assert result.returncode != 0 and f"'{choice.partition('=')[2]}'" in result.stderr


def test_bench_refuses_a_folder_whose_files_would_vanish():
    refused = run("scripts/bench", "--list", "--output", "/run/results")
    assert refused.returncode == 2 and "cannot write to /run/results" in refused.stderr
    assert "connect-10000" in run("scripts/bench", "--list", "--output", "results").stdout


def test_setup_resumes_after_a_failed_step(tmp_path):
    def step(command):
        script = f'. scripts/lib/common.sh; step "$1/done" work bash -c "{command}"'
        return run("bash", "-ec", script, "-", tmp_path)

    failed = step("echo the cause; false")
    assert failed.returncode == 1 and "the cause" in failed.stderr
    assert step(f"touch {tmp_path}/ran").returncode == 0 and (tmp_path / "ran").exists()
    assert step("false").returncode == 0


def test_make_explains_an_unfit_kernel_tree(tmp_path):
    result = run("make", f"KDIR={tmp_path}")
    assert result.returncode != 0 and "not a prepared kernel tree" in result.stderr


@pytest.mark.parametrize(
    ("kernel", "flags"),
    [("stock", []), pytest.param("debug", ["LLVM=1"], marks=pytest.mark.soak)],
    ids=["gcc", "clang"],
)
def test_make_and_install(tmp_path, kernel, flags):
    tree = tmp_path / "tree"
    shutil.copytree(TOP, tree, ignore=shutil.ignore_patterns(".git", "target", "*.o", "*.ko"))
    make = "make", "-s", "-j2", "-C", tree, f"KDIR={cache_path('KERNEL', kernel)}/build", *flags

    result = run(*make)
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
    result = run(*make, "install", f"INSTALL_MOD_PATH={tmp_path}")
    assert result.returncode == 0, result.stderr
    installed = {path.name.split(".")[0] for path in tmp_path.glob("lib/modules/*/updates/*.ko*")}
    assert installed == {"rdma_rust", *MODULES}


def test_make_rust_analyzer():
    assert run("make", "rust-analyzer").returncode == 0
    crates = json.loads((TOP / "rust-project.json").read_text())["crates"]
    needs = {
        crate["display_name"]: {crates[dep["crate"]]["display_name"] for dep in crate["deps"]}
        for crate in crates
    }
    assert {"kernel", "transport", "verbs"} <= needs["rdma_rxe"]
    assert all(Path(crate["root_module"]).exists() for crate in crates)


@pytest.mark.soak
def test_gdb_stops_in_a_module():
    script = "testnet local; echo ready; while true; do timeout 2 rping -s -a 10.0.0.1; done"
    command = TOP / "scripts/vm", "--gdb", "--", "bash", "-c", script
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as guest:
        try:
            assert guest.stdout.readline() == b"ready\n"
            steps = "rbreak ^rdma_cm::ffi::exports::rdma_listen", "continue", "backtrace"
            result = run("scripts/gdb", "-batch", *(f"-ex={step}" for step in steps))
        finally:
            guest.terminate()
    assert re.search(r"^#0 .*rdma_listen .*rdma_cm/ffi/exports.rs", result.stdout, re.MULTILINE), (
        result
    )


def test_make_demo():
    result = run("make", "demo")
    assert result.returncode == 0, result.stderr
    assert re.findall(r"^(\w+) +Rust ", result.stdout, re.MULTILINE) == list(MODULES)
    assert "100 of 100 rounds" in result.stdout
    assert len(re.findall(r"[1-9][\d.]* MiB/s .* [\d.]+ us", result.stdout)) == 3
