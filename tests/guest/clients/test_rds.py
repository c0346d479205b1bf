# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Reliable Datagram Sockets: messages, and RDMA to regions that they announce."""

import contextlib
import ctypes
import errno

import pytest
import rds_load
from scenarios import Scenarios, Sockets

from lab.host import DEVICES, Host
from lab.process import PATIENCE, wait_until

NO_REGION = bytes(8)


class Rds(Sockets):
    modules = "rds_rdma"
    program = "rds_load.py"
    hides_resets = False  # messages are sent again, but RDMA operations fail

    @contextlib.contextmanager
    def ends(self):
        near, far = (rds_load.End(host.ipv4) for host in self.pair.hosts)
        with near.socket, far.socket:
            yield near, far

    @contextlib.contextmanager
    def served(self):
        """Have RDS make its record of each direction now, by a message that it then refuses.

        If it makes one while it accepts a connection, lockdep objects to the order of its locks.
        """
        with self.ends() as (near, far):
            for sender, receiver in ((near, far), (far, near)):
                with pytest.raises(OSError) as refusal:
                    sender.send(receiver, b"", (rds_load.SOL_RDS, rds_load.CMSG_RDMA_DEST, NO_REGION))
                assert refusal.value.errno == errno.EINVAL
        yield

    def reset(self):
        """All sockets between two addresses share a connection, which a write with no region ends."""
        with self.ends() as (near, far):
            data = ctypes.create_string_buffer(8)
            near.start_rdma(far, NO_REGION, data, rds_load.READWRITE | rds_load.NOTIFY_ME)
            near.socket.settimeout(PATIENCE)
            assert near.rdma_status() != 0


class TestRds(Scenarios):
    protocol = Rds

    @pytest.fixture(autouse=True)
    def unloaded_afterwards(self):
        """RDS would reconnect over later tests' links. Linux 7.3 cannot unload it while it is connected."""
        yield
        wait_until(lambda: not any(DEVICES.iterdir()), "the devices to go")
        Host([]).run("rmmod rds_rdma")
