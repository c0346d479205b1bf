// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// How much memory and CPU time the kernel is using.
#pragma once

namespace verbs {

// Everything that the kernel has allocated, less the rings, which are mapped into this process.
double kernel_bytes();
// The same with the rings, which is much quicker to read.
double kernel_and_ring_bytes();
// The share of the CPUs that is not idle while this process sleeps.
double busy_share(unsigned seconds = 20);

} // namespace verbs
