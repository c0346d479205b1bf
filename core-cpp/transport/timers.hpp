// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Every timer of a connection.
#pragma once

#include "base/types.hpp"

namespace rxe {

enum class Timer : u8 {
    // The sender's
    probe,       // an answer is overdue, so the oldest and the newest packet are sent again
    ack_timeout, // one of the retry_count + 1 waits for progress is over
    loss,        // a packet has been missing for longer than the path reorders
    pacing,      // the next packets may leave
    send_pause,  // the wait after an RNR NAK, or after this host refused a packet, is over
    // The receiver's
    nak,            // a gap in the requests has lasted longer than the path reorders
    release,        // a gap has lasted so long that the requests behind it are given up
    response_pause, // the wait after a CNP, or after this host refused a response, is over
};

// Puts a deadline off by a millisecond at most, so that those of many QPs share an interrupt. It is not for
// pacing: flows that wake together meet a full queue together.
constexpr Time coarse(Time deadline)
{
    return deadline | ((Time{1} << 20) - 1);
}

class Timers {
public:
    Timers() { stop_all(); }

    // No timer expires before this. It may be too early, which costs a turn that finds nothing to do.
    Time earliest() const { return earliest_; }
    Time deadline(Timer timer) const { return deadlines_[static_cast<u8>(timer)]; }
    bool is_running(Timer timer) const { return deadline(timer) != never; }
    bool is_pending(Timer timer, Time now) const { return is_running(timer) && now < deadline(timer); }

    void set(Timer timer, Time deadline)
    {
        deadlines_[static_cast<u8>(timer)] = deadline;
        earliest_ = std::min(earliest_, deadline);
    }
    void stop(Timer timer) { set(timer, never); }
    void stop_all()
    {
        deadlines_.fill(never);
        earliest_ = never;
    }

    // Stops the timer if it has expired, and tells whether it had.
    bool take_expiry(Timer timer, Time now)
    {
        if (now < deadline(timer))
            return false;
        stop(timer);
        return true;
    }
    void update_earliest() { earliest_ = *std::min_element(deadlines_.begin(), deadlines_.end()); }

private:
    std::array<Time, static_cast<u8>(Timer::response_pause) + 1> deadlines_{};
    Time earliest_ = never;
};

} // namespace rxe
