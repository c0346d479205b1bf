// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The responses that READs, atomics and FLUSHes are owed, kept afterwards for their duplicates.
//
// A duplicate READ is served again from memory. Anything else is answered from here, and never runs twice.
//
// A requester like ours asks for a long READ in pieces, and cannot know our limit. So adjoining READs count
// as one request against max_dest_rd_atomic.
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
        u32 msn;
        u32 xrc_srq : 24;
        u32 kind : 2;
        u32 pending : 1;
        u32 begun : 1;     // in this pass
        u32 answered : 1;  // in full, at least once, as far as we know
        u32 continues : 1; // the READ before it, so both may be pieces of one work request
        u32 refusals : 2;  // of its duplicates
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
    bool has_room_for(const Packet& request) const;
    // Fails for lack of memory. The next add() needs none.
    [[nodiscard]] bool reserve(const Packet& request) { return to_evict(request) != 0 || replies_.reserve(); }

    // For a request that has been executed. `value` is what an atomic found.
    void add(const Packet& request, u32 packets, u32 msn, u64 value = 0);
    // Returns false if the request is no longer known.
    bool repeat(const Packet& duplicate);
    // The requester is asking again, so it has to hear again of a page that is late.
    void on_retry() { fault_reported_ = false; }
    void slow_down(Time now);

    Failure send(Turn& turn);

private:
    // Rounded up to a power of two, because a peer may round its max_rd_atomic so.
    u32 limit() const
    {
        const u32 asked = endpoint_.attributes.max_peer_reads;
        return asked != 0 ? std::bit_ceil(asked) : 0;
    }
    bool continues_read(const Packet& request) const;
    u32 to_evict(const Packet& request) const;
    void evict_oldest();
    void report_fault(Turn& turn, const Reply& reply);
    Failure send_burst(Turn& turn);
    Reason add_packets(Turn& turn, Burst& burst, Reply& reply);
    Reason add_read_packets(Turn& turn, Burst& burst, Reply& reply, Headers& headers);
    u32 step(Reply& reply, u32 packets) const;
    void mark_sent(u32 packets);
    void mark_doubtful(u32 packets);
    void skip_finished();

    Endpoint& endpoint_;
    Fifo<Reply> replies_;
    u32 first_pending_ = 0;
    u32 requests_ = 0; // replies that continue none
    u64 read_end_ = 0; // the address after the newest READ
    Pause pause_;
    bool pushed_back_ = false;
    bool fault_reported_ = false;
};

// The timer of an RNR NAK for a page that is late.
u8 rnr_timer_for_fault(const Endpoint& endpoint);

// Asks the peer to slow down.
void send_cnp(Endpoint& endpoint, Turn& turn);

} // namespace rxe
