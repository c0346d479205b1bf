// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The responses that READs, atomics and FLUSHes are owed, kept afterwards for their duplicates.
//
// A duplicate READ is served again from memory. Anything else is answered from here, and never runs twice.
#pragma once

#include "base/fifo.hpp"
#include "transport/burst.hpp"

namespace rxe {

class Replies : Immovable {
public:
    struct Reply {
        enum Kind : u32 { read, atomic, empty };

        Psn first;
        u32 packets; // of the original request
        // What is left to send, while it is pending.
        Psn next;
        u32 length;
        u64 address_or_value;
        Key key;
        u32 xrc_srq : 24;
        u32 kind : 2;
        u32 pending : 1;
        u32 begun : 1;    // in this pass
        u32 answered : 1; // in full, at least once
        u32 refusals : 2; // of its duplicates
    };

    struct Failure {
        Reason reason = Reason::none;
        Psn psn;
    };

    explicit Replies(Endpoint& endpoint) : endpoint_(endpoint) {}

    void reset();

    bool idle() const { return first_pending_ == replies_.size(); }
    Time deadline() const { return idle() ? never : pause_.deadline(); }
    // A peer that keeps to max_dest_rd_atomic never needs the place of an unanswered request.
    bool has_room() const { return !full() || (limit() != 0 && replies_[0].answered); }
    // Fails for lack of memory. The next add() needs none.
    [[nodiscard]] bool reserve() { return full() || replies_.reserve(); }

    // For a request that has been executed. `value` is what an atomic found.
    void add(const Packet& request, u32 packets, u64 value = 0);
    // Returns false if the request is no longer known.
    bool repeat(const Packet& duplicate);
    void slow_down(Time now);

    Failure send(Turn& turn, u32 msn);

private:
    // Rounded up to a power of two, because a peer may round its max_rd_atomic so.
    u32 limit() const
    {
        const u32 asked = endpoint_.attributes.max_peer_reads;
        return asked != 0 ? std::bit_ceil(asked) : 0;
    }
    bool full() const { return replies_.size() >= limit(); }
    Failure send_burst(Turn& turn, u32 msn);
    Reason add_packets(Turn& turn, Burst& burst, Reply& reply, u32 msn);
    Reason add_read_packets(Turn& turn, Burst& burst, Reply& reply, Headers& headers);
    u32 step(Reply& reply, u32 packets) const;
    void mark_sent(u32 packets);
    void skip_finished();

    Endpoint& endpoint_;
    Fifo<Reply> replies_;
    u32 first_pending_ = 0;
    Pause pause_;
    bool pushed_back_ = false;
};

// Asks the peer to slow down.
void send_cnp(Endpoint& endpoint, Turn& turn);

} // namespace rxe
