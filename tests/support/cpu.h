// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a CPU is doing, as far as the contracts of abi/host.h care. Each thread is one CPU.
#pragma once

#include "packet.h"

namespace native {

enum class Context { sleeps, atomic, any };

struct Cpu {
    // Threads beyond these share a number, as a task does that moves between CPUs.
    static constexpr u32 count = 3;

    explicit Cpu(u32 serial) : number(serial % count) {}

    u32 number;
    Context context = Context::sleeps;
    std::vector<rxe_lock_class> locks;
    bool in_simd = false;
    bool interrupting = false; // it stands for a second CPU, on the first one's thread
    u32 page_holds = 0;
    rxe_lane* payer = nullptr; // of atomic allocations

    // The open burst. Frames past `added` keep their room for the next one.
    const rxe_lane* burst_owner = nullptr;
    std::vector<std::pair<u32, u32>> runs; // a frame that still holds several packets, and how many
    rxe_route route = RXE_ROUTE_NONE;
    u32 max_packet = 0;
    u32 room = 0;
    u32 added = 0;
    std::vector<Frame> frames;
    Bytes scratch;

    bool holds_nothing() const
    {
        return locks.empty() && !in_simd && page_holds == 0 && burst_owner == nullptr && payer == nullptr;
    }
};

Cpu& this_cpu();

// Enters a context for a call into the engine, which must return with nothing held.
class InContext : Pinned {
public:
    explicit InContext(Context context) : saved_(this_cpu().context) { this_cpu().context = context; }
    ~InContext()
    {
        require(this_cpu().holds_nothing(), "a call returns with no lock, burst, hold or SIMD section");
        this_cpu().context = saved_;
    }

private:
    Context saved_;
};

} // namespace native
