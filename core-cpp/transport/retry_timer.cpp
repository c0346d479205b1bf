// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/retry_timer.hpp"

#include "transport/jitter.hpp"

namespace rxe {
namespace {

constexpr u8 max_backoff = 16;
constexpr Time longest_probe_interval = 1000 * millisecond;
// Far below TCP's second, because the usual QP gives up after about that.
constexpr Time unmeasured_probe_interval = 50 * millisecond;
// Until a path has lost a packet, a late answer is more likely a busy peer.
constexpr Time shortest_probe_interval = 10 * millisecond;
constexpr Time shortest_lossy_probe_interval = 500 * microsecond;

} // namespace

Time RetryTimer::first_interval(Patience patience) const
{
    if (patience.round_trip == 0)
        return unmeasured_probe_interval;
    return std::max({patience.round_trip, std::min(patience.pacing, nominal_timeout() / 2),
                     lossy_ ? shortest_lossy_probe_interval : shortest_probe_interval});
}

// A timeout of 0 never runs out.
void RetryTimer::begin_wait(Time now)
{
    timers_.set(Timer::ack_timeout, attributes_.timeout != 0 ? now + 2 * nominal_timeout() : never);
}

// The first probe never comes before the round trip is over. The later ones back off only so far that the QP
// makes many tries before it gives up: about 25 on a short path, and one in each nominal timeout on a long or
// unknown one.
Time RetryTimer::probe_interval(Patience patience) const
{
    const Time first = first_interval(patience);
    const Time nominal = attributes_.timeout != 0 ? nominal_timeout() : 2 * longest_probe_interval;
    if (backoff_ == 0) // half of the time until the QP gives up is left for the other tries
        return std::max(first,
                        std::min(last_silence_ + last_silence_ / 4, (attributes_.retry_count + 1) * nominal));
    const bool has_answered = patience.round_trip != 0 || has_answered_;
    const Time cap = has_answered ? std::clamp(first, nominal / 2, nominal) : nominal;
    return std::min({first << backoff_, cap, longest_probe_interval});
}

void RetryTimer::schedule_probe(Time now, Patience patience)
{
    const Time interval = probe_interval(patience);
    const Time due = now + interval + jitter(now, std::min(interval, nominal_timeout()));
    const Time deadline = interval >= shortest_probe_interval ? coarse(due) : due;
    timers_.set(Timer::probe, attributes_.retry_count != 0 ? deadline : never);
}

void RetryTimer::on_sent(Time now, Patience patience)
{
    last_sent_at_ = now;
    if (state_ == State::stopped)
        restart(now, patience);
    else
        postpone_probe(now, patience);
}

bool RetryTimer::on_answer(Time now, Patience patience)
{
    if (backoff_ == 0)
        return false;
    // An answer that follows a probe by about a round trip is most likely that probe's.
    const Time since_probe = now - last_sent_at_;
    const Time likely_longest =
        patience.round_trip != 0 ? patience.round_trip : unmeasured_probe_interval / 4;
    const bool probe_was_needed = since_probe <= likely_longest && since_probe >= patience.round_trip / 4;
    has_answered_ = true;
    lossy_ = lossy_ || probe_was_needed;
    last_silence_ = probe_was_needed ? 0 : now - silent_since_;
    return probe_was_needed;
}

void RetryTimer::restart(Time now, Patience patience)
{
    // A burst of answers restarts it once.
    if (state_ == State::running && backoff_ == 0 && silent_since_ == now)
        return;
    silent_since_ = now;
    state_ = State::running;
    backoff_ = 0;
    retries_ = 0;
    begin_wait(now);
    schedule_probe(now, patience);
}

void RetryTimer::stop()
{
    state_ = State::stopped;
    backoff_ = 0;
    timers_.stop(Timer::probe);
    timers_.stop(Timer::ack_timeout);
}

RetryTimer::Expiry RetryTimer::expire(Time now, Patience patience)
{
    Expiry expiry = timers_.take_expiry(Timer::probe, now) ? Expiry::probe : Expiry::none;
    if (timers_.take_expiry(Timer::ack_timeout, now)) {
        if (retries_++ >= attributes_.retry_count)
            return Expiry::give_up;
        begin_wait(now);
        // On a path that is longer than a wait, the answer may not even be due yet.
        if (expiry == Expiry::probe || now >= last_sent_at_ + probe_interval(patience))
            expiry = Expiry::retry;
    }
    if (expiry != Expiry::none) {
        backoff_ = std::min<u8>(backoff_ + 1, max_backoff);
        schedule_probe(now, patience);
    }
    return expiry;
}

void RetryTimer::postpone_probe(Time now, Patience patience)
{
    if (state_ == State::running && !silence_has_lasted())
        schedule_probe(now, patience);
}

void RetryTimer::hold_probes_until(Time until)
{
    timers_.set(Timer::probe, std::max(timers_.deadline(Timer::probe), until));
}

void RetryTimer::suspend(Time now)
{
    if (state_ != State::running)
        return;
    state_ = State::suspended;
    const Time deadline = timers_.deadline(Timer::ack_timeout);
    rest_of_wait_ = deadline != never ? deadline - std::min(deadline, now) : never;
    timers_.stop(Timer::probe);
    timers_.stop(Timer::ack_timeout);
}

void RetryTimer::resume(Time now, Patience patience)
{
    if (state_ != State::suspended)
        return;
    state_ = State::running;
    timers_.set(Timer::ack_timeout, rest_of_wait_ != never ? now + rest_of_wait_ : never);
    schedule_probe(now, patience);
}

} // namespace rxe
