# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The networks that the guest suites start from."""

from pathlib import Path

import pytest

from lab.kernel_log import KernelLog
from lab.network import Lab


def pytest_collection_modifyitems(config, items):
    booted_with = Path("/proc/cmdline").read_text()
    unfit = [
        item for item in items if any(mark.args[0] not in booted_with for mark in item.iter_markers("boot"))
    ]
    config.hook.pytest_deselected(items=unfit)
    items[:] = [item for item in items if item not in unfit]


@pytest.fixture
def lab():
    with Lab() as owner:
        yield owner


@pytest.fixture
def pair(lab):
    """Two fresh namespaces joined by veth, with a device in each."""
    return lab.pair()


@pytest.fixture
def guests(lab):
    """This guest as the client, and the peer as the server."""
    return lab.guests()


@pytest.fixture(scope="module")
def shared_lab():
    with Lab() as owner:
        yield owner


@pytest.fixture(scope="module")
def two_namespaces(shared_lab):
    """Like pair, but made once for a module whose tests leave it as it is."""
    return shared_lab.pair()


@pytest.fixture(scope="module")
def one_device(shared_lab):
    return shared_lab.single()


@pytest.fixture(params=["one_device", "two_namespaces"])
def ends(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["ipv4", "ipv6"])
def family(request):
    return request.param


@pytest.fixture
def kernel_log():
    with KernelLog() as log:
        yield log
