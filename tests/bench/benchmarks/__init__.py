# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The benchmarks that run in a guest. tests/bench/run starts them."""
