# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Each driver in turn at one end of a link, with the in-tree driver at the other."""

import argparse
import dataclasses
import statistics
from collections import defaultdict
from collections.abc import Iterator

from lab.host import Pair
from lab.network import Lab
from lab.process import wait_until

from . import links, meters
from .report import Figure, Row, Target

LINK_TYPES = {"ours": "twin", "in-tree": "rxe"}
WALL_TIME_TURNS = 3


def in_this_guest(lab: Lab, case: links.Case, driver: str) -> Pair:
    """Both modules are loaded, so the netdevs are final before they get links: see tests/bench/Kbuild."""
    pair = lab.cabled(case.mtu)
    case.impair(pair)
    wait_until(lambda: all("state UP" in host.run("ip link show eth0") for host in pair.hosts), "carrier")
    lab.add_link(pair.client, link_type=LINK_TYPES[driver])
    lab.add_link(pair.server, link_type=LINK_TYPES["in-tree"])
    return pair


def across_guests(lab: Lab, case: links.Case, driver: str) -> Pair:
    pair = lab.guests()
    # The cable has no offloads, so every case sends single packets.
    for host in pair.hosts:
        host.ip(f"link set eth0 mtu {case.mtu} gso_max_segs {1 if case.single_packets else 65535}")
    pair.set_qdisc(case.qdisc or "pfifo")
    lab.load_driver(driver)
    lab.root.run("rdma link add rxe0 type rxe netdev eth0")
    return pair


def median(figures: list[Figure]) -> Figure:
    succeeded = [figure for figure in figures if figure is not None]
    return statistics.median(succeeded) if 2 * len(succeeded) > len(figures) else None


def compare(name: str, chosen: argparse.Namespace) -> Iterator[Row]:
    case = links.CASES[name]
    drivers = [driver for driver in chosen.contestants if driver in LINK_TYPES]
    if chosen.wall_time:
        # Emulated guests are slow, so they get a quarter of the messages, in one run.
        case = dataclasses.replace(case, runs=1, count=max(5, case.count * case.runs // 4))
        drivers *= WALL_TIME_TURNS

    figures: dict[str, dict[str, list[Figure]]] = defaultdict(lambda: defaultdict(list))
    for driver in drivers:
        with Lab(case.realistic) as lab:
            pair = (across_guests if chosen.wall_time else in_this_guest)(lab, case, driver)
            for operation in chosen.operations:
                for way, ends in (("to", pair), ("from", pair.reversed())):
                    figure = case.measure(ends, operation, chosen.quick)
                    figures[f"{operation} {way} peer"][driver].append(figure)
            if chosen.counters:
                meters.print_counters(pair)

    for what, runs_by_driver in figures.items():
        # Behind a shaper, the peer's sends fail whoever receives them.
        may_fail = case.qdisc == links.SHAPER and what == "send from peer"
        target = Target(1, "in-tree", case.target.at_most, may_fail_with_baseline=may_fail)
        medians = {driver: median(runs) for driver, runs in runs_by_driver.items()}
        yield Row(name, what, links.UNITS[case.quantity], medians, target)
