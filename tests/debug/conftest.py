# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Fixtures of the debug kernel's scenarios."""

import pytest
from lab.network import Lab


@pytest.fixture
def lab():
    with Lab() as made:
        yield made
