// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Which changes of state and attributes a QP accepts (IBA 10.3.1 and 11.2.5.2).
#pragma once

#include "base/types.hpp"

namespace rxe {

// The values that `mask` selects, whatever the QP.
Errno check_attribute_values(const rxe_qp_attributes& attributes, u32 mask);

// `mask` holds every attribute that the transition needs, and none that it forbids.
bool is_valid_transition(u32 type, rxe_qp_state from, rxe_qp_state to, u32 mask);

} // namespace rxe
