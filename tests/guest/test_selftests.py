# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The kernel's own rxe selftests, unchanged, from Debian's linux-source package."""

import os
from pathlib import Path

import pytest

from lab.network import KERNEL

FOLDER = Path(os.environ.get("RXE_SELFTESTS", "/usr/src/selftests"), "rdma")
SCRIPTS = [
    "rxe_ipv6",
    "rxe_netns_names",
    "rxe_rping_between_netns",
    "rxe_sent_rcvd_bytes",
    "rxe_socket_with_netns",
    "rxe_test_NETDEV_UNREGISTER",
]

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(KERNEL < (7, 3), reason="they need the RDMA core of Linux 7.3"),
]


def test_every_selftest_is_listed():
    assert sorted(script.stem for script in FOLDER.glob("rxe_*.sh")) == SCRIPTS


@pytest.mark.parametrize("name", SCRIPTS)
def test_selftest(lab, name):
    lab.root.run("modprobe tun")  # without udev, /dev/net/tun exists only while it is loaded
    try:
        # A script that skips exits with 4.
        assert "not ok" not in lab.root.run(f"bash {FOLDER}/{name}.sh", 600)
    finally:
        lab.root.run("modprobe rdma_rxe")
