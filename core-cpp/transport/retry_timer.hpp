// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// When to retransmit, and when to give up.
//
// The two are separate. Retransmissions follow the measured round trip, and are free. The QP's timeout and
// retry count set how long it bears no progress: retry_count + 1 waits, each twice the nominal timeout, as on
// common hardware. IBA 9.7.6.1.3 allows one to four times. A stall of this host uses up one wait at most.
#pragma once

#include "transport/round_trip.hpp"

namespace rxe {

class RetryTimer {
public:
    enum class Expiry : u8 { none, retransmit, retry, give_up };

    explicit RetryTimer(const rxe_qp_attributes& attributes) : attributes_(&attributes) {}

    bool running() const { return running_; }
    Time deadline() const
    {
        return running_ && suspended_at_ == 0 ? std::min(retransmit_at_, wait_ends_at_) : never;
    }
    bool silence_has_lasted() const { return backoff_ >= 4; }

    void note_loss() { lossy_ = true; }
    void stop() { running_ = false; }
    void restart(Time now, const RoundTrip& round_trip)
    {
        running_ = true;
        suspended_at_ = 0;
        backoff_ = 0;
        retries_ = 0;
        begin_wait(now);
        schedule_retransmission(now, round_trip);
    }

    // Time stands still for the timer while this host is the cause of the silence.
    void suspend(Time now) { suspended_at_ = suspended_at_ != 0 ? suspended_at_ : now; }
    void resume(Time now)
    {
        if (suspended_at_ == 0)
            return;
        for (Time* deadline : {&retransmit_at_, &wait_ends_at_})
            *deadline += *deadline != never ? now - suspended_at_ : 0;
        suspended_at_ = 0;
    }
    void postpone_retransmission(Time until) { retransmit_at_ = std::max(retransmit_at_, until); }

    Expiry expire(Time now, const RoundTrip& round_trip)
    {
        if (now < deadline())
            return Expiry::none;
        backoff_ = std::min<u8>(backoff_ + 1, max_backoff);
        schedule_retransmission(now, round_trip);
        if (now < wait_ends_at_)
            return Expiry::retransmit;
        begin_wait(now);
        return retries_++ < attributes_->retry_count ? Expiry::retry : Expiry::give_up;
    }

private:
    static constexpr u8 max_backoff = 16;
    static constexpr Time longest_interval = 1000 * millisecond;
    static constexpr Time unmeasured_interval = 50 * millisecond;
    // Until a path has lost a packet, a late answer is more likely a busy peer.
    static constexpr Time shortest_interval = 10 * millisecond;
    static constexpr Time shortest_lossy_interval = 500 * microsecond;

    // A timeout of 0 never runs out.
    bool endless() const { return attributes_->timeout == 0; }
    Time nominal() const { return Time{4096} << std::max<u32>(attributes_->timeout, RXE_MIN_ACK_TIMEOUT); }

    void begin_wait(Time now) { wait_ends_at_ = endless() ? never : now + 2 * nominal(); }

    void schedule_retransmission(Time now, const RoundTrip& round_trip)
    {
        const Time measured = round_trip.smoothed() != 0 ? round_trip.likely_longest() : unmeasured_interval;
        const Time first = std::max(measured, lossy_ ? shortest_lossy_interval : shortest_interval);
        const Time longest = endless() ? longest_interval : std::min(nominal(), longest_interval);
        const u32 doublings = std::max<u32>(backoff_, round_trip.doublings());
        const Time interval = std::max(first, std::min(first << doublings, longest));
        retransmit_at_ = attributes_->retry_count != 0 ? now + interval : never;
    }

    const rxe_qp_attributes* attributes_;
    Time retransmit_at_ = never;
    Time wait_ends_at_ = never;
    Time suspended_at_ = 0;
    u8 backoff_ = 0;
    u8 retries_ = 0;
    bool running_ = false;
    bool lossy_ = false;
};

} // namespace rxe
