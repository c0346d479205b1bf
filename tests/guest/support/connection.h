// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Two connected queue pairs in one process: what most tests start from.
#pragma once

#include "support/queue_pair.h"

namespace verbs {

// A queue pair with a completion queue and some memory of its own.
struct Endpoint {
    static constexpr size_t memory_size = size_t{256} * 1024;

    explicit Endpoint(const Device& device, const QpOptions& options = {});

    // Posts one request and returns how it ended.
    [[nodiscard]] ibv_wc_status execute(Request request) const;

    CompletionQueue cq;
    Region memory;
    QueuePair qp;
};

struct Connection {
    Connection(const Device& near, const Device& far, const QpOptions& options = {},
               const PathOptions& path = {});

    // Whether a SEND from the client arrives intact at the server.
    [[nodiscard]] bool carries_data() const;

    Endpoint client;
    Endpoint server;
};

} // namespace verbs
