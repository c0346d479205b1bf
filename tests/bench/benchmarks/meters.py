# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""One run of one measuring program, and the figure that it reports."""

import json
import re

from lab import tools
from lab.host import Pair
from lab.process import Process

MIB = 1 << 20


def perftest(pair: Pair, operation: str, quantity: str, size: int, count: int) -> float:
    """Bandwidth in MiB/s, message_rate per second, or latency in microseconds.

    Both ends wait for events: polling would only count its own spinning.
    """
    kind = "lat" if quantity == "latency" else "bw -N"
    command = f"ib_{operation}_{kind} -e -s {size} -n {count} --output={quantity}"
    figure = float(tools.perftest(pair, command).split()[-1])
    return figure * 1e6 if quantity == "message_rate" else figure


def print_counters(pair: Pair) -> None:
    for host in pair.hosts:
        print(host.device, {name: n for name, n in host.counters().items() if n})


def start_traffic(pair: Pair, options: str) -> Process:
    return tools.start_traffic(pair, f"{options} --timeout 14 --json")


def traffic_bandwidth(process: Process) -> float:
    """In MiB/s."""
    result = json.loads(process.finish().splitlines()[-1])
    return float(result["bytes"] / result["seconds"] / MIB)


def traffic(pair: Pair, operation: str, size: int, count: int, options: str = "") -> float:
    """Bandwidth in MiB/s, with as many messages in flight as perftest keeps."""
    options = f"--op {operation} --size {size} --count {count} --round {count} {options}"
    return traffic_bandwidth(start_traffic(pair, f"--depth {min(count, 128)} {options}"))


def start_tcp(pair: Pair, test: str, size: int, seconds: int) -> Process:
    if not pair.server.listens(tools.QPERF_PORT):
        tools.start_qperf_server(pair.server)
    return pair.client.start(f"qperf {pair.server.ipv4} -uu -e 9 -m {size} -t {seconds} {test}")


def tcp_figure(process: Process) -> float:
    """Bandwidth in MiB/s, or latency in microseconds."""
    ((value, unit),) = re.findall(r"=\s+([\d.]+) (bytes/sec|ns)", process.finish())
    return float(value) / (1000 if unit == "ns" else MIB)
