// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Spreads a window over the round trip, in bursts. On a path shorter than a burst it holds nothing back.
#pragma once

#include "base/types.hpp"

namespace rxe {

class Pacer {
public:
    // When all that was sent has had its time.
    Time free_at() const { return free_at_; }

    // How many packets may leave now, if each takes `interval`. It is none until half a burst may.
    u32 allowance(Time now, Time interval, Time longest_burst) const
    {
        const Time ahead = free_at_ - std::min(free_at_, now);
        if (ahead > longest_burst / 2)
            return 0;
        return (longest_burst - ahead) / std::max<Time>(interval, 1) + 1;
    }

    void on_sent(Time now, u32 packets, Time interval)
    {
        free_at_ = std::min(std::max(free_at_, now) + packets * interval, now + longest_wait);
    }

private:
    static constexpr Time longest_wait = 1000 * millisecond;

    Time free_at_ = 0;
};

} // namespace rxe
