# SPDX-License-Identifier: GPL-2.0
"""Gives tests their guests, and orders the tests so that few have to boot."""

import dataclasses
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from _pytest.terminal import TerminalReporter

from . import faults, reruns
from .channel import CommandTimeout
from .cm import Consumer
from .guest import Guest, linked_guests
from .machine import RUST, VIRTIO, Machine

FAILED = pytest.StashKey[bool]()
GUESTS = pytest.StashKey[list[Guest]]()
NEXT_MACHINES = pytest.StashKey[tuple[Machine, ...]]()
PROGRAM_RERUN = "program rerun"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--stack", help="use this stack where a test asks for the all-Rust one")
    parser.addoption("--kernel", help="use this kernel wherever a test asks for our modules")
    parser.addoption("--counts", help="write the numbers passed, failed, skipped and rerun here")


def overridden(machine: Machine, config: pytest.Config) -> Machine:
    stack = config.getoption("stack") if machine.stack == "rust" else None
    kernel = config.getoption("kernel") if machine.rust_modules else None
    machine = dataclasses.replace(
        machine, stack=stack or machine.stack, kernel=kernel or machine.kernel
    )
    if kernel == "debug" and machine.rust_modules:
        return dataclasses.replace(machine, append=f"{machine.append} {faults.KMEMLEAK}".strip())
    return machine


def machines_of(item: pytest.Item) -> tuple[Machine, ...]:
    """The machines of the shared guests that a test uses."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if item.get_closest_marker("skip"):
        return ()
    if "guests" in parameters:
        machines = parameters["guests"]
    elif "guest" in getattr(item, "fixturenames", ()):
        machines = (parameters.get("guest", RUST),)
    else:
        machines = ()
    return tuple(overridden(machine, item.config) for machine in machines)


class Pool:
    """Keeps the last test's guests for the next one."""

    def __init__(self) -> None:
        self.guests: tuple[Guest, ...] = ()

    def close(self) -> None:
        for guest in self.guests:
            guest.close()
        self.guests = ()

    def lend(self, item: pytest.Item) -> Iterator[tuple[Guest, ...]]:
        machines = machines_of(item)
        if machines != tuple(guest.machine for guest in self.guests):
            self.close()
            self.guests = linked_guests(*machines) if len(machines) == 2 else (Guest(machines[0]),)
        item.stash[GUESTS].extend(self.guests)
        keep = False
        try:
            for guest in self.guests:
                guest.check_stack()
                guest.check_log()
            yield self.guests
            if not item.stash[FAILED]:
                needed = item.stash.get(NEXT_MACHINES, ()) == machines
                needed &= all(guest.reusable for guest in self.guests)
                for guest in self.guests:
                    if not needed and faults.KMEMLEAK in guest.machine.append:
                        faults.check_leaks(guest)
                    elif guest.reusable:
                        guest.reset()
                    guest.check_log()
                keep = needed
        finally:
            if not keep:
                self.close()


@pytest.fixture(scope="session")
def pool() -> Iterator[Pool]:
    pool = Pool()
    yield pool
    pool.close()


@pytest.fixture
def guest(request: pytest.FixtureRequest, pool: Pool) -> Iterator[Guest]:
    """A guest without RDMA devices; all-Rust on the stock kernel unless `runs_on` says else."""
    for guests in pool.lend(request.node):
        yield guests[0]


@pytest.fixture
def cm(guest: Guest) -> Consumer:
    """A kernel consumer of ib_cm, in a guest with two devices."""
    # `drop` sees only the first message of a batch, and would lose all of them as one.
    guest.pair(offload=False)
    return Consumer(guest)


@pytest.fixture
def guests(request: pytest.FixtureRequest, pool: Pool) -> Iterator[tuple[Guest, ...]]:
    """The two linked guests that `between` names."""
    yield from pool.lend(request.node)


@pytest.fixture
def boot(request: pytest.FixtureRequest, pool: Pool) -> Iterator[Callable[[Machine], Guest]]:
    """Boots a guest for this test alone."""
    if not machines_of(request.node):
        pool.close()
    with ExitStack() as stack:

        def start(machine: Machine) -> Guest:
            guest = stack.enter_context(Guest(overridden(machine, request.config)))
            request.node.stash.setdefault(GUESTS, []).append(guest)
            guest.check_stack()
            guest.check_log()
            return guest

        yield start


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.getoption("kernel") == "debug":
        for item in items:
            if mark := item.get_closest_marker("not_on_debug"):
                item.add_marker(pytest.mark.skip(*mark.args))
            elif any(machine.cards not in ("", VIRTIO.cards) for machine in machines_of(item)):
                item.add_marker(pytest.mark.skip("that kernel has no driver for this card"))
    for item in items:
        if any("rdma_rxe" not in machine.rust_modules for machine in machines_of(item)):
            item.add_marker(
                pytest.mark.flaky(reruns=1, only_rerun=[rf"^\S*{reruns.CRxeHang.__name__}:"])
            )
    items.sort(key=machines_of)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    item.stash[FAILED] = False
    item.stash[GUESTS] = []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    try:
        yield
    except CommandTimeout as error:
        if reruns.c_rxe_resends_in_vain(item.stash[GUESTS]):
            raise reruns.CRxeHang(str(error)) from error
        raise


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item, nextitem: pytest.Item | None) -> None:
    item.stash[NEXT_MACHINES] = machines_of(nextitem) if nextitem else ()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    # The report carries them from a worker to the process that sums up.
    report.user_properties += [(PROGRAM_RERUN, cause) for cause in reruns.programs]
    reruns.programs.clear()
    if report.failed and report.when != "teardown":
        item.stash[FAILED] = True
        for guest in item.stash.get(GUESTS, []):
            report.sections.append((f"guest {guest.machine}", guest.post_mortem()))
    return report


@pytest.hookimpl(trylast=True)
def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    """Gives a failure's cause at once, in case the run is cut short."""
    if report.outcome not in ("passed", "skipped"):
        causes = [line for line in report.longreprtext.splitlines() if line.startswith("E ")]
        print("", *causes[:12], sep="\n", flush=True)


def pytest_terminal_summary(terminalreporter: TerminalReporter) -> None:
    def tests(*outcomes: str) -> set[str]:
        return {report.nodeid for x in outcomes for report in terminalreporter.stats.get(x, [])}

    programs = [
        f"RERUN {report.nodeid}: {cause}"
        for reports in terminalreporter.stats.values()
        for report in reports
        if isinstance(report, pytest.TestReport)
        for name, cause in report.user_properties
        if name == PROGRAM_RERUN
    ]
    if programs:
        terminalreporter.section(f"programs that were started again: {len(programs)}")
        terminalreporter.line("\n".join(programs))

    if path := terminalreporter.config.getoption("counts"):
        failed = tests("failed", "error")
        counts = tests("passed") - failed, failed, tests("skipped", "xfailed") - failed
        numbers = *map(len, counts), len(tests("rerun")) + len(programs)
        Path(path).write_text(" ".join(map(str, numbers)) + "\n")
