// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// How long to pause after this host's own queue has refused a packet. It doubles while nothing is taken.
#pragma once

#include "transport/jitter.hpp"

namespace rxe {

class PushBack {
public:
    bool is_refusing() const { return refusals_ != 0; }
    // So many refusals in a row mean that the queue is stuck, and not just full.
    bool has_lasted() const { return refusals_ == max_refusals; }

    void on_taken() { refusals_ = 0; }
    // Somebody still waits for the packet, so the count begins again, at the longest pause.
    void renew_patience() { refusals_ = std::min(refusals_, max_doublings); }
    // Returns when to try again.
    Time on_refused(Time now)
    {
        const Time pause = shortest << std::min(refusals_, max_doublings);
        refusals_ += has_lasted() ? 0 : 1;
        return now + pause + jitter(now, pause);
    }

private:
    // A short queue drains in about this time at 1 Gbit/s.
    static constexpr Time shortest = 250 * microsecond;
    // If those that have waited longest tried much more rarely than the others, they would starve.
    static constexpr u8 max_doublings = 4;
    static constexpr u8 max_refusals = 64; // about 0.3 s

    u8 refusals_ = 0;
};

} // namespace rxe
