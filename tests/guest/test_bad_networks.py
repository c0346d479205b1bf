# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Data arrives intact, and each atomic runs once, whatever the network does to packets."""

import os
import time

import pytest

from lab import tools
from lab.host import Pair
from lab.process import wait_until

HOSTILE = "netem delay 1ms 500us loss 10% reorder 20% duplicate 5% corrupt 3%"
SHAPER = "tbf rate 100mbit burst 16k limit 64k"


@pytest.mark.parametrize("unit", ["packets", "bursts"])
def test_loss_reordering_duplication_and_corruption(pair, family, unit):
    if unit == "packets":
        pair.send_single_packets()
    pair.impair(HOSTILE)
    tools.traffic(pair, "--op all --size 9001 --qps 2 --count 160 --timeout 16", family)
    assert pair.client.counters()["retransmitted_pkts"] > 0
    assert pair.server.counters()["duplicate_request"] > 0


def test_each_atomic_runs_exactly_once(pair):
    pair.impair(HOSTILE)
    tools.traffic(pair, "--op fetch-add,compare-swap,fetch-add --count 500 --timeout 16")
    assert pair.server.counters()["duplicate_request"] > 0


@pytest.mark.parametrize("unit", ["packets", "bursts"])
def test_mebibyte_messages_pass_a_shaper_with_a_short_queue(pair, unit):
    if unit == "packets":
        pair.send_single_packets()
    pair.impair(SHAPER)
    tools.traffic(pair, "--op write,read,send --size 1M --depth 6 --count 6")


@pytest.mark.parametrize("whose", ["client", "server"])
def test_connection_survives_its_interface_going_down(pair, whose):
    """The end that stays up loses its carrier."""
    traffic = tools.ongoing_traffic(pair)
    host = getattr(pair, whose)
    host.ip("link set eth0 down")
    time.sleep(1)
    host.ip("link set eth0 up")
    tools.wait_for_progress(pair, traffic)


@pytest.mark.slow
def test_minutes_of_bulk_writes_at_one_percent_loss_leave_the_cpu_to_others(lab):
    """A soft lockup or an RCU stall would fail the whole run."""
    _, (server, *clients) = lab.switched(3)
    writers = []
    for client in clients:
        client.send_single_packets()
        client.set_qdisc("netem loss 1%")
        pair = Pair(client, server)
        writers.append(tools.start_traffic(pair, "--op write --size 1M --depth 8 --seconds 120"))
    wait_until(lambda: all("connected" in writer.output for writer in writers), "the writers")

    # Another task must get to run on every CPU all along.
    while any(writer.running for writer in writers):
        for cpu in os.sched_getaffinity(0):
            lab.root.run(f"taskset -c {cpu} true", seconds=20)
        time.sleep(1)
    for writer in writers:
        writer.finish()
