# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The cases on lossy, long, slow and crowded paths. Each packet crosses the stack alone."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lab.host import Host, Pair
from lab.network import Lab
from lab.process import CommandFailed, Process

from . import meters
from .links import OPERATIONS, SHAPER
from .report import Figure, Row, Target, row

MESSAGE = 64 << 10
PAYLOAD = 1024
FRAME = PAYLOAD + 58  # with the Ethernet, IPv4, UDP and RoCE headers, as a shaper counts it
ENDLESS_QUEUE = "limit 100000"


def plain_pair(lab: Lab) -> Pair:
    pair = lab.pair()
    pair.send_single_packets()
    return pair


def bandwidth(pair: Pair, operation: str, count: int, options: str = "") -> Figure:
    try:
        return meters.traffic(pair, operation, MESSAGE, count, options)
    except CommandFailed as failure:
        print(failure)
        return None


def against_lossless(
    pair: Pair, case: str, delay: str, losses: dict[str, float], count: int
) -> Iterator[Row]:
    """`losses` has the share of the speed to be left at each rate. The median of three runs counts."""
    for operation in OPERATIONS:
        pair.set_qdisc(f"netem delay {delay}")
        lossless = meters.traffic(pair, operation, MESSAGE, count)
        for loss, share in losses.items():
            pair.set_qdisc(f"netem delay {delay} loss {loss}")
            lossy = statistics.median(bandwidth(pair, operation, count) or 0 for _ in range(3))
            yield row(case, f"{operation}, {loss}", "MiB/s", lossy, lossless, Target(share, "no loss"))


def losses(lab: Lab) -> Iterator[Row]:
    yield from against_lossless(plain_pair(lab), "losses", "100us", {"1%": 0.7, "5%": 0.35}, 200)


def far_lossy(lab: Lab) -> Iterator[Row]:
    yield from against_lossless(plain_pair(lab), "far-lossy", "5ms", {"0.1%": 0.6}, 800)


def ecn(lab: Lab) -> Iterator[Row]:
    """netem marks packets and drops none, so only the marks can slow the sender."""
    pair = plain_pair(lab)
    for operation, source in (("send", pair.client), ("read", pair.server)):
        speeds = []
        # A run depends much on how early its first marks fall.
        for marking, runs in (("loss 2% ecn", 5), ("", 1)):
            pair.set_qdisc("pfifo")
            source.set_qdisc(f"netem {ENDLESS_QUEUE} delay 2ms {marking}")
            speeds.append(
                statistics.median(meters.traffic(pair, operation, MESSAGE, 400) for _ in range(runs))
            )
        for target in (Target(0.4, "unmarked"), Target(0.95, "unmarked", at_most=True)):
            yield row("ecn", f"{operation}, 2% marked", "MiB/s", speeds[0], speeds[1], target)


@dataclass(frozen=True)
class Path:
    round_trip_us: int
    megabits: int
    seconds: int  # that a transfer would take at the link's rate
    qps: int = 1

    def __str__(self) -> str:
        several = f", {self.qps} QPs" if self.qps > 1 else ""
        return f"{self.round_trip_us / 1000:g} ms, {self.megabits} Mbit/s{several}"

    def impair(self, pair: Pair) -> None:
        pair.set_qdisc(f"netem {ENDLESS_QUEUE} delay {self.round_trip_us // 2}us rate {self.megabits}mbit")


PATHS = (
    Path(20, 1, 10),
    Path(20, 10, 4, qps=8),
    Path(20, 100, 1),
    Path(10_000, 100, 2),
    Path(80_000, 10, 8),
    Path(80_000, 100, 5),
    Path(300_000, 1, 20),
    Path(300_000, 20, 20),
)


def repeated_packets(pair: Pair) -> int:
    return sum(host.counters()["retransmitted_pkts"] for host in pair.hosts)


def sweep(_: Lab) -> Iterator[Row]:
    """Nothing is lost, and the link is the limit. A fresh lab keeps each path's TCP from knowing the last."""
    for path in PATHS:
        count = path.megabits * path.seconds * 125_000 // MESSAGE
        with Lab(realistic=False) as lab:
            pair = plain_pair(lab)
            path.impair(pair)
            ours = {}
            for operation in OPERATIONS:
                before = repeated_packets(pair)
                ours[operation] = bandwidth(pair, operation, count, f"--qps {path.qps}")
                share = 100 * (repeated_packets(pair) - before) / (count * MESSAGE / PAYLOAD)
                yield row(
                    "sweep", f"{operation}, {path}", "% repeated", share, 2, Target(1, "the limit", True)
                )
            tcp = meters.tcp_figure(meters.start_tcp(pair, "tcp_bw", 8192, path.seconds))
        for operation, figure in ours.items():
            in_megabits = 8 * meters.MIB / 1e6
            speed = figure and figure * in_megabits
            yield row("sweep", f"{operation}, {path}", "Mbit/s", speed, tcp * in_megabits, Target(0.8, "TCP"))


def positions(host: Host) -> dict[int, int]:
    """The oldest unacknowledged PSN of each reliable QP."""
    qps = json.loads(host.run(f"rdma -j -dd resource show qp link {host.device}"))
    return {qp["lqpn"]: qp["drv_unacked_psn"] for qp in qps if qp["type"] == "RC"}


def packet_rates(pair: Pair, operation: str, qps: int, seconds: int) -> list[float] | None:
    """Each QP's packets a second, or None if one fails. Each has more to send than it can in that time."""
    depth = qps * 32
    options = f"--op {operation} --qps {qps} --size {MESSAGE} --depth {depth} --count {depth}"
    sender = meters.start_traffic(pair, options)
    sender.expect("connected")
    first = positions(pair.client)
    sender.wait_for(lambda: positions(pair.client) != first, "data moved")
    before, start = positions(pair.client), time.monotonic()
    time.sleep(seconds)
    after, elapsed = positions(pair.client), time.monotonic() - start
    if not sender.running:
        print(sender.output)
        return None
    return [(after[qp] - psn) % (1 << 24) / elapsed for qp, psn in before.items()]


def crowd(_: Lab) -> Iterator[Row]:
    """64 QPs into 20 Mbit/s. The queue is at the data's source, or in a switch."""
    qps, shaper = 64, "tbf rate 20mbit burst 4k limit 64k"
    line_rate = 20e6 / 8 / FRAME
    for name, queue in (
        ("fq_codel", "fq_codel"),
        ("pfifo 16", "pfifo limit 16"),
        ("switch", "pfifo limit 16"),
    ):
        for operation in OPERATIONS:
            with Lab(realistic=False) as lab:
                switch, hosts = lab.switched(2)
                for host in hosts:
                    host.send_single_packets()
                pair = Pair(*hosts) if operation == "send" else Pair(*reversed(hosts))
                where, interface = (switch, "port2") if name == "switch" else (hosts[0], hosts[0].interface)
                where.run(f"tc qdisc replace dev {interface} root handle 1: {shaper}")
                where.run(f"tc qdisc add dev {interface} parent 1:1 {queue}")
                rates = packet_rates(pair, operation, qps, 15)
            total, least = (sum(rates), min(rates)) if rates else (None, None)
            what = f"{operation}, {name}"
            yield row("crowd", f"{what}: all", "packets/s", total, line_rate, Target(0.85, "the link"))
            yield row(
                "crowd", f"{what}: slowest", "packets/s", least, line_rate / qps, Target(0.5, "fair share")
            )


def fairness(lab: Lab) -> Iterator[Row]:
    """Four senders into one shaped port of a switch, and then a TCP flow beside them."""
    switch, (receiver, *senders) = lab.switched(5)
    for host in (receiver, *senders):
        host.send_single_packets()
    switch.run(f"tc qdisc add dev port1 root {SHAPER}")
    seconds, link = 10, 100e6 / 8 / meters.MIB

    def start_senders() -> list[Process]:
        options = f"--op write --seconds {seconds}"
        return [meters.start_traffic(Pair(host, receiver), options) for host in senders]

    shares = [meters.traffic_bandwidth(sender) for sender in start_senders()]
    fair = link / len(senders)
    yield row("fairness", "slowest of 4", "MiB/s", min(shares), fair, Target(0.5, "fair share"))
    yield row("fairness", "fastest of 4", "MiB/s", max(shares), fair, Target(2, "fair share", at_most=True))

    # A packet on a veth stays charged to its socket, so TCP takes the switch's queue for one on its own
    # host and keeps little in it. netem releases the packet, as a cable would, and TCP then fills the queue.
    cable, deep = "netem delay 10us", "tbf rate 100mbit burst 16k limit 512k"
    for where, qdisc, shaper in (("own queue", "", SHAPER), ("switch", cable, SHAPER), ("deep", cable, deep)):
        switch.run(f"tc qdisc replace dev port1 root {shaper}")
        for host in senders if qdisc else ():
            host.set_qdisc(qdisc)
        rivals = start_senders()
        tcp = meters.tcp_figure(meters.start_tcp(Pair(senders[0], receiver), "tcp_bw", MESSAGE, seconds - 1))
        slowest = min(meters.traffic_bandwidth(rival) for rival in rivals)
        fair = link / (len(senders) + 1)
        yield row("fairness", f"{where}: TCP beside 4", "MiB/s", tcp, fair, Target(0.5, "fair share"))
        # A QP yields to TCP in a deep queue, so there it only has to complete.
        target = Target(0 if shaper == deep else 0.25, "fair share")
        yield row("fairness", f"{where}: slowest of ours", "MiB/s", slowest, fair, target)


CASES: dict[str, Callable[[Lab], Iterator[Row]]] = {
    "losses": losses,
    "far-lossy": far_lossy,
    "ecn": ecn,
    "sweep": sweep,
    "crowd": crowd,
    "fairness": fairness,
}
