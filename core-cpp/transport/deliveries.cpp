// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/deliveries.hpp"

namespace rxe {

std::optional<PacketNumber> Deliveries::awaited_response() const
{
    if (reads_.empty())
        return std::nullopt;
    return std::max(reads_[0].first, completed_);
}

void Deliveries::add_hole(PacketRange range, Time now)
{
    if (!scoreboard_.add(range, now))
        has_lost_track_ = true;
}

void Deliveries::fill_holes(PacketRange range, Progress& progress)
{
    if (scoreboard_.empty())
        return;
    const Scoreboard::Delivery delivery = scoreboard_.on_delivered(range);
    progress.delivered += delivery.packets;
    progress.was_late |= delivery.was_late;
}

// One response shows that the whole of its request has arrived.
void Deliveries::advance_executed(PacketNumber end, Progress& progress)
{
    if (end <= executed_)
        return;
    progress.delivered += PacketRange{reported_, end}.size();
    if (!scoreboard_.empty())
        fill_holes({executed_, std::max(end, reads_.piece_with(end - 1).end)}, progress);
    executed_ = end;
    reported_ = std::max(reported_, end);
}

// The responses before `placed` are in their places.
void Deliveries::advance_completed(PacketNumber placed, Progress& progress)
{
    const PacketNumber completed =
        std::min(executed_, std::max(awaited_response().value_or(executed_), placed));
    progress.completed = completed - completed_;
    completed_ = completed;
}

// An answer acknowledges the packets before it, but it cannot stand in for a response (IBA 9.7.4.1.2).
Deliveries::Progress Deliveries::on_executed(PacketNumber end, Time now)
{
    Progress progress;
    const PacketRange range{executed_, end};
    if (range.empty())
        return progress;
    advance_executed(end, progress);
    for (u32 index = reads_.index_from(range.first); index != reads_.size() && reads_[index].first < end;
         ++index) {
        const PacketRange missing = reads_[index].within(range);
        add_hole(missing, now);
        progress.delivered -= std::min(progress.delivered, missing.size());
    }
    advance_completed(completed_, progress);
    return progress;
}

// The peer may drop requests that it has reported. That shows when it stops at one of them.
void Deliveries::on_awaited_request(Time now)
{
    if (reported_ == executed_ || scoreboard_.is_missing(executed_))
        return;
    scoreboard_.on_delivered({executed_, reported_});
    add_hole({executed_, reported_}, now);
}

Deliveries::Progress Deliveries::on_sack_blocks(PacketNumber expected, const Sack& sack, PacketNumber next,
                                                Time now)
{
    Progress progress;
    for (u32 index = 0; index != sack.blocks(); ++index) {
        const PacketNumber first = expected + sack.block(index).offset;
        const PacketRange held =
            PacketRange{first, first + sack.block(index).packets}.within({executed_, next});
        if (held.empty())
            continue;
        add_hole({reported_, held.first}, now);
        fill_holes(held, progress);
        progress.delivered += held.within({reported_, next}).size();
        reported_ = std::max(reported_, held.end);
    }
    return progress;
}

Deliveries::Progress Deliveries::on_responses_held(PacketRange range)
{
    Progress progress;
    if (range.empty() || range.first > executed_)
        return progress;
    fill_holes({range.first, std::min(range.end, executed_)}, progress);
    advance_executed(range.end, progress);
    return progress;
}

Deliveries::Progress Deliveries::on_responses_placed(u32 packets)
{
    const PacketNumber end = completed_ + packets;
    Progress progress = on_responses_held({completed_, end});
    reads_.on_placed(end);
    advance_completed(end, progress);
    return progress;
}

Deliveries::Losses Deliveries::detect_losses(Time now, Time reorder_window, Time round_trip)
{
    const Scoreboard::Losses found =
        scoreboard_.detect_losses(executed_, reported_, now, reorder_window, round_trip);
    const bool may_be_reads = reads_.index_from(executed_) != reads_.size();
    const u32 packets = found.packets - (may_be_reads ? found.request_packets - found.request_holes : 0);
    return {packets, found.next_check_at, has_lost_track_};
}

PacketRange Deliveries::next_repair(u32 room) const
{
    PacketRange lost = scoreboard_.first_lost();
    if (lost.empty() || room == 0)
        return {};
    // A request that the peer has yet to see must be the same as before.
    const PacketRange piece = reads_.piece_with(lost.first);
    if (!piece.empty() && lost.first >= executed_)
        return piece.within({executed_, piece.end});
    lost.end = std::min(lost.end, lost.first + room);
    return piece.empty() ? lost : lost.within(piece);
}

// A probe asks for one packet. If the peer has not seen the request, it takes the probe for a new one, which
// must then remain a piece of its own.
PacketRange Deliveries::oldest_probe()
{
    const PacketRange piece = reads_.piece_with(completed_);
    if (piece.size() > 1 && piece.first == executed_) {
        if (!reads_.reserve())
            return piece;
        reads_.split_oldest(completed_ + 1);
    }
    return {completed_, completed_ + 1};
}

// It shows what is missing before it, as a tail loss probe does (RFC 8985 7). The last packet of a longer
// piece cannot be taken for a new request. A piece of one packet can, so it has to be within the limit.
PacketRange Deliveries::newest_probe(PacketNumber next, u32 max_reads) const
{
    PacketNumber end = next;
    while (end > completed_ + 1 && reads_.piece_with(end - 1).size() == 1 &&
           reads_.index_from(end - 1) >= max_reads)
        end = end - 1;
    // The peer may have reported a request whose responses are the ones that are lost.
    const PacketNumber known = reads_.piece_with(end - 1).empty() ? reported_ : executed_;
    return end > known ? PacketRange{end - 1, end} : PacketRange{};
}

void Deliveries::forget()
{
    executed_ = reported_ = completed_;
    scoreboard_.clear();
    has_lost_track_ = false;
}

} // namespace rxe
