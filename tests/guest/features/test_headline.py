# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Windows, address handles, FLUSH and the AH_EX ioctl. These pass with either provider."""

import re
from pathlib import Path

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


def test_parameter_turns_the_core_method_off(lab):
    parameter = Path("/sys/module/rdma_rxe/parameters/ah_ex_core_method")
    parameter.write_text("N")
    try:
        ends = lab.single()
    finally:
        parameter.write_text("Y")
    run_gtest(ends, "feature_tests", "CoreMethodOff.*")


@pytest.mark.peer
@pytest.mark.parametrize("requester", ["here", "peer"])
@pytest.mark.parametrize("feature", ["uc", "ud", "window", "flush"])
def test_with_the_peer(guests, feature, requester, family):
    pair = guests if requester == "here" else guests.reversed()
    command = f"{program('feature_interop')} {feature} rxe0 {family}"
    pair.converse(command, f"{command} {pair.server.ipv4}", INTEROP_PORT)
