// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Packets on one path, built in the host's buffers and handed over together.
#pragma once

#include "transport/discovery.hpp"
#include "wire/icrc.hpp"
#include "work/turn.hpp"

namespace rxe {

class Burst : Immovable {
public:
    enum class Load : u8 {
        data,
        control, // ACKs and the like, which are small and never wait for room
    };

    // To the peer of a reliable QP, in the form that has been agreed with it.
    Burst(QpContext& qp, Turn& turn, const Discovery& peer, Load load = Load::data);
    // From an unreliable QP.
    Burst(QpContext& qp, Turn& turn, const rxe_path& path, Load load = Load::data);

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
    Reason add_middle_packets(Headers headers, u32 count);

    rxe_burst_result send();

    // Each of these is a whole burst of control load. If the network does not take the packet, it is lost.
    Reason send_one(const Headers& headers, ConstBytes payload = {});
    // A peer on this host has no use for a HELLO.
    void send_hello(Hello::Kind kind);

private:
    Burst(QpContext& qp, Turn& turn, const rxe_path& path, Load load, rxe_form form, bool peer_reports_marks);
    Reason open();
    void add_hello(Hello::Kind kind);

    QpContext& qp_;
    Turn& turn_;
    rxe_burst burst_{};
    rxe_route route_ = RXE_ROUTE_NONE;
    Icrc icrc_;
    Bytes packet_;
    u32 count_ = 0;
    const bool needs_room_;
    bool out_of_room_ = false;
    std::array<u16, RXE_MAX_BURST> sizes_;
};

// Whether a packet failed on its way out of this host, and not for its content.
constexpr bool is_from_network(Reason reason)
{
    return reason == Reason::no_route || reason == Reason::too_big || reason == Reason::no_buffer;
}

} // namespace rxe
