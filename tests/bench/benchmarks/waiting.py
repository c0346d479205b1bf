# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What a crowd of waiting QPs costs everyone else."""

from collections.abc import Callable, Iterator

from lab.network import Lab
from lab.tools import figures

from .meters import MIB
from .report import Row, Target, row

AT_MOST = Target(1, "the limit", at_most=True)


def rnr(lab: Lab) -> Iterator[Row]:
    pair = lab.single()
    for count in (400, 4000):
        busy = figures(pair, "waiting rnr", count)
        yield row("rnr", f"{count:,} pairs, first 5 s", "% CPU", 100 * busy["at_first"], 40, AT_MOST)
        yield row("rnr", f"{count:,} pairs, later", "% CPU", 100 * busy["later"], 5, AT_MOST)


def failed(lab: Lab) -> Iterator[Row]:
    lab.root.run("sysctl vm.max_map_count=1000000")
    pair = lab.single()
    for count in (20_000, 200_000):
        busy = figures(pair, "waiting failed", count)
        yield row("failed", f"{count:,} QPs", "% CPU", 100 * busy["later"], 2, AT_MOST)


def faults(lab: Lab) -> Iterator[Row]:
    pair = lab.single()
    alone, crowded = (1e6 * figures(pair, "waiting faults", count)["seconds"] for count in (1, 11_000))
    yield row("faults", "beside 11,000", "us", crowded, alone, Target(2, "beside one", at_most=True))


def local(lab: Lab) -> Iterator[Row]:
    pair = lab.single()
    for transport, case in (("RC", "local"), ("UC", "local-uc")):
        for count in (1000, 10_000):
            added = figures(pair, f"waiting {case}", count)["bytes"]
            yield row("queued", f"{count:,} {transport} pairs", "MiB", added / MIB, 64, AT_MOST)


CASES: dict[str, Callable[[Lab], Iterator[Row]]] = {
    "rnr": rnr,
    "failed": failed,
    "faults": faults,
    "queued": local,
}
