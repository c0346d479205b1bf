// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What each kind of send means, and the steps that it goes through before its first packet.
#pragma once

#include "queue/send_queue.hpp"
#include "transport/endpoint.hpp"
#include "wire/packet.hpp"

namespace rxe {

struct WorkKind {
    enum class Shape : u8 {
        invalid,
        local,    // carried out here, with no packet
        message,  // its packets are acknowledged
        question, // one request, answered by responses of its own
    };
    // Each allows more than the one before it.
    enum class Needs : u8 { any_qp, connection, reliable_connection };

    Shape shape = Shape::invalid;
    Needs needs = Needs::any_qp;
    bool kernel_only = false;
    u8 completion = RXE_WC_SEND;
    MessageCodes codes{}; // a question has only `only`
};

const WorkKind& kind_of(const SendWqe& wqe);

inline bool is_read(const SendWqe& wqe)
{
    return wqe.request.opcode == RXE_WR_READ || wqe.request.opcode == RXE_WR_READ_INV;
}

inline bool is_atomic(const SendWqe& wqe)
{
    return wqe.request.opcode == RXE_WR_COMPARE_SWAP || wqe.request.opcode == RXE_WR_FETCH_ADD;
}

// Checks that this QP can carry the send out, finds a datagram's address, and counts the packets.
Reason admit(const Endpoint& endpoint, SendWqe& wqe);

// Carries out a bind, a registration or a local invalidation.
Reason execute_locally(const Endpoint& endpoint, const SendWqe& wqe);

// The status of a send that admit() or execute_locally() refused.
rxe_wc_status status_of_refused(const SendWqe& wqe, Reason reason);

// The headers that all of a send's packets share.
Headers headers_of(const Endpoint& endpoint, const SendWqe& wqe);

} // namespace rxe
