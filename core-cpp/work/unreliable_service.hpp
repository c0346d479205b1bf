// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a UD, GSI or UC QP does with its turns. It has the same functions as ReliableService.
#pragma once

#include "work/unreliable_requester.hpp"
#include "work/unreliable_responder.hpp"

namespace rxe {

class UnreliableService : Immovable {
public:
    UnreliableService(QpContext& qp, SendWork& sends, ReceiveWork& receives)
        : qp_(qp), receives_(receives), requester_(qp, sends), responder_(qp, receives)
    {
    }

    void set_send_psn(Psn psn) { requester_.set_psn(psn); }
    void set_receive_psn(Psn psn) { responder_.set_psn(psn); }
    void describe(rxe_qp_attributes& attributes, rxe_qp_status& status) const
    {
        attributes.send_psn = status.unacknowledged_psn = requester_.next_psn().value();
        attributes.receive_psn = responder_.expected().value();
    }

    Intake accept(Turn& turn, Train& train)
    {
        if (train.opcode != cnp_opcode)
            return responder_.accept(turn, train);
        qp_.count(RXE_COUNT_cnp_rcvd);
        train.pop(1);
        return Intake::taken;
    }

    void work(Turn& turn, bool may_send, bool /*doorbell*/)
    {
        receives_.publish(turn);
        if (may_send && !requester_.idle())
            requester_.work(turn);
    }
    void send_posted(Turn& turn) { requester_.send_posted(turn); }
    // The sends are being flushed. In SQE the QP goes on receiving.
    void stop() { requester_.skip_flushed(); }
    Time deadline() const { return requester_.deadline(); }

private:
    QpContext& qp_;
    ReceiveWork& receives_;
    UnreliableRequester requester_;
    UnreliableResponder responder_;
};

} // namespace rxe
