// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Measuring one piece of work against another, side by side, so that a busy machine slows both alike.
#pragma once

#include <benchmark/benchmark.h>

#include "support/endpoint.h"

namespace native::bench {

// Each iteration runs both, which must do the same amount of work. It reports the time of `subject`, and
// as `ratio` the median of its speed over the baseline's. A ratio below `target` fails the run.
void compare(benchmark::State& state, const std::function<void()>& subject, const std::function<void()>& baseline,
             double target);
void report_target(benchmark::State& state, bool met, const std::string& target);

// Holds bursts until they are pumped, and allocates nothing once it is warm.
class Wire : public Network, Pinned {
public:
    explicit Wire(World& world) { world.network = this; }

    // Hands the waiting packets to `node`. Returns false if there were none.
    bool pump(const Node& node);
    // Lets the QPs and the wire work until `cq` has a completion.
    void finish(Cq& cq, Qp& requester, Qp& responder);

    bool discarding = false;
    u64 packets = 0;

private:
    u32 carry(std::span<Frame> burst) override;

    struct Queue {
        std::vector<Frame> frames;
        u32 count = 0;
    };
    Queue waiting_;
    Queue delivering_;
};

} // namespace native::bench
