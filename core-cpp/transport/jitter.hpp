// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// QPs that met a full queue together would try again together, and the same ones would fail each time.
#pragma once

#include "base/types.hpp"

namespace rxe {

// Something to add to a wait: up to half of `interval`. The clock's low bits are random enough for that.
constexpr Time jitter(Time now, Time interval)
{
    constexpr u64 golden_ratio = 0x9e3779b97f4a7c15;
    return interval * (now * golden_ratio >> 56) / 512;
}

} // namespace rxe
