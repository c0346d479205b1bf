# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Allocations that fail, and a process that scribbles on its rings."""

import os
import socket
import struct
from pathlib import Path

import pytest
from lab.host import DEVICES, Pair
from lab.kernel_log import KernelLog
from lab.tools import program, traffic

DEBUGFS = Path("/sys/kernel/debug")
RDMA_NETLINK, NEW_LINK, REQUEST_WITH_ACK = 20, 5 << 10 | 3, 5
DEVICE_NAME, NETDEV_NAME, LINK_TYPE = 2, 51, 65


@pytest.fixture
def fault_injection():
    """Let /proc/thread-self/fail-nth reach every allocation, and without a trace for each."""
    settings = {
        "failslab": ("ignore-gfp-wait", "verbose"),
        "fail_page_alloc": ("ignore-gfp-wait", "ignore-gfp-highmem", "min-order", "verbose"),
    }
    for allocator, names in settings.items():
        for name in names:
            (DEBUGFS / allocator / name).write_text("0")
    # The checkers' own allocations are none of the driver's business.
    (DEBUGFS / "failslab/cache-filter").write_text("1")
    for cache in Path("/sys/kernel/slab").iterdir():
        if not cache.name.startswith(("kmemleak", "debug_objects")):
            (cache / "failslab").write_text("1")


def test_every_allocation_of_every_create_verb_fails_in_turn(lab, fault_injection):
    pair = lab.single()
    before = pair.client.resources()
    print(pair.client.run(f"{program('fail_allocations')} {pair.client.device}", 1200))
    assert pair.client.resources() == before
    traffic(pair, "--op all")


def add_link_failing(nth, device, interface):
    """Do what `rdma link add` does, with its nth allocation failed. Return whether the link was made."""
    body = b""
    for kind, text in ((DEVICE_NAME, device), (LINK_TYPE, "rxe"), (NETDEV_NAME, interface)):
        body += struct.pack("HH12s", 16, kind, text.encode())
    request = struct.pack("IHHII", 16 + len(body), NEW_LINK, REQUEST_WITH_ACK, 0, 0) + body
    with (
        socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, RDMA_NETLINK) as kernel,
        open("/proc/thread-self/fail-nth", "wb", buffering=0) as countdown,
    ):
        countdown.write(b"%d" % nth)
        try:
            kernel.send(request)
        except OSError:
            pass
        finally:
            os.write(countdown.fileno(), b"0")
    return (DEVICES / device).exists()


def test_the_allocations_of_a_new_link_fail_in_turn(lab, fault_injection):
    host = lab.root
    host.ip("link add starved type dummy")
    host.configure("starved", 1)
    host.device = "starved0"
    with KernelLog() as log:
        # Later ones are the RDMA core's thousands of sysfs files.
        for nth in range(1, 61):
            if add_link_failing(nth, host.device, host.interface):
                host.run(f"rdma link del {host.device}")
            assert not host.roce_sockets()
        refusals = log.take("cannot add starved0")
    assert len(refusals) >= 20
    assert all("out of memory" in line for line in refusals), refusals
    assert add_link_failing(0, host.device, host.interface)
    traffic(Pair(host, host), "--op all")
    host.ip("link del starved")


@pytest.mark.parametrize("layout", ["pair", "single"])
def test_a_thread_scribbles_on_its_rings(lab, layout):
    pair = getattr(lab, layout)()
    print(pair.client.run(f"{program('scribble')} {pair.client.device} {pair.server.device} 100", 1200))
