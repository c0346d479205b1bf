// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Holds back the doorbells of a one-way stream of small sends, so that they leave as one burst.
//
// Only a run of quick doorbells with no request from the peer in between is held, and only while nobody can
// be waiting for the newest send: it is unsignalled, or many are in flight before it. If a stream ends during
// a hold, that cost latency, so the next hold needs twice as long a run.
#pragma once

#include "base/types.hpp"

namespace rxe {

class DoorbellBatch {
public:
    struct Queued {
        u32 unsent;    // WQEs
        u32 in_flight; // WQEs
        u32 room;      // packets that could leave now
        u32 newest_length;
        bool newest_signalled;
    };

    static constexpr Time longest_hold = 80 * microsecond;

    Time deadline() const { return release_at_; }
    void on_peer_request() { run_ = 0; }

    bool should_hold(Time now, const Queued& queued)
    {
        run_ = now - last_doorbell_ < quick ? std::min(run_ + 1, longest_run) : run_ / 2;
        last_doorbell_ = now;
        const bool awaited = queued.newest_signalled && queued.in_flight < std::max(deep, 2 * queued.unsent);
        if (run_ < needed_run_ || awaited || queued.newest_length > small ||
            queued.unsent >= std::min(queued.room, RXE_MAX_BURST) || now >= release_at_)
            return false;
        release_at_ = std::min(release_at_, now + longest_hold);
        return true;
    }

    void on_transmit(Time now)
    {
        if (release_at_ == never)
            return;
        release_at_ = never;
        const bool stream_ended = now - last_doorbell_ > longest_hold / 4;
        needed_run_ =
            stream_ended ? std::min(2 * needed_run_, longest_run) : std::max(needed_run_ - 1, shortest_run);
    }

private:
    static constexpr Time quick = 100 * microsecond;
    static constexpr u32 shortest_run = 8;
    static constexpr u32 longest_run = 4096;
    static constexpr u32 deep = 8;
    static constexpr u32 small = 1024;

    Time last_doorbell_ = 0;
    Time release_at_ = never;
    u32 run_ = 0;
    u32 needed_run_ = shortest_run;
};

} // namespace rxe
