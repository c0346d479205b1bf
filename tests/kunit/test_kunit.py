# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Start the module's KUnit suites once the guest's two links are up, and report each case."""

import functools
import re
import subprocess
from pathlib import Path

import pytest

KUNIT = Path("/sys/kernel/debug/kunit")


def declared_cases():
    """From the sources, so that a suite that was left out of the module fails."""
    for source in sorted(Path(__file__).parent.glob("*_test.c")):
        text = source.read_text()
        suite = re.search(r'\.name = "(rxe_\w+)"', text)[1]
        yield from ((suite, case) for case in re.findall(r"KUNIT_CASE\w*\((\w+)", text))


@functools.cache
def run_suite(suite):
    # The packet suite's tap must see packets as a wire would carry them.
    subprocess.run(["ip", "link", "set", "veth0", "gso_max_segs", "1"], check=True)
    (KUNIT / suite / "run").write_text("1")
    return (KUNIT / suite / "results").read_text()


@pytest.mark.parametrize(("suite", "case"), list(declared_cases()))
def test_kunit(suite, case):
    results = run_suite(suite)
    if not re.search(rf"^    ok \d+ {case}$", results, re.MULTILINE):
        pytest.fail(results, pytrace=False)
