// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Two connected queue pairs in one process: what most tests start from.
#include "support/connection.h"

namespace verbs {

Endpoint::Endpoint(const Device& device, const QpOptions& options)
    : cq(device), memory(device.pd(), memory_size), qp(device, cq, options)
{
}

ibv_wc_status Endpoint::execute(Request request) const
{
    qp.post(std::move(request));
    return cq.wait().status;
}

Connection::Connection(const Device& near, const Device& far, const QpOptions& options,
                       const PathOptions& path)
    : client(near, options), server(far, options)
{
    client.qp.connect(server.qp.address(), path);
    server.qp.connect(client.qp.address(), path);
}

bool Connection::carries_data() const
{
    constexpr size_t length = 3001;
    const uint64_t seed = client.qp.attributes().sq_psn;
    fill(client.memory.bytes(0, length), seed);
    server.qp.post_receive({server.memory.sge(0, length)});
    return client.execute({.local = {client.memory.sge(0, length)}}) == IBV_WC_SUCCESS &&
           server.cq.wait().status == IBV_WC_SUCCESS && holds(server.memory.bytes(0, length), seed);
}

} // namespace verbs
