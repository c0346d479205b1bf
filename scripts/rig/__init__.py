# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The test rig: Debian roots, kernels and QEMU guests, with nothing loaded on the host."""
