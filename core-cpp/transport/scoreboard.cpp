// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/scoreboard.hpp"

namespace rxe {

u32 Scoreboard::first_ending_after(PacketNumber packet) const
{
    return holes_.partition_point([packet](const Hole& hole) { return hole.range.end <= packet; });
}

bool Scoreboard::is_missing(PacketNumber packet) const
{
    const u32 index = first_ending_after(packet);
    return index != holes_.size() && holes_[index].range.first <= packet;
}

PacketRange Scoreboard::first_lost() const
{
    for (u32 index = 0; lost_ != 0 && index != holes_.size(); ++index)
        if (holes_[index].state == State::lost)
            return holes_[index].range;
    return {};
}

bool Scoreboard::add(PacketRange range, Time now)
{
    if (range.empty())
        return true;
    if (!make_room())
        return false;
    holes_.insert(first_ending_after(range.first), {range, now, {}, State::suspect});
    missing_ += range.size();
    return true;
}

// Afterwards no hole has packets both before `packet` and from it on.
bool Scoreboard::split_at(PacketNumber packet)
{
    const u32 index = first_ending_after(packet);
    if (index == holes_.size() || holes_[index].range.first >= packet)
        return true;
    if (!make_room())
        return false;
    holes_.insert(index, Hole(holes_[index]));
    holes_[index].range.end = packet;
    holes_[index + 1].range.first = packet;
    return true;
}

Scoreboard::Delivery Scoreboard::on_delivered(PacketRange range)
{
    Delivery delivery;
    // If the hole cannot be split, it stays whole and too much is repeated.
    if (range.empty() || !split_at(range.first))
        return delivery;
    const u32 index = first_ending_after(range.first);
    while (index != holes_.size() && holes_[index].range.first < range.end) {
        Hole& hole = holes_[index];
        const u32 packets = hole.range.within(range).size();
        delivery.packets += packets;
        delivery.was_late |= hole.state == State::suspect;
        missing_ -= packets;
        lost_ -= hole.state == State::lost ? packets : 0;
        if (hole.state == State::repeated)
            latest_repaired_ = std::max(latest_repaired_, hole.since);
        hole.range.first = hole.range.first + packets;
        if (hole.range.empty())
            holes_.erase(index);
    }
    return delivery;
}

void Scoreboard::on_repeated(PacketRange range, PacketNumber sent, Time now)
{
    // If a hole cannot be split, all of it counts as repeated, and what was not is found lost again.
    split_at(range.first);
    split_at(range.end);
    for (u32 index = first_ending_after(range.first);
         index != holes_.size() && holes_[index].range.first < range.end; ++index) {
        Hole& hole = holes_[index];
        lost_ -= hole.state == State::lost ? hole.range.size() : 0;
        hole = {hole.range, now, sent, State::repeated};
    }
}

Scoreboard::Losses Scoreboard::detect_losses(PacketNumber executed, PacketNumber delivered, Time now,
                                             Time reorder_window, Time round_trip)
{
    Losses losses;
    for (u32 index = 0; index != holes_.size(); ++index) {
        Hole& hole = holes_[index];
        if (hole.state == State::repeated && (delivered > hole.sent || latest_repaired_ > hole.since)) {
            // What seemed to be a later repeat may have been its late original, so this one gets its time.
            hole.since = std::max(now, hole.since + round_trip);
            hole.state = State::suspect;
        }
        if (hole.state != State::suspect)
            continue;
        if (now < hole.since + reorder_window) {
            losses.next_check_at = std::min(losses.next_check_at, hole.since + reorder_window);
            continue;
        }
        hole.state = State::lost;
        losses.packets += hole.range.size();
        if (hole.range.first >= executed) {
            ++losses.request_holes;
            losses.request_packets += hole.range.size();
        }
    }
    lost_ += losses.packets;
    return losses;
}

void Scoreboard::clear()
{
    holes_.clear();
    missing_ = 0;
    lost_ = 0;
}

} // namespace rxe
