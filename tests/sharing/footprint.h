// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The cache lines of its own memory that the engine touches during some work.
#pragma once

#include <map>
#include <set>

#include "support/world.h"

namespace native {

struct Footprint {
    std::set<u64> touched;
    std::set<u64> written;

    // How many lines one writes and the other touches.
    u32 conflicts_with(const Footprint& other) const;
};

// Create it before the engine allocates anything.
class Watch : Pinned {
public:
    explicit Watch(World& world);

    Footprint footprint_of(u32 cpu, const std::function<void()>& work);
    void note(const volatile void* address, bool write);

private:
    std::map<u64, u64> allocation_ends_;
    Footprint footprint_;
};

} // namespace native
