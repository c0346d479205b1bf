# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What every RDMA client of the kernel goes through, and what it must provide for that."""

import abc
import contextlib
import itertools
import json
import re
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from lab import storage
from lab.host import DEVICES, Host, Pair
from lab.process import Process, wait_until

MIB = 1 << 20

# No two loads write the same data, so what an earlier one left cannot hide a lost write.
_seeds = itertools.count(1)


class Client(abc.ABC):
    """One protocol: its server on one device, its client on the other, and a load that checks its data."""

    modules: str
    # Whether the protocol hides a lost connection from its user. If not, the load may fail.
    hides_resets = True

    def __init__(self, pair: Pair, folder: Path) -> None:
        self.pair = pair
        self.folder = folder  # in memory

    @contextlib.contextmanager
    def served(self) -> Iterator[None]:
        yield

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        """Leaving this must work while a load still runs."""
        yield

    @abc.abstractmethod
    def check_command(self, size: int, seed: int) -> str:
        """A command that moves size bytes each way, and succeeds if they were intact."""

    @abc.abstractmethod
    def load_command(self, seed: int) -> str:
        """A command that moves data both ways in silence, until it meets an error or "wrong data"."""

    @abc.abstractmethod
    def reset(self) -> None:
        """Break the connection, and leave the client able to make another."""


class Storage(Client):
    """A client that offers a disk or a file."""

    path: Path

    @contextlib.contextmanager
    def mounted(self, arguments: str) -> Iterator[None]:
        """Mount a file system on the client, and make a file in it the path that is checked."""
        mount = self.folder / "mount"
        mount.mkdir(exist_ok=True)
        self.pair.client.run(f"mount {arguments} {mount}")
        self.path = mount / "file"
        try:
            yield
        finally:
            self.pair.client.run(f"umount --lazy {mount}")

    def check_command(self, size: int, seed: int) -> str:
        return f"{storage.FIO} --thread --iodepth=16 --size={size} --randseed={seed} --filename={self.path}"

    def load_command(self, seed: int) -> str:
        return f"{script('disk_load.py')} {self.path} --seed {seed}"


class Sockets(Client):
    """A client that offers sockets, with one program that plays both ends."""

    program: str

    def check_command(self, size: int, seed: int) -> str:
        return f"{self.load_command(seed)} --size {size}"

    def load_command(self, seed: int) -> str:
        return f"{script(self.program)} {self.pair.client.ipv4} {self.pair.server.ipv4} --seed {seed}"


def script(name: str) -> str:
    """One of this folder's programs, as the start of a command."""
    return f"python3 -S {shlex.quote(str(Path(__file__).with_name(name)))}"


def wait_for_path(pattern: str) -> Path:
    def matches() -> list[Path]:
        return list(Path("/").glob(pattern.lstrip("/")))

    wait_until(matches, pattern)
    return matches()[0]


def wire_bytes(host: Host) -> int:
    """What the host's end of the veth pair has received."""
    with host.entered():
        table = Path("/proc/thread-self/net/dev").read_text()
    return int(re.search(rf"\b{host.interface}: *(\d+)", table)[1])


def dropped_packets(host: Host) -> int:
    (qdisc,) = host.qdiscs(host.interface)
    return qdisc["drops"]


def connections(host: Host) -> set[int]:
    """The numbers of the device's connected QPs."""
    qps = json.loads(host.run(f"rdma -j resource show qp link {host.device}"))
    return {qp["lqpn"] for qp in qps if qp["type"] == "RC" and qp["state"] == "RTS"}


def check_data(client: Client, size: int = 2 * MIB) -> None:
    """Move and check size bytes each way. Both devices, and both ends of the veth pair, must see them."""

    def received() -> list[int]:
        hosts = client.pair.hosts
        return [*(host.counters()["rcvd_bytes"] for host in hosts), *map(wire_bytes, hosts)]

    before = received()
    client.pair.client.run(client.check_command(size, next(_seeds)))
    growth = [now - then for now, then in zip(received(), before, strict=True)]
    assert min(growth) > size, growth


def wait_for_checked_data(client: Client, load: Process) -> None:
    goal = wire_bytes(client.pair.client) + 2 * MIB
    load.wait_for(lambda: wire_bytes(client.pair.client) > goal, "it read data back")


def start_load(client: Client) -> Process:
    load = client.pair.client.start(client.load_command(next(_seeds)))
    wait_for_checked_data(client, load)
    assert load.output == ""
    return load


def stop_load(load: Process) -> None:
    load.stop()
    assert "wrong data" not in load.output


@pytest.mark.client
class Scenarios:
    """A client's file derives its test class from this one."""

    protocol: type[Client]

    @pytest.fixture
    def network(self, wired):
        return wired

    @pytest.fixture
    def client(self, network):
        # The RDMA core can miss an ARP reply that comes at once, and then waits for its whole timeout.
        network.client.run(f"ping -c 1 -I {network.client.ipv4} {network.server.ipv4}")
        network.client.run(f"modprobe -a {self.protocol.modules}")
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            yield self.protocol(network, Path(folder))

    def test_data_arrives_intact(self, client):
        with client.served(), client.connected():
            check_data(client, 8 * MIB)

    def test_data_arrives_intact_at_one_percent_loss(self, client):
        pair = client.pair
        pair.send_single_packets()
        with client.served(), client.connected():
            pair.set_qdisc("netem loss 1% limit 100000")
            check_data(client)
            assert all(dropped_packets(host) > 0 for host in pair.hosts)
            # A lost farewell of the connection manager would only cost its timeout.
            pair.set_qdisc("netem limit 100000")

    def test_the_connection_is_reset_under_load(self, client):
        with client.served(), client.connected():
            load = start_load(client)
            old = connections(client.pair.client)
            assert old
            client.reset()
            wait_until(lambda: not old & connections(client.pair.client), "the old connection to go")
            if client.hides_resets:
                wait_for_checked_data(client, load)
                assert load.output == ""
            stop_load(load)
            check_data(client)

    def test_each_link_is_deleted_under_load(self, client, lab):
        for host in client.pair.hosts:
            with client.served():
                with client.connected():
                    load = start_load(client)
                    assert connections(host)
                    host.run(f"rdma link del {host.device}")
                    assert not (DEVICES / host.device).exists()
                    lab.add_link(host)
                stop_load(load)
        with client.served(), client.connected():
            check_data(client)
