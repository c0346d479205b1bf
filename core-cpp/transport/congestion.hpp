// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The congestion window, in packets. It covers READ responses as well as requests.
//
// It doubles each round trip until a queue or a loss shows, and grows slowly from then on. Congestion takes
// away the share of it that is queueing, as in H-TCP, but at least an eighth and at most half. A loss on a
// path with no queue is more likely noise than congestion, so it costs only the eighth. After
// such a loss, one slow round trip is not enough to show a queue.
#pragma once

#include "transport/round_trip.hpp"

namespace rxe {

class CongestionWindow {
public:
    u32 size() const { return size_; }

    // The window held a packet back. One that is never filled has shown nothing, and does not grow.
    void on_filled(u64 next_packet) { filled_until_ = next_packet; }

    // `count` more packets were answered, up to `end`.
    void on_answered(u32 count, u64 end, const RoundTrip& round_trip)
    {
        if (end > filled_until_ || end <= reduced_until_)
            return;
        starting_ = starting_ && !round_trip.shows_long_queue();
        if (starting_) {
            size_ = std::min(size_ + count, largest);
            return;
        }
        // One packet a round trip; on an empty path, a sixteenth of the window.
        credit_ += count * (believes_in_queue(round_trip) ? 1 : 1 + size_ / 16);
        if (credit_ >= size_) {
            const u32 growth = credit_ / size_;
            credit_ -= growth * size_;
            size_ = std::min(size_ + growth, largest);
        }
    }

    // The signals of one round trip count once. [oldest, end) are the packets in flight.
    void on_congestion(u64 oldest, u64 end, const RoundTrip& round_trip)
    {
        const u32 kept = std::clamp(round_trip.not_queueing(size_), size_ / 2, size_ * 7 / 8);
        reduce_to(std::max(kept, smallest), oldest, end);
    }
    void on_loss(u64 oldest, u64 end, const RoundTrip& round_trip)
    {
        noisy_ = !believes_in_queue(round_trip);
        if (noisy_)
            reduce_to(std::max(size_ - size_ / 8, smallest_without_queue), oldest, end);
        else
            on_congestion(oldest, end, round_trip);
    }

    // This host's queue is full, so a larger window would only be filled in a sudden burst.
    void on_refused(u32 in_flight)
    {
        size_ = std::min(size_, std::max(in_flight, initial));
        starting_ = false;
    }

    // After a long silence nothing is known about the path.
    void restart() { *this = {}; }

private:
    static constexpr u32 initial = 32;
    static constexpr u32 smallest = 2;
    static constexpr u32 smallest_without_queue = 16;
    static constexpr u32 largest = 8192;

    bool believes_in_queue(const RoundTrip& round_trip) const
    {
        return noisy_ ? round_trip.shows_standing_queue() : round_trip.shows_queue();
    }

    void reduce_to(u32 size, u64 oldest, u64 end)
    {
        if (oldest < reduced_until_)
            return;
        size_ = std::min(size_, size);
        credit_ = 0;
        starting_ = false;
        reduced_until_ = end;
    }

    u32 size_ = initial;
    u32 credit_ = 0;
    bool starting_ = true;
    bool noisy_ = false; // the latest loss was taken for noise
    u64 filled_until_ = 0;
    u64 reduced_until_ = 0;
};

} // namespace rxe
