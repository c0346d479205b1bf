// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Ethernet's CRC-32 at the best speed that the CPU offers.
#pragma once

#include "base/types.hpp"

namespace rxe {

using CrcHead = std::array<u8, 64>;

// What differs among the heads of a burst's messages is ORed into them on the way, which spares the CPU a
// wait for narrow stores: a field of two bytes at this place, and this many bytes at the end.
constexpr u32 crc_field_at = 28;
constexpr u32 crc_overlap = 12;

// The remainder, from 0 and not inverted, of `head` and `body`, which begins `crc_overlap` bytes before the
// head ends. body.size() is a multiple of 4.
u32 crc32(rxe_simd level, const CrcHead& head, u16 field, ConstBytes body);

} // namespace rxe
