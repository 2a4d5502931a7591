# SPDX-License-Identifier: GPL-2.0
"""A peer or a program that is stuck holds up no other connect. The times are counted."""

import pytest
from harness import COUNTED, Machine, runs_on, soak
from harness.cm import crowd

# Half of the time for which a message without an answer keeps its place.
PROMPT = 0.05


@runs_on(COUNTED)
@pytest.mark.parametrize("scenario", ["deaf", "full"])
def test_messages_to_a_hung_server_hold_up_no_other(guest, scenario):
    guest.pair()
    assert crowd(guest, f"{scenario} 600")["bystander"][1] < PROMPT


@runs_on(COUNTED)
def test_clients_that_ignore_arp_hold_up_no_other(guest):
    a, b = guest.pair()
    for end, other in (a, b), (b, a):
        mac = other.read(f"/sys/class/net/{other.netdev}/address").strip()
        end.run(f"ip neigh replace {other.ipv4} dev {end.netdev} lladdr {mac} nud permanent")
    a.run(f"sysctl net.ipv4.conf.{a.netdev}.arp_ignore=8")
    a.run(f"for i in {{100..107}}; do ip addr add 10.0.0.$i/24 dev {a.netdev}; done; sleep 1")
    assert crowd(guest, "strangers 8")["bystander"][1] < PROMPT
    assert "10.0.0.107" in b.run("ip neigh show nud incomplete nud failed").stdout


@runs_on(COUNTED)
def test_a_blocked_listener_holds_up_no_other(cm):
    log = cm.start("""
        set 0 block_ms=5000
        req 1
        wait 10 for=REQ_RECEIVED
        create 2 dev=rxe_b next=20 auto=1
        listen 2 service=2
        create 3 dev=rxe_a
        req 3 service=2
        wait 3 for=REP_RECEIVED
        create 4 dev=rxe_a
        req 4 service=9
        wait 4 for=REJ_RECEIVED
        sleep 6
    """)
    assert log.between((3, "req"), (4, "REJ_RECEIVED")) < 1
    assert log.between((4, "REJ_RECEIVED"), (10, "UNBLOCKED")) > 0


@runs_on(soak(Machine(clock="count", memory="512M", append="ib_cm.early_resend=0")))
def test_a_listener_gets_only_its_share_of_pending_requests(guest):
    a, _ = guest.pair()
    a.run("sysctl net.ipv4.ip_local_port_range='10000 60000'")
    guest.run("sysctl net.rdma_ucm.max_backlog=40000")
    guest.discard()
    job = guest.run(f"{guest.build('cm-crowd')} overload {32768 + 50}", timeout=900)
    assert job.stdout.split()[:3] == ["32768", "50", "bystander"]
