// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Packets on one path, built in the host's buffers and handed over together. Those of a direct burst go to
// the peer one by one instead, and are never built.
#pragma once

#include "transport/discovery.hpp"
#include "wire/icrc.hpp"
#include "work/exchange.hpp"

namespace rxe {

class Burst : Immovable {
public:
    enum class Load : u8 {
        data,
        control, // ACKs and the like, which are small and never wait for room
    };

    // Packets from the middle of a message, whose payloads are at the cursor of the turn's lease.
    struct Middle {
        u8 opcode;
        u32 packets;
    };

    // To the peer of a reliable QP, in the form that has been agreed with it.
    Burst(QpContext& qp, Turn& turn, const Discovery& peer, Load load = Load::data);
    // From an unreliable QP.
    Burst(QpContext& qp, Turn& turn, const rxe_path& path, Load load = Load::data);

    // A direct burst needs no buffers, so only its bytes are bounded.
    static u32 direct_capacity(u32 mtu) { return RXE_MAX_BURST * RXE_MAX_MTU / mtu; }

    bool is_local() const { return route_ == RXE_ROUTE_LOCAL; }
    // This is known after prepare(), with which begin() starts.
    bool is_direct() const { return is_direct_; }
    u32 size() const { return count_; }
    bool full() const { return count_ == capacity_; }

    Reason prepare(u32 payload_size);
    // Returns the place for the payload. After a failure, or a begin() without commit(), only send() is left.
    Result<Bytes> begin(const Headers& headers, u32 payload_size);
    // The payload is in that place, or in a direct burst anywhere. As many of the middle packets follow it as
    // the lease has room for.
    Reason commit(const Headers& headers, ConstBytes payload, Middle middle = {});
    // Whether a message of so many packets may be offered as one. The burst grows by what the peer takes.
    bool takes_whole(u32 packets) const;
    void deliver_whole(const Headers& only, ConstBytes payload, u32 packets);
    // Changes the packet that was just committed.
    void use_in_tree_icrc();

    rxe_burst_result send();

    // Each of these is a whole burst of control load. If the network does not take the packet, it is lost.
    Reason send_one(const Headers& headers, ConstBytes payload = {});
    // A peer on this host has no use for a HELLO.
    void send_hello(Hello::Kind kind);

private:
    struct MiddleShape {
        u32 mtu;
        u32 size;
        bool offloaded;
        bool with_icrc;

        bool operator==(const MiddleShape&) const = default;
    };

    Burst(QpContext& qp, Turn& turn, const rxe_path& path, Load load, rxe_form form, bool peer_reports_marks);
    Reason open();
    bool needs_icrc() const { return route_ == RXE_ROUTE_NETWORK || burst_.captured; }
    Reason choose_carrier(u32 payload_size);
    Result<Bytes> build_headers(const Headers& headers, u32 payload_size);
    void seal(const Headers& headers, u32 payload_size);
    Reason build_middle_packets(rxe_simd level, const Headers& headers, MiddleShape shape, u32 count);
    Reason add_middle_packets(const Headers& headers, u32 count);
    Reason deliver(const Headers& headers, ConstBytes payload, Middle middle);
    Reason queue_instead(const Headers& headers, ConstBytes payload);
    void add_hello(Hello::Kind kind);

    QpContext& qp_;
    Turn& turn_;
    rxe_burst burst_{};
    rxe_route route_ = RXE_ROUTE_NONE;
    Icrc icrc_;
    Bytes packet_;
    u32 count_ = 0;
    u32 capacity_ = RXE_MAX_BURST;
    u32 bytes_ = 0;
    const bool needs_room_;
    bool is_direct_ = false;
    bool out_of_room_ = false;
    std::array<u16, RXE_MAX_BURST> sizes_;
};

// Whether a packet failed on its way out of this host, and not for its content.
constexpr bool is_from_network(Reason reason)
{
    return reason == Reason::no_route || reason == Reason::too_big || reason == Reason::no_buffer;
}

} // namespace rxe
