# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Leaves out the tests of the patched provider in a guest that has the stock one."""

from pathlib import Path

if not any(Path("/usr/lib").glob("*/librxe.so.1")):
    collect_ignore = ["test_provider.py"]
