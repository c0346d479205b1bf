// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Flows that always have more to send, on a path that is drawn at random and changes under them.
#pragma once

#include "sim/stage.h"

namespace native::sim {

void simulate_path(Stage& stage);

} // namespace native::sim
