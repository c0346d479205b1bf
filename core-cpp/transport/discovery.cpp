// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/discovery.hpp"

namespace rxe {
namespace {

using Kind = Hello::Kind;

// The least time after each offer. There are no more, so any other peer sees three packets at most.
constexpr std::array<Time, 3> offer_gaps{20 * millisecond, 500 * millisecond, never};
// The time after a probe doubles from this, so a path that passes probes and drops bursts costs ever less.
constexpr Time first_probe_gap = 50 * millisecond;
constexpr u8 most_doublings = 9;

} // namespace

void Discovery::try_again(Time now)
{
    if (!knows_peer_) {
        owe(Kind::offer);
        const Time gap = offer_gaps[tries_++];
        next_try_at_ = gap != never ? now + gap : never;
        return;
    }
    owe(Kind::probe_last);
    offload_ = Offload::probing;
    next_try_at_ = now + (first_probe_gap << tries_);
    tries_ = std::min<u8>(tries_ + 1, most_doublings);
}

std::optional<Kind> Discovery::next_to_send(Time now)
{
    if (now >= next_try_at_)
        try_again(now);
    if (owed_ == 0)
        return std::nullopt;
    const auto kind = static_cast<Kind>(std::countr_zero(owed_));
    owed_ &= owed_ - 1;
    return kind;
}

void Discovery::stop_offloading(Time now)
{
    if (!offloads())
        return;
    offload_ = Offload::off;
    next_try_at_ = now + (first_probe_gap << tries_);
}

void Discovery::on_hello(const Hello& hello, Time now)
{
    if (!knows_peer_) {
        knows_peer_ = true;
        peer_features_ = hello.features;
        tries_ = 0;
        next_try_at_ = peer_has(Feature::offload) ? now : never;
    }

    if (hello.kind == Kind::offer) {
        owe(Kind::reply);
    } else if (hello.kind == Kind::probe_last) {
        owe(Kind::confirm);
    } else if (hello.kind == Kind::confirm && offload_ == Offload::probing) {
        offload_ = Offload::confirmed;
        next_try_at_ = never;
    } else if (hello.kind == Kind::withdraw) {
        stop_offloading(now);
    }
}

// Nobody can tell which direction is at fault, so both fall back.
void Discovery::on_silence(Time now)
{
    if (!peer_has(Feature::offload))
        return;
    stop_offloading(now);
    owe(Kind::withdraw);
}

} // namespace rxe
