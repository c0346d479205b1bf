// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A receive queue, shared or a QP's own, and the model of the receives in it.
#pragma once

#include <map>

#include "sim/buffer.h"

namespace native::sim {

class Inbox : Pinned {
public:
    using Post = std::function<int(const Segments&, u64 id)>;

    Inbox(Stage& stage, const Domain& pd, Post post) : stage_(stage), pd_(pd), post_(std::move(post)) {}

    void top_up(u32 count);
    // Gives up the buffer of the receive that has completed.
    std::unique_ptr<Buffer> take(u64 id, bool in_order);
    // A reset has discarded them.
    void forget();
    bool empty() const { return posted_.empty(); }

private:
    Stage& stage_;
    const Domain& pd_;
    Post post_;
    std::map<u64, std::unique_ptr<Buffer>> posted_;
};

// Receives are told from sends by this bit, as a failed completion has no valid opcode.
constexpr u64 receive_bit = u64{1} << 32;

// A node, with the objects that all its QPs share.
struct Host : Pinned {
    Host(Stage& stage, const Gid& address);

    Node node;
    Domain pd{node};
    Domain srq_pd{node};
    Domain xrc_domain{node};
    Cq user_cq{node, 500, RXE_CQ_TIMESTAMPS};
    Cq kernel_cq{node, 500, RXE_CQ_KERNEL};
    Srq srq{srq_pd, {.entries = 15}};
    Srq xrc_srq{pd, {.entries = 15, .xrc_domain = &xrc_domain, .cq = &user_cq}};
    Inbox shared;
    Inbox xrc;
};

} // namespace native::sim
