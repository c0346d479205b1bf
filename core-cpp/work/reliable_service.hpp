// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What an RC or XRC QP does with its turns: a requester and a responder around one connection. An unconnected
// QP has one for each of its connections.
#pragma once

#include "work/requester.hpp"
#include "work/responder.hpp"

namespace rxe {

class ReliableService : Immovable {
public:
    ReliableService(QpContext& qp, SendWork& sends, ReceiveWork& receives, const ReorderBudget& budget)
        : qp_(qp), connection_(qp.attributes, budget), requester_(qp, sends, connection_),
          responder_(qp, receives, connection_)
    {
    }

    void set_send_psn(Psn psn) { connection_.sender().set_psn(psn); }
    void set_receive_psn(Psn psn) { connection_.receiver().reset(psn); }
    void describe(rxe_qp_attributes& attributes, rxe_qp_status& status);

    // The packets are from the peer, and suit the QP's type.
    Intake accept(Turn& turn, Train& train);
    // `may_send` is whether the QP's state lets its requester run.
    void work(Turn& turn, bool may_send, bool doorbell);
    void send_posted(Turn& turn) { requester_.send_posted(turn); }
    // The QP has failed.
    void stop();
    bool is_timing() { return connection_.sender().is_timing(); }
    Time deadline() { return std::min(connection_.timers().earliest(), requester_.deadline()); }

    // For an EeContext, which opens and closes the connection.
    Connection& connection() { return connection_; }
    Requester& requester() { return requester_; }
    Responder& responder() { return responder_; }

private:
    void accept_control(Turn& turn, const Train& packet);
    void on_marks(Turn& turn, Operation operation, u32 packets);
    void on_timers(Turn& turn);
    void respond(Turn& turn);
    void send_hellos(Turn& turn);

    QpContext& qp_;
    Connection connection_;
    Requester requester_;
    Responder responder_;
    bool responses_went_first_ = false; // in the last turn in which both wanted the host's room
};

} // namespace rxe
