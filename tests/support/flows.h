// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Connections between two nodes that always have more to send, for measuring how they use a path.
#pragma once

#include <deque>

#include "endpoint.h"

namespace native {

struct FlowOptions {
    u32 opcode = RXE_WR_WRITE; // or SEND, or READ
    u32 message_bytes = 64 * kib;
    bool standard = false; // each end takes the other for a standard peer
    Settings settings{.max_reads = 128, .max_peer_reads = 128};
};

class Flows : Pinned {
public:
    // What happened during one call of run_for(). Rates are in packets a second.
    struct Outcome {
        std::vector<double> rates; // of new data, for each flow
        u64 packets = 0;           // of new data
        u64 repeated = 0;
        u64 lost = 0;

        double total() const;
        double least() const;
        double repeated_share() const { return static_cast<double>(repeated) / static_cast<double>(packets); }
    };

    // All data goes from `source` to `sink`, whichever end makes the requests.
    Flows(Link& link, Node& source, Node& sink);

    void add(const FlowOptions& options = {});
    // Ends the test if a request fails.
    Outcome run_for(u64 time);

    // How many full packets a second the link's shaper passes.
    double line_rate() const;

private:
    struct Flow {
        Flow(const Endpoint& requesting, const Endpoint& responding, const FlowOptions& chosen);

        void top_up();
        u32 position() const { return requester.status().unacknowledged_psn; }

        const FlowOptions options;
        const Request request;
        const rxe_segment remote;
        Cq cq;
        Cq receive_cq;
        Qp requester;
        Qp responder;
        u32 outstanding = 0;
    };

    u64 repeated() const;

    Link& link_;
    Endpoint source_;
    Endpoint sink_;
    std::deque<Flow> flows_;
};

} // namespace native
