// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What all parts of one simulated run share: the seed's choices, and the way to end it.
#pragma once

#include <cerrno>

#include "support/link.h"
#include "support/qp.h"

namespace native::sim {

// What a set of runs got through, to show that they were not idle.
struct Totals {
    u64 succeeded = 0;
    u64 refused = 0;
    u64 interrupted = 0;
    u64 packets = 0;
    u64 retransmitted = 0;
    u64 page_faults = 0;
    u64 digest = 0; // of every completion and its time, so that two runs can be compared
};

struct Stage : Pinned {
    Stage(u64 seed, Totals& sums, bool talkative) : world(seed), totals(sums), verbose(talkative) {}

    // Calls `make` until none of its allocations is failed.
    template <typename Make>
    static auto insist(const Make& make)
    {
        for (;;) {
            try {
                return make();
            } catch (const Refused& refused) {
                require(refused.error == -ENOMEM, "a valid verb fails only for lack of memory");
            }
        }
    }

    template <typename T, typename... Arguments>
    static std::unique_ptr<T> create(Arguments&&... arguments)
    {
        return insist([&] { return std::make_unique<T>(arguments...); });
    }

    void note(const char* event, u64 id, u64 detail = 0) const;

    World world;
    Link link{world};
    Random& random = world.random;
    Totals& totals;
    const bool verbose;

    u32 longest_message = 0;
    bool paging = false;
    // Nothing is lost, reordered or dropped, so the model can predict every status.
    bool calm = true;
    bool duplicates = false; // the network may repeat a packet
    u64 next_id = 1;
};

// Ends the run unless `kept`, naming the request whose promise was broken.
void expect(bool kept, const char* promise, u64 id);

} // namespace native::sim
