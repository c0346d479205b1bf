# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Each driver in turn in this guest, against a second guest that has the in-tree driver.

Two guests cannot share the counted clock, so these figures are wall time under emulation. The
drivers take turns several times and the medians count; even so, run it on a quiet machine.
"""

import argparse
import dataclasses
import statistics
from collections import defaultdict
from collections.abc import Iterator

from lab.host import Pair
from lab.network import Lab

from . import links
from .report import Figure, Row, Target

TURNS = 3


def prepare(pair: Pair, case: links.Case) -> None:
    # The cable has no offloads, so every case sends single packets.
    for host in pair.hosts:
        host.ip(f"link set eth0 mtu {case.mtu} gso_max_segs {1 if case.single_packets else 65535}")
    pair.set_qdisc(case.qdisc or "pfifo")


def median(figures: list[Figure]) -> Figure:
    succeeded = [figure for figure in figures if figure is not None]
    return statistics.median(succeeded) if 2 * len(succeeded) > len(figures) else None


def compare(lab: Lab, name: str, chosen: argparse.Namespace) -> Iterator[Row]:
    # Emulated guests are slow, so they get a quarter of the messages, in one run.
    case = links.CASES[name]
    case = dataclasses.replace(case, runs=1, count=max(5, case.count * case.runs // 4))
    pair = lab.guests()
    prepare(pair, case)

    figures: dict[str, dict[str, list[Figure]]] = defaultdict(lambda: defaultdict(list))
    for driver in [driver for driver in chosen.contestants if driver != "tcp"] * TURNS:
        lab.load_driver(driver)
        lab.root.run("rdma link add rxe0 type rxe netdev eth0")
        for operation in chosen.operations:
            for way, ends in (("to", pair), ("from", pair.reversed())):
                figure = case.measure(ends, operation, chosen.quick)
                figures[f"{operation} {way} peer"][driver].append(figure)

    for what, drivers in figures.items():
        # Behind a shaper, the peer's sends fail whoever receives them.
        target = Target(1, "in-tree", case.target.at_most, may_fail_with_baseline=what == "send from peer")
        medians = {driver: median(runs) for driver, runs in drivers.items()}
        yield Row(name, what, links.UNITS[case.quantity], medians, target)
