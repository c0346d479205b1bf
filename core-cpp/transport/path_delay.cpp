// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/path_delay.hpp"

namespace rxe {
namespace {

// A tick is 2^30 ns. An epoch is 8 ticks, which is near the 10 s of BBR.
constexpr u32 tick_shift = 30;
constexpr u32 ticks_per_epoch = 8;
// At half the rate, a queue empties in two round trips. A third sees it empty, even if other QPs began later.
constexpr u32 round_trips_of_drain = 3;
constexpr u32 round_trips_between_drains = 32; // at least, so that they cost under 5%

} // namespace

PathDelay::Events PathDelay::on_sample(RoundTrip::Sample sample, Time now)
{
    if (base_ == 0) {
        base_ = latest_ = level_ = sample.duration;
        tick_ = now >> tick_shift;
    }
    current_ = std::min(latest_, sample.duration);
    latest_ = sample.duration;
    if (now >= drain_until_)
        drain_until_ = 0;
    if (tick_ != static_cast<u32>(now >> tick_shift))
        follow_clock(now);
    base_ = std::min(base_, latest_);
    epoch_least_ = std::min(epoch_least_, latest_);
    round_least_ = std::min(round_least_, latest_);
    if (sample.sent_at < round_began_at_)
        return {};

    const bool path_grew = has_path_grown(now);
    round_began_at_ = now;
    round_least_ = never;
    return {true, path_grew};
}

void PathDelay::follow_clock(Time now)
{
    // The highest bit that has changed is the longest period that has ended.
    const u32 tick = now >> tick_shift;
    const u32 period = std::bit_floor(tick ^ tick_);
    tick_ = tick;
    if (period >= ticks_per_epoch) {
        base_ = epoch_least_;
        epoch_least_ = never;
    }
    if (period >= ticks_per_epoch || Time{period} << tick_shift >= round_trips_between_drains * base_)
        drain_until_ = now + round_trips_of_drain * current_;
}

// At the end of a round. The round after the jump has to be level, and so has the drained one after that.
bool PathDelay::has_path_grown(Time now)
{
    const Time change = std::max(round_least_, level_) - std::min(round_least_, level_);
    if (jump_ == 0 || change > jump_ / 8) {
        jump_ = round_least_ > level_ + 2 * noise() ? change : 0;
        level_ = round_least_;
        level_rounds_ = 0;
        return false;
    }
    if (++level_rounds_ == 1) {
        drain_until_ = std::max(drain_until_, now + current_);
        return false;
    }
    base_ = std::min(base_ + jump_, round_least_);
    epoch_least_ = base_;
    jump_ = 0;
    return true;
}

} // namespace rxe
