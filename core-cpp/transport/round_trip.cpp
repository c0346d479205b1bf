// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/round_trip.hpp"

namespace rxe {

void RoundTrip::on_sent(PacketNumber packet, Time now)
{
    if (timed_count_ == timed_.size())
        return;
    if (timed_count_ == 0 || now > timed_[timed_count_ - 1].sent_at + smoothed_ / samples_per_round_trip)
        timed_[timed_count_++] = {packet, now};
}

std::optional<RoundTrip::Sample> RoundTrip::on_answered(PacketNumber end, Time now)
{
    u8 answered = 0;
    while (answered != timed_count_ && timed_[answered].packet < end)
        ++answered;
    if (answered == 0)
        return std::nullopt;

    const Time sent_at = timed_[answered - 1].sent_at;
    const Sample sample{sent_at, std::max<Time>(now - sent_at, 1)};
    timed_count_ -= answered;
    for (u32 index = 0; index != timed_count_; ++index)
        timed_[index] = timed_[index + answered];
    smooth(sample.duration);
    return sample;
}

void RoundTrip::smooth(Time latest)
{
    if (!is_measured()) {
        smoothed_ = latest;
        variation_ = latest / 2;
        return;
    }
    variation_ = (3 * variation_ + std::max(smoothed_, latest) - std::min(smoothed_, latest)) / 4;
    smoothed_ = (7 * smoothed_ + latest) / 8;
}

} // namespace rxe
