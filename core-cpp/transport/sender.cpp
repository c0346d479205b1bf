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
    if (!selective_)
        return next_ - completed_;
    return (next_ - reported_) + scoreboard_.missing() - scoreboard_.lost();
}

u32 Sender::window_room() const
{
    return std::max<u32>(window() - std::min(in_flight(), window()),
                         asked_until_ <= reported_ && next_ > reported_ ? 1 : 0);
}

// One less than our own responder can remember, which leaves a place for a piece that a probe splits off.
u32 Sender::max_reads() const
{
    return std::min<u32>(attributes_.max_reads, RXE_MAX_READS - 1);
}

Sender::Limits Sender::limits(Time now) const
{
    return {std::min(next_ + window_room(), completed_ + max_span),
            next_ + pacer_.allowance(now, swift_.pacing_interval())};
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

Sender::Stretch Sender::next_stretch(const Limits& limits, PacketNumber end)
{
    const u32 room = room_within(limits);
    if (room == 0)
        return {};
    // Several ACKs a window keep it sliding. The very first packet finds the queue empty, and shows the base.
    const u32 interval = std::bit_floor(std::clamp(window() / 2, 1U, RXE_MAX_BURST));
    PacketNumber ack_end =
        std::min(end, next_.next_multiple(sent_ == PacketNumber() && next_ == sent_ ? 1 : interval));
    // A window that has shrunk may be full of packets of which none asked. One more then goes to draw an ACK.
    if (asked_until_ <= reported_)
        ack_end = std::min(ack_end, limits.window_end);
    const u32 packets = std::min<u64>(ack_end - next_, room);
    return {packets, next_ + packets == ack_end};
}

u32 Sender::next_read(const Limits& limits, PacketNumber end)
{
    const u32 index = reads_.index_from(next_);
    // The responses to requests that the peer is holding are still to come, and would all come at once.
    if (index >= max_reads() || reported_ > executed_ || room_within(limits) == 0)
        return 0;
    const u32 room = limits.window_end - next_;
    if (index != reads_.size()) {
        const u32 rest = reads_[index].end - next_;
        return rest <= room || next_ == completed_ ? rest : 0;
    }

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

void Sender::on_built(u32 packets, bool draws_answer, Time now)
{
    next_ = next_ + packets;
    asked_until_ = draws_answer ? next_ : asked_until_;
    if (draws_answer && may_time(next_ - 1))
        round_trip_.on_sent(next_ - 1, now);
}

void Sender::on_read_built(u32 packets, Time now)
{
    if (reads_.index_from(next_) == reads_.size())
        reads_.push({next_, next_ + packets});
    if (may_time(next_))
        round_trip_.on_sent(next_, now);
    asked_until_ = next_ = next_ + packets;
}

void Sender::on_sent(u32 packets, Time now)
{
    pacer_.on_sent(now, packets, swift_.pacing_interval());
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

// A probe asks for one packet. If the peer has not seen the request, it takes the probe for a new one, which
// must then remain a piece of its own.
PacketRange Sender::oldest_probe()
{
    const PacketRange piece = reads_.piece_with(completed_);
    if (piece.size() > 1 && piece.first == executed_) {
        if (!reads_.reserve())
            return piece;
        reads_.split_oldest();
    }
    return {completed_, completed_ + 1};
}

// It shows what is missing before it, as a tail loss probe does (RFC 8985 7). The last packet of a longer
// piece cannot be taken for a new request. A piece of one packet can, so it has to be within the limit.
PacketRange Sender::newest_probe() const
{
    PacketNumber end = next_;
    while (end > completed_ + 1 && reads_.piece_with(end - 1).size() == 1 &&
           reads_.index_from(end - 1) >= max_reads())
        end = end - 1;
    // The peer may have reported a request whose responses are the ones that are lost.
    const PacketNumber known = reads_.piece_with(end - 1).empty() ? reported_ : executed_;
    return end > known ? PacketRange{end - 1, end} : PacketRange{};
}

PacketRange Sender::next_repeat(Time now)
{
    if (probes_ >= Probes::oldest && next_ != completed_)
        return oldest_probe();
    if (const PacketRange newest = newest_probe(); probes_ == Probes::newest && !newest.empty())
        return newest;
    probes_ = Probes::none;

    PacketRange lost = scoreboard_.first_lost();
    if (lost.empty())
        return {};
    const u32 room = room_within({next_ + window_room(), limits(now).pacing_end});
    if (room == 0)
        return {};
    // A request that the peer has yet to see must be the same as before.
    const PacketRange piece = reads_.piece_with(lost.first);
    if (!piece.empty() && lost.first >= executed_)
        return piece.within({executed_, piece.end});
    lost.end = std::min(lost.end, lost.first + room);
    return piece.empty() ? lost : lost.within(piece);
}

void Sender::on_repeated(PacketRange range, Time now)
{
    if (!is_probing() && range.first == completed_ && may_time(completed_)) {
        round_trip_.cancel();
        round_trip_.on_sent(completed_, now);
    }
    probes_ = probes_ == Probes::oldest_and_newest && next_ > range.end ? Probes::newest : Probes::none;
    scoreboard_.on_repeated(range, sent_, now);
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

PacketNumber Sender::first_unplaced_response() const
{
    return reads_.empty() ? sent_ : std::max(reads_[0].first, completed_);
}

void Sender::add_hole(PacketRange range, Time now)
{
    if (!scoreboard_.add(range, now))
        has_lost_track_ = true;
}

u32 Sender::fill_holes(PacketRange range, Time now)
{
    if (scoreboard_.empty())
        return 0;
    const Scoreboard::Delivery delivery = scoreboard_.on_delivered(range);
    if (delivery.was_late && reorder_window_.size() == 0)
        on_needless_repeat(now);
    return delivery.packets;
}

// The holes of requests that the peer has now executed go. Returns how many packets were not known to be
// there.
u32 Sender::advance_executed(PacketNumber end, Time now)
{
    u32 delivered = PacketRange{reported_, end}.size();
    if (!scoreboard_.empty())
        delivered += fill_holes({executed_, std::max(end, reads_.piece_with(end - 1).end)}, now);
    executed_ = end;
    reported_ = std::max(reported_, end);
    next_ = std::max(next_, end);
    return delivered;
}

// An answer acknowledges the packets before it, but it cannot stand in for a response (IBA 9.7.4.1.2).
void Sender::on_executed(PacketNumber end, Time now)
{
    // After a go-back, answers to the earlier pass say nothing about the responses of this one.
    const PacketNumber unplaced = first_unplaced_response();
    end = std::min(end, has_gone_back() ? unplaced : std::max(unplaced, next_));
    if (end <= executed_)
        return;

    const PacketRange range{executed_, end};
    u32 delivered = advance_executed(end, now);
    for (u32 index = reads_.index_from(range.first); index != reads_.size() && reads_[index].first < end;
         ++index) {
        const PacketRange missing = reads_[index].within(range);
        add_hole(missing, now);
        delivered -= std::min(delivered, missing.size());
    }
    on_progress(delivered, now);
}

// The responses before `placed` are in their places.
void Sender::on_progress(u32 delivered, Time now, PacketNumber placed)
{
    const PacketNumber completed = std::min(executed_, std::max(first_unplaced_response(), placed));
    const PacketNumber answered = round_trip_.is_measured() ? reported_ : completed; // see may_time()
    if (const std::optional<RoundTrip::Sample> sample = round_trip_.on_answered(answered, now)) {
        swift_.on_sample(*sample, now);
        retry_.on_measured();
    }
    if (reported_ < filled_until_ + delivered)
        swift_.on_delivered(delivered);
    if (delivered > probe_packets)
        burst_timeouts_ = 0;

    if (completed == completed_ && delivered == 0)
        return;
    // If a probe has brought in the oldest packet and no more, those behind it may be lost as well.
    const bool is_tail_in_doubt =
        retry_.has_expired() && completed == completed_ + 1 && executed_ == completed;
    probes_ = is_tail_in_doubt && next_ != completed ? Probes::newest : Probes::none;
    completed_ = completed;
    rnr_retries_ = 0;
    awaits_receiver_ = false;
    backoff_.stop();
    retry_.on_progress(now, patience());
    if (completed_ == sent_)
        retry_.stop();
}

void Sender::on_responses_held(PacketRange range, Time now)
{
    if (range.empty() || range.first > executed_)
        return;
    u32 delivered = fill_holes({range.first, std::min(range.end, executed_)}, now);
    if (range.end > executed_)
        delivered += advance_executed(range.end, now);
    on_progress(delivered, now);
}

void Sender::on_responses_placed(u32 packets, Time now)
{
    const PacketNumber end = completed_ + packets;
    u32 delivered = fill_holes({completed_, std::min(end, executed_)}, now);
    if (end > executed_)
        delivered += advance_executed(end, now);
    reads_.on_placed(end);
    on_progress(delivered, now, end);
}

// The peer may drop requests that it has reported. That shows when it stops at one of them.
void Sender::forget_reneged(PacketNumber expected, Time now)
{
    if (expected != executed_ || reported_ == executed_ || scoreboard_.is_missing(executed_))
        return;
    scoreboard_.on_delivered({executed_, reported_});
    add_hole({executed_, reported_}, now);
}

void Sender::on_ack(PacketNumber end, Time now)
{
    on_executed(end, now);
    forget_reneged(end, now);
}

void Sender::on_sack(PacketNumber expected, const Sack& sack, Time now)
{
    on_sack_counts(sack.counts(), now);
    if (sack.blocks() != 0 && sack.block(0).offset == 0)
        on_executed(expected, now);
    else
        on_ack(expected, now);
    if (has_gone_back())
        return;

    u32 delivered = 0;
    for (u32 index = 0; index != sack.blocks(); ++index) {
        const PacketNumber first = expected + sack.block(index).offset;
        const PacketRange held =
            PacketRange{first, first + sack.block(index).packets}.within({executed_, next_});
        if (held.empty())
            continue;
        add_hole({reported_, held.first}, now);
        delivered += fill_holes(held, now) + held.within({reported_, next_}).size();
        reported_ = std::max(reported_, held.end);
    }
    on_progress(delivered, now);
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
    executed_ = reported_ = next_ = asked_until_ = completed_;
    went_back_to_ = completed_;
    has_probed_ = false;
    has_lost_track_ = false;
    probes_ = Probes::none;
    scoreboard_.clear();
    round_trip_.cancel();
    timers_.stop(Timer::loss);
}

Sender::Outcome Sender::go_back_for_loss(Time now)
{
    if (attributes_.retry_count == 0)
        return Outcome::retries_exceeded;
    retry_.on_loss();
    // Random loss seldom strikes twice within half a window.
    if (went_back_to_ && completed_ < *went_back_to_ + window() / 2)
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
    return completed_ == sent_ || has_gone_back() ? Outcome::none : go_back_for_loss(now);
}

Sender::Outcome Sender::on_rnr_nak(PacketNumber packet, Time delay, Time now)
{
    on_executed(packet, now);
    // Responses before it are missing, or this is a copy of the NAK that we are waiting out.
    if (packet != completed_ || (awaits_receiver_ && next_ == completed_))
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
    const Scoreboard::Losses losses =
        scoreboard_.detect_losses(executed_, reported_, now, reorder_window_.size(), round_trip_.smoothed());
    timers_.set(Timer::loss, losses.next_check_at);
    if (losses.packets == 0 && !has_lost_track_)
        return Outcome::none;
    reorder_window_.on_loss();
    swift_.set_jitter(reorder_window_.size());
    if (!selective_ || has_lost_track_ || attributes_.retry_count == 0)
        return go_back_for_loss(now);
    has_repaired_ = true;
    retry_.on_loss();
    // A READ request is one packet, however many numbers it takes.
    const bool may_be_reads = reads_.index_from(executed_) != reads_.size();
    swift_.on_congestion(losses.packets - (may_be_reads ? losses.request_packets - losses.request_holes : 0),
                         now);
    return Outcome::none;
}

RetryTimer::Expiry Sender::on_timers(Time now)
{
    timers_.take_expiry(Timer::pacing, now);
    timers_.take_expiry(Timer::send_pause, now);
    timers_.take_expiry(Timer::loss, now);
    const RetryTimer::Expiry expiry = retry_.expire(now, patience());
    if (expiry == RetryTimer::Expiry::retry) // each retry that counts is really made
        timers_.stop(Timer::send_pause);
    return expiry;
}

void Sender::probe(Time now)
{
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
    if (next_ - completed_ > probe_packets)
        ++burst_timeouts_;
    if (retry_.silence_has_lasted())
        retry_.postpone_probe(now + backoff_.next_delay(now));
}

bool Sender::take_suspicion_of_bursts()
{
    if (!retry_.silence_has_lasted() && burst_timeouts_ < max_burst_timeouts)
        return false;
    burst_timeouts_ = 0;
    return true;
}

} // namespace rxe
