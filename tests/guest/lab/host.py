# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A host: somewhere to run commands, with one RDMA link that the tests care about."""

import contextlib
import ipaddress
import json
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .process import PATIENCE, CommandFailed, Process, wait_until

DEVICES = Path("/sys/class/infiniband")
PROGRAMS = Path(os.environ.get("RXE_BIN", "."))


@dataclass
class Host:
    prefix: list[str]  # what runs a command there, if it is another guest
    processes: list[Process] = field(default_factory=list, repr=False)
    namespace: str = ""
    interface: str = ""
    device: str = ""
    ipv4: str = ""
    ipv6: str = ""

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets and processes that are made meanwhile belong to the host's namespace."""
        if not self.namespace:
            yield
            return
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.namespace}") as away:
            os.setns(away)
            try:
                yield
            finally:
                os.setns(home)

    @property
    def own_mounts(self) -> str:
        """Starts a command that needs the namespace's own /sys, or mounts that go when it ends."""
        return f"ip netns exec {self.namespace}"

    def start(self, command: str, text: str = "") -> Process:
        """Start a command with text as its input. Words split as in a shell, but none runs."""
        with self.entered():
            process = Process([*self.prefix, *shlex.split(command)], text)
        self.processes.append(process)
        return process

    def run(self, command: str, seconds: float = PATIENCE) -> str:
        return self.start(command).finish(seconds)

    def ip(self, *commands: str) -> None:
        self.start("ip -batch -", "\n".join(commands) + "\n").finish()

    def address(self, family: str) -> str:
        return self.ipv6 if family == "ipv6" else self.ipv4

    def configure(self, interface: str, number: int, subnet: int = 0) -> None:
        """Bring interface up with the addresses that end in number, and make them the host's."""
        self.interface = interface
        self.ipv4 = f"10.0.{subnet}.{number}"
        self.ipv6 = f"2001:db8:{subnet + 1}::{number}"
        commands = [f"address add {self.ipv4}/24 dev {interface}"]
        if Path("/proc/sys/net/ipv6").exists():
            commands.append(f"address add {self.ipv6}/64 dev {interface} nodad")
        self.ip(*commands, f"link set {interface} up")

    def qdiscs(self, interface: str) -> list[dict[str, Any]]:
        """With their statistics; the root's comes first."""
        shown: list[dict[str, Any]] = json.loads(self.run(f"tc -j -s qdisc show dev {interface}"))
        return shown

    def gids(self) -> dict[str, int]:
        """The index of each address in the device's GID table."""
        files = " ".join(f"{DEVICES}/{self.device}/ports/1/gids/{index}" for index in range(16))
        gids = map(ipaddress.IPv6Address, self.run(f"cat {files}").split())
        return {str(gid.ipv4_mapped or gid): index for index, gid in enumerate(gids) if int(gid)}

    def gid_index(self, family: str = "ipv4") -> int:
        return self.gids()[self.address(family)]

    def wait_for_gid(self, address: str) -> None:
        wait_until(lambda: address in self.gids(), f"{address} among the GIDs of {self.device}")

    def counters(self) -> dict[str, int]:
        (link,) = json.loads(self.run(f"rdma -j statistic show link {self.device}/1"))
        return {name: value for name, value in link.items() if name not in ("ifname", "port")}

    def resources(self) -> dict[str, int]:
        """How many objects of each kind the device has."""
        (device,) = json.loads(self.run(f"rdma -j resource show {self.device}"))
        return {kind: count for kind, count in device.items() if not kind.startswith("if")}

    def listens(self, port: int) -> bool:
        return bool(self.run(f"ss -Hltn sport = :{port}"))

    def roce_sockets(self) -> list[str]:
        """The local addresses of the UDP sockets on RoCE's port."""
        return sorted(line.split()[3] for line in self.run("ss -Hlun sport = :4791").splitlines())

    def cm_listens(self) -> bool:
        return "LISTEN" in self.run(f"rdma resource show cm_id link {self.device}")

    def serve(self, command: str, port: int | None) -> Process:
        """Start a server, and wait until it listens on a TCP port or, with None, on rdma_cm."""
        server = self.start(command)
        server.wait_for(lambda: self.listens(port) if port else self.cm_listens(), "it listened")
        return server

    def set_qdisc(self, qdisc: str) -> None:
        self.run(f"tc qdisc replace dev {self.interface} root {qdisc}")

    def nft(self, rules: str) -> None:
        self.start("nft -f -", rules).finish()

    def imitate_a_nic(self, interface: str) -> None:
        """Give a veth what real hosts have: segmentation, GRO, a queue for each CPU, and fq_codel."""
        script = f"""
            ethtool -K {interface} tso off tx-udp-segmentation off tx-gso-list off gro on
            tc qdisc add dev {interface} root fq_codel
            echo 1 >/sys/class/net/{interface}/queues/tx-0/xps_cpus
            [ ! -e /sys/devices/system/cpu/cpu1 ] || echo 2 >/sys/class/net/{interface}/queues/tx-1/xps_cpus
            """
        self.run(f"{self.own_mounts if self.namespace else ''} sh -ec {shlex.quote(script)}")

    def send_single_packets(self) -> None:
        """Make every packet cross the interface and its qdisc on its own, as on a plain wire."""
        self.ip(f"link set {self.interface} gso_max_segs 1")
        self.stop_offloads()

    def stop_offloads(self) -> None:
        """Have the kernel cut bursts into packets before the interface sees them."""
        offloads = "tso off gso off gro off tx-udp-segmentation off tx-gso-list off"
        self.run(f"ethtool -K {self.interface} {offloads}")


@dataclass
class Pair:
    """Two hosts that can reach each other. They may be one and the same."""

    client: Host
    server: Host

    @property
    def hosts(self) -> list[Host]:
        return [self.client] if self.client is self.server else [self.client, self.server]

    def add_vlans(self) -> None:
        """Move both hosts' addresses to a VLAN on eth0."""
        for number, host in enumerate(self.hosts, 1):
            host.ip("link add vlan7 link eth0 type vlan id 7")
            host.configure("vlan7", number, subnet=7)

    def reversed(self) -> "Pair":
        return Pair(self.server, self.client)

    def impair(self, qdisc: str) -> None:
        # Neighbours are resolved first: the RDMA core gives ARP only one second.
        self.client.run(f"ping -c 1 {self.server.ipv4}")
        self.client.run(f"ping -c 1 {self.server.ipv6}")
        self.set_qdisc(qdisc)

    def set_qdisc(self, qdisc: str) -> None:
        for host in self.hosts:
            host.set_qdisc(qdisc)

    def send_single_packets(self) -> None:
        for host in self.hosts:
            host.send_single_packets()

    def converse(self, server: str, client: str, port: int | None, seconds: float = PATIENCE) -> str:
        """Run a server and its client to success, and return the client's output."""
        serving = self.server.serve(server, port)
        try:
            output = self.client.run(client, seconds)
            serving.finish(seconds)
        except (CommandFailed, TimeoutError) as error:
            error.add_note(f"The server said:\n{serving.output}")
            raise
        finally:
            serving.stop()
        return output
