// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A queue pair of any transport: creating it, connecting it and posting to it.
#pragma once

#include "support/completion_queue.h"
#include "support/region.h"

#include <vector>

namespace verbs {

inline constexpr uint32_t qkey = 0x11223344;
// A UD receive starts with room for the network header.
inline constexpr size_t grh_size = 40;

// What a queue pair is created with.
struct QpOptions {
    ibv_qp_type type = IBV_QPT_RC;
    uint32_t send_depth = 64;
    uint32_t receive_depth = 64;
    uint32_t sges = 1;
    uint32_t inline_bytes = 0;
    uint64_t send_ops = 0; // IBV_QP_EX_WITH_*, for the ibv_wr_* calls
    ibv_srq* srq = nullptr;
    uint32_t first_psn = 0x123456;
};

// What it is connected with.
struct PathOptions {
    unsigned access = remote_access;
    std::optional<ibv_mtu> mtu; // by default the smaller of the two ports'
    uint8_t timeout = 18;       // about a second
    uint8_t retries = 7;
    uint8_t rnr_retries = 7;
    uint8_t rnr_timer = 12;
    uint8_t reads_in_flight = 16;
    uint8_t traffic_class = 0;
    uint32_t flow_label = 0;
};

// What a peer must know to connect. Plain bytes, so that it can cross a socket.
struct QpAddress {
    ibv_gid gid;
    uint32_t number;
    uint32_t first_psn;
    ibv_mtu mtu;
};

// A send work request, made to be written with designated initialisers.
struct Request {
    ibv_wr_opcode opcode = IBV_WR_SEND;
    std::vector<ibv_sge> local;
    Remote remote{};
    uint64_t id = 0;
    unsigned flags = IBV_SEND_SIGNALED;
    uint32_t immediate = 0; // or the key to invalidate
    uint64_t compare_or_add = 0;
    uint64_t swap = 0;
    ibv_ah* ah = nullptr; // these two are for UD
    uint32_t destination = 0;
};

class QueuePair {
public:
    QueuePair(const Device& device, const CompletionQueue& cq, const QpOptions& options = {});

    [[nodiscard]] ibv_qp* get() const { return qp_.get(); }
    [[nodiscard]] ibv_qp_ex* extended() const { return ibv_qp_to_qp_ex(get()); }
    [[nodiscard]] uint32_t number() const { return qp_->qp_num; }
    [[nodiscard]] QpAddress address() const;
    [[nodiscard]] ibv_qp_attr attributes() const;
    [[nodiscard]] ibv_qp_state state() const { return attributes().qp_state; }

    // From RESET to RTS. A UD queue pair ignores `peer`.
    void connect(const QpAddress& peer, const PathOptions& path = {}) const;
    void to_init(const PathOptions& path = {}) const;
    void to_rtr(const QpAddress& peer, const PathOptions& path = {}) const;
    void to_rts(const PathOptions& path = {}) const;
    // A transition that takes no attributes.
    void move_to(ibv_qp_state state) const;

    // Returns the error number of ibv_post_send.
    [[nodiscard]] int try_post(Request request) const;
    void post(Request request) const;
    void post_receive(std::vector<ibv_sge> buffers, uint64_t id = 0) const;

private:
    void modify(ibv_qp_attr attributes, int mask) const;

    const Device* device_;
    uint32_t first_psn_;
    Owned<ibv_qp> qp_;
};

} // namespace verbs
