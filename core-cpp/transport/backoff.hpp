// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Spaces out what a QP does again and again while it waits for something that may never happen.
//
// Each delay is as long as the wait so far, up to a cap that grows with the number of the account's QPs that
// wait likewise. So a wait is at most doubled, and all of one user's QPs together settle at a fixed rate of
// wake-ups, however many they are.
#pragma once

#include "base/sync.hpp"

namespace rxe {

template <Time spacing>
class Backoff : Immovable {
public:
    // `waiters` is the account's count. With N of them, the cap is N times `spacing`.
    explicit Backoff(u32& waiters) : waiters_(waiters) {}
    ~Backoff() { stop(); }

    // The cap is no less than `least_cap`.
    Time next_delay(Time now, Time least_cap = 0)
    {
        const std::atomic_ref waiters(waiters_);
        if (since_ == 0) {
            since_ = now;
            waiters.fetch_add(1, std::memory_order_relaxed);
        }
        return std::min(now - since_, std::max(least_cap, waiters.load(std::memory_order_relaxed) * spacing));
    }

    void stop()
    {
        if (since_ != 0)
            give_back(waiters_, 1);
        since_ = 0;
    }

private:
    u32& waiters_;
    Time since_ = 0; // 0 while the QP is not waiting
};

} // namespace rxe
