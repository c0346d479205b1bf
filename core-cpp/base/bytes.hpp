// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Unaligned loads and stores, in the host's byte order and the network's.
#pragma once

#include "base/types.hpp"

namespace rxe {

static_assert(std::endian::native == std::endian::little, "only little-endian hosts are supported");

template <typename T>
T load(const void* from)
{
    T value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
}

template <typename T>
void store(void* to, T value)
{
    __builtin_memcpy(to, &value, sizeof value);
}

template <typename T>
T swap_bytes(T value)
{
    if constexpr (sizeof value == 2)
        return __builtin_bswap16(value);
    else if constexpr (sizeof value == 4)
        return __builtin_bswap32(value);
    else
        return __builtin_bswap64(value);
}

template <typename T>
T load_be(const u8* from)
{
    return swap_bytes(load<T>(from));
}

template <typename T>
void store_be(u8* to, std::type_identity_t<T> value)
{
    store(to, swap_bytes(value));
}

template <typename T>
ConstBytes bytes_of(const T& value)
{
    return {reinterpret_cast<const u8*>(&value), sizeof value};
}

} // namespace rxe
