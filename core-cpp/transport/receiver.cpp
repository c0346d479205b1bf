// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/receiver.hpp"

namespace rxe {
namespace {

// A NAK must come well before the requester's own timeout, which is 16.8 ms or more in practice.
constexpr Time longest_nak_delay = 8 * millisecond;
// The usual requester has given up by then. One that has not sends the requests again.
constexpr Time longest_hold = 2000 * millisecond;

} // namespace

void Receiver::reset(Psn expected)
{
    early_.clear();
    expected_ = expected;
    msn_ = 0;
    trailing_responses_ = 0;
    last_naked_.reset();
    left_to_response_.reset();
    nak_owed_.reset();
    gap_ = Gap::none;
    ack_owed_ = false;
    timers_.stop(Timer::nak);
    timers_.stop(Timer::release);
}

void Receiver::on_executed(const Train& train, u32 packets, Time now)
{
    ack_owed_ = ack_owed_ || train.ack_request;
    msn_ += train.layout().has(trait::last) ? 1 : 0;
    trailing_responses_ = 0;
    advance(packets, now);
}

void Receiver::on_executed_with_response(u32 psns, Time now)
{
    ++msn_;
    trailing_responses_ += psns;
    left_to_response_.reset();
    advance(psns, now);
    ack_owed_ = selective_ && holds_requests();
}

void Receiver::advance(u32 psns, Time now)
{
    expected_ = expected_ + psns;
    if (gap_ != Gap::none || holds_requests())
        close_gap(now);
}

void Receiver::close_gap(Time now)
{
    const Gap closed = gap_;
    ack_owed_ = ack_owed_ || selective_ || nak_owed_ ||
                (closed >= Gap::reported && in_tree_.needs_ack_between_naks());
    nak_owed_.reset();
    const bool is_next_held = next_held() != nullptr;
    timers_.set(Timer::release, holds_requests() ? now + longest_hold : never);

    // After a NAK the next gap is about to be filled as well. Only a new packet behind it shows otherwise.
    if (holds_requests() && closed == Gap::open) {
        timers_.set(Timer::nak, is_next_held || selective_ ? never : now + reorder_window_.size());
    } else {
        gap_ = Gap::none;
        timers_.stop(Timer::nak);
    }
}

void Receiver::open_gap(Time now)
{
    gap_ = gap_ == Gap::none ? Gap::open : gap_;
    // A SACK that names nothing would not tell of the gap.
    const bool needs_nak = gap_ == Gap::open && !(selective_ && holds_requests());
    if (needs_nak && !timers_.is_running(Timer::nak))
        timers_.set(Timer::nak, now + reorder_window_.size());
    if (holds_requests() && !timers_.is_running(Timer::release))
        timers_.set(Timer::release, now + longest_hold);
}

Reason Receiver::on_early(const Train& train, u32 psns, Time now, Simd& simd)
{
    if (gap_ == Gap::refused)
        return Reason::none;
    using Outcome = ReorderBuffer::Outcome;
    const Outcome outcome = early_.hold(*train.datagram, {train.psn, psns}, expected_, simd);
    if (selective_ && holds_requests()) {
        // A READ may only overlap the probe for its last packet, which says nothing about reordering.
        counts_.duplicates += outcome == Outcome::duplicate && psns == 1 ? 1 : 0;
        ack_owed_ = ack_owed_ || train.ack_request || outcome == Outcome::held_behind_new_gap;
    }
    open_gap(now);
    return outcome == Outcome::no_room ? Reason::reorder_buffer_full : Reason::none;
}

void Receiver::on_dropped(Time now)
{
    early_.clear();
    gap_ = Gap::none;
    open_gap(now);
}

void Receiver::on_duplicate(ReorderBuffer::Run psns, bool has_response, Time now)
{
    if (last_naked_ && last_naked_->since(psns.first) < psns.packets) {
        last_naked_.reset();
        reorder_window_.on_needless_repeat(now, longest_nak_delay);
    }
    if (acknowledgeable() != expected_.previous())
        return leave_to_response(psns, has_response);
    if (has_response)
        return;
    counts_.duplicates += selective_ ? psns.packets : 0;
    ack_owed_ = true;
}

// Only a peer that repeats one packet twice, and asks for no response meanwhile, may be waiting for an ACK.
void Receiver::leave_to_response(ReorderBuffer::Run duplicates, bool has_response)
{
    if (has_response) {
        left_to_response_.reset();
        ack_owed_ = false;
    } else if (left_to_response_ && left_to_response_->since(duplicates.first) < duplicates.packets) {
        ack_owed_ = true;
    } else if (!left_to_response_ || duplicates.first.precedes(*left_to_response_)) {
        left_to_response_ = duplicates.first;
    }
}

// The newest PSN that an ACK may name.
Psn Receiver::acknowledgeable() const
{
    const Psn newest = expected_.previous();
    return in_tree_.takes_acks_for_responses() ? Psn(newest.value() - trailing_responses_) : newest;
}

void Receiver::refuse(Syndrome syndrome)
{
    early_.clear();
    gap_ = Gap::refused;
    nak_owed_ = syndrome;
    ack_owed_ = false;
    timers_.stop(Timer::nak);
    timers_.stop(Timer::release);
}

void Receiver::refuse(Syndrome syndrome, Psn psn)
{
    expected_ = psn;
    refuse(syndrome);
}

void Receiver::on_timers(Time now)
{
    if (timers_.take_expiry(Timer::release, now)) {
        early_.clear();
        gap_ = Gap::none;
    }
    if (timers_.take_expiry(Timer::nak, now) && !next_held()) {
        gap_ = Gap::reported;
        nak_owed_ = Syndrome(Syndrome::Nak::sequence);
        last_naked_ = expected_;
        reorder_window_.on_loss();
    }
}

Receiver::Acknowledgement Receiver::acknowledgement()
{
    const bool ack_goes_first = ack_owed_ && gap_ == Gap::reported && in_tree_.needs_ack_between_naks();
    if (nak_owed_ && !ack_goes_first)
        return {nak_owed_, expected_, msn_};
    next_held();
    if (selective_ && (holds_requests() || counts_ != reported_counts_))
        return {std::nullopt, expected_, msn_};
    return {Syndrome(), acknowledgeable(), msn_};
}

ConstBytes Receiver::write_sack(Bytes room) const
{
    const Bytes payload = room.first(Sack::size_for(early_.runs()));
    Sack::write(payload, counts_);
    for (u32 index = 0; index != early_.runs(); ++index) {
        const ReorderBuffer::Run run = early_.run(index);
        Sack::write(payload, index,
                    {static_cast<u16>(run.first.since(expected_)), static_cast<u16>(run.packets)});
    }
    return payload;
}

void Receiver::on_acknowledgement_sent(const Acknowledgement& sent)
{
    ack_owed_ = false;
    if (!sent.syndrome)
        reported_counts_ = counts_;
    else if (sent.syndrome->kind() != Syndrome::Kind::ack)
        nak_owed_.reset();
}

} // namespace rxe
