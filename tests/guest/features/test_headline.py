# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Windows, address handles, FLUSH and the AH_EX ioctl. These pass with either provider."""

import re

import pytest

from lab.tools import program, run_gtest
from lab.tracing import TRACING, traced

INTEROP_PORT = 18600

SUITES = {
    "windows": "WindowAccess.*:WindowBind.*:Type1Window.*:Type2Window.*",
    "flush": "Flush.*:AtomicWrite.*",
    "unreliable": "Unreliable.*:SharedQueue.*",
    "handles": "AddressHandle.*:AhExMethod.*",
}


@pytest.mark.parametrize("suite", SUITES)
def test_feature(ends, suite):
    run_gtest(ends, "feature_tests", SUITES[suite])


def test_handles_over_ipv6(two_namespaces):
    run_gtest(two_namespaces, "feature_tests", SUITES["handles"], "ipv6")


@pytest.mark.parametrize("example", ["windows", "address_handles", "flush"])
def test_example(two_namespaces, example):
    client, server = two_namespaces.hosts
    client.run(f"{program(f'example_{example}')} {client.device} {server.device}")


def test_window_closes_in_mid_transfer(pair):
    pair.send_single_packets()
    pair.set_qdisc("tbf rate 1mbit burst 16k limit 64k")
    run_gtest(pair, "feature_tests", "SlowLinkWindow.*")


def test_flush_and_atomic_write_under_loss(pair):
    pair.send_single_packets()
    pair.impair("netem loss 10%")
    run_gtest(pair, "feature_tests", "Flush.RecordsAreWrittenFlushedAndCommittedInOrder")
    assert pair.client.counters()["retransmitted_pkts"] > 0


def test_lost_responses_are_replayed(pair):
    mute = "table inet mute { chain c { type filter hook prerouting priority 0; udp dport 4791 drop; }; }"
    pair.client.start("nft -f -", mute).finish()
    devices = f"RXE_NEAR={pair.client.device} RXE_FAR={pair.server.device}"
    case = pair.client.start(f"env {devices} {program('feature_tests')} --gtest_filter=MutedFlush.*")
    case.expect("executed")
    pair.client.run("nft delete table inet mute")
    case.finish()


@pytest.fixture(scope="module")
def device_dax(shared_lab):
    shared_lab.root.run("modprobe -a nd_e820 dax_pmem device_dax")
    shared_lab.root.run("ndctl create-namespace --force --reconfig namespace0.0 --mode devdax --map mem")


@pytest.fixture
def written_back():
    """A function that says how many bytes the kernel has written back to persistent memory."""
    (TRACING / "kprobe_events").write_text("p:flush/write_back arch_wb_cache_pmem size=$arg2:u64")
    with traced("flush") as trace:
        yield lambda: sum(map(int, re.findall(r"size=(\d+)", trace.read_text())))
    (TRACING / "kprobe_events").write_text("")


@pytest.mark.boot("memmap=")
@pytest.mark.usefixtures("device_dax")
@pytest.mark.parametrize(
    ("case", "size"), [("Range", 3 * 4096), ("WholeRegion", 8 << 20), ("VisibilityOnly", 0)]
)
def test_flush_writes_persistent_memory_back(two_namespaces, written_back, case, size):
    run_gtest(two_namespaces, "feature_tests", f"PersistentFlush.{case}")
    assert written_back() == size


@pytest.fixture
def dax_file(lab, tmp_path, monkeypatch):
    lab.root.run("modprobe -a nd_e820 nd_pmem")
    lab.root.run("ndctl create-namespace --force --reconfig namespace0.0 --mode fsdax --map mem")
    lab.root.run("mkfs.ext4 -q -F -b 4096 /dev/pmem0")
    lab.root.run(f"mount -o dax /dev/pmem0 {tmp_path}")
    lab.root.run(f"fallocate -l 8M {tmp_path}/log")
    monkeypatch.setenv("RXE_DAX_FILE", f"{tmp_path}/log")
    yield
    lab.root.run(f"umount {tmp_path}")


@pytest.mark.boot("memmap=")
@pytest.mark.usefixtures("dax_file")
def test_flush_writes_a_file_on_persistent_memory_back(two_namespaces, written_back):
    run_gtest(two_namespaces, "feature_tests", "PersistentFlush.Range:PersistentFlush.Ordinary*")
    assert written_back() == 3 * 4096


@pytest.mark.peer
@pytest.mark.parametrize("requester", ["here", "peer"])
@pytest.mark.parametrize("feature", ["uc", "ud", "window", "flush"])
def test_with_the_peer(guests, feature, requester, family):
    pair = guests if requester == "here" else guests.reversed()
    command = f"{program('feature_interop')} {feature} rxe0 {family}"
    pair.converse(command, f"{command} {pair.server.ipv4}", INTEROP_PORT)
