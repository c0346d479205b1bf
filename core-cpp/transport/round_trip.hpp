// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The round-trip time of a connection, smoothed as in RFC 6298. One packet at a time is timed.
#pragma once

#include "base/types.hpp"

namespace rxe {

class RoundTrip {
public:
    void on_sent(u64 packet, Time now)
    {
        if (sent_at_ == 0) {
            timed_packet_ = packet;
            sent_at_ = now;
        }
    }

    // After a retransmission, nobody knows which copy an answer belongs to.
    void cancel() { sent_at_ = 0; }

    void on_timeout() { timeouts_ = std::min(timeouts_ + 1, most_doublings + 1); }

    // Every packet before `end` has been answered.
    void on_answered(u64 end, Time now)
    {
        if (sent_at_ == 0 || end <= timed_packet_)
            return;
        latest_ = std::max<Time>(now - std::exchange(sent_at_, 0), 1);
        least_ = std::min(least_, latest_);
        timeouts_ = 0;
        const bool slow = latest_ > least_ + std::max(least_ / 4, millisecond);
        slow_in_a_row_ = slow ? std::min(slow_in_a_row_ + 1, standing) : 0;
        if (smoothed_ == 0) {
            smoothed_ = latest_;
            variation_ = latest_ / 2;
            return;
        }
        variation_ = (3 * variation_ + std::max(smoothed_, latest_) - std::min(smoothed_, latest_)) / 4;
        smoothed_ = (7 * smoothed_ + latest_) / 8;
    }

    // 0 before the first measurement.
    Time smoothed() const { return smoothed_; }
    Time likely_longest() const { return smoothed_ + std::max(4 * variation_, smoothed_ / 2); }
    // How often to double that. An estimate that is too short causes timeouts, and each of them cancels the
    // measurement that would correct it (RFC 6298 5). A single one is more likely a loss.
    u32 doublings() const { return timeouts_ != 0 ? timeouts_ - 1 : 0; }

    // Packets are waiting in some queue on the path, or a host was busy.
    bool shows_queue() const { return slow_in_a_row_ != 0; }
    // A queue delays every packet, and a busy host only some (RFC 6817 2.4.2).
    bool shows_standing_queue() const { return slow_in_a_row_ == standing; }
    // More are waiting than the path itself holds.
    bool shows_long_queue() const { return smoothed_ != 0 && latest_ > 2 * least_ + 2 * millisecond; }
    // How many of the packets in flight are under way, and not in a queue. 0 before the first measurement.
    u32 not_queueing(u32 packets) const { return smoothed_ != 0 ? packets * least_ / latest_ : 0; }

private:
    static constexpr u32 standing = 4; // measurements
    static constexpr u32 most_doublings = 4;

    u64 timed_packet_ = 0;
    Time sent_at_ = 0;
    Time latest_ = 0;
    Time least_ = never;
    Time smoothed_ = 0;
    Time variation_ = 0;
    u32 slow_in_a_row_ = 0;
    u32 timeouts_ = 0; // since the latest measurement
};

} // namespace rxe
