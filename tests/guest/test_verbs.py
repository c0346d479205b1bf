# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The GoogleTest cases of verbs/, on one device and between two namespaces."""

import re
from pathlib import Path

import pytest

from lab.tools import run_gtest

SOURCES = "".join(file.read_text() for file in Path(__file__).parent.glob("verbs/*_test.cpp"))
SUITES = sorted(set(re.findall(r"^TEST_[FP]\((\w+),", SOURCES, re.MULTILINE)))


@pytest.mark.parametrize("suite", SUITES)
def test_verbs(ends, suite):
    run_gtest(ends, "verbs_tests", f"{suite}.*")


@pytest.mark.parametrize("suite", ["Reliable", "Datagram"])
def test_verbs_over_ipv6(ends, suite):
    run_gtest(ends, "verbs_tests", f"{suite}.*", "ipv6")
