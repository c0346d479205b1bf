# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The cases that compare this driver with itself: WRITE, many objects, and a standard peer."""

from collections.abc import Callable, Iterator

from lab.host import Pair
from lab.network import Lab
from lab.tools import figures

from . import meters
from .report import Row, Target, row

# "No more" allows for what the counted clock varies by from run to run.
NO_MORE = 1.01


def write(lab: Lab) -> Iterator[Row]:
    pair = lab.pair()
    written, sent = (meters.traffic(pair, op, 65536, 800) for op in ("write", "send"))
    yield row("write", "64 KiB", "MiB/s", written, sent, Target(0.9, "SEND"))


def qps(lab: Lab) -> Iterator[Row]:
    pair = lab.pair()
    many = meters.traffic(pair, "send", 65536, 10000, "--qps 10000")
    few = meters.traffic(pair, "send", 65536, 1000, "--qps 10")
    yield row("qps", "10,000 QPs", "MiB/s", many, few, Target(0.8, "10 QPs"))


def idle(lab: Lab) -> Iterator[Row]:
    """Memory is all that the kernel and its RDMA core hold for a QP, less its rings and send copy."""
    cost = figures(lab.pair(), "costs idle", 2500)
    limit = Target(1, "the limit", at_most=True)
    print(f"bytes of a QP without its rings' pages, of a ring's upkeep and of the send copy: {cost}")
    own = cost["whole"] - 2 * cost["ring"] - cost["send_copy"]
    yield row("idle", "memory of a QP", "bytes", own, 4096, limit)
    # The limit is two steps of /proc/uptime, in the 20 seconds that are watched.
    yield row("idle", "CPU of 15,000 QPs", "ms/s", max(cost["busy_share"], 0) * 1000, 1, limit)


def lookup(pair: Pair, what: str, few: int, many: int) -> Row:
    base, cost = (figures(pair, f"costs {what}", count)["nanoseconds"] for count in (few, many))
    target = Target(NO_MORE, f"with {few:,}", at_most=True)
    return row(what, f"among {many:,}", "ns/op", cost, base, target)


def regions(lab: Lab) -> Iterator[Row]:
    yield lookup(lab.pair(), "regions", 1000, 10000)


def handles(lab: Lab) -> Iterator[Row]:
    """One handle again and again, which spares the search for it, and then all in turn."""
    pair = lab.pair()
    yield lookup(pair, "handle", 1, 30000)
    yield lookup(pair, "handles", 3000, 30000)


def size(lab: Lab) -> Iterator[Row]:
    pair = lab.pair()
    for op in ("send", "read"):
        small = meters.traffic(pair, op, 64 << 10, 1000, "--depth 100")
        large = meters.traffic(pair, op, 640 << 10, 100, "--depth 10")
        yield row("size", f"640 KiB {op}", "MiB/s", large, small, Target(0.99, "64 KiB"))


def checksums(_: Lab) -> Iterator[Row]:
    """On the link of the case `nic`. A peer that drops UDP checksums gets standard packets."""
    speeds = []
    for rule in ("", "udp dport 4791 udp checksum != 0 drop"):
        with Lab(realistic=True) as own:
            pair = own.pair()
            chain = f"type filter hook prerouting priority 0; {rule}"
            pair.server.nft(f"table inet peer {{ chain in {{ {chain}\n }}; }}")
            speeds.append(meters.traffic(pair, "send", 65536, 400))
    yield row("checksums", "peer drops them", "MiB/s", speeds[1], speeds[0], Target(0.5, "it does not"))


CASES: dict[str, Callable[[Lab], Iterator[Row]]] = {
    "write": write,
    "qps": qps,
    "idle": idle,
    "regions": regions,
    "handles": handles,
    "size": size,
    "checksums": checksums,
}
