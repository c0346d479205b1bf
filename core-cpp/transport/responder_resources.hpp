// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The READs, atomics and FLUSHes that have been executed, and the responses that are still to be sent for
// them.
//
// A request is remembered for its duplicates. A duplicate READ is served again from memory, and may ask for
// any part of the original. Anything else is answered from here, and never runs twice.
//
// A requester like ours asks for a long READ in pieces, and cannot know our limit. So adjoining READs count
// as one request against max_dest_rd_atomic.
#pragma once

#include "base/fifo.hpp"
#include "wire/packet.hpp"

namespace rxe {

class ResponderResources : Immovable {
public:
    enum class Kind : u8 { read, atomic, empty };

    struct Request {
        Psn first;
        u32 packets;
        u64 value; // that an atomic found
        Key key;
        u32 msn;
        u32 xrc_srq;
        Kind kind;
        bool continues; // the READ before it, so both may be pieces of one work request
        u8 refusals;    // of its duplicates
    };

    // What is left to send for one request, or for one duplicate of it.
    struct Response {
        u64 address;
        u32 length;
        Psn next;
        u32 serial; // of its request
        bool begun;
    };

    struct Place {
        u32 evictions; // of the oldest requests
        bool continues;
    };

    explicit ResponderResources(const rxe_qp_attributes& attributes) : attributes_(attributes) {}

    void reset();

    // A peer that keeps to max_dest_rd_atomic never needs the place of an unanswered request.
    bool has_room_for(const Train& request) const;
    // Changes nothing that shows. add() then cannot fail.
    Result<Place> find_place(const Train& request);
    void add(const Train& request, Place place, u32 packets, u32 msn, u64 value);
    Reason repeat(const Train& duplicate, u32 packets);

    // The responses to send, in the order of their PSNs.
    bool idle() const { return responses_.empty(); }
    u32 pending() const { return responses_.size(); }
    const Response& response(u32 index) const { return responses_[index]; }
    Request& request_of(const Response& response) const
    {
        return requests_[response.serial - oldest_serial_];
    }
    // Whether all of the request's response has been sent before, as far as we know.
    bool was_answered(const Response& response) const
    {
        return was_answered(response.serial - oldest_serial_);
    }

    // Moves `response` on by up to `packets`. Returns how many of them were left to it.
    u32 advance(Response& response, u32 packets) const;
    u32 packets_left(const Response& response) const { return packets_for(response.length, attributes_.mtu); }
    // The doubtful packets follow those that were taken, and are sent again.
    void on_sent(u32 taken, u32 doubtful);
    // It counts as sent and lost.
    void drop_first_response() { on_sent(packets_left(responses_[0]), 0); }

private:
    // Every request's own, and a duplicate for each hole that a requester like ours can keep track of.
    static constexpr u32 max_responses = 2 * RXE_MAX_READS;

    // Rounded up to a power of two, because a peer may round its max_rd_atomic so.
    u32 limit() const
    {
        return attributes_.max_peer_reads != 0 ? std::bit_ceil<u32>(attributes_.max_peer_reads) : 0;
    }
    bool was_answered(u32 index) const { return index < answered_; }
    void mark_answered(const Response& response);
    bool continues_read(const Train& request) const;
    u32 to_evict(const Train& request) const;
    void evict_oldest();
    Reason queue_again(const Response& again);

    const rxe_qp_attributes& attributes_;
    Fifo<Request> requests_;
    Fifo<Response> responses_;
    u64 read_end_ = 0;      // the address after the newest READ
    u32 oldest_serial_ = 0; // requests are numbered as they come
    u16 answered_ = 0;      // of the oldest requests
    u16 counted_ = 0;       // requests that continue none
};

} // namespace rxe
