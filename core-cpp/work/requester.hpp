// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The requester of a reliable QP: it gives the peer's answers and the time to the connection, places
// responses, and completes the sends that are done.
#pragma once

#include "work/doorbell_batch.hpp"
#include "work/request_transmitter.hpp"

namespace rxe {

class Requester : Immovable {
public:
    Requester(QpContext& qp, SendWork& work, Connection& connection)
        : qp_(qp), work_(work), connection_(connection), transmitter_(qp, work, connection)
    {
    }

    bool idle() const { return work_.queue().empty() && !awaits_page_; }
    bool awaits_room() const { return transmitter_.awaits_room(); }
    Time deadline() const { return doorbells_.deadline(); }

    Intake accept(Turn& turn, Train& answer);
    void on_peer_request() { doorbells_.on_peer_request(); }
    void on_timers(Turn& turn);
    void work(Turn& turn, bool doorbell);
    bool holds_doorbells() const { return doorbells_.deadline() != never; }
    // Takes in the new sends. Returns false if they end the hold, and then a turn has to follow.
    bool extend_hold(Time now);
    // Sends what it can, and completes nothing.
    void send_posted(Turn& turn);
    // The peer's last word: it has executed all before `expected`.
    void on_last_acknowledgement(Turn& turn, Psn expected);
    // Fails the oldest send that is not done with, for a cause that the connection cannot know of.
    void abort(rxe_wc_status status, Reason reason) { work_.fail_now(sender().completed(), status, reason); }
    // `otherwise` is for a silence that has no cause on this host.
    Reason reason_for_silence(Reason otherwise);
    void stop() { doorbells_ = {}; }

private:
    Sender& sender() { return connection_.sender(); }
    void accept_acknowledge(Turn& turn, const Train& ack);
    void accept_stale_acknowledge(const Train& ack);
    void accept_nak(Turn& turn, PacketNumber packet, Syndrome::Nak nak);
    void accept_sack(Turn& turn, const Train& train);
    Intake accept_response(Turn& turn, Train& response);
    void hold_response(Turn& turn, Train& response, PacketNumber packet);
    Intake place_response(Turn& turn, Train& response);
    void place_held_responses(Turn& turn);
    void act_on(Sender::Outcome outcome);
    void probe(Turn& turn, bool is_retry);
    bool should_hold_doorbell(Time now);
    bool silence_is_ours() const;
    Reason reason_for_timeout();

    QpContext& qp_;
    SendWork& work_;
    Connection& connection_;
    RequestTransmitter transmitter_;
    DoorbellBatch doorbells_;
    bool peer_expects_other_psn_ = false;
    bool awaits_page_ = false; // a response was dropped because its page is late
};

} // namespace rxe
