# SPDX-License-Identifier: GPL-2.0
"""The transport crate on the host's own processor, beside memcpy and CRC-32."""

import json
import subprocess
from pathlib import Path

from harness import TOP

NAME = "host-transport"


def run(folder: Path) -> None:
    command = ["cargo", "run", "--quiet", "--offline", "--release", "--bin", "transport-bench"]
    output = subprocess.check_output([*command, "--", "--json"], cwd=TOP, text=True)
    (folder / f"{NAME}.json").write_text(output)
    print(f"{'on the host':<52} {'ns/packet':>10} {'GB/s':>8}")
    for row in json.loads(output):
        rate = f"{row['gb_per_s']:8.2f}" if row["gb_per_s"] else ""
        print(f"{row['name']:<52} {row['ns_per_packet']:10.1f} {rate}".rstrip())
