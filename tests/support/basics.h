// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Names that every native test uses, and the way in which a broken promise ends a run.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "abi/engine.h"
#include "abi/host.h"

namespace native {

using u8 = __u8;
using u16 = __u16;
using u32 = __u32;
using u64 = __u64;
using Bytes = std::vector<u8>;

constexpr u64 us = 1000;
constexpr u64 ms = 1000 * us;
constexpr u64 second = 1000 * ms;
constexpr u64 never = ~u64{0};

constexpr u32 kib = 1024;
constexpr u32 mib = 1024 * kib;

// Prints the promise that was broken and aborts, which every kind of runner reports.
[[noreturn]] void fail(const std::string& promise);

inline void require(bool kept, const char* promise)
{
    if (!kept)
        fail(promise);
}

// Thrown by a wrapper when the engine refuses what it was asked.
struct Refused {
    int error;
};

inline void check(int error)
{
    if (error != 0)
        throw Refused{error};
}

// The negative errno with which `action` was refused, or 0.
template <typename Action>
int error_of(const Action& action)
{
    try {
        action();
        return 0;
    } catch (const Refused& refused) {
        return refused.error;
    }
}

// The engine holds pointers to the host's objects, so they never move.
struct Pinned {
    Pinned() = default;
    Pinned(const Pinned&) = delete;
    Pinned& operator=(const Pinned&) = delete;
};

// Bytes that differ from place to place and from seed to seed.
Bytes pattern(u64 size, u64 seed = 1);
Bytes part(const Bytes& bytes, u64 offset, u64 size);
Bytes bytes_of(u64 word);

} // namespace native
