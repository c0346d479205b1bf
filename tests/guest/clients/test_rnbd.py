# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The RDMA network block device, over its transport RTRS."""

import contextlib
from pathlib import Path

from scenarios import Scenarios, Storage, wait_for_path

from lab.process import wait_until

SESSION = Path("/sys/class/rtrs-client/rxe")
# RTRS marks a path as tried for the whole CPU, so a request that preempts another finds none, and fails.
# Threads of one real-time priority never preempt each other.
IN_TURN = "chrt --fifo 1"


class Rnbd(Storage):
    modules = "brd rnbd_client"
    hides_resets = False  # only a second path would

    @contextlib.contextmanager
    def served(self):
        # Each entry of the queue takes 128 KiB and a memory region, and the default is 512 of them.
        self.pair.server.run("modprobe rtrs_server sess_queue_depth=64")
        self.pair.server.run("modprobe rnbd_server")
        try:
            yield
        finally:
            self.pair.server.run("rmmod rnbd_server")

    @contextlib.contextmanager
    def connected(self):
        client, server = self.pair.hosts
        mapping = f"sessname={SESSION.name} path=ip:{client.ipv4},ip:{server.ipv4} device_path=/dev/ram0"
        Path("/sys/class/rnbd-client/ctl/map_device").write_text(mapping)
        disk = wait_for_path("/sys/block/rnbd*")
        self.path = Path("/dev", disk.name)
        try:
            yield
        finally:
            (disk / "rnbd/unmap_device").write_text("force")
            wait_until(lambda: not SESSION.exists(), "the session to end")

    def check_command(self, size, seed):
        return f"{IN_TURN} {super().check_command(size, seed)}"

    def load_command(self, seed):
        return f"{IN_TURN} {super().load_command(seed)}"

    def reset(self):
        (path,) = SESSION.glob("paths/*")
        (path / "reconnect").write_text("1")


class TestRnbd(Scenarios):
    protocol = Rnbd
