// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A network that costs next to nothing: it holds packets until they are asked for, and copies none.
#pragma once

#include "support/endpoint.h"

namespace native::bench {

class Wire : public Network, Pinned {
public:
    explicit Wire(World& world) { world.network = this; }

    // The packets sent since the last call, which all go one way. They last until the next call.
    std::span<const rxe_datagram> collect();
    // Hands those to `node`. Returns false if there were none.
    bool pump(const Node& node);

    bool discarding = false;

private:
    rxe_burst_result carry(std::span<Frame> burst) override;

    std::vector<Frame> waiting_;
    u32 count_ = 0;
    std::vector<Frame> collected_;
    std::vector<Bytes> headers_;
    std::vector<rxe_datagram> datagrams_;
};

} // namespace native::bench
