// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Carries out the requests of a connected QP's peer, against keys and receives. It is given them in order,
// and knows nothing of sequence numbers or acknowledgements.
#pragma once

#include "work/receive_work.hpp"

namespace rxe {

// The outcome of a request, and how a refusal is to be reported.
struct Verdict {
    Reason reason = Reason::none;
    Syndrome::Nak nak = Syndrome::Nak::invalid_request;
    rxe_wc_status receive_status = RXE_WC_FLUSHED; // FLUSHED: the receive was not at fault
    u32 packets = 1;                               // of the train that were executed
    u64 value = 0;                                 // that an atomic found
};

class Executor : Immovable {
public:
    Executor(QpContext& qp, ReceiveWork& receives) : qp_(qp), receives_(receives) {}

    // After a transient reason, the same request has to come again or be abandoned. Nothing has changed that
    // the second try would not write again.
    Verdict execute(Turn& turn, const Train& request);
    void abandon_request() { progress_ = 0; }
    void abandon_message() { message_ = {}; }
    // Stops the QP for a refusal.
    void fail(Turn& turn, const Verdict& verdict);

private:
    // A SEND or WRITE between its first packet and its last.
    struct Message {
        Operation operation = Operation::invalid;
        u32 received = 0;
        u32 length = 0; // WRITE only, like the address and key
        Key key;
        u64 address = 0;
        u32 xrc_srq = 0;
    };

    Verdict dispatch(Turn& turn, const Train& request);
    Reason check_sequence(const Train& request) const;
    Verdict execute_send(Turn& turn, const Train& request, const Accessor& who);
    Verdict execute_write(Turn& turn, const Train& request, const Accessor& who);
    Verdict refuse_write(Turn& turn, const Train& request, Reason reason);
    Verdict execute_read(Turn& turn, const Train& request, const Accessor& who);
    Verdict execute_atomic(Turn& turn, const Train& request, const Accessor& who);
    Verdict execute_flush(Turn& turn, const Train& request, const Accessor& who);
    Verdict check_access(Turn& turn, Key key, const Accessor& who, Range range, Rights wanted) const;
    Verdict write_back(Turn& turn, Range range);
    Verdict advance_message(Turn& turn, const Train& request);

    QpContext& qp_;
    ReceiveWork& receives_;
    Message message_;
    u64 progress_ = 0; // of a request that had to wait part way through
};

} // namespace rxe
