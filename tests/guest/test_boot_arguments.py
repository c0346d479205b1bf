# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Kernels that were booted with unusual arguments."""

import pytest

from lab import tools


@pytest.mark.boot("ipv6.disable=1")
def test_ipv4_works_on_a_kernel_without_ipv6(pair):
    tools.traffic(pair, "--op all")
    tools.rping(pair)


@pytest.mark.boot("swiotlb=force")
def test_gibibyte_region_needs_no_bounce_buffers(lab, kernel_log):
    # Each end registers 1,024 slots of 1 MiB.
    tools.traffic(lab.single(), "--op write --size 1M --depth 1024 --count 4")
    assert kernel_log.take("swiotlb") == []
