// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Measures a connection's round trip, a few times in each, and smooths it as in RFC 6298.
#pragma once

#include <optional>

#include "base/numbers.hpp"

namespace rxe {

class RoundTrip {
public:
    struct Sample {
        Time sent_at;
        Time duration;
    };

    // 0 before the first sample.
    Time smoothed() const { return smoothed_; }
    bool is_measured() const { return smoothed_ != 0; }
    // An answer that takes longer is overdue. A steady path still gets half a round trip of slack.
    Time likely_longest() const { return smoothed_ + std::max(4 * variation_, smoothed_ / 2); }

    // Whether a packet has been timed too recently for a queue to have grown since.
    bool is_fresh(Time now) const { return is_measured() && now < timed_[0].sent_at + fresh_for; }

    bool is_timing() const { return timed_count_ != 0; }

    // For the first transmission of a packet that draws an answer.
    void on_sent(PacketNumber packet, Time now);
    // After a repeat nobody knows which copy an answer belongs to, so what is being timed gives no sample.
    void cancel() { timed_count_ = 0; }
    // The peer has seen the packet before `end`.
    std::optional<Sample> on_answered(PacketNumber end, Time now);

private:
    struct Timed {
        PacketNumber packet;
        Time sent_at;
    };

    static constexpr u32 samples_per_round_trip = 4;
    static constexpr Time fresh_for = 125 * microsecond; // a quarter of the least HostNoise

    void smooth(Time latest);

    std::array<Timed, samples_per_round_trip> timed_{}; // the oldest first
    Time smoothed_ = 0;
    Time variation_ = 0;
    u8 timed_count_ = 0;
};

} // namespace rxe
