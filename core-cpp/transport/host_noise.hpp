// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// How long the hosts themselves may hold a packet up.
//
// An emulated or instrumented host needs milliseconds for a burst. If that passed for a queue, the window
// would shrink to single packets, which cost such a host the most.
#pragma once

#include "base/types.hpp"

namespace rxe {

class HostNoise {
public:
    Time value() const { return samples_ == enough_samples ? microseconds_ * microsecond : least; }

    // A host that has once been quick is not timed again.
    bool wants_samples() const { return microseconds_ * microsecond > least; }
    // The time that a turn took to send one packet. The least counts, since a turn may have done more.
    void on_sample(Time duration)
    {
        const Time noise = std::max(duration * packets_of_noise, least);
        microseconds_ = std::min<Time>(microseconds_, noise / microsecond);
        samples_ += samples_ != enough_samples ? 1 : 0;
    }

private:
    static constexpr Time least = 500 * microsecond;
    static constexpr Time most = 32 * millisecond;
    static constexpr u32 packets_of_noise = 64;
    static constexpr u8 enough_samples = 8; // the first ones meet cold caches

    u16 microseconds_ = most / microsecond;
    u8 samples_ = 0;
};

} // namespace rxe
