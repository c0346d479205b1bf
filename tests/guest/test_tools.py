# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Debian's unmodified rdma-core and perftest, on one device and between two namespaces."""

import os
import re

import pytest

from lab import tools


def test_devinfo_describes_the_link(two_namespaces):
    host = two_namespaces.client
    text = host.run(f"ibv_devinfo -v -d {host.device}")
    fields = dict(re.findall(r"^\s*(\w+):\s+(\S+)", text, re.MULTILINE))
    expected = {
        "phys_port_cnt": "1",
        "state": "PORT_ACTIVE",
        "phys_state": "LINK_UP",
        "link_layer": "Ethernet",
        "max_mtu": "4096",
        "active_mtu": "1024",
        "max_msg_sz": "0x80000000",
        "atomic_cap": "ATOMIC_HCA",
    }
    assert {name: fields[name] for name in expected} == expected
    assert int(fields["node_guid"].replace(":", ""), 16) != 0
    assert {host.ipv4, host.ipv6} <= host.gids().keys()
    assert "RoCE v1" not in text
    if os.environ["RXE_PROVIDER"] == "stock":
        for needs_our_provider in ("\tXRC\n", "device memory", "cq moderation caps", "timestamp_mask:"):
            assert needs_our_provider not in text


def test_pingpong(ends, family):
    assert "invalid data" not in tools.pingpong(ends, "-s 9001", family)


@pytest.mark.parametrize("operation", ["write", "read", "send", "atomic"])
def test_perftest(ends, operation):
    assert "BW average" in tools.perftest(ends, f"ib_{operation}_bw -n 50")


@pytest.mark.parametrize(
    "options",
    [
        "--size 70001 --qps 5 --count 100",
        "--size 777 --mtu 256 --depth 200 --count 1000",
        "--size 3M --depth 7 --count 7",
        "--size 20001 --on-demand",
    ],
)
def test_mixed_traffic(ends, options):
    tools.traffic(ends, f"--op all {options}")


def test_rping(ends, family):
    tools.rping(ends, family)


def test_traffic_explains_a_bad_option(one_device):
    assert "is not a number from 0" in tools.start_traffic(one_device, "--size 3G").failure()
