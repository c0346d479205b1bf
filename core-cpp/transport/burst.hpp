// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Packets on one path, built in the host's buffers and handed over together.
#pragma once

#include "transport/endpoint.hpp"
#include "wire/icrc.hpp"
#include "wire/packet.hpp"

namespace rxe {

class Burst : Immovable {
public:
    Burst(Endpoint& endpoint, Turn& turn, const rxe_path& path);

    bool is_local() const { return route_ == RXE_ROUTE_LOCAL; }
    u32 size() const { return count_; }
    bool full() const { return count_ == RXE_MAX_BURST; }

    // Returns the place for the payload. After a failure, or a begin() without commit(), only send() is left.
    Result<Bytes> begin(const Headers& headers, u32 payload_size);
    void commit(const Headers& headers, u32 payload_size);
    // Changes the packet that was just committed.
    void use_in_tree_icrc();

    // Adds up to `count` packets from the middle of a message, from the PSN in `headers` on, for as long as
    // the lease has room for them. A full packet of the message must have been added just before.
    Reason add_run(Headers headers, u32 count);

    rxe_burst_result send();

    // Sends a packet without data to the QP's peer. If the network does not take it, it is lost.
    static Reason send_one(Endpoint& endpoint, Turn& turn, const Headers& headers, u32 zero_bytes = 0);
    // The same for a HELLO, which a peer on this host has no use for.
    static void send_hello(Endpoint& endpoint, Turn& turn, Hello::Kind kind);

private:
    void carry_no_data();
    Reason open();
    void add_hello(Hello::Kind kind);

    Endpoint& endpoint_;
    Turn& turn_;
    rxe_burst burst_{};
    rxe_route route_ = RXE_ROUTE_NONE;
    Icrc icrc_;
    Bytes packet_;
    u32 count_ = 0;
    bool needs_room_ = true;
    bool out_of_room_ = false;
    std::array<u16, RXE_MAX_BURST> sizes_;
};

// Whether a packet failed on its way out of this host, and not for its content.
constexpr bool is_from_network(Reason reason)
{
    return reason == Reason::no_route || reason == Reason::too_big || reason == Reason::no_buffer;
}

// The wait after the network has refused a packet. It doubles while nothing is taken.
class Pause {
public:
    bool holds(Time now)
    {
        if (now >= until_)
            until_ = 0;
        return until_ != 0;
    }
    Time deadline() const { return until_ != 0 ? until_ : never; }
    bool has_lasted() const { return refusals_ == max_refusals; }

    void start_until(Time until) { until_ = until; }
    void on_taken() { refusals_ = 0; }
    void on_refused(Time now)
    {
        until_ = std::max(until_, now + (shortest << refusals_));
        refusals_ += has_lasted() ? 0 : 1;
    }

private:
    static constexpr Time shortest = 250 * microsecond;
    static constexpr u8 max_refusals = 7;

    Time until_ = 0;
    u8 refusals_ = 0;
};

} // namespace rxe
