# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The cases that compare this driver with itself: WRITE, many objects, and congestion."""

from collections.abc import Callable, Iterator

from lab.host import Pair
from lab.network import Lab
from lab.process import Process
from lab.tools import figures

from . import meters
from .links import SHAPER
from .report import Row, Target

# "No more" allows for what the counted clock varies by from run to run.
NO_MORE = 1.01
SHAPED_MIB = 100e6 / 8 / meters.MIB


def row(case: str, what: str, unit: str, ours: float, baseline: float, target: Target) -> Row:
    return Row(case, what, unit, {"ours": ours, target.baseline: baseline}, target)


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


def congestion(lab: Lab) -> Iterator[Row]:
    switch, (receiver, *senders) = lab.switched(5)
    for host in (receiver, *senders):
        host.send_single_packets()
    switch.run(f"tc qdisc add dev port1 root {SHAPER}")
    seconds = 6

    def start_senders() -> list[Process]:
        options = f"--op write --seconds {seconds}"
        return [meters.start_traffic(Pair(host, receiver), options) for host in senders]

    shares = [meters.traffic_bandwidth(sender) for sender in start_senders()]
    fair = SHAPED_MIB / len(senders)
    at_most_twice = Target(2, "fair share", at_most=True)
    yield row("congestion", "slowest of 4", "MiB/s", min(shares), fair, Target(0.5, "fair share"))
    yield row("congestion", "fastest of 4", "MiB/s", max(shares), fair, at_most_twice)

    rivals = start_senders()
    tcp = meters.tcp_figure(meters.start_tcp(Pair(senders[0], receiver), "tcp_bw", 65536, seconds - 1))
    for rival in rivals:
        rival.finish()
    fair = SHAPED_MIB / (len(senders) + 1)
    yield row("congestion", "TCP beside 4", "MiB/s", tcp, fair, Target(0.25, "fair share"))


def ecn(lab: Lab) -> Iterator[Row]:
    """netem marks packets and drops none, so only the CNPs can slow the sender."""
    pair = lab.pair()
    pair.send_single_packets()
    speeds = []
    for marking in ("", "loss 2% ecn"):
        pair.client.set_qdisc(f"netem limit 100000 delay 2ms {marking}")
        speeds.append(meters.traffic(pair, "write", 65536, 200))
    yield row("ecn", "2% marked", "MiB/s", speeds[1], speeds[0], Target(0.8, "unmarked", True))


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
    "congestion": congestion,
    "ecn": ecn,
    "checksums": checksums,
}
