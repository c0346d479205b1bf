// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Ethernet's CRC-32 at the best speed that the CPU offers.
#pragma once

#include "base/types.hpp"

namespace rxe {

using CrcHead = std::array<u8, 64>;

// The remainder of `head` followed by `rest`, from 0 and not inverted. rest.size() is a multiple of 4.
u32 crc32(rxe_simd level, const CrcHead& head, ConstBytes rest);

} // namespace rxe
