# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Storage and polling programs, with both ends on one device."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lab import storage
from lab.host import Host, Pair
from lab.network import Lab
from lab.tools import program

from .report import Row, Target, row


@dataclass(frozen=True)
class Load:
    pattern: str
    kibibytes: int
    depth: int
    requests: int
    target: float  # against NVMe over TCP

    def __str__(self) -> str:
        return f"{self.kibibytes} KiB {self.pattern}, depth {self.depth}"

    def measure(self, host: Host, disk: str) -> float:
        """In operations a second."""
        report = host.run(
            f"fio --name=load --filename={disk} --rw={self.pattern} --bs={self.kibibytes}k"
            f" --iodepth={self.depth} --number_ios={self.requests} --direct=1 --ioengine=libaio"
            " --norandommap --output-format=json"
        )
        (job,) = json.loads(report)["jobs"]
        return float(job["read"]["iops"] + job["write"]["iops"])


# fio gives its time in whole milliseconds, so a run lasts for several hundred.
LOADS = (
    Load("randread", 4, 1, 6000, 1.0),
    Load("randread", 4, 32, 12000, 1.3),
    Load("randwrite", 4, 32, 12000, 1.3),
    Load("read", 128, 8, 3000, 1.8),
    Load("write", 128, 8, 3000, 1.8),
)


def in_first_namespace(lab: Lab) -> Pair:
    """The kernel's target and initiator work only there."""
    lab.cable(lab.root, lab.host(), ("near", "far"))
    lab.root.configure("near", 1)
    lab.add_link(lab.root)
    return Pair(lab.root, lab.root)


def nvme(lab: Lab) -> Iterator[Row]:
    pair = in_first_namespace(lab)
    pair.server.run("modprobe null_blk")
    figures = {}
    for transport in ("rdma", "tcp"):
        with storage.remote_disk(pair, "/dev/nullb0", transport) as disk:
            LOADS[0].measure(pair.client, disk)  # pages fio in
            figures[transport] = [load.measure(pair.client, disk) for load in LOADS]
    for load, ours, tcp in zip(LOADS, figures["rdma"], figures["tcp"], strict=True):
        yield row("nvme", str(load), "IO/s", ours, tcp, Target(load.target, "TCP"))


def polling(lab: Lab) -> Iterator[Row]:
    host = lab.single().client

    def microseconds(arguments: str) -> float:
        return float(json.loads(host.run(f"{program('polling')} {arguments}"))["nanoseconds"] / 1000)

    ours, tcp = microseconds(f"latency {host.device}"), microseconds("tcp")
    yield row("polling", "64 bytes, one way", "us", ours, tcp, Target(2 / 3, "TCP", at_most=True))
    copy = 1e6 / microseconds("memcpy")
    for operation in ("write", "read", "send"):
        ours = 1e6 / microseconds(f"{operation} {host.device}")
        yield row("polling", f"1 MiB {operation}", "MiB/s", ours, copy, Target(0.5, "memcpy"))


CASES: dict[str, Callable[[Lab], Iterator[Row]]] = {"nvme": nvme, "polling": polling}
