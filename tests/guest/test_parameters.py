# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Module parameters, and kernels that were booted with unusual arguments."""

import pytest
from scapy.layers.inet import UDP

from lab import packets, tools


def test_bursts_off_sends_single_packets_without_a_udp_checksum(lab):
    with lab.driver_parameters("bursts=0"):
        pair = lab.pair()
        for family in ("ipv4", "ipv6"):
            with packets.Tap(pair.server) as tap:
                tools.traffic(pair, "--op all --size 5001 --count 7", family)
                frames = tap.drain()
            assert len(frames) >= 25
            assert max(len(frame.original) for frame in frames) <= 1514
            assert {frame[UDP].chksum for frame in frames} == {0}
            assert all(packets.icrc_is_right(frame) for frame in frames)


@pytest.mark.boot("ipv6.disable=1")
def test_ipv4_works_on_a_kernel_without_ipv6(pair):
    tools.traffic(pair, "--op all")
    tools.rping(pair)


@pytest.mark.boot("swiotlb=force")
def test_gibibyte_region_needs_no_bounce_buffers(lab, kernel_log):
    # Each end registers 1,024 slots of 1 MiB.
    tools.traffic(lab.single(), "--op write --size 1M --depth 1024 --count 4")
    assert kernel_log.take("swiotlb") == []
