// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// How long a packet may be missing behind later ones before it counts as lost, as in RACK (RFC 8985 6.2).
//
// It is 0 until the path has shown that it reorders. It doubles each time a packet that was taken for lost
// turns out to have been late, and shrinks again after a run of real losses.
#pragma once

#include "base/types.hpp"

namespace rxe {

class ReorderWindow {
public:
    Time size() const { return size_; }

    void on_needless_repeat(Time now, Time largest)
    {
        losses_ = 0;
        // Repeats that were decided under the smaller window say nothing about this one.
        if (now < widened_at_ + 2 * size())
            return;
        widened_at_ = now;
        size_ = std::min({std::max(2 * size(), smallest), largest, longest});
    }

    void on_loss()
    {
        if (++losses_ != losses_to_shrink)
            return;
        losses_ = 0;
        size_ = size_ > smallest ? size_ / 2 : 0;
    }

private:
    static constexpr Time smallest = 100 * microsecond; // a timer costs more than a shorter wait would save
    static constexpr Time longest = 1000 * millisecond;
    static constexpr u8 losses_to_shrink = 16; // RACK's reo_wnd_persist

    Time widened_at_ = 0;
    u32 size_ = 0;
    u8 losses_ = 0;
};

} // namespace rxe
