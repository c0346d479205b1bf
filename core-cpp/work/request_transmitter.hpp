// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sends the packets of a reliable QP's requests, as its connection allows.
#pragma once

#include "transport/connection.hpp"
#include "work/packet_builder.hpp"
#include "work/send_work.hpp"

namespace rxe {

class RequestTransmitter : Immovable {
public:
    RequestTransmitter(QpContext& qp, SendWork& work, Connection& connection)
        : qp_(qp), work_(work), connection_(connection)
    {
    }

    void transmit(Turn& turn);

    // The last turn's packets wait for room below the stack.
    bool awaits_room() const { return awaits_room_; }
    // They wait for the oldest packet's page, or for their turn to reach a peer on this host.
    bool awaits_host() const { return awaits_host_; }
    // Why the host would not send the latest burst.
    Reason refusal() const { return refusal_; }

    void on_answer() { peer_has_answered_ = true; }

private:
    enum class Then : u8 { go_on, stop };

    Sender& sender() { return connection_.sender(); }
    Then send_repeats(Turn& turn);
    Then repeat(Turn& turn, PacketRange range);
    Then send_burst(Turn& turn, const SendWqe* wqe);
    void report_repeat(PacketRange range);
    Result<u32> add_next(Turn& turn, Burst& burst, const SendWqe& wqe, const Sender::Limits& limits);
    bool needs_both_icrcs(const SendWqe& wqe);
    Reason add_rd_atomic(Turn& turn, Burst& burst, const SendWqe& wqe, PacketRange range);
    void on_held_up(Turn& turn, Reason reason, bool is_local, PacketNumber packet);
    bool passes_over(Turn& turn, const SendWqe& wqe, PacketNumber packet, Reason reason);
    void ask_for_ack(Turn& turn, const SendWqe& wqe);

    QpContext& qp_;
    SendWork& work_;
    Connection& connection_;

    // How often the peer has answered without getting past `unreadable_`, which cannot be sent again.
    PacketNumber unreadable_;
    u8 unreadable_retries_ = 0;
    bool peer_has_answered_ = false; // since the last such retry
    bool awaits_room_ = false;
    bool awaits_host_ = false;
    bool was_direct_ = false; // the latest burst of a message
    Reason refusal_ = Reason::none;
};

} // namespace rxe
