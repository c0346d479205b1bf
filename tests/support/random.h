// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Seeded chance. The standard distributions differ between libraries, and a seed must replay anywhere.
#pragma once

#include <initializer_list>

#include "basics.h"

namespace native {

class Random {
public:
    explicit Random(u64 seed) : state_(scramble(seed)) {}

    // SplitMix64's output function.
    static constexpr u64 scramble(u64 value)
    {
        value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
        value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
        return value ^ (value >> 31);
    }

    u64 next() { return scramble(state_ += 0x9e3779b97f4a7c15); }
    u32 below(u64 bound) { return static_cast<u32>(next() % bound); }
    u32 between(u32 low, u32 high) { return low + below(u64{high} - low + 1); }
    bool one_in(u32 count) { return below(count) == 0; }
    bool chance(double probability)
    {
        return probability > 0 && static_cast<double>(next() >> 11) * 0x1p-53 < probability;
    }

    template <typename T>
    T pick(std::initializer_list<T> choices)
    {
        return choices.begin()[below(choices.size())];
    }

private:
    u64 state_;
};

} // namespace native
