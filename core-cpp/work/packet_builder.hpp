// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Builds the packets of a work request, and those of a response. It decides nothing about when they are sent.
// If one of these fails, the packets that it had finished are in the burst all the same.
#pragma once

#include "transport/responder_resources.hpp"
#include "work/burst.hpp"
#include "work/work_request.hpp"

namespace rxe {

class PacketBuilder {
public:
    PacketBuilder(const QpContext& qp, Turn& turn, Burst& burst) : qp_(qp), turn_(turn), burst_(burst) {}

    // As much of `range`, which starts with `psn`, as fits the burst. Only its last packet may ask for an
    // ACK.
    Reason add_message(const SendWqe& wqe, PacketRange range, Psn psn, bool ack_request);
    // One request, for the responses in `range`.
    Reason add_rd_atomic(const SendWqe& wqe, PacketRange range, Psn psn);
    // As much of it as fits the burst.
    Reason add_response(const ResponderResources& resources, ResponderResources::Response response);

private:
    Reason offer_whole(const SendWqe& wqe, const Headers& only);
    Reason add_request(const SendWqe& wqe, const Headers& headers, Range bytes, Burst::Middle middle);
    Reason commit_from_lease(const Headers& headers, Bytes place, Burst::Middle middle);
    Reason add_read_response(const ResponderResources& resources, ResponderResources::Response response,
                             Headers& headers);

    const QpContext& qp_;
    Turn& turn_;
    Burst& burst_;
};

} // namespace rxe
