# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Messages of the greatest length. The guest needs 5 GiB of memory."""

import time

import pytest

from lab import memory, tools

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("operation", ["read", "write", "send"])
def test_two_gibibyte_message_completes_with_bounded_queues(lab, operation):
    pair = lab.pair(mtu=9000)
    transfer = tools.start_traffic(pair, f"--op {operation} --size 2G --depth 1 --count 1")
    transfer.expect("connected")
    before = most = memory.kernel_kibibytes()
    deadline = time.monotonic() + 1200
    while transfer.running and time.monotonic() < deadline:
        held = memory.kernel_kibibytes()
        # Afterwards the program frees its buffers, whose pages look like the kernel's on their way.
        if max(host.counters()["rcvd_bytes"] for host in pair.hosts) < 1 << 31:
            most = max(most, held)
        time.sleep(1)
    assert "data verified" in transfer.finish()
    assert most - before < 64 * 1024
