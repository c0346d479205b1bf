# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What a user or a peer can make the kernel spend: memory that is charged to them, and no log lines."""

import contextlib
import os
import random
import re
import socket
from pathlib import Path

import pytest
from pyverbs import enums
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPCap, QPInitAttr
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttr

from lab import tools
from lab.packets import ROCE_PORT
from lab.process import PATIENCE, wait_until

CGROUPS = Path("/sys/fs/cgroup")
MEBIBYTE = 1 << 20


@pytest.fixture
def context(two_namespaces):
    with Context(name=two_namespaces.client.device) as opened:
        yield opened


@pytest.fixture
def charged():
    """Move this process to a cgroup of its own, and give a way to read that group's kernel memory."""
    (CGROUPS / "cgroup.subtree_control").write_text("+memory")
    group = CGROUPS / "limits"
    group.mkdir()
    (group / "cgroup.procs").write_text(str(os.getpid()))
    yield lambda: int(re.search(r"^kernel (\d+)", (group / "memory.stat").read_text(), re.MULTILINE)[1])
    (CGROUPS / "cgroup.procs").write_text(str(os.getpid()))
    group.rmdir()


def mapped_ring_bytes():
    ranges = re.findall(r"^(\w+)-(\w+) .*/dev/infiniband/", Path("/proc/self/maps").read_text(), re.MULTILINE)
    return sum(int(end, 16) - int(start, 16) for start, end in ranges)


def large_queue(kind, context, pd, cq):
    if kind == "cq":
        return CQ(context, 100_000)
    if kind == "srq":
        return SRQ(pd, SrqInitAttr(SrqAttr(max_wr=100_000)))
    sizes = QPCap(max_send_wr=10_000, max_recv_wr=50_000)
    return QP(pd, QPInitAttr(qp_type=enums.IBV_QPT_RC, scq=cq, rcq=cq, cap=sizes))


@pytest.mark.parametrize("kind", ["cq", "srq", "qp"])
def test_rings_are_charged_to_the_callers_cgroup(context, charged, kind):
    pd, cq = PD(context), CQ(context, 1)
    before = mapped_ring_bytes()
    with contextlib.closing(large_queue(kind, context, pd, cq)):
        rings = mapped_ring_bytes() - before
        assert rings >= 8 * MEBIBYTE
        # The kernel adds up a group's statistics lazily.
        wait_until(lambda: charged() >= rings, "the rings to be charged")
    wait_until(lambda: charged() < MEBIBYTE, "the charge to be given back")


def pinned_bytes():
    """What the kernel holds against RLIMIT_MEMLOCK."""
    return 1024 * int(re.search(r"VmPin:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def test_pinned_pages_count_against_the_memlock_limit(context):
    before = pinned_bytes()
    with contextlib.closing(MR(PD(context), 4 * MEBIBYTE, enums.IBV_ACCESS_LOCAL_WRITE)):
        assert pinned_bytes() - before >= 4 * MEBIBYTE
    assert pinned_bytes() == before


def test_neither_a_user_nor_a_peer_can_write_to_the_kernel_log(two_namespaces, context, kernel_log):
    client, server = two_namespaces.hosts

    def drops():
        return sum(count for name, count in server.counters().items() if name.startswith("drop_"))

    tools.traffic(two_namespaces, "--count 1")  # so that no datagram is lost waiting for ARP
    kernel_log.take()
    goal, chance = drops() + 1000, random.Random(1)
    with client.entered(), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for _ in range(1000):
            sender.sendto(chance.randbytes(chance.randrange(200)), (server.ipv4, ROCE_PORT))
    wait_until(lambda: drops() >= goal, "every datagram to be a counted drop")
    context.query_port(1)
    tools.run_gtest(two_namespaces, "verbs_tests", "Ring.*:*Refusal.*")
    assert kernel_log.take() == []


def test_stuck_page_faults_hold_up_no_other_process(one_device):
    """The program fails unless the other process's fault is served, and then all of its own."""
    assert "seconds" in tools.figures(one_device, "waiting faults", 1100, 3 * PATIENCE)


@pytest.mark.parametrize("case", ["local", "local-uc"])
def test_packets_between_local_queue_pairs_are_bounded(one_device, case):
    assert tools.figures(one_device, f"waiting {case}", 400, 3 * PATIENCE)["bytes"] < 16 * MEBIBYTE
