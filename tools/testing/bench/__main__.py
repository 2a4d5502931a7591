# SPDX-License-Identifier: GPL-2.0
"""Measures the chosen rows on both stacks, prints a table, and writes JSON and plots."""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from harness import TOP, C, Guest, Machine, linked_guests

from . import c_peer, loss, native, plot, speed
from .plot import Figures
from .row import Row, Setting, Stalled
from .tools import warm_up

ROWS = speed.ROWS + loss.ROWS + c_peer.ROWS


class Bench:
    """The guests for one stack and setting, which are replaced after a failure."""

    def __init__(self, machine: Machine, setting: Setting) -> None:
        self.machine = replace(machine, clock="count") if setting == Setting.COUNTED else machine
        self.setting = setting
        self.guests: tuple[Guest, ...] = ()

    def boot(self) -> None:
        linked = self.setting == Setting.LINKED
        self.guests = linked_guests(self.machine, C) if linked else (Guest(self.machine),)
        for guest in self.guests:
            guest.check_stack()
            warm_up(guest)

    def close(self) -> None:
        for guest in self.guests:
            guest.close()
        self.guests = ()

    def measure(self, title: str, work: Callable[..., float]) -> float | None:
        if not self.guests:
            self.boot()
        try:
            value = work(*self.guests)
            for guest in self.guests:
                guest.reset()
                guest.check_log()
        except (AssertionError, Stalled) as error:
            print(f"{title}: failed: {error}", file=sys.stderr)
            self.close()
            return None
        print(f"{title}: {value:.6g}", file=sys.stderr)
        return value


def measure_counted(rows: list[Row], machines: dict[str, Machine]) -> dict[str, Figures]:
    results: dict[str, Figures] = {row.name: {} for row in rows}

    def measure_stack(stack: str) -> None:
        bench = Bench(machines[stack], Setting.COUNTED)
        try:
            for row in rows:
                if row.fresh:
                    bench.close()
                figures = results[row.name]
                figures[stack] = bench.measure(f"{row.name}, {stack}", row.measure)
                if row.tcp and "tcp" not in figures:
                    figures["tcp"] = None
                    figures["tcp"] = bench.measure(f"{row.name}, tcp", row.tcp)
        finally:
            bench.close()

    # Counted time does not care what else the host does. Whoever is ahead measures TCP.
    with ThreadPoolExecutor() as pool:
        list(pool.map(measure_stack, machines))
    return results


def measure_alternating(rows: list[Row], machines: dict[str, Machine]) -> dict[str, Figures]:
    benches = {stack: Bench(machine, rows[0].setting) for stack, machine in machines.items()}
    results: dict[str, Figures] = {}
    try:
        for bench in benches.values():
            bench.boot()
        for row in rows:
            runs: dict[str, list[float]] = {stack: [] for stack in benches}
            for stack in [*benches] * row.runs:
                value = benches[stack].measure(f"{row.name}, {stack}", row.measure)
                runs[stack] += [] if value is None else [value]
            results[row.name] = {
                stack: statistics.median(values) if len(values) == row.runs else None
                for stack, values in runs.items()
            }
    finally:
        for bench in benches.values():
            bench.close()
    return results


def cell(figures: Figures, series: str) -> str:
    value = figures.get(series)
    if value is None:
        return "failed" if series in figures else ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def verdict(row: Row, figures: Figures) -> bool | None:
    return row.target.met(figures) if row.target and "rust" in figures else None


def print_table(rows: list[Row], results: dict[str, Figures]) -> None:
    layout = "{:<24} {:<10} {:>8} {:>8} {:>8} {:>7}  {:<12} {}"
    print(layout.format("row", "unit", "C", "Rust", "TCP", "Rust/C", "target", "").rstrip())
    for row in rows:
        figures = results[row.name]
        c, rust = figures.get("c"), figures.get("rust")
        ratio = f"{rust / c:.2f}" if c and rust is not None else ""
        cells = [cell(figures, series) for series in ("c", "rust", "tcp")]
        met = {True: "met", False: "MISSED", None: ""}[verdict(row, figures)]
        print(layout.format(row.name, row.unit, *cells, ratio, str(row.target or ""), met).rstrip())


def write_files(rows: list[Row], results: dict[str, Figures], folder: Path) -> None:
    records = [
        {"row": row.name, "unit": row.unit, "setting": row.setting.name.lower()}
        | results[row.name]
        | {"target": str(row.target or ""), "met": verdict(row, results[row.name])}
        for row in rows
    ]
    (folder / "results.json").write_text(json.dumps(records, indent=2) + "\n")
    counted = {row.name: results[row.name] for row in rows if row.setting == Setting.COUNTED}
    if bandwidths := {name: counted[name] for name in counted if "-1m-" in name}:
        (folder / "bandwidth.svg").write_text(plot.bars(bandwidths))
    prefix = "goodput-at-"
    if points := {name.removeprefix(prefix): counted[name] for name in counted if prefix in name}:
        (folder / "loss.svg").write_text(plot.curves(points))
    print(f"wrote {folder}", file=sys.stderr)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", help="only the rows whose names contain one of these")
    parser.add_argument("--list", action="store_true", help="name the rows, and measure nothing")
    parser.add_argument("--only", choices=["c", "rust"], help="measure one of the two stacks")
    parser.add_argument("--stack", default="rust", help="what to put in the Rust column")
    parser.add_argument("--append", default="", help="its module parameters, as for scripts/vm")
    parser.add_argument("--output", type=Path, default=TOP / "bench-results", help="a folder")
    options = parser.parse_args()
    # Any other folder would be one of the build environment's own, and vanish with it.
    if not any(map(options.output.resolve().is_relative_to, (TOP, os.environ["RDMA_RUST_CACHE"]))):
        parser.error(f"cannot write to {options.output}; name a folder in {TOP}")
    names = [*(row.name for row in ROWS), native.NAME]
    for part in options.names:
        if not any(part in name for name in names):
            parser.error(f"no row is called {part!r}; --list names them")
    options.names = [name for name in names if any(part in name for part in options.names or [""])]
    return options


def measure_rows(rows: list[Row], options: argparse.Namespace) -> dict[str, Figures]:
    machines = {"c": C, "rust": Machine(stack=options.stack, append=options.append)}
    if options.only:
        machines = {options.only: machines[options.only]}
    results: dict[str, Figures] = {}
    for setting in Setting:
        if chosen := [row for row in rows if row.setting == setting]:
            measure = measure_counted if setting == Setting.COUNTED else measure_alternating
            results |= measure(chosen, machines)
    return results


def main() -> int:
    options = parse_options()
    if options.list:
        print(*options.names, sep="\n")
        return 0

    options.output.mkdir(parents=True, exist_ok=True)
    rows = [row for row in ROWS if row.name in options.names]
    results = measure_rows(rows, options)
    if native.NAME in options.names:
        native.run(options.output)
    if rows:
        print_table(rows, results)
        write_files(rows, results, options.output)
    return int(any(figures.get("rust", 0) is None for figures in results.values()))


if __name__ == "__main__":
    sys.exit(main())
