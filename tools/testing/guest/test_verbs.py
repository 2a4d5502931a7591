# SPDX-License-Identifier: GPL-2.0
"""The device's features, and its answers to bad input. The cases are in programs/verbs."""

import pytest
from harness import COUNTED, DEBUG, RUST, runs_on, soak, verbs

TOPICS = [
    "states",
    "reconnects",
    "messages",
    "queues",
    "windows",
    "regions",
    "paging",
    "multicast",
    "errors",
    "causes",
    "limits",
    "counters",
]
C_COUNTERS = """
    sent_pkts rcvd_pkts duplicate_request out_of_seq_request rcvd_rnr_err send_rnr_err
    rcvd_seq_err ack_deferred retry_exceeded_err retry_rnr_exceeded_err completer_retry_err
    send_err link_downed rdma_sends rdma_recvs sent_bytes rcvd_bytes
"""


def test_between_devices(guest):
    verbs.check(guest, verbs.devices(*guest.pair()), " ".join(TOPICS))


def test_within_a_device(guest):
    verbs.check(guest, verbs.devices(guest.local(), guest), " ".join(TOPICS))


def test_ipv6(guest):
    between = verbs.devices(*guest.pair(), version=6)
    verbs.check(guest, between, f"multicast messages {verbs.MALFORMED}")


@runs_on(COUNTED)
@pytest.mark.not_on_debug("the first packets expire there before the last are sent")
def test_packets_beyond_a_gap(guest):
    between = verbs.devices(*guest.pair(), version=6)
    verbs.check(guest, between, "malformed.packets_beyond_a_gap_are_bounded")


@pytest.mark.parametrize("far", ["rxe_a", "rxe_b"])
def test_words_change_at_once(guest, far):
    guest.pair()
    verbs.check(guest, f"rxe_a:1 {far}:1", "watching")


@runs_on(COUNTED)
@pytest.mark.not_on_debug("no two requests there are close enough to be gathered")
def test_gathering_does_not_show(guest):
    verbs.check(guest, verbs.devices(*guest.pair()), "gathering")


@runs_on(COUNTED)
def test_lent_memory(guest):
    guest.local(mtu=9000)
    verbs.check(guest, "rxe0:1 rxe0:1", "loans")


@runs_on(COUNTED)
@pytest.mark.not_on_debug("that kernel has no null_blk")
@pytest.mark.parametrize("far", ["rxe_a", "rxe_b"])
def test_slow_page_faults(guest, far):
    guest.pair()
    guest.run("modprobe null_blk irqmode=2 completion_nsec=2000000000")
    verbs.check(guest, f"rxe_a:1 {far}:1", "slow_pages")
    guest.run("rmmod null_blk")


@runs_on(soak(RUST), DEBUG)
def test_kernel_consumer(guest):
    guest.pair()
    guest.load_module("verbs_consumer", "a=rxe_a b=rxe_b")
    guest.run("rmmod verbs_consumer")
    guest.load_module("verbs_consumer", "a=rxe_a b=rxe_a")


def test_counters_have_the_names_of_c(guest):
    assert set(C_COUNTERS.split()) <= set(guest.local().counters())


@pytest.mark.soak
@pytest.mark.parametrize("far", ["rxe_a", "rxe_b"])
def test_longest_message_and_deepest_queues(guest, far):
    guest.pair()
    verbs.check(guest, f"rxe_a:1 {far}:1", "2 huge limits.qp_capacity", timeout=1200)
