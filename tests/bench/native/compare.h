// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Measuring one piece of work against another by CPU time, side by side, so that a busy machine slows both
// alike.
#pragma once

#include <functional>
#include <string>

#include <benchmark/benchmark.h>

namespace native::bench {

struct Comparison {
    // These two do the same amount of work.
    std::function<void()> subject;
    std::function<void()> baseline;
    double target = 0; // a ratio below this fails the run
    // Not timed.
    std::function<void()> before_each = [] {};
};

// Reports the time of the subject, and as `ratio` the median of its speed over the baseline's.
void compare(benchmark::State& state, const Comparison& comparison);
void report_target(benchmark::State& state, bool met, const std::string& target);

} // namespace native::bench
