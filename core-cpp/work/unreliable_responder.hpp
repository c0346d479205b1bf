// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The receiving side of UD, GSI and UC QPs. Nothing is acknowledged, and what cannot be taken is a counted
// drop.
#pragma once

#include "work/cnp.hpp"
#include "work/executor.hpp"

namespace rxe {

class UnreliableResponder : Immovable {
public:
    UnreliableResponder(QpContext& qp, ReceiveWork& receives)
        : qp_(qp), receives_(receives), executor_(qp, receives)
    {
    }

    Psn expected() const { return expected_; }
    void set_psn(Psn expected) { expected_ = expected; }

    Intake accept(Turn& turn, Train& train);

private:
    Intake accept_datagram(Turn& turn, Train& datagram);
    Reason place_datagram(Turn& turn, const Train& datagram);
    Intake accept_connected(Turn& turn, Train& request);

    QpContext& qp_;
    ReceiveWork& receives_;
    Executor executor_;
    CnpSender cnps_;
    Psn expected_;
};

} // namespace rxe
