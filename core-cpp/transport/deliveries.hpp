// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What is known to have become of the packets that a connection has sent.
//
// A request is delivered when the peer has it, and a READ or an atomic when its response is here.
//
//   completed ............ executed ............ reported ............ the sender's next packet
//          holes: responses       holes: requests        nothing is known
#pragma once

#include <optional>

#include "transport/outstanding_reads.hpp"
#include "transport/scoreboard.hpp"
#include "wire/sack.hpp"

namespace rxe {

class Deliveries {
public:
    // What one answer has shown.
    struct Progress {
        u32 delivered = 0;
        u32 completed = 0;
        bool was_late = false; // a packet came behind later ones, so the path reorders
    };

    struct Losses {
        u32 packets = 0; // as the network counts them, so a READ request is one
        Time next_check_at = never;
        bool has_lost_track = false; // a hole did not fit the scoreboard
    };

    // All before it have been acknowledged, and their responses placed.
    PacketNumber completed() const { return completed_; }
    // The peer has executed all before it, and has sent the responses for them.
    PacketNumber executed() const { return executed_; }
    // The end of the highest request that the peer is known to have.
    PacketNumber reported() const { return reported_; }
    // The oldest packet whose response has yet to be placed.
    std::optional<PacketNumber> awaited_response() const;

    OutstandingReads& reads() { return reads_; }
    const OutstandingReads& reads() const { return reads_; }
    bool has_holes() const { return !scoreboard_.empty() || has_lost_track_; }
    bool has_losses() const { return scoreboard_.lost() != 0; }
    // Of the packets before `next`, those that are neither delivered nor lost.
    u32 in_flight(PacketNumber next) const
    {
        return (next - reported_) + scoreboard_.missing() - scoreboard_.lost();
    }

    Progress on_executed(PacketNumber end, Time now);
    // The peer has stopped at executed(), and does not hold that request.
    void on_awaited_request(Time now);
    // Only the blocks before `next` count.
    Progress on_sack_blocks(PacketNumber expected, const Sack& sack, PacketNumber next, Time now);
    Progress on_responses_held(PacketRange range);
    // The responses from completed() on.
    Progress on_responses_placed(u32 packets);

    Losses detect_losses(Time now, Time reorder_window, Time round_trip);
    // What to send next for the holes, if there is room for that many packets. Each of these may be empty.
    PacketRange next_repair(u32 room) const;
    PacketRange oldest_probe();
    PacketRange newest_probe(PacketNumber next, u32 max_reads) const;
    // `sent` is the first number that has never been sent.
    void on_repeated(PacketRange range, PacketNumber sent, Time now)
    {
        scoreboard_.on_repeated(range, sent, now);
    }
    // Everything from completed() on is going to be sent again.
    void forget();

private:
    void add_hole(PacketRange range, Time now);
    void fill_holes(PacketRange range, Progress& progress);
    void advance_executed(PacketNumber end, Progress& progress);
    void advance_completed(PacketNumber placed, Progress& progress);

    PacketNumber completed_;
    PacketNumber executed_;
    PacketNumber reported_;
    OutstandingReads reads_;
    Scoreboard scoreboard_;
    bool has_lost_track_ = false;
};

} // namespace rxe
