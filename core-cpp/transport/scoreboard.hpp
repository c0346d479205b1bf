// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The packets that are missing although later ones have been delivered, and what has been done about each.
//
// A hole starts out suspect, is lost once the reordering window has passed, and is then repeated. A repeated
// one becomes suspect again when something that was sent after it is delivered (RACK, RFC 8985).
#pragma once

#include "base/fifo.hpp"
#include "base/numbers.hpp"

namespace rxe {

class Scoreboard {
public:
    struct Delivery {
        u32 packets = 0;
        bool was_late = false; // some were only suspect, so the path reorders
    };

    struct Losses {
        u32 packets = 0;
        u32 request_holes = 0; // those from `executed` on
        u32 request_packets = 0;
        Time next_check_at = never;
    };

    bool empty() const { return holes_.empty(); }
    u32 missing() const { return missing_; }
    u32 lost() const { return lost_; }
    bool is_missing(PacketNumber packet) const;
    // The oldest packets that are lost and not yet repeated. The range is empty if there are none.
    PacketRange first_lost() const;

    // `range` overlaps no hole. Fails if there are too many, or for lack of memory.
    [[nodiscard]] bool add(PacketRange range, Time now);
    Delivery on_delivered(PacketRange range);
    // `sent` is the first number that has never been sent.
    void on_repeated(PacketRange range, PacketNumber sent, Time now);
    // `delivered` is the number after the highest that has been delivered.
    Losses detect_losses(PacketNumber executed, PacketNumber delivered, Time now, Time reorder_window,
                         Time round_trip);
    void clear();

private:
    enum class State : u8 { suspect, lost, repeated };

    struct Hole {
        PacketRange range;
        Time since;        // when it became suspect, or was repeated
        PacketNumber sent; // when it was repeated
        State state;
    };

    // Twice what one SACK can name, to leave room for lost READ responses and for holes that split.
    static constexpr u32 max_holes = 128;

    u32 first_ending_after(PacketNumber packet) const;
    bool make_room() { return holes_.size() < max_holes && holes_.reserve(); }
    bool split_at(PacketNumber packet);

    Fifo<Hole> holes_;         // in order
    Time latest_repaired_ = 0; // when the newest repeat that has been delivered was sent
    u32 missing_ = 0;
    u32 lost_ = 0;
};

} // namespace rxe
