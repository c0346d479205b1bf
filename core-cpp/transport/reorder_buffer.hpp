// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Copies of the packets that came early, until those before them have come.
//
// It is bounded in bytes, for itself, for its user and for its device, and in the number of gaps. A packet
// that does not fit is as good as lost.
#pragma once

#include "base/fifo.hpp"
#include "base/simd.hpp"
#include "base/sync.hpp"
#include "wire/packet.hpp"
#include "wire/sack.hpp"

namespace rxe {

// What the reorder buffers of a connection are charged to.
struct ReorderBudget {
    Quota& device;
    rxe_account& account;
};

class ReorderBuffer : Immovable {
public:
    enum class Outcome : u8 {
        held,
        held_behind_new_gap,
        duplicate,
        no_room,
    };

    // Consecutive PSNs.
    struct Run {
        Psn first;
        u32 packets;
    };

    // Twice as far as our own sender goes ahead, and within what a SACK can name.
    static constexpr u32 max_distance = 0x8000;

    explicit ReorderBuffer(const ReorderBudget& budget) : budget_(budget) {}
    ~ReorderBuffer() { clear(); }

    bool empty() const { return runs_.empty(); }
    u32 runs() const { return runs_.size(); }
    Run run(u32 index) const { return runs_[index].psns; }

    // The packet takes `psns`: more than one if it is a READ request. They lie after `expected`.
    Outcome hold(const rxe_datagram& datagram, Run psns, Psn expected, Simd& simd);
    // Drops all packets before `expected`. Returns the one that has that PSN, or null.
    const rxe_datagram* advance_to(Psn expected);
    void clear();

private:
    // The packet follows.
    struct Entry {
        Entry* next;
        rxe_datagram datagram; // without its network headers, which have been checked
        u32 psns;
    };

    struct Chain {
        Run psns;
        Entry* oldest;
        Entry* newest;
    };

    static u32 cost_of(const rxe_datagram& datagram)
    {
        return std::bit_ceil<u32>(sizeof(Entry) + datagram.size);
    }
    Entry* allocate(const rxe_datagram& datagram);
    void drop_oldest();

    const ReorderBudget& budget_;
    Fifo<Chain> runs_; // in order, with a gap before each but perhaps the first
    u32 bytes_ = 0;
};

} // namespace rxe
