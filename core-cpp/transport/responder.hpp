// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The receiving side of a connected QP: it executes requests in order, and answers them.
#pragma once

#include <optional>

#include "transport/receiver.hpp"
#include "transport/replies.hpp"

namespace rxe {

class Responder : Immovable {
public:
    Responder(Endpoint& endpoint, Receiver& receiver)
        : endpoint_(endpoint), receiver_(receiver), replies_(endpoint)
    {
    }

    Replies& replies() { return replies_; }
    Psn expected() const { return expected_; }
    Time deadline() const { return std::min(replies_.deadline(), nak_pause_.deadline()); }
    void reset(Psn expected);

    // responder.cpp: order and acknowledgement
    // Returns false if the packet has to be offered again later.
    bool accept(Turn& turn, const Packet& request);
    // `count` packets of turn.run have been written.
    void accept_run(u32 count, bool ack_request);
    // Sends what is owed, with one ACK for all requests since the last, and then publishes completions.
    void settle(Turn& turn);
    bool settled(const Turn& turn) const
    {
        return !owed_ && !fatal_ && replies_.idle() && turn.received.empty();
    }
    void on_congestion_mark(Turn& turn);

private:
    // The outcome of a request, and how a refusal is to be reported.
    struct Verdict {
        Reason reason = Reason::none;
        Syndrome::Nak nak = Syndrome::Nak::invalid_request;
        rxe_wc_status receive_status = RXE_WC_FLUSHED; // FLUSHED: the receive was not at fault
    };

    // A SEND or WRITE between its first packet and its last.
    struct Message {
        Operation operation = Operation::invalid;
        u32 received = 0;
        u32 length = 0; // WRITE only, like the address and key
        Key key;
        u64 address = 0;
        u32 xrc_srq = 0;
    };

    // responder.cpp
    void accept_out_of_order(Turn& turn, const Packet& request);
    void refuse(Turn& turn, const Verdict& verdict);
    void answer_not_ready(u8 timer);
    void send_replies(Turn& turn);
    void send_acknowledgement(Turn& turn);
    void stop(Turn& turn, const Verdict& verdict);

    // responder_execute.cpp
    Verdict execute(Turn& turn, const Packet& request);
    Reason check_sequence(const Packet& request) const;
    Verdict execute_send(Turn& turn, const Packet& request, const Accessor& who);
    Verdict execute_write(Turn& turn, const Packet& request, const Accessor& who);
    Verdict refuse_write(Turn& turn, const Packet& request, Reason reason);
    Verdict execute_read(Turn& turn, const Packet& request, const Accessor& who);
    Verdict execute_atomic(Turn& turn, const Packet& request, const Accessor& who);
    Verdict execute_flush(Turn& turn, const Packet& request, const Accessor& who);
    Verdict check_access(Turn& turn, Key key, const Accessor& who, Range range, Rights wanted) const;
    Verdict write_back(Turn& turn, Range range);
    void advance_message(Turn& turn, const Packet& request);
    void owe_reply(const Packet& request, u32 packets, u64 value = 0);

    Endpoint& endpoint_;
    Receiver& receiver_;
    Replies replies_;

    Psn expected_;
    u32 msn_ = 0;
    Message message_;
    u64 progress_ = 0; // of a request that had to wait part way through

    std::optional<Syndrome> owed_;
    bool gap_reported_ = false;
    bool read_is_new_ = false;
    std::optional<Verdict> fatal_; // reported once earlier requests have their responses
    Pause nak_pause_;
    Time next_cnp_at_ = 0;
};

} // namespace rxe
