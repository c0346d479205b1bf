// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/sender.hpp"

namespace rxe {
namespace {

constexpr u8 endless_rnr_retries = 7;
constexpr u8 max_burst_timeouts = 4;
constexpr u32 probe_packets = 2;

} // namespace

void Sender::stop()
{
    retry_.stop();
    backoff_.stop();
}

// What to send

u32 Sender::in_flight() const
{
    return selective_ ? deliveries_.in_flight(next_) : next_ - completed();
}

u32 Sender::window_room() const
{
    return std::max<u32>(window() - std::min(in_flight(), window()),
                         asked_until_ <= deliveries_.reported() && next_ > deliveries_.reported() ? 1 : 0);
}

// Two less than our own responder can remember, which leaves places for the pieces that repeats split off.
u32 Sender::max_reads() const
{
    return std::min<u32>(attributes_.max_reads, RXE_MAX_READS - 2);
}

Sender::Limits Sender::limits(Time now) const
{
    return {std::min(next_ + window_room(), completed() + max_span),
            next_ + pacer_.allowance(now, swift_.pacing_interval(), swift_.longest_burst())};
}

// If there is no room, this sees to it that the wait ends, and that the window gets the credit for it.
u32 Sender::room_within(const Limits& limits)
{
    if (next_ < limits.window_end && next_ < limits.pacing_end)
        return std::min(limits.window_end, limits.pacing_end) - next_;
    if (next_ < limits.window_end)
        timers_.set(Timer::pacing, pacer_.free_at());
    filled_until_ = std::max(filled_until_, next_ + 1);
    return 0;
}

// Eight ACKs a window keep it sliding evenly. Where that would be more than one for each burst, their cost
// counts for more, and two will do.
u32 Sender::ack_interval() const
{
    const u64 in_a_burst = swift_.longest_burst() / std::max<Time>(swift_.pacing_interval(), 1);
    const u32 wanted = std::clamp<u64>(in_a_burst, window() / 8, window() / 2);
    return std::bit_floor(std::clamp(wanted, 1U, RXE_MAX_BURST));
}

Sender::Stretch Sender::next_stretch(const Limits& limits, PacketNumber end, u32 direct_room)
{
    const u32 room = room_within(limits);
    if (room == 0)
        return {};
    if (end == next_ + 1)
        return {1, true};
    if (direct_room != 0)
        return {static_cast<u32>(std::min<u64>({end - next_, room, direct_room})), true};
    // The very first packet finds the queue empty, so its ACK shows the base round trip.
    const u32 interval = ack_interval();
    PacketNumber ack_end =
        std::min(end, next_.next_multiple(sent_ == PacketNumber() && next_ == sent_ ? 1 : interval));
    // A window that has shrunk may be full of packets of which none asked. One more then goes to draw an ACK.
    if (asked_until_ <= deliveries_.reported())
        ack_end = std::min(ack_end, limits.window_end);
    const u32 packets = std::min<u64>(ack_end - next_, room);
    return {packets, next_ + packets == ack_end};
}

u32 Sender::next_read(const Limits& limits, PacketNumber end)
{
    const u32 index = deliveries_.reads().index_from(next_);
    // The responses to requests that the peer is holding are still to come, and would all come at once.
    if (index >= max_reads() || deliveries_.reported() > deliveries_.executed() || room_within(limits) == 0)
        return 0;
    const u32 room = limits.window_end - next_;
    if (index != deliveries_.reads().size()) {
        const u32 rest = deliveries_.reads()[index].end - next_;
        if (rest <= room || next_ != completed())
            return rest <= room ? rest : 0;
        // After a go-back the window may have become smaller than the oldest piece.
        if (!deliveries_.reads().reserve())
            return rest;
        deliveries_.reads().split_oldest(next_ + room);
        return room;
    }

    if (end <= std::min(limits.window_end, limits.pacing_end))
        return end - next_;
    // A piece is sent as one burst, so it is no larger than it takes for the allowed number to fill the
    // window.
    const u32 largest = std::max<u64>(limits.pacing_end - next_, 2 * window() / max_reads());
    const u32 wanted = std::min<u64>(end - next_, largest);
    if (wanted <= room)
        return wanted;
    filled_until_ = std::max(filled_until_, limits.window_end);
    // Many slivers would cost more than the wait for a fair piece.
    return room >= window() / 4 ? room : 0;
}

// An answer to a repeat may be the original's (Karn's rule). But if that was found lost, and there is no
// estimate at all, the risk is the lesser evil: without one, nothing is paced.
bool Sender::may_time(PacketNumber packet) const
{
    return packet >= sent_ || !round_trip_.is_measured();
}

// A sample costs as much as an ACK, and the window has nothing to decide for a packet that is alone in
// flight.
bool Sender::is_alone_and_lately_timed(Time now) const
{
    return next_ == completed() + 1 && round_trip_.is_fresh(now);
}

void Sender::on_built(u32 packets, bool draws_answer, bool is_direct, Time now)
{
    next_ = next_ + packets;
    asked_until_ = draws_answer ? next_ : asked_until_;
    // Direct packets that leave the window room need none either.
    const bool is_needless = is_alone_and_lately_timed(now) ||
                             (is_direct && round_trip_.is_measured() && next_ < completed() + window() / 2);
    if (draws_answer && !is_needless && may_time(next_ - 1))
        round_trip_.on_sent(next_ - 1, now);
}

void Sender::on_read_built(u32 packets, Time now)
{
    if (deliveries_.reads().index_from(next_) == deliveries_.reads().size())
        deliveries_.reads().push({next_, next_ + packets});
    const PacketNumber first = next_;
    asked_until_ = next_ = next_ + packets;
    if (!is_alone_and_lately_timed(now) && may_time(first))
        round_trip_.on_sent(first, now);
}

void Sender::on_sent(u32 packets, Time now)
{
    pacer_.on_sent(now, std::min(packets, window()), swift_.pacing_interval());
    push_back_.on_taken();
    retry_.on_sent(now, patience());
}

// Doubtful packets may have arrived. They are sent again, and their answers are welcome meanwhile.
void Sender::on_burst_sent(PacketRange taken, PacketNumber doubtful_end, Time now)
{
    if (taken.end != next_) {
        round_trip_.cancel();
        asked_until_ = std::min(asked_until_, taken.first);
    }
    next_ = taken.end;
    sent_ = std::max({sent_, next_, doubtful_end});
    if (taken.empty())
        return;
    if (in_flight() >= window())
        filled_until_ = std::max(filled_until_, next_ + 1);
    on_sent(taken.size(), now);
}

void Sender::skip_to(PacketNumber end, Time now)
{
    asked_until_ = next_ = end;
    retry_.on_sent(now, patience());
}

// The end of a READ's piece can be asked for only from one of our peers; in_tree_peer.hpp tells why.
PacketRange Sender::newest_probe() const
{
    const PacketRange newest = deliveries_.newest_probe(next_, max_reads());
    return selective_ || reads().piece_with(newest.first).size() <= 1 ? newest : PacketRange{};
}

PacketRange Sender::next_repeat(Time now)
{
    if (probes_ >= Probes::oldest && next_ != completed())
        return deliveries_.oldest_probe();
    if (const PacketRange newest = probes_ == Probes::newest ? newest_probe() : PacketRange{};
        !newest.empty())
        return newest;
    probes_ = Probes::none;

    if (!deliveries_.has_losses())
        return {};
    // Repairs are what lets completed() advance, so the limit on the span is not theirs.
    return deliveries_.next_repair(room_within({next_ + window_room(), limits(now).pacing_end}));
}

void Sender::on_repeated(PacketRange range, Time now)
{
    if (!is_probing() && range.first == completed() && may_time(completed())) {
        round_trip_.cancel();
        round_trip_.on_sent(completed(), now);
    }
    probes_ = probes_ == Probes::oldest_and_newest && next_ > range.end ? Probes::newest : Probes::none;
    deliveries_.on_repeated(range, sent_, now);
    on_sent(range.size(), now);
}

void Sender::pause_until(Time until)
{
    const Time before = timers_.is_running(Timer::send_pause) ? timers_.deadline(Timer::send_pause) : 0;
    timers_.set(Timer::send_pause, std::max(before, until));
}

// The refused packet has had its turn. If the sender tried again sooner, a crowd would be served by luck.
void Sender::on_queue_full(Time now)
{
    if (!push_back_.is_refusing() || window() > 1)
        swift_.on_congestion_event(now, window() / 3);
    pause_until(now + std::min(swift_.pacing_interval(), retry_.nominal_timeout() / 2));
    on_unsendable(now);
}

void Sender::on_unsendable(Time now)
{
    if (push_back_.has_lasted())
        pause_until(now + backoff_.next_delay(now));
    pause_until(push_back_.on_refused(now));
    retry_.on_sent(now, patience());
}

// What has been delivered

void Sender::on_executed(PacketNumber end, Time now)
{
    // After a go-back, answers to the earlier pass say nothing about the responses of this one.
    if (const std::optional<PacketNumber> awaited = deliveries_.awaited_response())
        end = std::min(end, has_gone_back() ? *awaited : std::max(*awaited, next_));
    on_progress(deliveries_.on_executed(end, now), now);
}

void Sender::on_progress(Deliveries::Progress progress, Time now)
{
    next_ = std::max(next_, deliveries_.executed());
    const PacketNumber answered =
        round_trip_.is_measured() ? deliveries_.reported() : completed(); // see may_time()
    if (const std::optional<RoundTrip::Sample> sample = round_trip_.on_answered(answered, now)) {
        swift_.on_sample(*sample, now);
        retry_.on_measured();
    }
    if (progress.delivered == 0 && progress.completed == 0)
        return;

    if (deliveries_.reported() < filled_until_ + progress.delivered)
        swift_.on_delivered(progress.delivered);
    if (progress.was_late && reorder_window_.size() == 0)
        on_needless_repeat(now);
    if (progress.delivered > probe_packets)
        burst_timeouts_ = 0;
    // After a go-back the same packets are delivered again, so only completed() shows that the QP gets
    // anywhere.
    if (progress.completed != 0)
        on_completed(progress.completed, now);
    else
        retry_.postpone_probe(now, patience());
}

void Sender::on_completed(u32 packets, Time now)
{
    // If a probe has brought in the oldest packet and no more, those behind it may be lost as well.
    is_tail_in_doubt_ =
        retry_.has_expired() && packets == 1 && deliveries_.executed() == completed() && next_ != completed();
    probes_ = is_tail_in_doubt_ ? Probes::newest : Probes::none;
    rnr_retries_ = 0;
    awaits_receiver_ = false;
    backoff_.stop();
    // On a long path the first probes are needless, as they leave before anything is known (RFC 4015).
    const bool is_first_answer = completed() - packets == PacketNumber() && !round_trip_.is_measured();
    const bool probe_was_needed = retry_.on_answer(now, patience());
    if (completed() == sent_)
        retry_.stop();
    else
        retry_.restart(now, patience());
    // Until the round trip is known, that is only a guess. The next probe goes back if nothing more comes.
    if (probe_was_needed && round_trip_.is_measured())
        go_back_if_tail_cannot_be_probed(now);
    else if (!probe_was_needed && is_first_answer)
        swift_.undo_restart();
}

void Sender::go_back_if_tail_cannot_be_probed(Time now)
{
    if (is_tail_in_doubt_ && !selective_ && newest_probe().empty())
        static_cast<void>(go_back_for_loss(now)); // a QP that probes has retries
}

void Sender::on_ack(PacketNumber end, Time now)
{
    on_executed(end, now);
    if (end == deliveries_.executed())
        deliveries_.on_awaited_request(now);
}

void Sender::on_sack(PacketNumber expected, const Sack& sack, Time now)
{
    on_sack_counts(sack.counts(), now);
    if (sack.blocks() != 0 && sack.block(0).offset == 0)
        on_executed(expected, now);
    else
        on_ack(expected, now);
    if (!has_gone_back())
        on_progress(deliveries_.on_sack_blocks(expected, sack, next_, now), now);
}

void Sender::on_sack_counts(Sack::Counts counts, Time now)
{
    // The totals of a SACK that was overtaken are behind those that we have.
    const auto is_ahead = [](u16 difference) { return difference != 0 && difference < 0x8000; };
    if (const u16 marks = counts.marked - peer_counts_.marked; is_ahead(marks)) {
        peer_counts_.marked = counts.marked;
        on_marks(marks, now);
    }
    if (is_ahead(counts.duplicates - peer_counts_.duplicates)) {
        peer_counts_.duplicates = counts.duplicates;
        if (has_repaired_)
            on_needless_repeat(now);
    }
}

void Sender::on_needless_repeat(Time now)
{
    reorder_window_.on_needless_repeat(now, 2 * round_trip_.smoothed());
    swift_.set_jitter(reorder_window_.size());
}

void Sender::on_duplicate_response(Psn psn, Time now)
{
    // A go-back repeats much that has arrived, so only the packet that it began with counts.
    if (has_repaired_ || (went_back_to_ && psn == psn_of(*went_back_to_)))
        on_needless_repeat(now);
}

// Recovery

void Sender::go_back()
{
    deliveries_.forget();
    next_ = asked_until_ = completed();
    went_back_to_ = completed();
    is_tail_in_doubt_ = false;
    has_probed_ = false;
    probes_ = Probes::none;
    round_trip_.cancel();
    timers_.stop(Timer::loss);
}

Sender::Outcome Sender::go_back_for_loss(Time now)
{
    if (attributes_.retry_count == 0)
        return Outcome::retries_exceeded;
    retry_.on_loss();
    // Random loss seldom strikes twice within half a window.
    if (went_back_to_ && completed() < *went_back_to_ + window() / 2)
        swift_.on_congestion(window(), now);
    else
        swift_.on_congestion_event(now, eighth_of_window());
    go_back();
    return Outcome::none;
}

// Every packet behind a gap may report it, so each gap is acted on once. A probe covers a lost retry.
Sender::Outcome Sender::on_sequence_nak(PacketNumber expected, Time now)
{
    on_executed(expected, now);
    return completed() == sent_ || has_gone_back() ? Outcome::none : go_back_for_loss(now);
}

Sender::Outcome Sender::on_rnr_nak(PacketNumber packet, Time delay, Time now)
{
    on_executed(packet, now);
    // Responses before it are missing, or this is a copy of the NAK that we are waiting out.
    if (packet != completed() || (awaits_receiver_ && next_ == completed()))
        return Outcome::none;
    const u8 allowed = attributes_.rnr_retry;
    if (allowed != endless_rnr_retries && rnr_retries_++ >= allowed)
        return Outcome::rnr_retries_exceeded;
    retry_.stop();
    if (allowed == endless_rnr_retries)
        delay = std::max(delay, backoff_.next_delay(now));
    timers_.set(Timer::send_pause, now + delay);
    awaits_receiver_ = true;
    go_back();
    return Outcome::none;
}

Sender::Outcome Sender::detect_losses(Time now)
{
    const Deliveries::Losses losses =
        deliveries_.detect_losses(now, reorder_window_.size(), round_trip_.smoothed());
    timers_.set(Timer::loss, losses.next_check_at);
    if (losses.packets == 0 && !losses.has_lost_track)
        return Outcome::none;
    reorder_window_.on_loss();
    swift_.set_jitter(reorder_window_.size());
    if (!selective_ || losses.has_lost_track || attributes_.retry_count == 0)
        return go_back_for_loss(now);
    has_repaired_ = true;
    retry_.on_loss();
    swift_.on_congestion(losses.packets, now);
    return Outcome::none;
}

RetryTimer::Expiry Sender::on_timers(Time now)
{
    timers_.take_expiry(Timer::pacing, now);
    timers_.take_expiry(Timer::send_pause, now);
    timers_.take_expiry(Timer::loss, now);
    const RetryTimer::Expiry expiry = retry_.expire(now, patience());
    // A retry that counts must not be held back by our own waits.
    if (expiry == RetryTimer::Expiry::retry) {
        timers_.stop(Timer::send_pause);
        pacer_ = {};
    }
    return expiry;
}

void Sender::probe(Time now)
{
    go_back_if_tail_cannot_be_probed(now);
    // If the first pair drew no answer, the cause may be a long queue, which each probe makes longer.
    probes_ = retry_.has_expired_once() ? Probes::oldest_and_newest : Probes::oldest;
    has_probed_ = true;
    round_trip_.cancel();
    swift_.on_silence();
    has_repaired_ = false;
    // The answer to the probes shows a larger window what it has lost. They repair all of so small a one.
    if (!retry_.has_expired_once())
        swift_.restart();
    else if (window() <= probe_packets && round_trip_.is_measured())
        swift_.on_congestion(1, now);
    if (next_ - completed() > probe_packets)
        ++burst_timeouts_;
    if (retry_.silence_has_lasted())
        retry_.hold_probes_until(now + backoff_.next_delay(now));
}

bool Sender::take_suspicion_of_bursts()
{
    if (!retry_.silence_has_lasted() && burst_timeouts_ < max_burst_timeouts)
        return false;
    burst_timeouts_ = 0;
    return true;
}

} // namespace rxe
