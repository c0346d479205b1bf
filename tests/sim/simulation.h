// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// One seed: several hosts, their channels, and rounds of storm and calm.
#pragma once

#include "sim/stage.h"

namespace native::sim {

// Aborts if a promise is broken.
void simulate(u64 seed, Totals& totals, bool verbose);

} // namespace native::sim
