// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A fuzzer's bytes as a stream of choices. Once they run out, every choice is the first.
#pragma once

#include <span>

#include "support/basics.h"

namespace native::fuzz {

class Input {
public:
    Input(const u8* data, size_t size) : rest_(data, size) {}

    bool empty() const { return rest_.empty(); }

    u8 byte()
    {
        if (rest_.empty())
            return 0;
        const u8 first = rest_.front();
        rest_ = rest_.subspan(1);
        return first;
    }

    u64 bytes(u32 count)
    {
        u64 value = 0;
        for (u32 i = 0; i < count; i++)
            value |= u64{byte()} << 8 * i;
        return value;
    }

    u32 word() { return static_cast<u32>(bytes(4)); }
    u32 below(u64 bound) { return static_cast<u32>(bytes(bound > 256 ? 2 : 1) % bound); }
    bool flag() { return (byte() & 1) != 0; }
    bool rarely() { return byte() >= 240; }

    // Mostly the right value, often a near miss, and sometimes anything.
    template <typename T>
    T around(T right)
    {
        const u8 choice = byte();
        if (choice < 176)
            return right;
        return static_cast<T>(choice < 244 ? right + static_cast<T>(static_cast<int8_t>(byte()))
                                           : bytes(sizeof(T)));
    }

    template <typename T>
    T pick(std::initializer_list<T> choices)
    {
        return choices.begin()[below(choices.size())];
    }

private:
    std::span<const u8> rest_;
};

} // namespace native::fuzz
