# SPDX-License-Identifier: GPL-2.0
"""Seeded verbs programs end as they do on C rxe, and alike with and without the fast paths.

programs/random-verbs plays them. Where C rxe is wrong, either `DIFFERENCES` says what its
transcript should have been, or that program says at a use of `spare_c_rxe` what it does instead.
"""

import difflib
import itertools
import re
from dataclasses import dataclass

import pytest
from harness import COUNTED, Guest, Machine, configfs

REFERENCE = Machine(stack="c", clock="count")
LAYOUTS = {"veth": "rxe_a rxe_b", "one device": "rxe_a rxe_a"}
# Strict mode has no fast path. With these, the programs fit it, and take their usual time.
PLAIN = {"mode": "strict", "max_sge": 32, "max_inline_data": 512, "post_delay_us": 0}
SETTINGS = {"plain": PLAIN, "no-ecn": {"ecn": 0}, "no-window": {"congestion_control": 0}}


@dataclass(frozen=True)
class Difference:
    """Rewrites what C rxe shows in the steps that match `step`, after the type of their QPs.

    The spoilt request is {id}, from the end {sender} to the end {receiver}.
    """

    step: str
    theirs: str
    ours: str
    # The QPs are left in other states, so only the fresh start can be compared again.
    lasts: bool = False


def failed_locally(mistake, status):
    step = f".. mistake: {mistake}"
    return Difference(step, "(sent {id}) WR_FLUSH_ERR", rf"\1 {status}")


DIFFERENCES = [
    # Only a datagram has a GRH, and IBV_WC_WITH_INV is 8.
    Difference("[RU]C", "flags=0x1", "flags=0"),
    Difference("[RU]C", "flags=0x3", "flags=0x2"),
    Difference("RC", "flags=0x5", "flags=0x8"),
    # A region under a window is busy, not invalid.
    Difference(".. refused change", "dereg_mr EINVAL", "dereg_mr EBUSY"),
    # A request that fails at the requester says why, and is not just flushed.
    failed_locally("bad local buffer", "LOC_PROT_ERR"),
    failed_locally("(bad|second) bind", "MW_BIND_ERR"),
    failed_locally("(foreign opcode|bad local invalidation)", "LOC_QP_OP_ERR"),
    # That stops only the send queue of an unreliable QP.
    Difference(
        "U. mistake: (bad local buffer|bad bind|second bind|foreign opcode)",
        "({sender} is in) ERR\n(.* QP_LAST_WQE_REACHED\n)?",
        r"\1 SQE\n",
        lasts=True,
    ),
    # A receive that fails says why, in the terms of its own end.
    Difference(
        ".. mistake: bad receive buffer", "(received {id}) LOC_QP_OP_ERR", r"\1 LOC_PROT_ERR"
    ),
    Difference("RC mistake: short receive", "(received {id}) LOC_QP_OP_ERR", r"\1 LOC_LEN_ERR"),
    Difference(
        "(RC mistake: bad remote invalidation|UC mistake: short receive)",
        "(received {id}) REM_ACCESS_ERR",
        r"\1 REM_INV_REQ_ERR",
    ),
    Difference("RC mistake", "(received {id}) REM_ACCESS_ERR", r"\1 LOC_ACCESS_ERR"),
    # A message that is too long is the requester's fault.
    Difference("RC mistake: short receive", "(sent {id}) REM_OP_ERR", r"\1 REM_INV_REQ_ERR"),
    # C rxe was given a WRITE in its place.
    Difference(
        "UC mistake: (short receive|smaller MTU).* posts {id} SEND",
        "(sent {id} SUCCESS) opcode=1",
        r"\1 opcode=0",
    ),
    # An invalid request raises an event if no receive can tell of it.
    Difference(
        "RC mistake: (missing right of the QP|no responder|smaller MTU|unaligned)",
        "({receiver} is in ERR\n)",
        r"\1= {receiver} event QP_REQ_ERR\n",
    ),
    # So does the first packet for a connected QP in RTR.
    Difference("[RU]C ending: request in", r"(\w+) is in RTR\n", r"\g<0>= \1 event COMM_EST\n"),
]


def split(transcript):
    """Returns the steps of each program. The first describes its objects."""
    programs = re.split(r"^(?=seed )", transcript, flags=re.MULTILINE)[1:]
    return [re.split(r"^step ", program, flags=re.MULTILINE) for program in programs]


def without_repeated_events(steps):
    """C rxe reports the last request of a shared queue each time that it looks at a QP in error."""
    seen = set()

    def first_only(line):
        known = line[0] in seen
        seen.add(line[0])
        return "" if known else line[0]

    return [re.sub(r"= \w+ event QP_LAST_WQE_REACHED\n", first_only, step) for step in steps]


def corrected(steps):
    """Returns what the steps of C rxe should have shown, or None where that is unknown."""
    qp_type, lasts = steps[0].split()[2], False
    for step in without_repeated_events(steps):
        if lasts and step.startswith("aftermath"):
            yield None
            continue
        spoilt = re.search(r"request (?P<id>\d+) of (?P<sender>\w+) to (?P<receiver>\w+)", step)
        names = spoilt.groupdict() if spoilt else dict.fromkeys(["id", "sender", "receiver"])
        for difference in DIFFERENCES:
            if re.match(difference.step.format(**names), f"{qp_type} {step}", re.DOTALL):
                theirs, ours = difference.theirs.format(**names), difference.ours.format(**names)
                step, count = re.subn(theirs, ours, step)
                lasts |= difference.lasts and count > 0
        yield step


def for_any_mode(steps):
    """Gives None for a datagram above the MTU, which strict mode refuses, and what follows."""
    refused = False
    for step in steps:
        refused = step.startswith("mistake: long datagram") or (
            refused and step.startswith("aftermath")
        )
        yield None if refused else step


def first_difference(expected, actual):
    for wanted, found in zip(expected, actual, strict=True):
        if wanted not in (None, found):
            lines = difflib.unified_diff(
                wanted.splitlines(), found.splitlines(), n=200, lineterm=""
            )
            return "\n".join([actual[0].splitlines()[0], *list(lines)[3:]])
    return None


def play(guest, seeds, options="", layouts=LAYOUTS):
    """Returns the steps of each program in each layout."""
    guest.build("random-verbs")
    programs = {}
    for layout in layouts:
        command = f"random-verbs {options} {LAYOUTS[layout]} {seeds.start} {len(seeds)}"
        transcript = guest.run(command, timeout=60 + 5 * len(seeds)).stdout
        for seed, steps in zip(seeds, split(transcript), strict=True):
            programs[layout, seed] = steps
    return programs


def on_c_rxe(seeds):
    with Guest(REFERENCE) as guest:
        guest.check_stack()
        guest.pair(mtu=9000)
        return play(guest, seeds, "--spare-c-rxe")


def on_ours(guest, seeds, settings, netem=None):
    guest.run("testnet down")
    for host in guest.pair(mtu=9000, netem=netem):
        configfs.write(host, **settings)
    return play(guest, seeds, layouts=["veth"] if netem else LAYOUTS)


def compare(expected, actual, title):
    differences = [
        f"{layout}, {difference}"
        for (layout, seed), steps in expected.items()
        if (difference := first_difference(steps, actual[layout, seed]))
    ]
    assert not differences, (
        f"{title}: {len(differences)} programs differ; the shortest, on {min(differences, key=len)}"
    )


def check(boot, seeds, settings):
    """Compares the default with C rxe, and the settings with the default."""
    theirs = {key: [*corrected(steps)] for key, steps in on_c_rxe(seeds).items()}
    guest = boot(COUNTED)
    default = on_ours(guest, seeds, {})
    compare(theirs, default, "C rxe against ours")
    alike = {key: [*for_any_mode(steps)] for key, steps in default.items()}
    compare(alike, on_ours(guest, seeds, settings), f"with {settings}")
    return "".join(step for steps in default.values() for step in steps)


def test_same_as_c_rxe_with_and_without_fast_paths(boot):
    transcript = check(boot, range(1, 25), PLAIN)
    assert set(re.findall(r"^seed \d+ (..)", transcript, re.MULTILINE)) == {"RC", "UC", "UD"}
    assert len(set(re.findall(r"posts \d+ (\w+)", transcript))) == 12
    assert {"SUCCESS", "WR_FLUSH_ERR", "REM_ACCESS_ERR"} <= set(transcript.split())


@pytest.mark.soak
@pytest.mark.parametrize("name", SETTINGS)
def test_many_programs(boot, name):
    """Each setting gets seeds of its own."""
    first = 2000 * (1 + [*SETTINGS].index(name))
    check(boot, range(first, first + 1500), SETTINGS[name])


@pytest.mark.soak
@pytest.mark.parametrize("settings", [{}, PLAIN], ids=["default", "plain"])
def test_a_bad_link_changes_nothing_for_rc(boot, settings):
    """Only the first correct steps are compared: others are timed, or end with a single NAK."""
    seeds, guest = range(20000, 20200), boot(COUNTED)
    netem = "delay 200us 100us loss 3% duplicate 1% seed 1"
    clean, lossy = (on_ours(guest, seeds, settings, link) for link in ("delay 1us", netem))
    expected = {}
    for key, (objects, *steps) in clean.items():
        if objects.split()[2] == "RC":
            traffic = [*itertools.takewhile(lambda step: step.startswith("traffic"), steps)]
            expected[key] = [objects, *traffic, *[None] * (len(steps) - len(traffic))]
    assert guest.host("a").counters()["resent_pkts"] > 0
    compare(expected, lossy, "on a bad link")
