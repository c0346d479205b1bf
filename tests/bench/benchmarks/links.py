# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The cases that compare the contestants on one kind of link each."""

import statistics
from dataclasses import dataclass

from lab.host import Pair
from lab.network import Lab
from lab.process import CommandFailed

from . import meters
from .report import Figure, Target

OPERATIONS = ("send", "read")
UNITS = {"bandwidth": "MiB/s", "latency": "us", "message_rate": "msg/s"}
SHAPER = "tbf rate 100mbit burst 16k limit 64k"


@dataclass(frozen=True)
class Case:
    target: Target
    quantity: str = "bandwidth"
    size: int = 65536
    count: int = 400
    runs: int = 1  # the median counts
    tcp_seconds: int = 1
    mtu: int = 1500
    one_device: bool = False
    single_packets: bool = False
    realistic: bool = False  # segmentation, GRO, fq_codel and NAT rules
    qdisc: str = ""  # each way

    def build(self, lab: Lab) -> Pair:
        pair = lab.single() if self.one_device else lab.pair(self.mtu)
        self.impair(pair)
        return pair

    def impair(self, pair: Pair) -> None:
        if self.single_packets:
            pair.send_single_packets()
        if self.qdisc:
            pair.set_qdisc(self.qdisc)

    def measure(self, pair: Pair, operation: str, quick: bool) -> Figure:
        try:
            if quick and self.quantity == "bandwidth":
                return meters.traffic(pair, operation, self.size, self.count)
            return statistics.median(
                meters.perftest(pair, operation, self.quantity, self.size, self.count)
                for _ in range(self.runs)
            )
        except CommandFailed as failure:
            print(failure)
            return None

    def measure_tcp(self, pair: Pair) -> float:
        test = "tcp_lat" if self.quantity == "latency" else "tcp_bw"
        return statistics.median(
            meters.tcp_figure(meters.start_tcp(pair, test, min(self.size, 65536), self.tcp_seconds))
            for _ in range(self.runs)
        )


CASES = {
    # Where a target is close, the run is long. The server's report can keep the client from its last
    # completion for a 3 ms time slice.
    "mtu1500": Case(Target(8, "in-tree"), count=4800),
    "mtu9000": Case(Target(3, "in-tree"), mtu=9000),
    "local": Case(Target(7, "in-tree"), one_device=True),
    "wire": Case(Target(2.2, "in-tree"), single_packets=True, count=1600),
    "nic": Case(Target(2.5, "in-tree"), realistic=True),
    "loss": Case(
        Target(0.8, "tcp"),
        single_packets=True,
        qdisc="netem delay 100us loss 1%",
        count=200,
        runs=5,
    ),
    "reorder": Case(Target(1, "tcp"), single_packets=True, qdisc="netem delay 300us 100us", count=200),
    "delay": Case(Target(0.8, "tcp"), single_packets=True, qdisc="netem delay 5ms", count=800, tcp_seconds=2),
    "shaped": Case(
        Target(0.85, "tcp"),
        single_packets=True,
        qdisc=SHAPER,
        size=1 << 20,
        count=12,
        tcp_seconds=2,
    ),
    "latency": Case(Target(0.65, "in-tree", at_most=True), "latency", size=64, count=500, runs=5),
    "rate": Case(Target(3, "in-tree"), "message_rate", size=64, count=25000),
}

# Two guests cannot share one device.
PEER_CASES = [name for name, case in CASES.items() if not case.one_device]
