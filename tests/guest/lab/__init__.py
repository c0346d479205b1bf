# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Hosts, networks and RDMA links inside a guest, for the test suites and the benchmarks."""
