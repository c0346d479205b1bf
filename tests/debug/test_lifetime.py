# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Links, the module and processes vanish under traffic, again and again."""

import os
import random
import time

import pytest
from lab.host import DEVICES
from lab.process import wait_until
from lab.tools import ongoing_traffic, start_traffic, traffic

LOAD = "--op all --size 20000 --qps 2"


@pytest.fixture
def pair(lab):
    """Each further namespace would get its own copy of a link's thousands of sysfs files."""
    with lab.first_namespace() as made:
        yield made


def test_links_come_and_go_under_traffic(lab, pair):
    for cycle in range(200):
        flow = ongoing_traffic(pair, LOAD)
        host = pair.hosts[cycle % 2]
        host.run(f"rdma link del {host.device}")
        assert not (DEVICES / host.device).exists()
        flow.stop()
        lab.add_link(host)
    traffic(pair, LOAD)


def test_the_module_comes_and_goes_under_traffic(lab, pair):
    for _ in range(20):
        flow = ongoing_traffic(pair, LOAD)
        lab.load_driver(os.environ["RXE_DRIVER"])
        assert not any(DEVICES.iterdir())
        flow.stop()
        for host in pair.hosts:
            lab.add_link(host)
    traffic(pair, LOAD)


def test_processes_are_killed_at_random(pair):
    before = [host.resources() for host in pair.hosts]
    # Kills fall anywhere from the first verb to well into the traffic, however fast this guest is.
    start = time.monotonic()
    traffic(pair, LOAD)
    lifetime = time.monotonic() - start
    chance = random.Random(1)
    for _ in range(30):
        victims = [
            start_traffic(pair, f"{LOAD} --seconds 100000 {paging}") for paging in ("", "", "--on-demand")
        ]
        chance.shuffle(victims)
        for victim in victims:
            time.sleep(chance.uniform(0, lifetime))
            assert victim.running, victim.output
            victim.stop()
    wait_until(lambda: [host.resources() for host in pair.hosts] == before, "every object to be freed")
    traffic(pair, LOAD)
