# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The network that the kernel's RDMA clients run on."""

import pytest

pytest.register_assert_rewrite("scenarios")


@pytest.fixture
def wired(lab):
    """Two devices in the first namespace, the only one in which most clients work."""
    with lab.first_namespace() as pair:
        # Without this rule, a client that binds no source address would use the server's device.
        rule = f"priority 0 iif lo to {pair.server.ipv4} table 1"
        lab.root.ip(f"rule add {rule}")
        yield pair
        lab.root.ip(f"rule del {rule}")
